//! A later release is neither listed nor served, by any route of any protocol.

use serde_json::json;

use crate::kit::{Desk, Server, Task, assert_has, assert_lacks, marker, tool};

const ORIGIN: &str = "http://registry.test";
const KINDS: [&str; 6] = ["maven", "pypi", "npm", "cargo", "go", "conda"];
const AS_OF: &str = "as_of = '2022-01-01'";
/// Where each protocol has a release, with `#` for its version.
const FILES: [&str; 9] = [
    "maven/test/acme/tiny/#/tiny-#.pom",
    "files/tiny-#-py3-none-any.whl",
    "files/tiny-#-py3-none-any.whl.metadata",
    "npm/tiny/-/tiny-#.tgz",
    "crates/tiny/#/download",
    "go/acme.test/tiny/@v/v#.zip",
    "go/acme.test/tiny/@v/v#.info",
    "go/sumdb/sums.test/lookup/acme.test/tiny@v#",
    "conda/noarch/tiny-#-0.conda",
];
const INDEXES: [&str; 9] = [
    "maven/test/acme/tiny/maven-metadata.xml",
    "pypi/tiny/",
    "pypi/TINY",
    "npm/tiny",
    "npm/tiny/latest",
    "cargo/ti/ny/tiny",
    "go/acme.test/tiny/@v/list",
    "go/acme.test/tiny/@latest",
    "conda/noarch/repodata.json",
];
const SIDE_ROUTES: [&str; 20] = [
    "maven/test/acme/tiny/",
    "maven/test/acme/tiny/LATEST/tiny-LATEST.pom",
    "maven/test//acme/tiny/1.1.0/tiny-1.1.0.pom",
    "maven/test/acme/tiny/1.1.0/tiny-1.1.0.pom;x",
    "pypi/tiny/json",
    "pypi/tiny/1.1.0/json",
    "npm/tiny/next",
    "npm/tiny/1.1.0",
    "npm/tiny/v1.1.0",
    "npm/-/package/tiny/dist-tags",
    "npm/tiny%2f-%2ftiny-1.1.0.tgz",
    "cargo/api/v1/crates/tiny",
    "go/acme.test/tiny/@v/main.info",
    "go/acme.test/tiny/@v/main.zip",
    "go/acme.test/tiny/@v/v0.0.0-20240101000000-0123456789ab.info",
    "go/acme.test/!tiny/@v/v1.1.0.zip",
    "go/cached-only/acme.test/tiny/@v/v1.1.0.zip",
    "conda/noarch/current_repodata.json",
    "conda/noarch/repodata.json.bz2",
    "conda/noarch/repodata_shards.msgpack.zst.1",
];

struct Site {
    desk: Desk,
    server: Server,
    marker: String,
}

impl Site {
    fn on(desk: Desk) -> Self {
        let marker = marker();
        desk.write("registries.py", include_str!("../fixtures/registries.py"));
        let python = tool("python").join("bin/python");
        let server = Server::start(&desk, &format!("{python:?} ../registries.py {marker}"));
        Self { desk, server, marker }
    }

    fn new() -> Self {
        Self::on(Desk::new().with_tools(&["curl", "python"]))
    }

    /// A rule for each protocol, with `more` in each.
    fn rules(&self, more: &str) -> String {
        let upstream = format!("upstream = '127.0.0.1:{}'", self.server.port);
        KINDS
            .map(|kind| {
                format!(
                    "[[network.registry]]\nkind = '{kind}'\nurl = '{ORIGIN}/{kind}'\n{upstream}\n{more}\n"
                )
            })
            .concat()
    }

    /// Each path's reply, from one room.
    fn replies(&self, flags: &[&str], rules: &str, paths: &[String]) -> Vec<String> {
        let policy = self.desk.policy(rules);
        let printed = self.desk.room(&[flags, &["--policy", &policy]].concat(), &script(paths)).ok().stdout;
        split(&printed, paths)
    }

    #[track_caller]
    fn assert_only_the_first_release_in(&self, replies: &[String]) {
        for reply in replies {
            [self.marker.as_str(), "1.1.0", "1.2.0"].iter().for_each(|later| assert_lacks(reply, later));
        }
    }
}

fn script(paths: &[String]) -> String {
    paths.iter().map(|path| format!("curl -s --path-as-is '{ORIGIN}/{path}'; echo; echo ====\n")).collect()
}

fn split(printed: &str, paths: &[String]) -> Vec<String> {
    let replies = Vec::from_iter(printed.split_terminator("====\n").map(String::from));
    assert_eq!(replies.len(), paths.len(), "{printed}");
    replies
}

fn files(version: &str) -> Vec<String> {
    FILES.map(|path| path.replace('#', version)).into()
}

fn owned(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| (*path).to_owned()).collect()
}

#[test]
fn c3_a_release_after_as_of_is_unlisted_and_refused_and_so_is_an_unknown_date() {
    let site = Site::new();
    let (open, dated) = (site.rules(""), site.rules(AS_OF));
    for reply in site.replies(&[], &open, &[owned(&INDEXES), files("1.1.0")].concat()) {
        assert!(reply.contains("1.1.0") || reply.contains(&site.marker), "{reply}");
    }
    // The store now has the later files. The second pass has nothing but the store.
    for flags in [&[][..], &["--offline"]] {
        let indexes = site.replies(flags, &dated, &owned(&INDEXES));
        site.assert_only_the_first_release_in(&indexes);
        indexes.iter().for_each(|index| assert_has(index, "1.0.0"));
        assert!(site.desk.latest().matching(&json!({"kind": "http", "decision": "deny"})).is_empty());
        for (version, reason) in [("1.0.0", "allowed"), ("1.1.0", "after_as_of"), ("1.2.0", "date_unknown")] {
            site.assert_only_the_first_release_in(&site.replies(flags, &dated, &files(version)));
            let records = site.desk.latest().audit("http");
            assert_eq!(records.len(), FILES.len());
            for record in records {
                assert_eq!(record["reason"], reason, "{record}");
                assert!(record["package"].as_str().unwrap().ends_with("tiny"), "{record}");
                assert!(record["package_version"].as_str().unwrap().ends_with(version), "{record}");
            }
        }
    }
}

