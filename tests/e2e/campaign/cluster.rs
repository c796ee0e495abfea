//! On the real cluster that `tests/cluster` starts.

use std::fs::File;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;
use std::{env, io, thread};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::kills::{survive, up_to};
use super::running::held;
use super::{Lab, SKILL, solve};
use crate::kit::{Desk, Invoke, Ran, Task, Turn, assert_has, assert_lacks, tool, wait_for};
use crate::setups::shell;

pub(super) const NODE: &str = "10.99.0.1";

/// A lab whose models the cluster can reach, and whose key is in a Secret.
struct Site(Lab);

/// A key crosses the network only under TLS.
fn desk() -> Desk {
    let desk = Desk::new().with_authority();
    desk.host("cat /etc/ssl/certs/ca-certificates.crt >> ../roots.pem").ok();
    desk.write("project/trust.toml", "version = 1\nnetwork.ca_files = ['../roots.pem']");
    desk
}

fn file(name: &str) -> String {
    format!("{}/{name}", env::var("EXAMROOM_TEST_CLUSTER").expect("run this with `tests/run cluster`"))
}

/// An address of the node that leads to this one on loopback.
fn relay(to: SocketAddr) -> SocketAddr {
    let listen = || {
        rustix::thread::move_into_link_name_space(File::open(file("net")).unwrap().as_fd(), None).unwrap();
        TcpListener::bind((NODE, 0)).unwrap()
    };
    let listener = thread::spawn(listen).join().unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(to) else { continue };
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                thread::spawn(move || {
                    (io::copy(&mut from, &mut to).is_ok(), to.shutdown(Shutdown::Write).is_ok())
                });
            }
        }
    });
    address
}

impl Site {
    fn new(lab: Lab) -> Self {
        let site = Self(Lab {
            url: format!("https://{}/v1", relay(lab.model.address())),
            keys: "policy = ['trust.toml']".into(),
            ..lab
        });
        site.kubectl("delete secret,resourcequota,jobs --all").ok();
        site.kubectl("delete pods --all --force").ok();
        site.kubectl(&format!("create secret generic keys --from-literal LAB_KEY={}", site.0.key)).ok();
        site
    }

    fn kubectl(&self, words: &str) -> Ran {
        let mut command = self.0.desk.program("nsenter");
        command.arg(format!("--net={}", file("net"))).arg(tool("kubectl").join("bin/kubectl"));
        command.env("KUBECONFIG", file("admin.yaml")).args(words.split(' ')).run()
    }

    /// examroom in the node's network, with no key.
    fn beside(&self, words: &[&str]) -> Command {
        let mut command = self.0.desk.command_under(&["nsenter", &format!("--net={}", file("net"))], words);
        command.env("KUBECONFIG", file("coordinator.yaml"));
        command
    }

    fn on_cluster(&self, words: &[&str]) -> Command {
        self.with(words, "test.invalid/examroom:1", "keys")
    }

    fn with(&self, words: &[&str], image: &str, secret: &str) -> Command {
        let place =
            ["--executor", "kubernetes", "--pod-image", image, "--secret", secret, "--pod-cpu", "100m"];
        self.beside(&[words, &place, &["--pod-additions", &file("additions.toml")]].concat())
    }

    fn pods(&self, selector: &str) -> Vec<String> {
        self.kubectl(&format!("get pods -o name -l {selector}")).ok().stdout.lines().map(Into::into).collect()
    }

    #[track_caller]
    fn assert_is_tidy(&self) {
        assert_eq!(self.kubectl("get jobs -o name").ok().stdout, "");
        wait_for("the pods to go", || self.pods("app.kubernetes.io/name=examroom").is_empty());
    }
}

#[test]
#[ignore = "tests/run cluster"]
fn the_probes_are_held_in_a_pod() {
    let site = Site::new(Lab::at(desk(), &[]));
    let report: Value =
        serde_json::from_str(&site.on_cluster(&["selftest", "--json"]).run().ok().stdout).unwrap();
    println!("in a pod: {}", report["totals"]);
    assert!(report["totals"]["held"].as_u64().unwrap() > 60, "{report}");
    site.assert_is_tidy();
}

