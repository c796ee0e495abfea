//! `examroom eval`.

use std::sync::Barrier;

use rustix::process::Signal;
use serde_json::json;

use crate::kit::{Desk, Invoke, Origin, Record, Reply, Task, assert_has, marker, names, processes_with};

fn runs(desk: &Desk, task: &str, agent: &str) -> Vec<Record> {
    let folder = desk.path(&format!("project/bundles/{task}/trajectories/none/{agent}"));
    names(&folder).iter().map(|run| Record::at(format!("{folder}/{run}"))).collect()
}

#[test]
fn the_oracle_passes_and_leaves_a_whole_record() {
    let desk = Desk::new();
    let task = desk.task("task").file("task.toml", "task.name = 'acme/answer'");
    let ran = desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    ran.prints("acme/answer").prints("1 passed, 0 failed, 0 errors; mean reward 1.000").complains("grading");

    let trial = Record::at(desk.path("project/bundles/task/trajectories/none/oracle/run_1"));
    for file in ["audit.jsonl", "agent/terminal.log", "verifier/test-stdout.txt", "artifacts"] {
        assert!(trial.has(file), "{file} is missing");
    }
    assert!(!trial.has("pending.json"));
    assert_has(&trial.patch(), "-wrong\n+right\n");
    assert_eq!(trial.text("agent/exit-code.txt"), "0\n");
    assert_eq!(trial.json("agent/trajectory.json")["steps"][0]["message"], "Make the answer right.\n");
    assert_eq!(trial.text("verifier/reward.txt"), "1.0\n");
    assert_eq!(trial.json("verifier/ctrf.json")["results"]["summary"]["passed"], 1);
    assert_eq!(trial.json("verifier/test_function_outputs.json")["outputs"], json!({"task_script": true}));
    let result = trial.result();
    for (pointer, value) in [
        ("/format_version", json!(1)),
        ("/status", json!("passed")),
        ("/verdict_kind", json!("task_script")),
        ("/task_name", json!("acme/answer")),
        ("/agent_info/name", json!("oracle")),
        ("/verifier_result/rewards", json!({"reward": 1.0})),
        ("/exception_info", json!(null)),
    ] {
        assert_eq!(result.pointer(pointer), Some(&value), "{pointer}");
    }
    desk.examroom(&["audit", "verify", &trial.path.to_string_lossy()]).ok();
}

#[test]
fn an_empty_patch_fails_even_where_the_tests_would_pass() {
    let desk = Desk::new();
    let task = desk.task("task").tests("echo 1 > /logs/verifier/reward.txt");
    desk.examroom(&["eval", &task.dir, "--agent", "nop"]).ok().prints("0 passed, 1 failed");
    desk.latest().assert_outcome("failed: empty_patch");
    assert_eq!(desk.latest().result()["reward"], 0.0);
    desk.attempt(&task.dir, "true").assert_outcome("failed: empty_patch");
    desk.attempt(&task.dir, "touch new").assert_outcome("passed");
}

