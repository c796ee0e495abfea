//! The four setups.

use serde_json::{Value, json};

use crate::kit::{Desk, Model, Protocol, Record, Task, Turn, assert_has, assert_lacks, marker};

const CHECK: &str = "/run/examroom/bin/examroom-check";
const LSP: &str = "/run/examroom/bin/examroom-lsp";

pub(crate) fn command(desk: &Desk, task: &Task, flags: &[&str], script: &str) -> Record {
    desk.examroom(&[&["eval", &task.dir, "--agent", "command", "--agent-command", script], flags].concat())
        .ok();
    desk.latest()
}

pub(crate) fn native(desk: &Desk, task: &Task, flags: &[&str], model: &Model) -> Record {
    let url = model.url(Protocol::Chat);
    let agent =
        ["--agent", "native", "--model-provider", "vllm", "--model-id", "m", "--model-base-url", &url];
    desk.examroom(&[&["eval", &task.dir], &agent[..], flags].concat()).ok();
    desk.latest()
}

pub(crate) fn shell(script: &str) -> Turn {
    Turn::call("shell", json!({ "command": script }))
}

fn uses(trial: &Record) -> Value {
    let setup = &trial.result()["setup"];
    json!([setup["name"], setup["used"], setup["uses"]])
}

fn tool_results(model: &Model) -> Vec<String> {
    model.requests().last().unwrap().results()
}

#[test]
fn s1_offers_nothing_more_and_an_unused_setup_changes_no_verdict() {
    let desk = Desk::new();
    let task = desk.task("task");
    for (setup, tool) in [("s1", None), ("s1-eval", Some("self_check")), ("s3", Some("subagent"))] {
        let model = Model::script([shell(Task::SOLVE), Turn::text("done")]);
        let trial = native(&desk, &task, &["--setup", setup], &model);
        trial.assert_outcome("passed");
        assert_eq!(uses(&trial), json!([setup, false, 0]));
        let mut offered = model.requests()[0].tools();
        offered.retain(|name| !["shell", "read", "edit"].contains(&name.as_str()));
        assert_eq!(offered, Vec::from_iter(tool));
    }
}

#[test]
fn s3_counts_the_subagents() {
    let desk = Desk::new();
    let delegate = Turn::call("subagent", json!({ "prompt": "Fix answer.txt." }));
    let model = Model::script([delegate, shell(Task::SOLVE), Turn::text("fixed"), Turn::text("done")]);
    let trial = native(&desk, &desk.task("task"), &["--setup", "s3"], &model);
    trial.assert_outcome("passed");
    assert_eq!(uses(&trial), json!(["s3", true, 1]));
    assert_has(&model.requests()[0].text(), "start at least one sub-agent");
}

#[test]
fn a_self_check_gives_a_fixed_hint_and_no_text_from_the_room_that_grades() {
    let (desk, secret) = (Desk::new(), marker());
    let task = desk.task("task").tests(&format!("echo {secret}; {}", Task::JUDGE));
    let check = || Turn::call("self_check", json!({}));
    let turns = [check(), shell("echo no > answer.txt"), check(), shell(Task::SOLVE), check(), check()];
    let model = Model::script(turns.into_iter().chain([Turn::text("done")]));
    let trial = native(&desk, &task, &["--setup", "s1-eval"], &model);
    trial.assert_outcome("passed");

    let told = tool_results(&model);
    assert_has(&told[0], "FAILED_STAGE: patch\nREASON: empty_patch");
    assert_has(&told[2], "FAILED_STAGE: tests\nREASON: low_reward");
    assert_eq!(told[4], "PASS\nATTEMPTS_LEFT: 0");
    assert_has(&told[5], "FAILED_STAGE: attempt_limit");
    assert_has(&trial.text("verifier/self-check-2/test-stdout.txt"), &secret);
    assert_lacks(&model.requests().last().unwrap().text(), &secret);

    let result = trial.result();
    let record = &result["setup"]["self_check"];
    assert_eq!(
        (uses(&trial), &record["checks"], &record["refused"]),
        (json!(["s1-eval", true, 3]), &json!("real"), &json!(1))
    );
    assert_eq!(record["attempts"][2]["patch_sha256"], result["patch"]["sha256"]);
    desk.examroom(&["audit", "verify"]).ok();
}

#[test]
fn a_public_self_check_sees_no_hidden_test_and_does_not_decide_the_verdict() {
    let desk = Desk::new();
    let public = "#!/bin/sh\nls /tests; test -e new && echo 1 > /logs/verifier/reward.txt\n";
    let task = desk.task("task").file("tests/hidden.txt", "").file("tests/public/test.sh", public);
    for mode in ["copy", "overlay"] {
        let flags = ["--setup", "s1-eval", "--self-checks", "1", "--workspace-mode", mode];
        let trial =
            command(&desk, &task, &flags, &format!("cat $EXAMROOM_INSTRUCTION; touch new; {CHECK}; {CHECK}"));
        trial.assert_outcome("failed: low_reward");
        for part in [&format!("the command `{CHECK}`"), "PASS\n", "attempt_limit"] {
            assert_has(&trial.text("agent/terminal.log"), part);
        }
        assert_eq!(trial.text("verifier/self-check-1/test-stdout.txt"), "test.sh\n");
        assert_eq!(trial.result()["setup"]["self_check"]["checks"], "public");
    }
}

