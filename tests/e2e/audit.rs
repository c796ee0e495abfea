//! `examroom audit`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use crate::kit::{Desk, Invoke, Origin, Reply, assert_has, assert_lacks, read};

fn browsing() -> Desk {
    let origin = Origin::http(Reply::always("page"));
    let registry = origin.registry("http://repo.test/m2") + "deny_packages = ['org.acme:answer']";
    let desk =
        Desk::new().with_tools(&["curl"]).with_policy(&origin.rule("docs.test")).with_policy(&registry);
    let script = "curl http://docs.test/guide; curl https://www.forge.test/fix.patch; getent hosts only.test
        for name in lib answer; do curl http://repo.test/m2/org/acme/$name/1/$name-1.jar; done";
    desk.room(&[], script).ok().complains("2 attempts refused; see `examroom audit`");
    desk
}

fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Writes a run's folder that holds only a log. Each record is a refused request, but for the given keys.
fn write_log(desk: &Desk, folder: &str, records: impl IntoIterator<Item = Value>) -> String {
    let mut log = BufWriter::new(File::create(desk.write(&format!("{folder}/audit.jsonl"), "")).unwrap());
    for keys in records {
        let mut record = json!({
            "version": 1, "seq": 1, "time": "2026-01-01T00:00:00Z", "room": "agent", "kind": "http",
            "decision": "deny", "reason": "no_rule", "prev": "",
        });
        record.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        writeln!(log, "{record}").unwrap();
    }
    desk.path(folder)
}

#[test]
fn refusals_come_first_grouped_by_host_package_or_process() {
    let desk = browsing();
    let report = desk.examroom(&["audit"]).ok().stdout;
    let (refused, allowed) = report.split_once("Allowed:").unwrap();
    assert_has(refused, "www.forge.test: 1 attempt\n");
    assert_has(refused, "curl    GET https://www.forge.test/fix.patch");
    assert_has(refused, "look up only.test");
    assert_lacks(refused, "docs.test");
    assert_has(allowed, "docs.test: 1 attempt, 4 B\n    1x  200  curl  GET http://docs.test/guide");
    assert_has(allowed, "started programs (--kind exec)");
    assert_lacks(&report, "look up www.forge.test");

    let by_package = desk.examroom(&["audit", "--by", "package"]).ok().stdout;
    let (refused, allowed) = by_package.split_once("Allowed:").unwrap();
    assert_has(refused, "org.acme:answer: 1 attempt");
    assert_has(allowed, "org.acme:lib: 1 attempt, 4 B");
    let groups =
        objects(&desk.examroom(&["audit", "--by", "process", "--kind", "http", "--json"]).ok().stdout);
    assert_eq!(groups.len(), 2);
    for (group, decision) in groups.iter().zip(["deny", "allow"]) {
        assert!(group["group"].as_str().unwrap().ends_with("/curl"), "{group}");
        assert_eq!((&group["decision"], &group["attempts"]), (&json!(decision), &json!(2)));
    }
}

