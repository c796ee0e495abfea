//! Artifacts, collect commands, and a verifier of its own.

use serde_json::json;

use super::{assert_reproducible, eval, rewarding, task};
use crate::kit::{Desk, Task, assert_has, images, marker, names};

fn statuses(desk: &Desk) -> Vec<String> {
    let manifest = desk.latest().json("artifacts/manifest.json");
    manifest.as_array().unwrap().iter().map(|entry| entry["status"].as_str().unwrap().into()).collect()
}

#[test]
fn artifacts_are_kept_with_a_manifest_and_published_ones_reach_the_tests() {
    let desk = Desk::new();
    let toml = "artifacts = ['answer.txt', { source = '/app/out', destination = 'o', exclude = ['*.tmp'] }, \
                '/app/none', { source = '/app/out/a', destination = 'o/again' }]";
    let task = task(&desk, toml).tests(&rewarding("[ -e /logs/artifacts/note ]"));
    let work = "mkdir out; echo a > out/a; touch out/b.tmp /logs/artifacts/note";
    for (flags, outcome) in [(&["--rootfs", "host"][..], "failed: low_reward"), (&[], "passed")] {
        eval(&desk, &task, work, flags).ok();
        let trial = desk.latest();
        trial.assert_outcome(outcome);
        assert_eq!(statuses(&desk), ["ok", "ok", "ok", "failed", "skipped"]);
        assert_eq!(trial.text("artifacts/answer.txt"), "wrong\n");
        assert_eq!(names(trial.path.join("artifacts/o")), ["a"]);
        assert!(trial.has("artifacts/logs/artifacts/note"));
    }
    assert_reproducible(&desk, &[]);
}

#[test]
fn a_hostile_artifact_brings_nothing_from_the_host_and_causes_no_error() {
    let (desk, secret) = (Desk::new(), marker());
    let outside = desk.write("outside/secret", &secret);
    let task = task(
        &desk,
        "artifacts = ['/app/link', '/app/out', '/app/huge']\nverifier.environment_mode = 'separate'",
    )
    .tests(&format!(
        "ls -l /app/out; {}",
        rewarding(
            "[ \"$(echo /app/out/*)\" = '/app/out/in /app/out/run' -a -x /app/out/in -a ! -u /app/out/run ]"
        )
    ));
    let work = format!(
        "ln -s {outside} link; mkdir -p out/.git; cd out; ln -s {outside} abs; ln -s ../answer.txt up; mkfifo pipe
         echo > .git/config; echo > run; chmod 4755 run; ln -s run in; chmod 0 .
         cd /logs/artifacts; ln -s {outside} abs; truncate -s 5G big"
    );
    let trial = desk.attempt(&task.dir, &work);
    trial.assert_outcome("passed");
    assert_eq!(statuses(&desk), ["failed", "failed", "ok", "failed"]);
    assert_has(&trial.text("artifacts/manifest.json"), "4 GiB");
    assert_eq!(names(trial.path.join("artifacts/app/out")), ["not-collected.txt", "run"]);
    desk.host(&format!("! grep -r {secret} {}", trial.path.display())).ok();
}

#[test]
fn only_artifacts_reach_a_verifiers_own_image() {
    let desk = Desk::new();
    let toml = "artifacts = ['/app/answer.txt', '/data']
                [verifier]\nenvironment.env.OWN = 'yes'\ncollect = [{ command = 'pidof sleep > /logs/artifacts/pid' }]";
    let dockerfile = format!(
        "FROM {}\nCOPY test.sh /tests/\nRUN mkdir /data; touch /data/old /own\n",
        images::busybox(&desk)
    );
    let task = task(&desk, toml)
        .file("tests/Dockerfile", &dockerfile)
        .solution(&format!("{}; touch other; mkdir /data; sleep 600 > /dev/null 2>&1 &", Task::SOLVE))
        .tests(&rewarding("grep -qx right /app/answer.txt && [ -e /own -a $OWN = yes -a ! -e /app/other -a ! -e /data/old ]"));
    desk.examroom(&["validate", &task.dir]).ok();
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    let trial = desk.latest();
    trial.assert_outcome("passed");
    assert_ne!(trial.text("artifacts/logs/artifacts/pid"), "");
    assert_eq!(trial.result()["untrusted"], json!(null));
    assert_reproducible(&desk, &[]);
    let folder = trial.path.display().to_string();
    desk.examroom(&[
        "grade",
        "--task",
        &task.dir,
        "--patch",
        &format!("{folder}/agent/changes.tar"),
        "--require-pass",
    ])
    .ok();

    std::fs::write(trial.path.join("agent/artifacts.tar"), "").unwrap();
    desk.examroom(&["regrade", &folder]).exits(2).complains("artifacts.tar is not the work");
}

#[test]
fn collect_commands_run_after_a_time_out_and_need_their_service() {
    let desk = Desk::new();
    let task = task(
        &desk,
        "agent.timeout_sec = 1\nverifier.collect = [{ command = 'echo saved > /logs/artifacts/state' }]",
    )
    .tests(&rewarding("grep -q saved /logs/artifacts/state"));
    let trial = desk.attempt(&task.dir, "sleep 600");
    trial.assert_outcome("passed");
    assert_eq!(trial.result()["ending"], json!({"kind": "limit", "limit": "time"}));

    for toml in [
        "verifier.collect = [{ command = 'true', service = 'db' }]",
        "artifacts = [{ source = '/a', service = 'db' }]",
    ] {
        eval(&desk, &super::task(&desk, toml), "true", &[]).exits(2).complains("service `db`");
    }
}