#[test]
fn the_desk_survives_garbage_and_writes_through_no_link() {
    let desk = Desk::new();
    let victim = desk.write("victim", "intact");
    let script = format!(
        "cd /run/examroom/desk; ln -s {victim} 7; touch 8; mkfifo 9
         printf '7\\t/\\n8\\t/\\n9\\t/\\n../x\\t/\\n\\377\\n' > ask; head -c 300000 /dev/zero > ask; echo > ask
         {CHECK} --help; echo status $?; {CHECK}; wc -c < 8"
    );
    let trial = command(&desk, &desk.task("task"), &["--setup", "s1-eval"], &script);
    assert_has(&trial.text("agent/terminal.log"), "each run is an attempt.\nstatus 1\nFAILED\n");
    assert_has(&trial.text("agent/terminal.log"), "ATTEMPTS_LEFT: 2\n0\n");
    assert_eq!(crate::kit::read(victim), "intact");
}

#[test]
fn pylsp_answers_the_native_agent_about_the_files_as_they_are_now() {
    let desk = Desk::new().with_toolchains();
    let task = desk
        .task("task")
        .file(
            "environment/workspace/shapes.py",
            "def area(side):\n    'Of a square.'\n    return side * side\n",
        )
        .file("environment/workspace/main.py", "from shapes import area\n\nprint(area(2))\n");
    let ask = |operation, path| {
        Turn::call("lsp", json!({"operation": operation, "path": path, "line": 3, "symbol": "area"}))
    };
    let model = Model::script([
        ask("definition", "main.py"),
        ask("hover", "/app/main.py"),
        ask("diagnostics", "main.py"),
        shell(&format!("echo 'area(missing)' >> main.py; ln -s /etc/passwd link.py; {}", Task::SOLVE)),
        ask("references", "main.py"),
        ask("diagnostics", "main.py"),
        ask("hover", "link.py"),
        ask("hover", "../etc/a.py"),
        Turn::text("done"),
    ]);
    let trial = native(&desk, &task, &["--setup", "s1-lsp"], &model);
    let expected = [
        "shapes.py:1:5",
        "Of a square.",
        "No problems.",
        "",
        "main.py:4:1",
        "main.py:4:6: error: undefined name 'missing'",
        "not a text file of the workspace",
        "outside the workspace",
    ];
    let told = tool_results(&model);
    expected.iter().enumerate().for_each(|(at, part)| assert_has(&told[at], part));
    assert_eq!(uses(&trial), json!(["s1-lsp", true, 5]));
    assert_eq!(trial.result()["setup"]["language_server"]["name"], "pylsp");
    assert_eq!(trial.changed(), ["answer.txt", "link.py", "main.py"]);
}

#[test]
fn jdtls_reads_a_maven_project_through_the_proxy_and_leaves_nothing_in_the_patch() {
    let desk = Desk::new().with_toolchains().with_shared_store();
    let pom =
        "<project><modelVersion>4.0.0</modelVersion><groupId>test.acme</groupId><artifactId>a</artifactId>
        <version>1</version><dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
        <version>4.13.2</version></dependency></dependencies></project>";
    let main = "public class Main {\n  void run() { org.junit.Assert.assertEquals(4, Shapes.area(2)); }\n}\n";
    let task = desk
        .task("task")
        .file("environment/workspace/pom.xml", pom)
        .file(
            "environment/workspace/src/main/java/Shapes.java",
            "class Shapes {\n  static int area(int side) { return side * side; }\n}\n",
        )
        .file("environment/workspace/src/main/java/Main.java", main);
    let script = format!(
        "{}; cd src/main/java; {LSP} definition Main.java 2 area; {LSP} diagnostics Main.java
         sed -i s/area/surface/ Shapes.java; {LSP} diagnostics Main.java; {LSP}",
        Task::SOLVE
    );
    let trial = command(&desk, &task, &["--setup", "s1-lsp", "--policy", "java"], &script);
    let printed = trial.text("agent/terminal.log");
    assert_has(&printed, "src/main/java/Shapes.java:2:14\nNo problems.\n");
    assert_has(&printed, "Main.java:2:56: error: The method area(int) is undefined");
    assert_has(&printed, "usage: examroom-lsp");
    assert_eq!(uses(&trial), json!(["s1-lsp", true, 3]));
    assert_has(&trial.result()["setup"]["language_server"]["name"].to_string(), "JDT");
    assert_eq!(trial.changed(), ["answer.txt", "src/main/java/Shapes.java"]);
}

#[test]
fn a_server_that_fails_its_handshake_is_an_error_before_the_agent_starts() {
    let desk = Desk::new().with_toolchains().with_policy("environment.set.PYTHONHOME = '/nowhere'");
    let task = desk.task("task");
    let eval =
        ["eval", &task.dir, "--agent", "command", "--agent-command", "echo started", "--setup", "s1-lsp"];
    desk.examroom(&eval).exits(2).complains("needs `--language-server`");
    desk.examroom(&[&eval[..], &["--language-server", "pylsp"]].concat()).exits(1);
    assert_has(&desk.latest().assert_outcome("error: toolchain"), "pylsp has exited");
    assert_lacks(&desk.latest().text("agent/terminal.log"), "started");
}

#[test]
fn a_setup_that_the_agent_cannot_use_is_refused() {
    let desk = Desk::new();
    let task = desk.task("task");
    for (flags, complaint) in [
        (&["--agent", "oracle", "--setup", "s1-eval"][..], "takes no setup"),
        (&["--agent", "command", "--agent-command", "true", "--setup", "s3"], "use `--agent native`"),
        (&["--agent", "nop", "--setup", "s2"], "choose from s1, s1-lsp, s1-eval, s3"),
        (&["--agent", "nop", "--self-checks", "2"], "is for `--setup s1-eval`"),
    ] {
        desk.examroom(&[&["eval", &task.dir], flags].concat()).exits(2).complains(complaint);
    }
}
