//! The miner's stages that build nothing, on small repositories.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use serde_json::json;

use super::{pom, row};
use crate::kit::{Desk, Invoke, Origin, Ran, Reply, assert_has, names, read};

/// `repo NAME` starts a repository on Java 8 and adds it to the dataset. `at N` commits a level.
const SHELL: &str = r#"top=$PWD; echo repo,base_commit > dataset.csv
    save() { git add -A; git commit -qm "$1"; git tag -f "$1" > /dev/null; }
    at() { sed -i "s/\(source\|target\)>[0-9.]*</\1>$1</;s/<\/\(maven.compiler.[a-z]*\)>$1</<\/\1></" pom.xml; save "${2:-at$1}"; }
    repo() {
        mkdir -p "$top/../forge/acme/$1"; cd "$top/../forge/acme/$1"; git init -qb main
        git config uploadpack.allowFilter true; cp "$top/../pom.xml" .; save base
        echo "acme/$1,$(git rev-parse HEAD)" >> "$top/dataset.csv"
    }
"#;

fn forge(script: &str) -> Desk {
    let desk = Desk::new().with_toolchains();
    desk.write("pom.xml", pom(""));
    desk.host(&format!("{SHELL}{script}")).ok();
    desk
}

fn mine(desk: &Desk, stages: &str, flags: &[&str]) -> Ran {
    let base: &[_] = if flags.contains(&"--git-base") { &[] } else { &["--git-base", "../forge"] };
    let run = |stage| {
        desk.examroom(
            &[
                &["java", "build-tasks", stage, "--dataset", "dataset.csv", "--isolate-builds", "0"],
                base,
                flags,
            ]
            .concat(),
        )
    };
    stages.split(' ').map(run).reduce(|earlier, later| (earlier.ok(), later).1).unwrap()
}

#[track_caller]
fn assert_golden(desk: &Desk, name: &str, tag: &str) {
    let row = row(desk, &format!("acme/{name}"));
    desk.host(&format!("git -C ../forge/acme/{name} rev-parse {tag}"))
        .ok()
        .prints(row["golden"].as_str().unwrap_or("none"));
}

