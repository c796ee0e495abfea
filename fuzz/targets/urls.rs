//! Hosts, paths and URLs: a canonical spelling is plain, stable, and judged as the original was.

#![no_main]

use std::sync::LazyLock;

use examroom_policies::{Decision, Host, Policy, RegistryUrl, Request, Upstream, UrlPath, printable};

const POLICY: &str = r#"
version = 1
network.allow = [{ host = "a.test", paths = ["/open/**"] }]
network.deny = [{ host = "a.test", paths = ["/open/secret/**"] }]
network.registry = [{ kind = "maven", url = "https://a.test/m2", deny_packages = ["org.acme:*"] }]
"#;
static RULES: LazyLock<Policy> = LazyLock::new(|| Policy::parse("policy", POLICY).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    assert!(!printable(&text).contains(char::is_control));
    if let Ok(host) = Host::parse(&text) {
        let spelling = host.to_string();
        assert!(spelling.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9') || b"-_.:[]".contains(&b)));
        assert_eq!(Host::parse(&spelling), Ok(host));
    }
    if let Ok(upstream) = Upstream::parse(&text) {
        assert_eq!(Upstream::parse(&upstream.to_string()), Ok(upstream));
    }
    if let Ok(url) = RegistryUrl::parse(&text) {
        assert_eq!(RegistryUrl::parse(&url.to_string()), Ok(url));
    }
    if let Ok(path) = UrlPath::parse(&text) {
        check_path(&path);
    }
});

fn check_path(path: &UrlPath) {
    let spelling = path.as_str();
    assert!(spelling.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#\\".contains(&byte)));
    assert!(!spelling.split('/').any(|segment| segment == "." || segment == ".."));
    assert_eq!(UrlPath::parse(spelling).as_ref(), Ok(path));

    let host = Host::parse("a.test").unwrap();
    let request = Request { host: &host, port: 443, tls: true, method: "GET", path };
    let is_under = |folder: &str| format!("{spelling}/").starts_with(folder);
    if let Decision::Allow(_) = RULES.decide(&request) {
        assert!(is_under("/open/") || is_under("/m2/"));
        assert!(!is_under("/open/secret/"));
    }
    RULES.network.registries[0].package(path);
}
