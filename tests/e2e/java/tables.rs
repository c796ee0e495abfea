//! The version table and the dataset: made from a registry, or downloaded.

use serde_json::{Value, json};

use crate::kit::{Desk, Origin, Reply, read};

#[test]
fn a_table_has_the_newest_releases_as_of_a_date() {
    let origin = Origin::handling(None, |head, _, out| {
        let path = head.split(' ').nth(1).unwrap();
        let versions =
            ["1.9", "1.10", "2.0-RC1", "2.0"].map(|it| format!("<version>{it}</version>")).concat();
        let list = format!("<metadata><versioning><versions>{versions}</versions></versioning></metadata>");
        let (status, length) = (if path.starts_with("/acme/lib/") { 200 } else { 404 }, list.len());
        let date = if path.contains("/2.0/") { "Wed, 01 Jan 2025" } else { "Mon, 01 Jan 2024" };
        write!(
            out,
            "HTTP/1.1 {status} Reply\r\nlast-modified: {date} 00:00:00 GMT\r\ncontent-length: {length}\r\n\r\n"
        )?;
        out.write_all(if head.starts_with("HEAD") { b"" } else { list.as_bytes() })
    });
    let desk = Desk::new().with_toolchains().with_policy(&origin.registry("http://maven.test"));
    let mirror = "<mirror><id>m</id><mirrorOf>central</mirrorOf><url>http://maven.test</url></mirror>";
    desk.write("home/.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    desk.write("project/old.json", r#"{"acme:lib": "1", "acme:gone": "1"}"#);
    let write = |date| {
        desk.examroom(&[
            "java",
            "versions",
            "--as-of",
            date,
            "--versions",
            "old.json",
            "--output",
            "new.json",
        ])
    };
    for (date, newest) in [("2024-06-01", "1.10"), ("2025-06-01", "2.0")] {
        write(date).ok().complains("left out acme:gone");
        let table: Value = serde_json::from_str(&read(desk.path("project/new.json"))).unwrap();
        assert_eq!(table, json!({ "acme:lib": newest }));
    }
    write("2020-01-01").exits(2).complains("no version was found");
    write("yesterday").exits(2).complains("such as 2024-10-01");
}

#[test]
fn what_is_downloaded_must_have_the_pinned_hash() {
    let desk = Desk::new().with_authority();
    let rows = r#"{"rows": [{"row": {"repo": "acme/a", "base_commit": "abcdef0", "num_test_cases": 1}}]}"#;
    let (hub, forge) = ("datasets-server.huggingface.co", "raw.githubusercontent.com");
    let (dataset, table) =
        (desk.https(hub, Reply::always(rows)), desk.https(forge, Reply::always(r#"{"a:b": "1"}"#)));
    let desk = desk.with_policy(&(dataset.rule(hub) + &table.rule(forge)));
    let refused = desk.examroom(&["java", "build-tasks", "candidate"]).exits(1);
    refused.complains("Amazon Science").complains("pinned hash").complains("--dataset");
    assert_eq!(dataset.requests().len(), 3);
    let versions = ["java", "versions", "--as-of", "2024-01-01", "--output", "new.json"];
    desk.examroom(&versions).exits(1).complains("pinned hash").complains("--versions");
    assert_eq!(table.requests().len(), 1);
}