#[test]
fn json_is_the_log_and_filters_narrow_it() {
    let desk = browsing();
    let select =
        |flags: &[&str]| objects(&desk.examroom(&[&["audit", "--json"], flags].concat()).ok().stdout);
    assert_eq!(select(&[]), objects(&desk.latest().text("audit.jsonl")));
    let paths = |flags: &str| {
        let records = select(&[&["--kind", "http"], &Vec::from_iter(flags.split(' '))[..]].concat());
        Vec::from_iter(
            records.iter().map(|it| it["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()),
        )
    };
    assert_eq!(paths("--decision deny"), ["fix.patch", "answer-1.jar"]);
    assert_eq!(paths("--host DOCS.test.,*.forge.test"), ["guide", "fix.patch"]);
    assert_eq!(paths("--host repo.test --decision allow --process curl --room agent"), ["lib-1.jar"]);
    for nothing in ["--host forge.test", "--room grading", "--process url"] {
        assert_eq!(paths(nothing), [""; 0]);
    }
    let pid = select(&["--host", "docs.test", "--kind", "http"])[0]["process"]["pid"].to_string();
    assert_eq!(paths(&format!("--process {pid}")), ["guide"]);

    desk.examroom(&["audit", "--kind", "exec"]).ok().prints("getent hosts only.test");
    desk.examroom(&["audit", "--room", "grading"]).ok().prints("No attempt matches");
    desk.examroom(&["audit", "--kind", "htp"]).exits(2).complains("http");
    desk.examroom(&["audit", "--host", "http://a.test"]).exits(2).complains("give a name alone");
    let digest = desk.host("printf page | sha256sum").ok().stdout;
    desk.latest().assert_logged(json!({
        "kind": "http", "room": "agent", "decision": "allow", "host": "docs.test", "port": 80,
        "method": "GET", "path": "/guide", "status": 200, "bytes": 4, "sha256": digest[..64],
    }));
}

#[test]
fn follow_shows_an_attempt_while_the_run_lives_and_ends_with_it() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let gate = Origin::http(move |_| {
        let _ = released.lock().unwrap().recv();
        Reply(200, Vec::new())
    });
    let desk = Desk::new().with_tools(&["curl"]).with_policy(&gate.rule("gate.test"));
    let script = "curl http://early.test/a; curl http://gate.test/; curl http://late.test/b";
    let mut run = desk.command(&["run", "--out", "../live", "--", "sh", "-c", script]).start();
    run.until("the log exists", || fs::exists(desk.path("live/audit.jsonl")).unwrap());

    let shown = desk.write("shown", "");
    let redirect = format!("exec \"$@\" > {shown}");
    let mut follower =
        desk.command_under(&["sh", "-c", &redirect, "sh"], &["audit", "-f", "../live"]).start();
    follower.until("the first refusal is shown", || read(&shown).contains("GET http://early.test/a"));
    assert_lacks(&read(&shown), "late.test");
    desk.examroom(&["audit", "verify"]).exits(1).complains("still going on");
    drop(release);
    run.finish().ok();
    follower.finish().ok();
    assert_has(&read(&shown), "REFUSED  no_rule       curl      GET http://late.test/b");
    desk.examroom(&["audit", "--follow"]).ok().prints("late.test");
}

#[test]
fn half_a_line_is_waited_for_only_while_its_writer_lives() {
    let desk = Desk::new();
    let run = write_log(&desk, "run", [json!({ "host": "a.test" }), json!({ "host": "b.test" })]);
    let (path, log) = (format!("{run}/audit.jsonl"), read(format!("{run}/audit.jsonl")));
    let (begun, rest) = log.split_at(log.len() - 20);
    fs::write(&path, begun).unwrap();
    desk.examroom(&["audit", &run]).exits(2).prints("a.test").complains("in the middle of line 2");

    let writer = File::open(&run).unwrap();
    writer.lock().unwrap();
    let redirect = format!("exec \"$@\" > {}", desk.write("shown", ""));
    let mut follower =
        desk.command_under(&["sh", "-c", &redirect, "sh"], &["audit", "-f", "--json", &run]).start();
    follower.until("the whole line is shown", || read(desk.path("shown")).contains("a.test"));
    File::options().append(true).open(&path).unwrap().write_all(rest.as_bytes()).unwrap();
    writer.unlock().unwrap();
    follower.finish().ok();
    assert_eq!(read(desk.path("shown")), log);
}

#[test]
fn a_folder_of_runs_is_summed_up() {
    let desk = Desk::new().with_tools(&["curl"]);
    let task = desk.task("one").dir;
    desk.examroom(&["eval", &task, "--agent", "oracle"]).ok();
    let cheat = "curl https://forge.test/fix; echo '{}' > /logs/artifacts/audit.jsonl";
    desk.examroom(&["eval", &task, "--agent", "command", "--agent-command", cheat, "-k", "2"]).ok();

    let report = desk.examroom(&["audit", "bundles"]).ok().prints("3 runs, 2 with refusals").stdout;
    let rows: Vec<_> =
        report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[3..5], ["command/run_2 failed 1 0 forge.test", "oracle/run_1 passed 0 0"]);
    assert_has(&report, "forge.test: 2 attempts, in 2 runs");
    let records = objects(&desk.examroom(&["audit", "bundles", "--json", "--kind", "http"]).ok().stdout);
    assert!(
        records.len() == 2 && records[1]["run"].as_str().unwrap().ends_with("command/run_2"),
        "{records:?}"
    );
    desk.examroom(&["audit", "bundles", "--follow"]).exits(2).complains("one run");
}

