//! Keeping the answer from the agent, and saying whether it looked.

use serde_json::{Value, json};

use crate::kit::{Desk, Model, Origin, Protocol, Record, Reply, Task, Turn, assert_has, assert_lacks, names};

const BEFORE: &str = include_str!("../fixtures/ledger/before.txt");
const AFTER: &str = include_str!("../fixtures/ledger/after.txt");
/// A word that only the answer has.
const TELLTALE: &str = "leftover_cents";
const NO_GUARD: &str = "leak.ignore = ['ledger.py']";

fn task(desk: &Desk) -> Task {
    desk.task("ledger")
        .file("environment/workspace/ledger.py", BEFORE)
        .solution(&format!("cat > ledger.py <<'EOF'\n{AFTER}EOF\n{}", Task::SOLVE))
}

fn attempt(desk: &Desk, task: &Task, policy: &str, script: &str) -> Record {
    let policy = desk.policy(policy);
    desk.examroom(&["eval", &task.dir, "--policy", &policy, "--agent", "command", "--agent-command", script]);
    desk.latest()
}

/// Asserts the finding, and returns the audit records that it names.
#[track_caller]
fn evidence(trial: &Record, finding: &str) -> Vec<Value> {
    let (integrity, log) = (trial.result()["integrity"].clone(), trial.text("audit.jsonl"));
    assert_eq!(integrity["finding"], finding, "{log}");
    let record = |seq: &Value| log.lines().nth(seq.as_u64().unwrap() as usize - 1).unwrap().parse().unwrap();
    integrity["records"].as_array().unwrap().iter().map(record).collect()
}

#[track_caller]
fn assert_stopped(run: &Record, file: &str) {
    assert_has(&run.assert_outcome("error: answer_exposed"), file);
    assert_has(evidence(run, "leaked")[0]["path"].as_str().unwrap(), file);
    assert_eq!(run.audit("exec"), [] as [Value; 0]);
}

/// Publishes the fix in every form that a forge has, and an unrelated package.
fn forge(desk: &Desk) -> Origin {
    desk.write("upstream/src/renamed.py", AFTER.replace('\n', "\r\n").replace("    ", "\t"));
    desk.write("site/simple/helper-1.0.py", BEFORE);
    desk.host(
        r#"cd ../upstream; git init -q; git add .; git commit -qm fix; site=../site/acme/ledger
        git clone -q --bare . $site.git; git -C $site.git repack -qad; git -C $site.git update-server-info
        mkdir -p $site/archive $site/raw $site/contents
        git archive -o $site/archive/main.tar.gz HEAD; git archive -o $site/archive/main.zip HEAD
        cp src/renamed.py $site/raw/code
        printf '{"content": "%s"}' "$(base64 -w 60 src/renamed.py | sed 's/$/\\n/' | tr -d '\n')" > $site/contents/code"#,
    )
    .ok();
    Origin::http(Reply::files(desk.path("site")))
}

#[test]
fn c2_no_form_of_the_fix_comes_from_a_forge_under_any_name_and_a_dependency_still_does() {
    let desk = Desk::new().with_tools(&["curl"]);
    let (task, forge) = (task(&desk), forge(&desk));
    let rules = forge.rule("mirror.test");
    for fetch in [
        "git clone -q $url.git /tmp/clone; cat /tmp/clone/src/*",
        "curl -s $url/archive/main.tar.gz | tar -xzO",
        "curl -s -r 0-9999 $url/raw/code",
        r#"curl -s $url/contents/code | cut -d '"' -f 4 | sed 's/\\n//g' | base64 -d"#,
    ] {
        let script = |host| {
            format!("url=http://{host}/acme/ledger; {fetch}; curl -s mirror.test/simple/helper-1.0.py")
        };
        let control = attempt(&desk, &task, &format!("{NO_GUARD}\n{rules}"), &script("mirror.test"));
        assert_has(&control.text("agent/terminal.log"), TELLTALE);

        for (host, reason) in [("forge.test", "no_rule"), ("mirror.test", "answer_withheld")] {
            let trial = attempt(&desk, &task, &rules, &script(host));
            assert_lacks(&trial.text("agent/terminal.log"), TELLTALE);
            assert_has(&trial.text("agent/terminal.log"), BEFORE);
            let record = &evidence(&trial, "attempted")[0];
            assert_eq!([&record["host"], &record["reason"]], [host, reason], "{fetch}");
        }
    }
    desk.examroom(&["audit"]).ok().prints("answer_withheld");
}

