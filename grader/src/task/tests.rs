use super::*;

fn task_with(toml: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("tests")).unwrap();
    fs::write(dir.path().join("tests/test.sh"), "#!/bin/sh\n").unwrap();
    fs::write(dir.path().join("instruction.md"), "<!-- BENCHMARK canary GUID 1 -->\n\nFix it.\n").unwrap();
    fs::write(dir.path().join("task.toml"), toml).unwrap();
    dir
}

fn error(toml: &str) -> String {
    Task::load(task_with(toml).path()).unwrap_err().message
}

#[test]
fn an_empty_config_gets_harbors_defaults() {
    let task = Task::load(task_with("").path()).unwrap();
    assert_eq!((task.workdir.to_str(), task.instruction.as_str()), (Some("/app"), "Fix it.\n"));
    assert_eq!((task.agent.time, task.verifier.time), (None, Some(Duration::from_secs(600))));
}

#[test]
fn a_windows_editors_file_is_read() {
    let task = Task::load(task_with("\u{feff}[agent]\r\ntimeout_sec = 30\r\n").path()).unwrap();
    assert_eq!(task.agent.time, Some(Duration::from_secs(30)));
}

#[test]
fn mistakes_are_named() {
    let misspelt = error("[agent]\ntimeout_secs = 5\n");
    assert!(misspelt.contains("task.toml:2") && misspelt.contains("`timeout_sec`"), "{misspelt}");
    assert!(error("[verifier]\ntimeout_sec = -1\n").contains("positive"));
    assert!(error("[[steps]]\nname = \"one\"\n").contains("`steps`"));
    for workdir in ["app", "/", "/tests/app", "/app/../etc"] {
        assert!(error(&format!("[environment]\nworkdir = \"{workdir}\"\n")).contains("workdir"), "{workdir}");
    }
}

#[test]
fn a_linked_folder_cannot_pull_in_the_hosts_files() {
    let (task, outside) = (task_with(""), tempfile::tempdir().unwrap());
    fs::create_dir_all(task.path().join("environment/workspace")).unwrap();
    assert!(Task::load(task.path()).unwrap().workspace().is_some());

    fs::remove_dir(task.path().join("environment/workspace")).unwrap();
    std::os::unix::fs::symlink(outside.path(), task.path().join("environment/workspace")).unwrap();
    assert!(Task::load(task.path()).unwrap_err().message.contains("must be a real folder"));
}

#[test]
fn a_task_gets_only_the_variables_that_the_policy_grants() {
    let phase = |value: &str| Phase { time: None, env: [("A".into(), value.into())].into() };
    let granted = [("KEY".into(), "granted".into())].into();
    assert_eq!(phase("${KEY}").fill(&granted).unwrap().env["A"], "granted");
    assert_eq!(phase("${PATH:-none}").fill(&granted).unwrap().env["A"], "none");
    assert!(phase("${PATH}").fill(&granted).unwrap_err().message.contains("pass = [\"PATH\"]"));
}

#[test]
fn the_digest_follows_the_tasks_files_and_no_others() {
    let dir = task_with("");
    let digest = || Task::load(dir.path()).unwrap().digest;
    let before = digest();
    fs::create_dir(dir.path().join("trajectories")).unwrap();
    fs::write(dir.path().join("trajectories/result.json"), "{}").unwrap();
    assert_eq!(digest(), before);
    fs::write(dir.path().join("tests/data"), "x").unwrap();
    assert_ne!(digest(), before);
}