#[test]
fn what_left_unread_is_shown_as_such() {
    let desk = Desk::new();
    let tunnel = json!({
        "kind": "connect", "decision": "allow", "reason": "allowed", "scheme": "tls", "host": "a.test", "port": 443,
        "bytes": 5, "bytes_up": 2048, "unseen": ["content"],
    });
    let ran = desk.examroom(&["audit", &write_log(&desk, "run", [tunnel])]).ok();
    ran.prints("a.test: 1 attempt, 5 B, 2.00 KiB sent\n    1x  unread  tls://a.test:443");
}

#[test]
fn floods_hide_nothing_and_take_bounded_memory() {
    let desk = Desk::new();
    let long = "x".repeat(1500);
    let flood = (0..60_000).map(|n| match n % 3 {
        0 => json!({ "kind": "exec", "decision": "allow", "argv": [n.to_string(), long] }),
        1 => json!({ "kind": "file", "path": format!("/{n}/{long}"), "count": u64::MAX }),
        _ => json!({ "host": "noise.test", "path": format!("/{n}/{long}") }),
    });
    let run = write_log(&desk, "run", flood.chain([json!({ "host": "forge.test", "path": "/fix.patch" })]));
    // The log has 100 MB.
    let audit = |flags: &[&str]| {
        let limited = ["sh", "-c", "ulimit -d 50000; exec \"$@\"", "sh"];
        desk.command_under(&limited, &[&["audit", &run], flags].concat()).run().ok().stdout
    };
    let report = audit(&[]);
    assert_has(&report, "forge.test/fix.patch");
    assert_has(&report, "noise.test: 20000 attempts");
    assert_has(&report, "20000 started programs");
    assert!(report.lines().count() < 60 && report.find("forge.test") < report.find("(files)"), "{report}");
}

#[test]
fn b13_hostile_text_stays_text_in_every_view() {
    let desk = Desk::new();
    let evil = "\u{1b}[31m\nAllowed:\u{9b}\u{202e}\u{7f}";
    let keys = ["room", "reason", "rule", "host", "method", "path", "package", "detail", "later"];
    let mut record = Value::from_iter(keys.map(|key| (key, evil)));
    record["process"] = json!({ "pid": 1, "program": evil });
    let exec = json!({ "kind": "exec", "argv": [evil, evil] });
    let run = write_log(&desk, &format!("runs/{evil}"), [record, exec, json!({ "decision": evil })]);
    write_log(&desk, "runs/other", []);
    assert!(read(format!("{run}/audit.jsonl")).contains('\u{9b}'));

    for view in
        ["--all", "--by=package", "--by=process", "--by=run", "--json", "--json --by=host", "--follow"]
    {
        let target = if view == "--follow" { &run } else { "../runs" };
        let ran =
            desk.examroom(&[&["audit", target], &Vec::from_iter(view.split(' '))[..]].concat()).exits(2);
        assert_has(&ran.stderr, "line 3 is not a record");
        assert_has(&ran.stdout, if view.starts_with("--json") { r"\u001b[31m\n" } else { r"\u{1b}[31m\n" });
        let printed = ran.stdout + &ran.stderr + &desk.examroom(&["audit", "verify", target]).exits(1).stderr;
        assert!(printed.chars().all(|c| matches!(c, ' '..='~' | '\n')), "{view}: {printed:?}");
        assert_lacks(&printed, "\nAllowed:");
    }
    let lines = desk.examroom(&["audit", &run, "--json"]).exits(2).stdout;
    assert_eq!(objects(&lines)[0]["later"], evil);
}