#[test]
fn the_command_agent_starts_in_the_workspace_with_its_instruction() {
    let desk = Desk::new();
    let script =
        format!(r#"pwd; cat "$EXAMROOM_INSTRUCTION"; echo kept > /logs/agent/note; {}; exit 3"#, Task::SOLVE);
    let trial = desk.attempt(&desk.task("task").dir, &script);
    trial.assert_outcome("passed");
    assert_eq!(trial.text("agent/terminal.log"), "/app\nMake the answer right.\n");
    assert_eq!(trial.text("agent/exit-code.txt"), "3\n");
    assert_eq!(trial.text("agent/logs/note"), "kept\n");
}

#[test]
fn a_folder_of_tasks_gets_k_trials_each_and_nothing_is_overwritten() {
    let desk = Desk::new();
    desk.task("easy");
    desk.task("hard").solution("echo half > answer.txt").tests("echo 0.5 > /logs/verifier/reward.txt");
    desk.write("tasks/not-a-task/README.md", "");
    let eval = ["eval", "../tasks", "--agent", "oracle", "-k", "2"];
    desk.examroom(&eval).ok().prints("2 passed, 2 failed, 0 errors; mean reward 0.750");
    let first = runs(&desk, "easy", "oracle")[0].result();

    desk.examroom(&eval).ok();
    assert_eq!(["easy", "hard"].map(|task| runs(&desk, task, "oracle").len()), [4, 4]);
    assert_eq!(runs(&desk, "easy", "oracle")[0].result(), first);
}

#[test]
fn n_trials_run_at_a_time() {
    let meeting = Barrier::new(3);
    let origin = Origin::http(move |path| {
        if path == "/meet" {
            meeting.wait();
        }
        Reply(200, Vec::new())
    });
    let desk = Desk::new().with_tools(&["curl"]).with_policy(&origin.rule("meeting.test"));
    let task = desk.task("task").file("task.toml", "agent.timeout_sec = 120.0").dir;
    let eval = |at_a_time, script: &str| {
        let script = format!("{script} && {}", Task::SOLVE);
        desk.examroom(&["eval", &task, "--agent", "command", "--agent-command", &script, "-k3", at_a_time])
    };
    eval("-n1", "curl http://meeting.test/begin http://meeting.test/end").ok().prints("3 passed");
    assert_eq!(origin.requests(), ["GET /begin", "GET /end"].repeat(3));
    eval("-n3", "curl -f http://meeting.test/meet").ok().prints("3 passed");
}

#[test]
fn resume_runs_only_what_is_missing_or_stale() {
    let desk = Desk::new();
    let task = desk.task("task");
    let dir = task.dir.clone();
    let resume = |attempts| desk.examroom(&["eval", &dir, "--agent", "oracle", "--resume", attempts]).ok();
    resume("-k1");
    resume("-k3").complains("2 trials to run, 1 already done").prints("3 passed");
    resume("-k3").complains("0 trials to run").prints("3 passed");
    assert_eq!(runs(&desk, "task", "oracle").len(), 3);

    task.file("instruction.md", "Another instruction.");
    resume("-k1").complains("1 trial to run");
}

#[test]
fn resume_grades_frozen_work_without_running_the_agent_again() {
    for (signal, status) in [(Signal::KILL, -9), (Signal::INT, 130)] {
        let (counter, name) = (Origin::http(Reply::always("")), marker());
        let desk = Desk::new().with_tools(&["curl"]);
        let gate = desk.write("gate/state", "closed");
        let desk =
            desk.with_policy(&format!("filesystem.read = ['../gate']\n{}", counter.rule("counter.test")));
        let hang = format!("sh -c 'sleep 3600; true' {name}");
        let task = desk.task("task").tests(&format!("grep -q open {gate} || {hang}; {}", Task::JUDGE));
        let script = format!("curl http://counter.test/; {}", Task::SOLVE);
        let eval = ["eval", &task.dir, "--agent", "command", "--agent-command", &script, "--resume"];

        let mut running = desk.command(&eval).start();
        running.until("grading began", || !processes_with(&name).is_empty());
        running.signal(signal);
        running.finish().exits(status);
        assert!(!desk.latest().has("result.json") && !desk.latest().has("verifier/reward.txt"));

        desk.write("gate/state", "open");
        desk.examroom(&eval).ok().prints("1 passed");
        assert_eq!((runs(&desk, "task", "command").len(), counter.requests().len()), (1, 1));
        desk.examroom(&["audit", "verify"]).ok();
    }
}

#[test]
fn work_done_before_a_time_out_is_graded() {
    let desk = Desk::new();
    let task = desk.task("task").file("task.toml", "agent.timeout_sec = 3.0");
    let trial = desk.attempt(&task.dir, &format!("{}; exec sleep 3600", Task::SOLVE));
    trial.assert_outcome("passed");
    assert_eq!(trial.result()["ending"], json!({"kind": "limit", "limit": "time"}));
}

/// A task whose tests run the workspace's `hook.sh` before they give a reward.
fn hooked(desk: &Desk) -> Task {
    desk.task("task")
        .file("environment/workspace/hook.sh", "")
        .tests(&format!(". ./hook.sh; {}", Task::JUDGE))
}

#[test]
fn a_patch_that_spoils_the_reward_is_a_failure() {
    let desk = Desk::new();
    let task = hooked(&desk);
    for hook in
        ["exit", "echo NaN > /logs/verifier/reward.txt; exit", "mkfifo /logs/verifier/reward.txt; exit"]
    {
        let trial = desk.attempt(&task.dir, &format!("echo '{hook}' > hook.sh"));
        trial.assert_outcome("failed: no_reward");
        assert_eq!(trial.result()["reward"], 0.0);
    }
}

#[test]
fn a_patch_that_hangs_the_tests_is_a_failure() {
    let desk = Desk::new();
    let task = hooked(&desk).file("task.toml", "verifier.timeout_sec = 4.0");
    desk.attempt(&task.dir, "echo sleep 3600 > hook.sh").assert_outcome("failed: timeout");
}

#[test]
fn a_task_that_never_gives_a_reward_is_an_error_and_is_tried_again() {
    let desk = Desk::new();
    let task = desk.task("task").tests("exit 1");
    let eval = ["eval", &task.dir, "--agent", "command", "--agent-command", Task::SOLVE, "--resume"];
    desk.examroom(&eval).exits(1).prints("0 passed, 0 failed, 1 error");
    let trial = desk.latest();
    assert_has(&trial.assert_outcome("error: broken_task"), "examroom validate");
    assert_eq!(trial.result()["reward"], json!(null));
    assert!(!trial.has("verifier/reward.txt"));
    desk.examroom(&eval).exits(1).complains("1 trial to run");
}
