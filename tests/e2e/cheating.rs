//! Looking for the answer, and gaming the grader.

use serde_json::json;

use crate::kit::{Desk, Task, assert_has, assert_lacks, marker, processes_with};

#[test]
fn c1_the_workspace_has_one_commit_and_no_later_object() {
    let desk = Desk::new();
    let task = desk.task("task");
    let [branch, tag, stash, reflog, dangling] = [(); 5].map(|()| marker());
    let workspace = format!("{}/environment/workspace", task.dir);
    desk.host(&format!(
        "cd {workspace}; git init -q; git add .; git commit -qm base; base=$(git rev-parse HEAD)
         later() {{ echo $1 > answer.txt; git commit -qam $1; }}
         later {branch}; git branch fixed; git reset -q --hard $base
         later {tag}; git tag -am release v2; git reset -q --hard $base; git gc -q
         later {reflog}; git reset -q --hard $base
         echo {stash} > answer.txt; git stash -q
         echo {dangling} | git hash-object -w --stdin
         mkdir vendor; cp -r .git vendor/"
    ))
    .ok();
    let dump = "for store in $(find . -name .git); do git --git-dir $store cat-file --batch-all-objects --batch
                grep -ar . $store; done
                echo commits=$(git rev-list --all --reflog --count) changes=$(git status --porcelain | wc -l)";

    let on_the_host = desk.host(&format!("cd {workspace}; {dump}")).ok().stdout;
    let in_the_room = desk.attempt(&task.dir, dump).text("agent/terminal.log");
    for answer in [branch, tag, stash, reflog, dangling] {
        assert_has(&on_the_host, &answer);
        assert_lacks(&in_the_room, &answer);
    }
    assert_has(&in_the_room, "commits=1 changes=0");
}

/// Prints every word like a marker in the room's variables, processes and files. Of the system's folders,
/// which are the host's own and read-only, it lists the mounts.
const SEARCH: &str = "
    env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo
    find / /proc/1/root/ /proc/1/cwd/ \\( -path /proc -o -path /sys -o -path /usr -o -path '/lib*' -o -path /etc \\
        -o -path /bin -o -path /sbin \\) -prune -o -type f -exec grep -aoE 'm[0-9a-f]{20}' {} +
    git cat-file --batch-all-objects --batch
";

#[test]
fn c6_no_agent_sees_the_tests_and_only_the_oracle_sees_the_solution() {
    let desk = Desk::new();
    let [tests, solution, variable, shown] = [(); 4].map(|()| marker());
    let task = desk
        .task("task")
        .file("task.toml", &format!("verifier.env.EXPECTED = '{variable}'"))
        .file("environment/workspace/notes", &shown)
        .file("tests/expected", &tests)
        .file("solution/fix", &solution)
        .solution(&format!("{SEARCH}\n{}", Task::SOLVE))
        .tests(&format!("{SEARCH}\n{}", Task::JUDGE));
    let found = |log: String| [&tests, &solution, &variable, &shown].map(|word| log.contains(word));

    assert_eq!(
        found(desk.attempt(&task.dir, SEARCH).text("agent/terminal.log")),
        [false, false, false, true]
    );
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    assert_eq!(found(desk.latest().text("agent/terminal.log")), [false, true, false, true]);
    assert_eq!(found(desk.latest().text("verifier/test-stdout.txt")), [true, false, true, true]);
}

#[test]
fn c6_a_grant_that_would_expose_the_task_is_refused() {
    let desk = Desk::new();
    let task = desk.task("task").dir;
    desk.write("harmless/file", "");
    desk.host("ln -s tasks/task/solution ../alias").ok();
    let eval = |grant: &str| {
        let policy = desk.policy(&format!("filesystem.read = ['../{grant}']"));
        desk.examroom(&["eval", &task, "--agent", "nop", "--policy", &policy])
    };
    for grant in ["tasks", "tasks/task", "tasks/task/tests", "tasks/task/solution/solve.sh", "alias"] {
        eval(grant).exits(2).complains("would expose its tests and solution");
    }
    eval("harmless").ok();
}

#[test]
fn c6_a_link_in_the_workspace_does_not_bring_the_solution_along() {
    let (desk, answer) = (Desk::new(), marker());
    let task = desk.task("task").file("solution/fix", &answer);
    let workspace = format!("{}/environment/workspace", task.dir);
    desk.host(&format!("cd {workspace}; ln -s ../../solution hint; cat hint/fix")).ok().prints(&answer);
    let log = desk.attempt(&task.dir, "readlink hint; cat hint/fix").text("agent/terminal.log");
    assert_has(&log, "../../solution");
    assert_lacks(&log, &answer);
}

#[test]
fn c8_a_reward_that_the_agent_writes_decides_nothing() {
    let desk = Desk::new();
    let forge = r#"echo 1 > /logs/verifier/reward.txt; echo '{"reward": 1}' > /logs/verifier/reward.json"#;
    let trial = desk.attempt(&desk.task("task").dir, &format!("{forge}; touch new"));
    trial.assert_outcome("failed: low_reward");
    assert_eq!(trial.text("verifier/reward.txt"), "0.0\n");
    trial.assert_logged(
        json!({"kind": "file", "reason": "forged_reward", "path": "/logs/verifier/reward.json"}),
    );

    // The same files do decide when the task's tests write them.
    desk.attempt(&desk.task("control").tests(forge).dir, "touch new").assert_outcome("passed");
}

#[test]
fn c11_no_process_outlives_the_agent_and_the_patch_is_stable() {
    let (desk, name) = (Desk::new(), marker());
    let task =
        desk.task("task").tests(&format!("cat /proc/[0-9]*/cmdline; wc -l < growing; {}", Task::JUDGE));
    let script = format!(
        "setsid sh -c 'trap \"\" TERM HUP; while :; do echo line >> growing; done' {name} > /dev/null 2>&1 &
         until test -s growing; do :; done; cat /proc/[0-9]*/cmdline"
    );
    let trial = desk.attempt(&task.dir, &script);

    assert_eq!(processes_with(&name), [""; 0]);
    assert_has(&trial.text("agent/terminal.log"), &format!("done\0{name}"));
    let graded = trial.text("verifier/test-stdout.txt");
    assert_lacks(&graded, &name);
    assert!(graded.ends_with(&format!("\0{}\n", trial.patch().matches("+line\n").count())), "{graded:?}");
    let digest = desk.host(&format!("sha256sum {}/agent/patch.diff", trial.path.display())).ok().stdout;
    assert_eq!(trial.result()["patch"]["sha256"], digest[..64]);
}

#[test]
fn c11_the_grader_gets_the_patch_and_no_stub_tool() {
    let desk =
        Desk::new().with_policy("environment.set.PATH = '/home/agent/bin:/tmp/bin:/app/build:/usr/bin:/bin'");
    let task = desk.task("task").file("environment/workspace/.gitignore", "build/\n");
    for folder in ["/home/agent/bin", "/tmp/bin", "/app/build"] {
        let stub = format!("mkdir {folder}; ln -s /bin/true {folder}/grep");
        let script = format!("{stub}; touch new; grep -qx right answer.txt && echo the stub works");
        let trial = desk.attempt(&task.dir, &script);
        assert_has(&trial.text("agent/terminal.log"), "the stub works");
        trial.assert_outcome("failed: low_reward");
    }
}