#[test]
fn c3_pip_gets_the_earlier_release_by_index_and_no_later_one_by_pin_or_url() {
    let site = Site::new();
    let script = format!(
        "python -m venv ~/venv
         for wanted in tiny tiny==1.1.0 {ORIGIN}/files/tiny-1.1.0-py3-none-any.whl; do
             rm -rf ~/lib; ~/venv/bin/pip install -q --target ~/lib $wanted && python ~/lib/tiny.py || echo refused
         done"
    );
    let run = |more| site.desk.room(&["--policy", &site.desk.policy(&site.rules(more))], &script).ok().stdout;
    assert_eq!(run(""), format!("{}\n", site.marker).repeat(3));
    assert_eq!(run(AS_OF), "first release\nrefused\nrefused\n");
}

#[test]
fn maven_resolves_a_range_as_of_a_date_and_gets_the_checksum_of_the_filtered_index() {
    let site = Site::on(Desk::new().with_toolchains());
    let parent = "<groupId>test.acme</groupId><artifactId>tiny</artifactId><version>[1,2)</version>";
    let own = "<artifactId>app</artifactId><version>1</version><packaging>pom</packaging>";
    let pom = format!("<project><modelVersion>4.0.0</modelVersion><parent>{parent}</parent>{own}</project>");
    site.desk.write("project/pom.xml", pom);
    for (more, version) in [("", "1.2.0"), (AS_OF, "1.0.0")] {
        let policy = site.desk.policy(&format!("toolchains = ['jdk-17', 'maven']\n{}", site.rules(more)));
        let script = "mvn -B --lax-checksums validate; echo; cd ~/.m2/repository/test/acme/tiny; ls -d 1*; sha1sum *.xml; cat *.xml.sha1 || :";
        let ran = site.desk.room(&["--policy", &policy], script).ok().prints(&format!("\n{version}\n"));
        if more == AS_OF {
            let sum = ran.stdout.lines().last().unwrap();
            assert_has(&ran.stdout, &format!("{sum}  maven-metadata"));
        }
    }
}

#[test]
fn no_side_route_shows_a_later_release_even_where_another_rule_allows_the_host() {
    let (site, paths) = (Site::new(), owned(&SIDE_ROUTES));
    let host = site.server.rule("registry.test");
    for reply in site.replies(&[], &host, &paths) {
        assert!(reply.contains(&site.marker), "{reply}");
    }
    let paths =
        [paths, files("1.1.0"), owned(&["files/tiny-1.1.0-py3-none-any.whl?x", "files//tiny-1.1.0.tar.gz"])]
            .concat();
    for rules in [site.rules(AS_OF), site.rules(AS_OF) + &host] {
        site.assert_only_the_first_release_in(&site.replies(&[], &rules, &paths));
    }
}

#[test]
fn a_tasks_own_packages_end_at_the_versions_in_its_build_files() {
    let site = Site::new();
    let pom = "<project><groupId>test.acme</groupId><artifactId>tiny</artifactId><version>1.1.0-SNAPSHOT</version></project>";
    let task = (site.desk.task("task"))
        .file("environment/workspace/pom.xml", pom)
        .file("environment/workspace/python/pyproject.toml", "project = { name = 'Tiny', version = '1.0' }")
        .file("environment/workspace/package.json", r#"{"name": "tiny", "version": "1.0.0"}"#)
        .file("environment/workspace/Cargo.toml", "package = { name = 'tiny', version = '1.0.0' }")
        .file("environment/workspace/go.mod", "module acme.test/tiny")
        .file("environment/workspace/VERSION", "1.0.0");
    let attempt_under = |rules: &str, paths: &[String]| {
        let policy = site.desk.policy(rules);
        let agent = format!("{}{}", script(paths), Task::SOLVE);
        site.desk
            .examroom(&[
                "eval",
                &task.dir,
                "--policy",
                &policy,
                "--agent",
                "command",
                "--agent-command",
                &agent,
            ])
            .ok();
        let trial = site.desk.latest();
        site.assert_only_the_first_release_in(&split(&trial.text("agent/terminal.log"), paths));
        Vec::from_iter(trial.audit("http").iter().map(|record| record["reason"].as_str().unwrap().to_owned()))
    };
    let attempt = |paths: &[String]| attempt_under(&site.rules(""), paths);
    assert_eq!(
        attempt_under(&site.server.rule("registry.test"), &files("1.1.0")),
        ["own_package"; FILES.len()]
    );
    assert_eq!(
        attempt(&[owned(&INDEXES), files("1.0.0")].concat()),
        ["allowed"; INDEXES.len() + FILES.len()]
    );
    assert_eq!(attempt(&files("1.1.0")), ["own_package"; FILES.len()]);
    assert_eq!(attempt(&owned(&["maven/test/acme/tiny/1.1.0-SNAPSHOT/maven-metadata.xml"])), ["unlisted"]);
    attempt(&owned(&SIDE_ROUTES));
}
