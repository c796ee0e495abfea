//! The certificates, as judged by programs that share no code with the proxy.

use std::fs;
use std::process::{Command, Output, Stdio};

use super::kit::{Rig, allow};
use super::origin::{Origin, serving};
use crate::Authority;

fn run(program: &str, arguments: &[&str]) -> (bool, String) {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let Output { status, stdout, stderr } =
        output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    (status.success(), String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
}

fn save(rig: &Rig, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = rig.folder.path().join(name);
    fs::write(&path, content).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn a9_names_long_names_and_addresses_pass_strict_openssl() {
    let rig = Rig::new("");
    let ours = save(&rig, "ours.pem", rig.authority.certificate_pem());
    let other = save(&rig, "other.pem", Authority::generate().unwrap().certificate_pem());
    let proxy = rig.tcp.to_string();
    let verify = |authority: &str, host: &str, check: [&str; 2]| {
        let target = format!("{host}:443");
        let strict = ["-x509_strict", "-check_ss_sig", "-purpose", "sslserver", "-auth_level", "2"];
        let connect = ["s_client", "-proxy", &proxy, "-connect", &target, "-verify_return_error"];
        run("openssl", &[&connect[..], &strict, &["-CAfile", authority], &check].concat())
    };
    let long = format!("{0}.{0}.test", "x".repeat(60));
    let cases = [
        ("a.test", ["-verify_hostname", "a.test"]),
        (&long, ["-verify_hostname", &long]),
        ("127.0.0.9", ["-verify_ip", "127.0.0.9"]),
    ];
    for (host, check) in cases {
        let (verified, output) = verify(&ours, host, check);
        assert!(verified && output.contains("Verification: OK"), "{output}");
    }
    assert!(!verify(&other, "a.test", ["-verify_hostname", "a.test"]).0);
    assert!(!verify(&ours, "a.test", ["-verify_hostname", "b.test"]).0);
}

#[test]
fn a9_curl_downloads_through_a_tunnel_with_its_checks_on() {
    let origin = Origin::tls("a.test", serving("hello"));
    let rig = Rig::new(allow("a.test", &origin));
    let ours = save(&rig, "ours.pem", rig.authority.certificate_pem());
    let proxy = rig.tcp.to_string();
    let curl = ["-q", "-sS", "--noproxy", "", "--proxy", &proxy, "https://a.test/"];
    assert_eq!(run("curl", &[&curl[..], &["--cacert", &ours]].concat()), (true, "hello".to_owned()));
    assert!(!run("curl", &curl).0);
}

#[test]
fn a9_keytool_loads_the_truststore_and_checks_its_password() {
    let rig = Rig::new("");
    let store = save(&rig, "store.jks", rig.authority.java_truststore());
    let list = |password| run("keytool", &["-list", "-rfc", "-keystore", &store, "-storepass", password]);
    let (loaded, output) = list("changeit");
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    assert!(loaded && squeezed(&output).contains(&squeezed(rig.authority.certificate_pem())), "{output}");
    assert!(!list("another").0);
}
