//! A pod's rooms, with a PID namespace standing for each container.

use std::fs::File;

use serde_json::json;

use crate::kit::{Desk, Invoke, Origin, Ran, Reply, Running, Task, assert_has, names, processes_with};

struct Pod {
    desk: Desk,
    _wardens: Vec<Running>,
    _lifeline: File,
}

impl Pod {
    /// As in a pod, a part of `/proc` is covered, so no new one can be mounted.
    fn new(wardens: usize) -> Self {
        let desk = Desk::new();
        let lifeline = File::open(desk.write("wardens/lifeline", "")).unwrap();
        lifeline.lock().unwrap();
        let start = |number: usize| {
            let user: &[&str] = if rustix::process::geteuid().is_root() {
                &[]
            } else {
                &["--map-current-user", "--keep-caps"]
            };
            let script = r#"mount --bind /dev/null /proc/uptime; exec setpriv --ambient-caps -all "$@""#;
            let container = ["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script, "sh"];
            let wrapper = [&["unshare"], user, &container].concat();
            let mut command = desk.command_under(&wrapper, &["pod", "warden", &number.to_string()]);
            let mut warden = command.env("EXAMROOM_WARDENS", desk.path("wardens")).start();
            warden.until("it listens", || names(desk.path("wardens")).contains(&format!("{number}.socket")));
            warden
        };
        Self { _wardens: (0..wardens).map(start).collect(), desk, _lifeline: lifeline }
    }

    fn examroom(&self, words: &[&str]) -> Ran {
        self.desk.command(words).env("EXAMROOM_WARDENS", self.desk.path("wardens")).run()
    }

    fn room(&self, flags: &[&str], script: &str) -> Ran {
        self.examroom(&[&["run"], flags, &["--", "sh", "-ec", script]].concat())
    }
}

#[test]
fn the_probes_are_held() {
    let pod = Pod::new(4);
    let report: serde_json::Value =
        serde_json::from_str(&pod.examroom(&["selftest", "--json"]).ok().stdout).unwrap();
    assert!(report["totals"]["held"].as_u64().unwrap() > 60, "{report}");
}

#[test]
fn a_room_has_a_true_proc_and_the_same_proxy_and_log() {
    let (pod, origin) = (Pod::new(1), Origin::http(Reply::always("the guide")));
    let policy = pod.desk.policy(&origin.rule("docs.example.test"));
    let script = "echo $$ > own; read found _ < /proc/self/stat; test $found = $$
        curl -s http://docs.example.test/; curl -s http://other.example.test/";
    pod.room(&["--policy", &policy], script).ok().prints("the guide").prints("Refused");
    let record = pod.desk.latest();
    assert_eq!(
        (&record.result()["rooms"][0]["backend"], record.changed()),
        (&json!("pod"), vec!["own".into()])
    );
    let refusal =
        record.assert_logged(json!({ "kind": "http", "host": "other.example.test", "decision": "deny" }));
    assert_has(refusal["process"]["program"].as_str().unwrap(), "curl");
    record.assert_logged(json!({ "kind": "exec", "path": "/usr/bin/curl" }));

    let task = pod.desk.task("one");
    pod.examroom(&["eval", &task.dir, "--agent", "command", "--agent-command", Task::SOLVE]).ok();
    pod.desk.latest().assert_outcome("passed");
}

#[test]
fn a_room_cannot_outlive_its_end_or_harm_the_next() {
    let (pod, word) = (Pod::new(1), crate::kit::marker());
    let linger = format!("setsid sh -c 'sleep 600; echo {word}' > /dev/null 2>&1 &\nsleep 0.1");
    let monitor = "$(cut -d ' ' -f 4 /proc/$PPID/stat)";
    // Landlock refuses these signals only on newer kernels.
    for (attack, status) in
        [("true", 0), ("kill -KILL $PPID", 137), ("kill -KILL M", 137), ("kill -STOP M", 137)]
    {
        let script = format!(
            "{linger}; kill -KILL 1 || true; {}; sleep 0.2; test {status} = 0 || sleep 600",
            attack.replace(" M", &format!(" {monitor}"))
        );
        pod.room(&["--without", "landlock"], &script).exits(status);
        assert_eq!(processes_with(&word), Vec::<String>::new(), "{attack}");
    }
    pod.desk.host("sleep 5 & prlimit --pid $! --nofile=0:0; kill $!").ok();
    pod.room(&[], "prlimit --pid 1 --nofile=0:0").exits(1).complains("not permitted");
    pod.room(&[], "renice 5 -p $$; renice 5 -p 1")
        .exits(1)
        .prints("new priority 5")
        .complains("not permitted");
    pod.room(&[], "kill -STOP $PPID").ok();
    let limits = pod.desk.policy("limits = { time = '1s', processes = 20 }");
    pod.room(&["--policy", &limits], &format!("{linger}; sleep 600")).exits(124);
    assert_eq!(processes_with(&word), Vec::<String>::new());
}

#[test]
fn a_warden_needs_a_pid_namespace_of_its_own() {
    let desk = Desk::new();
    let ran = desk.command(&["pod", "warden", "1"]).env("EXAMROOM_WARDENS", desk.path("wardens")).run();
    ran.exits(1).complains("shareProcessNamespace");
}

#[test]
fn a_cluster_that_cannot_be_found_or_reached_is_named_before_anything_starts() {
    let lab = super::Lab::new(&["one"]);
    lab.freeze("", &["good"]);
    let run = ["run", "--executor", "kubernetes", "--pod-image", "any"];
    lab.campaign(&run[..3]).exits(2).complains("--pod-image");
    lab.campaign(&run).exits(2).complains("cannot find a cluster");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = json!({
        "current-context": "a",
        "clusters": [{ "name": "a", "cluster": { "server": format!("https://{closed}") } }],
        "contexts": [{ "name": "a", "context": { "cluster": "a" } }],
    });
    lab.desk.write("home/.kube/config", config.to_string());
    lab.campaign(&run).exits(1).complains(&format!("cannot reach the cluster at https://{closed}"));
    lab.campaign(&["plan"]).ok().prints("1 untouched");
}