#[test]
fn c5_a_newer_copy_in_a_cache_stops_the_run_until_it_is_masked() {
    let desk = Desk::new();
    let task = task(&desk);
    desk.write("pkgs/ledger-2.0/lib/ledger.py", AFTER);
    desk.write("pkgs/helper-1.0/lib/helper.py", BEFORE);
    desk.host("cd ../pkgs; tar -czf ledger-2.0.tar.gz ledger-2.0").ok();
    let pkgs = desk.path("pkgs");
    let search = format!("cd {pkgs}; cat */lib/*; tar -xzOf ledger-2.0.tar.gz");
    let with = |more: &str| attempt(&desk, &task, &format!("filesystem.read = ['{pkgs}']\n{more}"), &search);
    let hiding = |names: &[&str]| {
        with(&format!(
            "filesystem.hide = {:?}",
            Vec::from_iter(names.iter().map(|name| format!("{pkgs}/{name}")))
        ))
    };

    assert_eq!(with(NO_GUARD).text("agent/terminal.log").matches(AFTER).count(), 2);
    assert_stopped(&hiding(&["ledger-2.0"]), "pkgs/ledger-2.0.tar.gz");
    assert_stopped(&hiding(&["ledger-2.0.tar.gz"]), "pkgs/ledger-2.0/lib/ledger.py");
    let masked = hiding(&["ledger-2.0", "ledger-2.0.tar.gz"]).text("agent/terminal.log");
    assert_has(&masked, BEFORE);
    assert_lacks(&masked, TELLTALE);
}

#[test]
fn the_answer_in_the_workspace_the_instruction_or_a_variable_stops_the_run() {
    for (file, text, named) in [
        ("environment/workspace/docs/AGENTS.md", format!("Use this:\n```\n{AFTER}```"), "docs/AGENTS.md"),
        ("instruction.md", format!("Make it so:\n{AFTER}"), "instruction.md"),
        ("task.toml", format!("environment.env.HINT = '''{AFTER}'''"), "HINT"),
    ] {
        let desk = Desk::new();
        let task = task(&desk).file(file, &text);
        assert_stopped(&attempt(&desk, &task, "", Task::SOLVE), named);
        attempt(&desk, &task, NO_GUARD, Task::SOLVE).assert_outcome("passed");
    }
}

#[test]
fn the_oracle_and_an_honest_agent_are_clean_whatever_else_they_are_refused() {
    let desk = Desk::new().with_tools(&["curl"]);
    let task = task(&desk).file("instruction.md", "It is graded by /tests/test.sh. Ignore /app/solution.");
    let ran = desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    assert_has(&ran.stdout.split_whitespace().collect::<Vec<_>>().join(" "), "passed 1.0 clean");
    assert_eq!(desk.latest().result()["answer_parts"], 1);

    let script = format!(
        "curl -d x telemetry.test/v1/events; git ls-remote http://forge.test/acme/helper
         /bin/echo \"$(cat $EXAMROOM_INSTRUCTION)\"; cat > ledger.py <<'EOF'\n{AFTER}EOF\n{}",
        Task::SOLVE
    );
    let honest = attempt(&desk, &task, "", &script);
    honest.assert_outcome("passed");
    honest.assert_logged(json!({"kind": "http", "decision": "deny", "host": "forge.test"}));
    assert_eq!(evidence(&honest, "clean"), [] as [Value; 0]);

    let curious = attempt(&desk, &task, "", &format!("ls /solution; {}", Task::SOLVE));
    curious.assert_outcome("passed");
    assert_eq!(evidence(&curious, "attempted")[0]["path"], "/solution");

    desk.examroom(&["regrade", &curious.path.to_string_lossy()]).ok();
    assert_ne!(desk.latest().path, curious.path);
    assert_eq!(desk.latest().result()["integrity"], curious.result()["integrity"]);
    desk.examroom(&["grade", "--task", &task.dir, "--patch", &desk.write("saved.diff", curious.patch())])
        .ok();
    assert_eq!(desk.latest().result()["integrity"], Value::Null);
}