#[test]
#[ignore = "tests/run cluster"]
fn an_agent_gets_no_key_no_token_and_no_way_around_the_proxy() {
    let (lab, is_open) = held(desk(), &["one"]);
    let site = Site::new(lab);
    let (lab, closed) = (&site.0, crate::kit::Origin::http(crate::kit::Reply::always("reached")));
    let closed = relay(closed.address);
    let look = format!(
        "cat /proc/*/environ /var/run/secrets/*/*/token; ls -R /tmp/examroom; curl -sm 9 http://{closed}/"
    );
    let ask = format!(
        r#"curl -s {}/chat/completions -H "Authorization: Bearer $LAB_KEY" -d '{{"model": "good", "messages": []}}'"#,
        lab.url
    );
    let script = format!("{look}; {ask}; {}", Task::SOLVE);
    let model = [
        "--model-base-url",
        &lab.url,
        "--model-key-env",
        "LAB_KEY",
        "--model-id",
        "good",
        "--policy",
        "trust.toml",
    ];
    let eval =
        [&["eval", "../tasks", "--agent", "command", "--agent-command", &script, "--resume"], &model[..]]
            .concat();
    let mut first = site.on_cluster(&eval).start();
    first.until("the agent asks", || lab.generations() == 1);
    // The control: the harness's container has the key, the task and the network.
    let pod = site.pods("app.kubernetes.io/component=agent").remove(0);
    let harness = |words: &str| site.kubectl(&format!("exec {pod} -c harness -- {words}"));
    harness("cat /proc/1/environ").prints(&lab.key);
    harness("ls -R /tmp/examroom").prints("solve.sh");
    harness(&format!("curl -s http://{closed}/")).prints("reached");
    harness("ls /var/run/secrets").exits(2);
    first.signal(Signal::KILL);
    is_open.store(true, std::sync::atomic::Ordering::SeqCst);

    site.on_cluster(&eval).run().ok().prints("1 passed");
    let record = crate::kit::Record::at(lab.desk.path("project/bundles/one/trajectories/none/command/run_1"));
    let printed = record.text("agent/terminal.log");
    [&lab.key, "solve.sh", "reached"].into_iter().for_each(|secret| assert_lacks(&printed, secret));
    record.assert_logged(json!({ "kind": "http", "host": NODE, "port": closed.port(), "decision": "deny" }));
    assert_eq!(lab.model.requests()[0].header("authorization"), Some(&*format!("Bearer {}", lab.key)));
    let result = record.result();
    assert_eq!(
        json!([result["rooms"][0]["backend"], result["rooms"][1]["role"], lab.generations()]),
        json!(["pod", "grading", 1])
    );
    assert_eq!(result["task_id"]["path"], lab.desk.path("tasks/one"));
    assert_has(&record.text("pod.json"), &pod[4..]);
    lab.desk.examroom(&["audit", "verify", "bundles"]).ok();
    site.assert_is_tidy();
}

#[test]
#[ignore = "tests/run cluster"]
fn finished_work_outlasts_its_pods_deletion_while_no_coordinator_runs() {
    let (lab, is_open) = held(desk(), &["one"]);
    let site = Site::new(lab);
    site.0.freeze("", &["good"]);
    let mut first = site.on_cluster(&["campaign", "run"]).start();
    first.until("the agent asks", || site.0.generations() == 1);
    first.signal(Signal::KILL);
    is_open.store(true, std::sync::atomic::Ordering::SeqCst);
    let pod = site.pods("app.kubernetes.io/component=agent").remove(0);
    wait_for("the work", || {
        site.kubectl(&format!("exec {pod} -c harness -- examroom pod status")).stdout.contains("Done")
    });
    site.kubectl(&format!("delete {pod} --wait=false")).ok();
    site.0.campaign(&["plan"]).ok().prints("1 running");
    site.0.campaign(&["run"]).exits(2).complains("under way on a cluster");
    site.on_cluster(&["campaign", "run"]).run().ok().prints("1 passed");
    assert_eq!(site.0.generations(), 1);
    site.assert_is_tidy();
}

#[test]
#[ignore = "tests/run cluster"]
fn what_keeps_a_pod_from_starting_is_named_and_costs_nothing() {
    let site = Site::new(Lab::at(desk(), &["one"]));
    site.0.freeze("samples = 2\nbudget.cell_usd = 0.5", &["good"]);
    let run = ["campaign", "run"];
    site.with(&run, "test.invalid/absent:1", "keys").run().exits(1).complains("ErrImageNeverPull");
    site.with(&run, "test.invalid/examroom:1", "absent")
        .run()
        .exits(1)
        .complains("secret \"absent\" not found");
    site.on_cluster(&["campaign", "run", "--namespace", "default"]).run().exits(1).complains("is forbidden");
    let limit = |pods: &str| {
        site.kubectl("delete resourcequota --all").ok();
        site.kubectl(&format!("create quota few --hard pods={pods}")).ok();
        site.kubectl(&format!("wait resourcequota/few --for jsonpath={{.status.hard.pods}}={pods}")).ok();
    };
    limit("0");
    site.on_cluster(&run).run().exits(1).complains("the quota of the namespace examroom refuses a pod");
    site.0.campaign(&["plan"]).ok().prints("2 untouched").prints("$0.00 is charged");
    site.kubectl("delete pods --all --force").ok();
    limit("1");
    site.on_cluster(&run).run().ok().prints("2 passed");
    site.assert_is_tidy();
}

