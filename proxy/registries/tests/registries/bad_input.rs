use std::io::{self, Read};

use examroom_registries::conda::Packing;
use examroom_registries::{Error, cargo, conda, go, maven, npm, pypi};

use crate::filter;

/// What each protocol makes of a document.
fn outcomes(bytes: &[u8]) -> [Result<(), Error>; 6] {
    let config = cargo::Config::parse(br#"{"dl": "https://f.test"}"#).unwrap();
    [
        maven::Metadata::parse(bytes).map(drop),
        pypi::Page::parse(bytes, "https://r.test/a/").map(drop),
        npm::filter(bytes, "a", None, &filter("npm", "")).map(drop),
        config.filter(bytes, "a", &filter("cargo", "")).map(drop),
        go::versions(bytes).map(drop),
        repodata(bytes, false),
    ]
}

fn repodata(from: impl Read, is_packed: bool) -> Result<(), Error> {
    conda::filter(Packing(from, is_packed), Packing(io::sink(), false), &filter("conda", ""), &mut |_, _| ())
        .map(drop)
}

#[test]
fn what_does_not_parse_is_refused_in_a_short_plain_line() {
    let deep = r#"{"files":"#.to_owned() + &"[".repeat(1_000_000);
    let loud =
        format!(r#"{{"files": "{0}", "versions": "{0}", "packages": "{0}"}}"#, "\\u001b[2J".repeat(1000));
    for document in
        [&b"\xff\xfe"[..], b"Not found", br#"{"name": "a", "files": ["#, deep.as_bytes(), loud.as_bytes()]
    {
        for outcome in outcomes(document) {
            let complaint = outcome.unwrap_err().to_string();
            assert!(complaint.len() < 300 && !complaint.contains(char::is_control), "{complaint}");
        }
    }
}

#[test]
fn xml_is_read_to_a_bounded_depth_and_its_entities_are_not_expanded() {
    let deep = "<metadata>".repeat(1_000_000);
    assert!(matches!(maven::Metadata::parse(deep.as_bytes()), Err(Error::TooLarge(..))));
    let entity = "<!DOCTYPE m [<!ENTITY a 'expanded'>]><metadata><versioning><versions><version>1&a;</version>\
                  </versions></versioning></metadata>";
    assert_eq!(maven::Metadata::parse(entity.as_bytes()).unwrap().versions, ["1"]);
}

#[test]
fn too_many_entries_are_refused() {
    let npm = |count| {
        let versions = vec![r#""1":{}"#; count].join(",");
        npm::filter(
            format!(r#"{{"name":"a","versions":{{{versions}}}}}"#).as_bytes(),
            "a",
            None,
            &filter("npm", ""),
        )
    };
    assert!(npm(100).is_ok());
    assert!(npm(100_001).unwrap_err().to_string().contains("more than 100000 entries"));
    let links = "<a href=a>".repeat(100_001);
    assert!(matches!(pypi::Page::parse(links.as_bytes(), "https://r.test/"), Err(Error::TooLarge(..))));
}

#[test]
fn a_packed_bomb_is_refused_after_one_records_worth() {
    let start = &br#"{"packages": {"a": {"name": ""#[..];
    let bomb = zstd::encode_all(start.chain(io::repeat(b'a').take(64 << 20)), 1).unwrap();
    assert!(repodata(&*bomb, true).unwrap_err().to_string().contains("a record has more than"));
    let whole = zstd::encode_all(&br#"{"packages": {}}"#[..], 1).unwrap();
    assert!(repodata(&*whole, true).is_ok() && repodata(&whole[..whole.len() - 3], true).is_err());
}