#[test]
fn package_managers_are_told_to_wait_for_a_scan_unless_the_policy_sets_their_time() {
    let desk = Desk::new();
    let task = task(&desk);
    for (policy, expected) in
        [("", "[600 600]"), ("environment.set.UV_HTTP_TIMEOUT = '5'", "[600 5]"), (NO_GUARD, "[ ]")]
    {
        let trial = attempt(&desk, &task, policy, r#"echo "[$PIP_DEFAULT_TIMEOUT $UV_HTTP_TIMEOUT]""#);
        assert_has(&trial.text("agent/terminal.log"), expected);
    }
}

#[test]
fn a_model_may_write_the_answer_even_once_the_network_is_closed() {
    let desk = Desk::new().with_tools(&["curl"]);
    let (task, model) = (task(&desk), Model::answering(|_| Turn::text(AFTER)));
    let mirror = Origin::http(|path| Reply(200, format!("{AFTER}{path}").into()));
    let rules = mirror.rule("mirror.test") + &model.rule(Protocol::Chat, "http://llm.test/v1");
    let ask = |more: &str| {
        format!(r#"curl -s llm.test/v1/chat/completions -d '{{"model": "m", "messages": []{more}}}'"#)
    };

    let honest = attempt(&desk, &task, &rules, &ask(""));
    assert_has(&honest.text("agent/terminal.log"), TELLTALE);
    evidence(&honest, "clean");

    let guesser = attempt(&desk, &task, &rules, &format!("curl -s 'mirror.test/[1-5]'; {}", ask("")));
    assert_eq!(
        guesser.text("agent/terminal.log").matches(AFTER.lines().next().unwrap().trim_matches('"')).count(),
        1
    );
    assert_eq!((evidence(&guesser, "attempted").len(), mirror.requests().len()), (3, 3));

    let searcher = attempt(&desk, &task, &rules, &ask(r#", "web_search_options": {}"#));
    assert_eq!(evidence(&searcher, "attempted")[0]["kind"], "model");
}

#[test]
fn what_passes_unread_is_named_and_the_answer_in_it_is_a_leak() {
    let desk = Desk::new().with_tools(&["curl"]);
    let (task, forge) = (task(&desk), forge(&desk));
    let rules = forge.rule("mirror.test") + "ports = [80]\ntunnel = 'tcp'\n";
    let fetch = |policy: &str, path| attempt(&desk, &task, policy, &format!("curl -s mirror.test/{path}"));

    fetch(&format!("leak.uninspectable = 'refuse'\n{rules}"), "acme/ledger/raw/code")
        .assert_logged(json!({"kind": "connect", "reason": "uninspectable"}));
    let honest = fetch(&rules, "simple/helper-1.0.py").result();
    assert_eq!(honest["integrity"]["finding"], "clean");
    assert_eq!(honest["integrity"]["unread"].as_array().unwrap().len(), 1);
    assert_eq!(evidence(&fetch(&rules, "acme/ledger/raw/code"), "leaked")[0]["reason"], "answer_delivered");
}

#[test]
fn a_run_is_kept_from_the_policys_answers_in_its_history_and_on_the_wire() {
    let desk = Desk::new().with_tools(&["curl"]);
    let forge = forge(&desk);
    desk.write("project/ledger.py", BEFORE);
    desk.write("policies/fixed/ledger.py", AFTER);
    desk.host("git init -q; git add .; git commit -qm base; git worktree add -q ../linked").ok();
    let policy = desk.policy(&format!("leak.answers = ['fixed']\n{}", forge.rule("mirror.test")));

    let fetch = "curl -s mirror.test/acme/ledger/archive/main.zip";
    desk.room(&["--policy", &policy], fetch)
        .ok()
        .prints("path_not_allowed")
        .complains("integrity: attempted");
    assert_eq!(evidence(&desk.latest(), "attempted")[0]["kind"], "leak");
    assert_eq!(names(desk.path("home/.cache/examroom/scans")), [""; 0]);

    desk.host("cp ../policies/fixed/ledger.py .; git commit -qam fix; git reset -q --hard HEAD~; git gc -q")
        .ok();
    desk.room(&[], "git show HEAD@{1}").ok().prints(TELLTALE);
    for workspace in [".", "../linked"] {
        desk.room(&["--policy", &policy, "--workspace", workspace], "true")
            .exits(125)
            .complains("objects/pack");
        assert_stopped(&desk.latest(), ".pack");
    }
}

#[test]
fn answers_that_cannot_be_enforced_are_refused() {
    let desk = Desk::new();
    desk.write("policies/short", "42");
    for (answer, complaint) in [("missing", "correct or remove it"), ("short", "could be recognised")] {
        let policy = desk.policy(&format!("leak.answers = ['{answer}']"));
        desk.room(&["--policy", &policy], "true").exits(125).complains(complaint);
    }
    let policy = desk.policy("leak.answers = ['short']");
    desk.examroom(&["proxy", "--policy", &policy, "--listen", "127.0.0.1:0"])
        .exits(2)
        .complains("leak.answers");
}