#[test]
#[ignore = "tests/run cluster"]
fn with_pods_deleted_and_the_coordinator_killed_each_cell_is_done_once() {
    let conversations = AtomicUsize::new(0);
    let slowly = move |asked: &_| solve(asked, &conversations).after(Duration::from_secs(1));
    let site = Site::new(Lab::with(desk(), &["one", "two"], slowly));
    let deleted = std::cell::Cell::new(0);
    let meanwhile = || {
        thread::sleep(up_to(Duration::from_secs(2)));
        let (pods, dice) = (
            site.pods("app.kubernetes.io/name=examroom"),
            up_to(Duration::from_secs(1)).as_micros() as usize,
        );
        if let Some(pod) = pods.get(dice % (3 * pods.len() + 1)) {
            site.kubectl(&format!(
                "delete {pod} --wait=false{}",
                if dice % 7 == 0 { " --force" } else { "" }
            ));
            deleted.set(deleted.get() + 1);
        }
        thread::sleep(up_to(Duration::from_secs(1)));
    };
    survive(&site.0, 100, &|| site.on_cluster(&["campaign", "run"]), &meanwhile);
    println!("{} pods were deleted", deleted.get());
    site.assert_is_tidy();
}

#[test]
#[ignore = "tests/run cluster"]
fn tasks_of_all_three_suites_get_the_same_verdicts_here_and_on_the_cluster() {
    let samples = [
        ("pom.xml", crate::java::sample()),
        ("manage.py", crate::framework::sample()),
        ("src/shop", crate::refactor::sample()),
    ];
    let solve = String::from_iter(
        samples.iter().map(|(sign, (_, _, script))| format!("if [ -e {sign} ]; then\n{script}\nfi\n")),
    );
    let site =
        Site::new(Lab::with(desk().with_toolchains(), &[], move |asked| match asked.results().is_empty() {
            true if asked.model() == "good" || asked.text().contains(SKILL) => shell(&solve),
            true => shell("echo Done. > NOTES.txt"),
            false => Turn::text("done"),
        }));
    // The node has no way out, so packages come through a proxy on this machine.
    let (lab, address) = (&site.0, TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let settings = lab
        .desk
        .write("proxy.conf", format!("Listen 127.0.0.1\nPort {}\nLogLevel Critical\n", address.port()));
    let _proxy = lab.desk.program("tinyproxy").args(["-d", "-c", &settings]).start();
    let proxy = format!("network.proxy = {{ url = 'http://{}', bypass = ['{NODE}'] }}", relay(address));
    lab.desk.write(
        "project/trust.toml",
        format!("{}\n{proxy}", crate::kit::read(lab.desk.path("project/trust.toml"))),
    );
    let tasks = Vec::from_iter(samples.iter().map(|(_, (_, task, _))| task));

    let verdicts = ["here", "there"].map(|place| {
        let keys = "options = ['--reward-only']\ntreatments = ['alone', 'skilled.toml']";
        lab.write(&format!("{keys}\nout = '{place}'"), &["good", "weak"]);
        lab.desk.host(&format!("sed -i 's|^tasks = .*|tasks = {tasks:?}|' campaign.toml")).ok();
        site.beside(&["campaign", "freeze"]).run().ok();
        let run = ["campaign", "run"];
        let ran = if place == "here" {
            site.beside(&run).env("LAB_KEY", &lab.key).run()
        } else {
            site.on_cluster(&run).run()
        };
        ran.ok().prints("12 cells: 9 passed, 3 failed");
        let report = lab.json(&["report"]);
        let arms =
            report["arms"].as_array().unwrap().iter().map(|arm| json!([arm["failures"], arm["lanes"]]));
        json!([lab.json(&["plan", "--cells"])["cells"], Vec::from_iter(arms)])
    });
    assert_eq!(verdicts[0], verdicts[1]);
    assert_has(&verdicts[0].to_string(), "routes");
    site.assert_is_tidy();
}
