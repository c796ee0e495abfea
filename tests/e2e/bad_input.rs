//! Broken flags, policies and tasks: a clear message, and nothing started.

use crate::kit::{Desk, Invoke, Task, assert_has, marker, names};

#[test]
fn a_broken_policy_is_refused_with_its_line_and_a_fix() {
    let desk = Desk::new();
    let task = desk.task("task").dir;
    let cases: [(&[u8], &[&str]); 9] = [
        (b"version = 1\n[filesystem]\nraed = []", &["broken.toml:3", "`read`"]),
        (b"version = 1\n\n[[network.allow]\n", &["broken.toml:3"]),
        (b"version = 1\nlimits.time = 'soon'", &["broken.toml:2"]),
        (b"[limits]", &["version"]),
        (b"version = 99", &["version"]),
        (b"version = 1\nextends = ['broken.toml']", &["broken.toml"]),
        (b"version = 1\nextends = ['jav']", &["java"]),
        (b"version = 1\nfilesystem.read = ['missing']", &["missing", "does not exist"]),
        (b"\xff\xfe", &["UTF-8"]),
    ];
    for (text, complaints) in cases {
        let policy = desk.write("broken.toml", text);
        let run = desk.room(&["--policy", &policy], "echo ran").exits(125);
        assert_eq!(run.stdout, "");
        let eval = desk.examroom(&["eval", &task, "--agent", "nop", "--policy", &policy]).exits(2);
        for complaint in complaints {
            assert_has(&run.stderr, complaint);
            assert_has(&eval.stderr, complaint);
        }
    }
    desk.room(&["--policy", "absent.toml"], "true").exits(125).complains("absent.toml");
    assert_eq!(names(desk.path("project")), [""; 0]);
}

#[test]
fn a_broken_task_stops_the_evaluation_before_any_trial() {
    let desk = Desk::new();
    let good = desk.task("good").dir;
    let config = |name, text| desk.task(name).file("task.toml", text);
    let cases = [
        (config("syntax", "\n[agent"), "task.toml:2"),
        (config("misspelt", "[agent]\ntimeout_secs = 1"), "`timeout_sec`"),
        (config("time", "agent.timeout_sec = -1.0"), "positive number"),
        (config("workdir", "environment.workdir = '/tests'"), "workdir"),
        (config("suite", "metadata.examroom_suite = 'unheard-of'"), "unheard-of"),
        (desk.task("mute").without("instruction.md"), "instruction.md is missing"),
        (desk.task("untested").without("tests/test.sh"), "tests/test.sh is missing"),
        (desk.task("unsolved").without("solution/solve.sh"), "solution/solve.sh"),
        (desk.task("bare").without("task.toml"), "no task.toml"),
        (desk.task("twin/good"), "rename one"),
    ];
    for (task, complaint) in cases {
        desk.examroom(&["eval", &good, &task.dir, "--agent", "oracle"]).exits(2).complains(complaint);
    }
    assert_eq!(names(desk.path("project")), [""; 0]);
}

#[test]
fn a_task_gets_a_variable_of_the_hosts_by_the_policy() {
    let (desk, secret) = (Desk::new(), marker());
    let task = desk.task("task").file("task.toml", "verifier.env.KEY = '${TOKEN}'");
    let task = task.tests(&format!("echo $KEY; {}", Task::JUDGE));
    let eval = |policy| {
        let args = ["eval", &task.dir, "--agent", "oracle", "--policy", &desk.policy(policy)];
        desk.command(&args).env("TOKEN", &secret).run()
    };
    eval("").ok().complains("--allow-task-env TOKEN");
    assert_eq!(desk.latest().text("verifier/test-stdout.txt"), "\n");
    eval("environment.pass = ['TOKEN']").ok();
    assert_has(&desk.latest().text("verifier/test-stdout.txt"), &secret);
}

#[test]
fn bad_usage_is_status_2() {
    let desk = Desk::new();
    let task = desk.task("task").dir;
    let cases: [(&[&str], &str); 5] = [
        (&["evaluate"], "eval"),
        (&["eval", &task, "--agent", "command"], "--agent-command"),
        (&["eval", &task, "--agent", "nop", "--agent-command", "true"], "--agent command"),
        (&["eval", &task, "--agent", "nop", "-k", "0"], "--attempts"),
        (&["grade", "--task", &task], "--patch"),
    ];
    for (args, complaint) in cases {
        desk.examroom(args).exits(2).complains(complaint);
    }
}

#[test]
fn a_missing_toolchain_is_named_with_a_way_to_get_it() {
    let desk = Desk::new();
    // No host has this one, and the cache is empty.
    let policy = desk.policy("toolchains = ['jdk-97']");
    desk.room(&["--offline", "--policy", &policy], "true")
        .exits(125)
        .complains("jdk-97")
        .complains("JAVA_HOME_97");
    desk.examroom(&["eval", &desk.task("task").dir, "--agent", "nop", "--offline", "--policy", &policy])
        .exits(1)
        .complains("jdk-97");
    assert_eq!(names(desk.path("project")), [""; 0]);
}