#[test]
fn each_row_gets_its_commit_or_its_reason_and_the_rest_go_on() {
    let desk = forge(
        r#"repo reverted; at 17 first; at 1.8; at 11; echo '<' >> pom.xml; save broken; git checkout -q at11 .; at 17; at 21
        mkdir -p .git/hooks; for hook in post-checkout reference-transaction; do
            printf '#!/bin/sh\ntouch %s\n' "$top/ran" > .git/hooks/$hook; chmod +x .git/hooks/$hook; done
        repo merged; git checkout -qb side; at 17; git checkout -q main; echo > a; save other; git merge -q --no-edit side
        repo gradle; git rm -q pom.xml; echo 'sourceCompatibility = 17' > build.gradle; save at17
        repo old; echo > a; save later
        repo eleven; at 11
        repo skips; at 21
        repo broken; echo '<' >> pom.xml; save later
        repo rewritten; git checkout -q --orphan new; at 17
        repo docs; seq 99 > NEWS; at 17
        repo already; at 17; sed -i "s/^acme.already.*/acme\/already,$(git rev-parse HEAD)/" "$top/dataset.csv"
        repo lost; sed -i "s/^acme.lost.*/acme\/lost,abcdef0123/" "$top/dataset.csv"
        printf '%s\n' acme/gone,abcdef0 acme/number,1.23E+39 ../escape,abcdef0 >> "$top/dataset.csv""#,
    );
    mine(&desk, "candidate filter locate isolate generate emit", &[]).ok();
    for name in ["reverted", "merged", "gradle", "docs"] {
        assert_golden(&desk, name, "at17");
    }
    let found = row(&desk, "acme/reverted");
    let fields = ["stage", "tip_java", "java_after", "commits_in_range", "files", "split", "format_version"];
    let split = json!({ "build": 4, "main": 0, "test": 0, "other": 0 });
    assert_eq!(json!(fields.map(|name| &found[name])), json!(["emitted", ["21"], ["17"], 5, 1, split, 1]));
    let reasons = [
        ("acme/gradle", "not a Maven project"),
        ("acme/old", "tip still on Java 8 (witnesses: 8)"),
        ("acme/eleven", "reached only Java 11, never 17"),
        ("acme/skips", "migration skips Java 17"),
        ("acme/broken", "pom.xml does not parse"),
        ("acme/rewritten", "base is no ancestor"),
        ("acme/docs", "not separable: 96% of churn"),
        ("acme/already", "migration predates"),
        ("acme/lost", "base commit is gone"),
        ("acme/gone", "repository is gone"),
        ("acme/number", "a spreadsheet may have made a number of it"),
        ("../escape", "`repo` is not OWNER/NAME"),
    ];
    for (repo, reason) in reasons {
        assert_has(row(&desk, repo)["reject"].as_str().unwrap_or(repo), reason);
    }
    assert_eq!(names(desk.path("project/tasks")), ["acme__merged", "acme__reverted"]);
    mine(&desk, "report", &[]).ok().prints("14 repositories").prints("2  emitted").prints("2  bad row");
    desk.examroom(&["eval", "tasks", "--agent", "nop"]).exits(2).complains("that is ready");
    desk.examroom(&["eval", "tasks/acme__merged", "--agent", "nop"])
        .exits(2)
        .complains("java build-tasks validate");
    mine(&desk, "generate", &["--tasks-dir", "other", "--git-base", ".", "--repos", "acme/merged"])
        .exits(1)
        .complains("check --git-base");
    assert_eq!(row(&desk, "acme/merged")["stage"], "emitted");
    desk.host("sed -i s/abcdef0123/$(git -C ../forge/acme/lost rev-parse HEAD)/ dataset.csv").ok();
    mine(&desk, "candidate", &[]).ok().complains("1 new rows");

    desk.host("test ! -e ran; git -C ../forge/acme/reverted tag control; test -e ran").ok();
    mine(&desk, "isolate", &["--retry"]).exits(2).complains("with `all` or `filter`");
    mine(&desk, "filter", &["--retry", "--repos", "acme/docs"]).ok();
    mine(&desk, "locate isolate", &["--max-other", "0.97"]).ok();
    assert_eq!(row(&desk, "acme/docs")["stage"], "isolated");
    mine(&desk, "filter", &["--repos", "acme/nowhere"]).exits(2).complains("has acme/nowhere");
}

