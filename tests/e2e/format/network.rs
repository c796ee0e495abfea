//! The network and the variables that a task asks for.

use serde_json::json;

use super::{eval, rewarding, task};
use crate::kit::{Desk, Invoke, Origin, Reply, Task, assert_has, assert_lacks, marker};

const FETCH: &str = "for host in a b; do wget -qO- http://$host.test/page; echo; done";

fn fetching(task: Task) -> Task {
    task.tests(&format!("{FETCH}\n{}", Task::JUDGE))
}

/// How many pages the latest trial's agent got, and how many its verifier did.
fn pages(desk: &Desk) -> [usize; 2] {
    ["agent/terminal.log", "verifier/test-stdout.txt"]
        .map(|log| desk.latest().text(log).matches("spoke").count())
}

#[test]
fn a_task_narrows_the_policy_for_each_phase() {
    let (desk, origin) = (Desk::new(), Origin::http(Reply::always("spoke")));
    let policy = desk.policy(&(origin.rule("a.test") + &origin.rule("b.test")));
    let only_a = "{ network_mode = 'allowlist', allowed_hosts = ['a.test'] }";
    for (toml, flags, expected) in [
        (String::new(), &[][..], [2, 0]),
        ("environment.allow_internet = false".into(), &["--ignore-task-limits"], [2, 0]),
        (format!("environment.network_mode = 'no-network'\nagent = {only_a}"), &[], [1, 0]),
        (format!("agent.network_mode = 'no-network'\nverifier = {only_a}"), &[], [0, 0]),
        (
            format!("agent.network_mode = 'no-network'\nverifier = {only_a}"),
            &["--allow-task-network"],
            [0, 1],
        ),
        ("environment.allow_internet = false".into(), &["--allow-task-network"], [0, 0]),
    ] {
        let script = format!("{FETCH}; {}", Task::SOLVE);
        eval(&desk, &fetching(task(&desk, &toml)), &script, &[&["--policy", &policy], flags].concat()).ok();
        assert_eq!(pages(&desk), expected, "{toml} with {flags:?}");
    }
    let trial = desk.latest();
    trial.assert_logged(
        json!({"kind": "http", "host": "a.test", "reason": "task_network", "rule": "task.toml"}),
    );
    let granted = json!({"mode": "no-network", "beyond_policy": false, "narrowed": true});
    assert_eq!(trial.result()["granted"]["network"]["agent"], granted);
}

/// The public network is a parent proxy on loopback, and no name is looked up beyond a file.
#[test]
fn the_public_network_needs_consent_and_stays_guarded() {
    let (desk, parent) = (Desk::new(), Origin::http(Reply::always("spoke")));
    let policy = desk.policy(&format!("network.proxy.url = 'http://{}'", parent.address));
    desk.write("hosts", "127.0.0.1 b.test\n");
    desk.write("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n");
    let names =
        r#"mount --bind ../hosts /etc/hosts; mount --bind ../nsswitch.conf /etc/nsswitch.conf; exec "$@""#;
    let task = fetching(task(&desk, "")).solution(&format!("{FETCH}; {}", Task::SOLVE));
    let run = |flags: &[&str]| {
        let args =
            [&["eval", &task.dir, "--agent", "oracle", "-k", "2", "--policy", &policy], flags].concat();
        desk.command_in_namespaces(&["--mount"], names, &args).run()
    };

    assert_eq!(run(&[]).ok().stderr.matches("--allow-task-network").count(), 1);
    assert_eq!(parent.connections(), 0);

    let dockerfile = crate::kit::read(format!("{}/environment/Dockerfile", task.dir));
    desk.write("tasks/boxed/environment/Dockerfile", dockerfile + "RUN wget -q http://a.test/built\n");
    run(&[]).exits(1);
    assert_lacks(&run(&["--allow-task-network", "-n", "1"]).ok().stderr, "--allow-task-network");
    assert_eq!(pages(&desk), [1, 1]);
    let trial = desk.latest();
    for room in ["agent", "grading"] {
        trial.assert_logged(
            json!({"kind": "http", "room": room, "host": "a.test", "rule": "--allow-task-network"}),
        );
        trial.assert_logged(
            json!({"kind": "http", "room": room, "host": "b.test", "reason": "private_address"}),
        );
        assert_eq!(trial.result()["granted"]["network"][room]["beyond_policy"], true);
    }
}

#[test]
fn a_verifier_with_a_network_cannot_fetch_the_answer() {
    let answer = include_str!("../../fixtures/ledger/after.txt");
    let (desk, origin) = (Desk::new(), Origin::http(Reply::always(answer)));
    let flags = ["--allow-task-network", "--policy", &desk.policy(&origin.rule("a.test"))];
    let task = task(&desk, "").tests(&rewarding("wget -q -O /tmp/page http://a.test/"));
    eval(&desk, &task, "touch x", &flags).ok();
    desk.latest().assert_outcome("passed");

    let task = task.without("solution/solve.sh").file("solution/ledger.py", answer);
    eval(&desk, &task, "touch x", &flags).ok();
    desk.latest().assert_outcome("failed: low_reward");
    assert_has(&desk.latest().text("audit.jsonl"), "answer_withheld");
}

#[test]
fn a_hosts_variable_needs_consent_and_goes_only_where_it_is_asked_for() {
    let (desk, secret) = (Desk::new(), marker());
    let task = task(&desk, "verifier.env = { KEY = '${TOKEN}', OTHER = '${SECOND:-plain}' }");
    let task = task.tests(&format!("echo $KEY $OTHER; {}", Task::JUDGE));
    let run = |flags: &[&str]| {
        let args = ["eval", &task.dir, "--agent", "command", "--agent-command", "env; touch x"];
        desk.command(&[&args, flags].concat()).env("TOKEN", &secret).env("SECOND", &secret).run().ok()
    };
    run(&[]).complains("--allow-task-env TOKEN");
    assert_eq!(desk.latest().text("verifier/test-stdout.txt"), "plain\n");
    run(&["--allow-task-env", "TOKEN"]);
    let trial = desk.latest();
    assert_has(&trial.text("verifier/test-stdout.txt"), &format!("{secret} plain"));
    assert_lacks(&(trial.text("agent/terminal.log") + &trial.text("result.json")), &secret);
    assert_eq!(trial.result()["granted"]["variables"], json!({"TOKEN": true, "SECOND": false}));
}
