use examroom_registries::conda::Packing;
use examroom_registries::{Filtered, cargo, conda, go, maven, npm, pypi};
use serde_json::{Value, json};

use crate::filter;

const AS_OF: &str = "as_of = 2022-01-01";

fn body(filtered: Filtered) -> Value {
    serde_json::from_slice(&filtered.body.unwrap()).unwrap()
}

#[test]
fn an_html_page_is_read_as_pip_reads_it_and_written_in_either_form() {
    let html = r#"<!DOCTYPE html><html><head><meta charset=utf-8></head><body>R&D<br>
        <A HREF="../../f/A_b-1.0%2Bx-py3-none-any.whl?a=1&amp;b=2#sha256=ab" data-requires-python="&gt;=3.8"
           data-yanked="use 2.0" data-dist-info-metadata=true>x</A>
        <a href='https://f.test/a.b-2.0.tar.gz'>y</a> <a href="https://f.test/a-b-3.exe">z</a>"#;
    let page = || pypi::Page::parse(html.as_bytes(), "https://r.test/simple/a-b/").unwrap();
    let bounded = filter("pypi", "deny_packages = ['A.B>1.5']");
    let filtered = page().filter("a-b", true, &bounded).unwrap();
    assert_eq!(Vec::from_iter(filtered.listed.iter().map(|it| &*it.version)), ["1.0+x", "2.0", ""]);
    let file = json!({
        "filename": "A_b-1.0+x-py3-none-any.whl", "url": "https://r.test/f/A_b-1.0%2Bx-py3-none-any.whl?a=1&b=2",
        "hashes": {"sha256": "ab"}, "requires-python": ">=3.8", "core-metadata": true, "yanked": true,
    });
    assert_eq!(body(filtered)["files"], json!([file]));
    let written = page().filter("a-b", false, &bounded).unwrap().body.unwrap();
    let again =
        pypi::Page::parse(&written, "https://r.test/").unwrap().filter("a-b", true, &bounded).unwrap();
    assert_eq!(body(again)["files"], json!([file]));
    assert_eq!(page().filter("a-b", true, &filter("pypi", "")).unwrap().withheld, 0);
}

#[test]
fn npms_latest_falls_back_to_a_release_below_it_and_other_late_tags_go() {
    let time = json!({
        "1.0.0": "2020-01-01T00:00:00.000Z", "1.1.0-rc.1": "2020-02-01T00:00:00Z", "9.0.0": "2020-03-01T00:00:00Z",
        "2.0.0": "2024-01-01T00:00:00Z", "modified": "2024-01-01T00:00:00Z",
    });
    let document = json!({
        "name": "a", "readme": "of 2.0.0", "time": time, "dist-tags": {"latest": "2.0.0", "new": "2.0.0", "old": "9.0.0"},
        "versions": {"1.0.0": {"n": 1}, "1.1.0-rc.1": {}, "2.0.0": {}, "9.0.0": {}},
    })
    .to_string();
    let ask = |wanted, keys| npm::filter(document.as_bytes(), "a", wanted, &filter("npm", keys)).unwrap();
    let dated = body(ask(None, AS_OF));
    assert_eq!(dated["dist-tags"], json!({"latest": "1.0.0", "old": "9.0.0"}));
    assert!(!dated.to_string().contains("2.0.0") && !dated.to_string().contains("2024"), "{dated}");
    assert_eq!(body(ask(Some("latest"), AS_OF)), json!({"n": 1}));
    assert_eq!((ask(Some("new"), AS_OF).body, ask(None, "as_of = 2019-01-01").body), (None, None));
    assert_eq!(ask(None, "").body.unwrap(), document.as_bytes());
}

#[test]
fn a_crates_url_follows_the_registrys_template() {
    let line = br#"{"name": "Ab_cd", "vers": "1.0.0", "cksum": "ff"}"#;
    for (dl, url) in [
        ("https://f.test/c", "https://f.test/c/Ab_cd/1.0.0/download"),
        (
            "https://f.test/{prefix}/{lowerprefix}/{crate}-{version}/{sha256-checksum}",
            "https://f.test/Ab/_c/ab/_c/Ab_cd-1.0.0/ff",
        ),
    ] {
        let config =
            cargo::Config::parse(json!({"dl": dl, "api": "https://r.test"}).to_string().as_bytes()).unwrap();
        assert_eq!(config.filter(line, "ab_cd", &filter("cargo", "")).unwrap().listed[0].url, url);
        assert_eq!(config.write(), json!({"dl": dl}).to_string().as_bytes());
    }
}

#[test]
fn a_groups_plugins_survive_in_mavens_metadata() {
    let plugin = "<plugin><name>A &amp; B</name><prefix>a</prefix><artifactId>a-plugin</artifactId></plugin>";
    let document = format!("<metadata><plugins>{plugin}</plugins></metadata>");
    let written = maven::Metadata::parse(document.as_bytes()).unwrap().write();
    assert!(String::from_utf8(written).unwrap().replace('\n', "").contains(plugin));
    assert_eq!(maven::checksum("sha1", b"abc").unwrap(), b"a9993e364706816aba3e25717850c26c9cd0d89d");
}

#[test]
fn gos_latest_is_the_highest_release_before_any_prerelease() {
    let listed = go::versions(b"v1.10.0\nv2.0.0-rc.1\n\nv1.9.0 2020-01-01T00:00:00Z\n").unwrap();
    assert_eq!(listed, ["v2.0.0-rc.1", "v1.9.0", "v1.10.0"]);
    assert_eq!(
        go::Info::parse(br#"{"Version": "v1.0.0", "Time": "0001-01-01T00:00:00Z"}"#).unwrap().time,
        None
    );
}

#[test]
fn conda_records_are_dated_in_seconds_or_milliseconds_and_by_the_channel_first() {
    let record = |more: &str| format!(r#"{{"name": "a", "version": "1", {more}}}"#);
    let document = format!(
        r#"{{"info": {{"subdir": "noarch"}}, "packages": {{"s": {}, "none": {}}}, "packages.conda": {{"ms": {}, "backdated": {}}}}}"#,
        record(r#""timestamp": 1600000000"#),
        record(r#""build": "0""#),
        record(r#""timestamp": 1600000000000"#),
        record(r#""timestamp": 1600000000000, "indexed_timestamp": 1700000000000"#),
    );
    let (packed, mut written) = (zstd::encode_all(document.as_bytes(), 1).unwrap(), Vec::new());
    let withheld = conda::filter(
        Packing(&*packed, true),
        Packing(&mut written, true),
        &filter("conda", AS_OF),
        &mut |_, _| (),
    );
    let kept: Value = serde_json::from_slice(&zstd::decode_all(&*written).unwrap()).unwrap();
    let files = |table: &str| Vec::from_iter(kept[table].as_object().unwrap().keys().map(String::as_str));
    assert_eq!((withheld.unwrap(), files("packages"), files("packages.conda")), (2, vec!["s"], vec!["ms"]));
    assert_eq!(kept["info"]["subdir"], "noarch");
}
