use std::time::Duration;

use super::*;
use crate::{Failure, Reason, Verdict, VerdictKind};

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
fn every_table_refuses_a_misspelt_key_and_a_wrong_value() {
    for (toml, complaint) in [
        ("agent.network_mod = 'no-network'", "did you mean `network_mode`"),
        ("agent.network_mode = 'no_network'", "did you mean `no-network`"),
        ("verifier.environment.allow_internt = false", "did you mean `allow_internet`"),
        ("verifier.environment_mode = 'seperate'", "did you mean `separate`"),
        ("verifier.collect = [{ command = 'x', timeout = 1 }]", "did you mean `timeout_sec`"),
        ("environment.healthcheck = { command = 'x', retry = 1 }", "did you mean `retries`"),
        ("environment.healthcheck.retries = 1", "missing key `command`"),
        ("environment.mcp_servers = [{ name = 'x', ulr = 'y' }]", "unknown key `ulr`"),
        ("environment.mcp_servers = [{ name = 'x', command = 'y' }]", "needs a `url`"),
        ("artifacts = [{ source = '/a', exlude = [] }]", "did you mean `exclude`"),
        ("artifacts = ['/a/../b']", "no `..`"),
        ("artifacts = [{ source = '/a', destination = './manifest.json' }]", "relative destination"),
        ("task.authors = [{ nmae = 'x' }]", "did you mean `name`"),
        ("steps = [{ name = 'x', agent.timeout_secs = 1 }]", "did you mean `timeout_sec`"),
        ("steps = [{ name = 'x', min_reward = 'all' }]", "a table of numbers"),
        ("steps = [{ name = '../x' }]", "that a folder can have"),
        ("steps = [{ name = 'x' }, { name = 'X' }]", "two steps"),
        ("steps = [{ name = 'x' }]", "steps/x/instruction.md is missing"),
        ("multi_step_reward_strategy = 'last'", "`mean`, `final`"),
        ("environment.allowed_hosts = ['a.test']", "needs network_mode"),
        ("agent = { network_mode = 'allowlist', allowed_hosts = ['a.test:443'] }", "no scheme, port"),
        ("environment.memory = 2048", "`memory_mb`"),
        ("environment.memory_mb = '2G'", "megabytes"),
        ("environment = { memory = '2G', memory_mb = 1 }", "differ"),
        ("environment.cpus = nan", "processors"),
        ("environment.gpus = 1", "`environment.gpus`"),
        ("verifier = { environment_mode = 'shared', environment = {} }", "remove one"),
    ] {
        let message = error(toml);
        assert!(message.contains(complaint), "{toml}: {message}");
    }
}

#[test]
fn old_and_loose_spellings_mean_what_they_do_to_harbor() {
    let toml = "version = 1.0\n[environment]\nmemory = '1.5g'\nstorage_mb = '10'\ncpus = 0.5\nos = 'Linux'\n\
                allow_internet = false\n[verifier]\nnetwork_mode = 'allowlist'\n\
                allowed_hosts = ['A.test.', '*.b.test', '2001:db8::1', '192.0.2.0/24']";
    let task = Task::load(task_with(toml).path()).unwrap();
    let limits = &task.agent.limits;
    assert_eq!((limits.memory, limits.disk, limits.cpus), (Some(1536 << 20), Some(10 << 20), Some(0.5)));
    assert_eq!((task.agent.reach, task.verifier.reach.hosts().unwrap().len()), (Reach::NoNetwork, 4));

    let both = task_with("[environment]\nallow_internet = true\nnetwork_mode = 'no-network'");
    assert_eq!(Task::load(both.path()).unwrap().agent.reach, Reach::NoNetwork);
}

#[test]
fn a_steps_settings_come_before_the_tasks() {
    let dir = task_with(
        "environment.network_mode = 'no-network'\nagent.timeout_sec = 9\nverifier.env = { A = '1', B = '1' }\n\
         [[steps]]\nname = 'a'\n[[steps]]\nname = 'b'\nagent.network_mode = 'public'\nverifier.env.B = '2'",
    );
    for name in ["a", "b"] {
        fs::create_dir_all(dir.path().join("steps").join(name)).unwrap();
        fs::write(dir.path().join(format!("steps/{name}/instruction.md")), name).unwrap();
    }
    let task = Task::load(dir.path()).unwrap();
    let [a, b] = &task.steps[..] else { panic!("{task:?}") };
    assert_eq!([&a.agent.reach, &b.agent.reach], [&Reach::NoNetwork, &Reach::Public]);
    assert_eq!((b.instruction.as_str(), b.agent.time), ("b", Some(Duration::from_secs(9))));
    assert_eq!(Vec::from_iter(b.verifier.env.values()), ["1", "2"]);

    std::os::unix::fs::symlink("/etc", dir.path().join("steps/b/workdir")).unwrap();
    assert!(Task::load(dir.path()).unwrap_err().message.contains("must be a real folder"));
}

#[test]
fn steps_rewards_are_averaged_by_name_and_all_must_run_to_pass() {
    let step = |rewards: &[(&str, f64)]| {
        let rewards = rewards.iter().map(|(name, value)| ((*name).into(), *value)).collect();
        (String::new(), Verdict { rewards, ..Verdict::binary(VerdictKind::TaskScript, None, Vec::new()) })
    };
    let lost = (String::new(), Verdict::refused(Failure::new(Reason::NotReady, "")));
    let ran = [step(&[("a", 1.0), ("b", 0.5)]), step(&[("a", 1.0)])];
    assert_eq!(Strategy::Mean.combine(&ran, 2).rewards, step(&[("a", 1.0), ("b", 0.25)]).1.rewards);
    assert_eq!(Strategy::Mean.combine(&[ran[1].clone(), lost], 2).rewards, step(&[("a", 0.5)]).1.rewards);
    assert!(Strategy::Final.combine(&ran, 2).failure.is_none());
    assert!(Strategy::Final.combine(&ran, 3).failure.is_some());
    assert!(Strategy::Mean.combine(&vec![ran[1].clone(); 10], 10).failure.is_none());
}

#[test]
fn a_variable_that_is_withheld_gives_its_default_or_nothing() {
    let lookup = &mut |name: &str| (name == "KEY").then(|| "granted".to_owned());
    let env = [("A", "${KEY}"), ("B", "${PATH:-none}"), ("C", "${PATH}"), ("D", "a ${KEY}")];
    let mut phase =
        Phase { env: env.map(|(name, value)| (name.into(), value.into())).into(), ..Phase::default() };
    phase.fill(lookup);
    assert_eq!(Vec::from_iter(phase.env.values()), ["granted", "none", "a ${KEY}"]);

    let toml =
        "[[environment.mcp_servers]]\nname = 'x'\nurl = 'y'\nheaders = { a = 'B ${KEY}!', b = '${PATH}' }";
    let mut server = Task::load(task_with(toml).path()).unwrap().mcp_servers.remove(0);
    server.fill(lookup);
    assert_eq!(Vec::from_iter(server.headers.values()), ["B granted!"]);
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