#[test]
fn a_clone_is_partial_and_a_task_is_rebuilt_from_its_hashes_with_no_forge() {
    let desk = forge(
        r#"repo a; head -c 500000 /dev/urandom > huge; save huge; git rm -q huge; mkdir -p src/main src/test
        printf '\0\1' > src/main/new.bin; printf 'a\r\n' > src/test/new.txt; cp pom.xml top.xml
        echo '<project><parent><groupId>test.acme</groupId><artifactId>all</artifactId><version>1.0</version>' \
            '<relativePath>top.xml</relativePath></parent></project>' > pom.xml
        save moved; sed -i 's/>1.8</>17</' top.xml; save at17"#,
    );
    let flags = ["--git-base", &format!("file://{}", desk.path("forge")), "--max-other", "1"];
    mine(&desk, "candidate filter locate isolate generate emit", &flags).ok();
    assert_golden(&desk, "a", "at17");
    let clones = "du -sb ../home/.local/state/examroom/sources";
    desk.host(&format!("test $({clones} | cut -f 1) -lt 400000; mv tasks first; mv ../forge ../gone")).ok();

    mine(&desk, "emit", &flags).ok().complains("no row is generated");
    mine(&desk, "generate emit", &flags).ok();
    desk.host(
        "diff -r first tasks; cd tasks/acme__a; grep -q new.bin solution/fix.patch; grep -q new.txt solution/test.patch
         ls task.toml instruction.md TRUTH.md rubric.json rubric.md environment/Dockerfile tests/test.sh \
            tests/test_outputs.py tests/test_weights.json solution/solve.sh
         cd environment/workspace; cat ../../solution/*.patch | git apply; diff -r -x .git . ../../../../../gone/acme/a",
    )
    .ok();
}

#[test]
fn a_fault_that_may_pass_is_tried_again_and_rejects_nothing() {
    let is_up = Arc::new(AtomicBool::new(false));
    let (state, parent) = (Arc::clone(&is_up), pom("").replace("1.8", "17"));
    let origin = Origin::http(move |path| match state.load(Ordering::SeqCst) {
        true if path.ends_with("/test/acme/top/2/top-2.pom") => Reply(200, parent.clone().into()),
        true => Reply(404, Vec::new()),
        false => Reply(503, Vec::new()),
    });
    let desk = forge(
        r#"repo a; parent='<groupId>test.acme</groupId><artifactId>top</artifactId><version>2</version>'
        echo "<project><parent>$parent</parent></project>" > pom.xml; save at17"#,
    );
    let mirror = "<mirror><id>m</id><mirrorOf>central</mirrorOf><url>http://maven.test</url></mirror>";
    desk.write("home/.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    let desk = desk.with_policy(&origin.registry("http://maven.test"));
    mine(&desk, "candidate filter", &[]).exits(1).complains("trying again").complains("1 rows met a fault");
    let held_up = row(&desk, "acme/a");
    assert_eq!([&held_up["stage"], &held_up["reject"]], [&json!("candidate"), &json!(null)]);
    assert_has(held_up["error"].as_str().unwrap(), "503");
    let busy_forge = format!("http://{}", origin.address);
    mine(&desk, "filter", &["--git-base", &busy_forge]).exits(1).complains("error: 503");

    is_up.store(true, Ordering::SeqCst);
    mine(&desk, "filter locate", &[]).ok();
    assert_golden(&desk, "a", "at17");
    assert_eq!(row(&desk, "acme/a")["error"], json!(null));
}

#[test]
fn a_killed_miner_resumes_and_a_damaged_line_costs_one_row() {
    let desk = forge("for name in a b c; do repo $name; at 17; done");
    mine(&desk, "candidate", &["--limit", "2"]).ok().complains("2 new rows");
    mine(&desk, "candidate", &[]).ok().complains("1 new rows");
    // git waits on this for as long as nobody writes to it.
    desk.host("cd ../forge/acme/c/.git; mv packed-refs kept || :; mkfifo packed-refs").ok();
    let mut miner =
        desk.command(&["java", "build-tasks", "filter", "-n", "1", "--git-base", "../forge"]).start();
    miner.until("two rows are saved", || row(&desk, "acme/b")["stage"] == "filtered");
    mine(&desk, "locate", &[]).exits(2).complains("another miner has");
    miner.signal(Signal::KILL);
    desk.host("cd ../forge/acme/c/.git; exec 3<> packed-refs; rm packed-refs").ok();
    drop(miner);

    let (ledger, other) = (desk.path("project/data/migrations.jsonl"), r#"{"note": "kept", "#);
    let lines = Vec::from_iter(read(&ledger).lines().map(String::from));
    desk.write(
        "project/data/migrations.jsonl",
        format!("\u{feff}{}\r\n{:.30}\n{}", lines[0].replacen('{', other, 1), lines[1], lines[2]),
    );
    mine(&desk, "candidate", &[]).ok().complains("line 2 is damaged").complains("1 new rows");
    assert_eq!(read(format!("{ledger}.damaged")).trim(), &lines[1][..30]);
    mine(&desk, "filter locate", &[]).ok();
    ["a", "b", "c"].iter().for_each(|name| assert_golden(&desk, name, "at17"));
    assert_eq!(row(&desk, "acme/a")["note"], "kept");

    mine(&desk, "filter", &["--ledger", "dataset.csv"]).exits(2).complains("it is no ledger");
    desk.write("project/later.jsonl", r#"{"format_version": 2}"#);
    mine(&desk, "filter", &["--ledger", "later.jsonl"]).exits(2).complains("a later examroom");
}
