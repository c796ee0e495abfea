//! Logins and `--billing-mode subscription`, with a vendor of the test's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{HOST, KEY_VARIABLE, add_tiny, desk, holders};
use crate::kit::{
    Asked, Desk, Invoke, Model, Origin, Protocol, Ran, Reply, Task, Turn, assert_has, assert_lacks, marker,
    names, read, tool, wait_for,
};

const SUBSCRIPTION: &str = r#"
[subscription]
name = "plan"
protocol = "openai-chat"
url = "https://llm.example.test/v1"
hosts = ["auth.example.test"]
file = "login.json"
token = "/access"
expires = "/until"
headers = { account = "{{/account}}" }
[subscription.steps]
login.command = ["curl", "-sSfo", "login.json", "https://auth.example.test/login"]
renew.command = ["curl", "-sSfo", "login.json", "https://auth.example.test/renew/{{/refresh}}"]
status.command = ["grep", "-o", "account-7", "login.json"]
logout.command = ["curl", "-sSf", "https://auth.example.test/logout/{{/refresh}}"]
"#;
const MANIFEST: &str = "home/.config/examroom/agents/tiny.toml";
const PAST: u64 = 1000;
const FUTURE: u64 = 200_000_000_000_000;

struct Vendor {
    desk: Desk,
    model: Model,
    auth: Origin,
    policy: String,
    /// Every token starts with it.
    secret: String,
    /// When the next login's token ends. With none, the vendor refuses all.
    until: Arc<Mutex<Option<u64>>>,
}

impl Vendor {
    fn new(answer: impl Fn(&Asked) -> Turn + Send + Sync + 'static) -> Self {
        let (desk, secret, until) = (desk(), marker(), Arc::new(Mutex::new(Some(FUTURE))));
        let (start, end) = (secret.clone(), Arc::clone(&until));
        let auth = desk.https("auth.example.test", move |path| {
            let Some(until) = *end.lock().unwrap() else { return Reply(400, Vec::new()) };
            let (step, until) = if path == "/login" { ("first", until) } else { ("renewed", FUTURE) };
            let (access, refresh) = (format!("{start}-{step}"), format!("{start}-refresh"));
            Reply(
                200,
                json!({"access": access, "refresh": refresh, "until": until, "account": "account-7"})
                    .to_string()
                    .into(),
            )
        });
        let model = desk.https_model(HOST, answer);
        // A login's room has none of the policy's grants, and so only the system's programs.
        let curl = tool("curl").join("bin/curl");
        add_tiny(&desk, "", &SUBSCRIPTION.replace("[\"curl\"", &format!("[{curl:?}")));
        let policy = desk.policy(&format!(
            "environment.pass = [\"{KEY_VARIABLE}\"]\n[[network.allow]]\nhost = \"auth.example.test\"\nupstream = \"{}\"\n\
             {}key_env = \"{KEY_VARIABLE}\"",
            auth.address,
            model.rule(Protocol::Chat, &format!("https://{HOST}/v1")),
        ));
        desk.task("one");
        Self { desk, model, auth, policy, secret, until }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.desk.command(&[args, &["--policy", &self.policy]].concat());
        command.env(KEY_VARIABLE, "the-api-key");
        command
    }

    fn log_in(&self, until: Option<u64>) -> Ran {
        *self.until.lock().unwrap() = until;
        self.command(&["login", "--provider", "plan"]).run()
    }

    fn eval(&self, flags: &[&str]) -> Command {
        let task = self.desk.path("tasks/one");
        self.command(&[&["eval", &task, "--agent", "tiny", "--billing-mode", "subscription"], flags].concat())
    }

    /// The ends of the tokens that the model got.
    fn tokens(&self) -> Vec<String> {
        let token = |asked: &Asked| {
            asked.header("authorization").unwrap().replace(&format!("Bearer {}-", self.secret), "")
        };
        self.model.requests().iter().map(token).collect()
    }

    fn manifest(&self) -> String {
        read(self.desk.path(MANIFEST))
    }

    fn set_manifest(&self, text: &str) {
        self.desk.write(MANIFEST, text);
    }

    fn saved(&self) -> String {
        self.desk.path("home/.local/state/examroom/logins/plan/login.json")
    }
}

#[test]
fn a_login_is_made_kept_private_and_ended() {
    let vendor = Vendor::new(|_| Turn::text(Task::SOLVE));
    let status = || vendor.command(&["login", "status", "--provider", "plan"]).run();
    status().exits(1).prints("plan: not logged in");
    vendor.eval(&[]).run().exits(2).complains("run `examroom login --provider plan`");
    vendor.desk.examroom(&["login"]).exits(2).complains("--provider: chatgpt, claude, plan");

    vendor.log_in(Some(FUTURE)).ok().complains("experimental");
    vendor.log_in(None).exits(1).complains("the login to plan failed");
    status().ok().prints("plan: logged in").complains("account-7");
    assert_eq!(holders(&vendor.desk, &vendor.secret, &vendor.desk.path("")), [vendor.saved()]);
    assert_eq!(fs::metadata(vendor.saved()).unwrap().permissions().mode() & 0o777, 0o600);

    // The vendor refuses, and the token goes all the same.
    vendor.command(&["logout", "--provider", "plan"]).run().ok().complains("may still accept it");
    assert_has(vendor.auth.heads().last().unwrap(), &format!("/logout/{}-refresh", vendor.secret));
    status().exits(1);
    assert_eq!(holders(&vendor.desk, &vendor.secret, &vendor.desk.path("")), [""; 0]);
    assert!(vendor.model.requests().is_empty());
}

#[test]
fn a_subscriptions_token_stays_outside_and_its_cost_is_only_an_estimate() {
    let vendor = Vendor::new(|_| Turn::text(&format!("env; {}", Task::SOLVE)));
    vendor.log_in(Some(FUTURE)).ok();
    let prices = vendor.desk.write("prices.toml", "version = 1\n[models.model-x]\ninput = 10\noutput = 50\n");
    vendor.eval(&["--prices", &prices]).run().ok();

    let record = vendor.desk.latest();
    record.assert_outcome("passed");
    let usage = &record.result()["usage"];
    assert_eq!((&usage["cost_usd"], &usage["api_equivalent_usd"]), (&json!(null), &json!(0.002)));
    assert_eq!(vendor.tokens(), ["first"]);
    assert_eq!(vendor.model.requests()[0].header("account"), Some("account-7"));
    assert_has(&record.text("agent/terminal.log"), "MODEL=model-x");
    assert_lacks(&record.text("agent/terminal.log"), "the-api-key");
    assert_eq!(holders(&vendor.desk, &vendor.secret, &vendor.desk.path("")), [vendor.saved()]);
    vendor
        .eval(&["--model-base-url", "https://other.example.test"])
        .run()
        .exits(2)
        .complains("only to its vendor");

    // Neither a workspace nor a grant shows the login, though both show its neighbour.
    let home = vendor.desk.path("home");
    vendor.desk.write("home/.local/state/neighbour", &vendor.secret);
    vendor.desk.host("chmod 755 ~/.local ~/.local/state").ok();
    let grant = vendor.desk.policy(&format!("filesystem.read = [{home:?}]"));
    for flags in [["--workspace", &home], ["--policy", &grant]] {
        let search = format!("grep -rlF {} {home}/.local/state || true", vendor.secret);
        let found = vendor.desk.room(&[&flags[..], &["--no-keep"]].concat(), &search).ok().stdout;
        assert_eq!(found, format!("{home}/.local/state/neighbour\n"));
    }
}

#[test]
fn a_subscriptions_requests_pass_the_same_filter() {
    let vendor = Vendor::new(|_| Turn::text("true"));
    vendor.log_in(Some(FUTURE)).ok();
    vendor.set_manifest(&vendor.manifest().replace(r#"{\"model\""#, r#"{\"mcp_servers\": [{}], \"model\""#));
    vendor.eval(&[]).run();
    vendor.desk.latest().assert_logged(json!({"kind": "model", "decision": "deny"}));
    assert!(vendor.model.requests().iter().all(|asked| !asked.text().contains("mcp_servers")));
}

#[test]
fn an_expired_token_is_renewed_by_the_vendors_program_or_stops_admission() {
    let vendor = Vendor::new(|_| Turn::text(Task::SOLVE));
    vendor.log_in(Some(PAST)).ok();
    vendor.eval(&["-k", "2"]).run().ok().prints("2 passed");
    assert_eq!(vendor.tokens(), ["renewed", "renewed"]);
    assert_eq!(vendor.auth.heads().len(), 2);

    vendor.log_in(Some(PAST)).ok();
    *vendor.until.lock().unwrap() = None;
    vendor.eval(&["-k", "3"]).run().exits(1).complains("has expired and was not renewed");
    assert_eq!((vendor.tokens().len(), vendor.auth.heads().len()), (2, 4));
}

#[test]
fn a_refusal_by_the_vendor_stops_admission_and_no_key_is_tried() {
    for (status, code, started) in
        [(401, "authentication_error", 1), (429, "usage_limit_reached", 1), (500, "api_error", 3)]
    {
        let vendor = Vendor::new(move |_| Turn::error(status, code, "no"));
        vendor.log_in(Some(FUTURE)).ok();
        let ran = vendor.eval(&["-k", "3", "-n", "3"]).run().exits(1);
        vendor.desk.latest().assert_outcome("error: provider");
        assert_eq!(ran.stderr.contains("no more trials were started"), started == 1, "{}", ran.stderr);
        assert_eq!(names(vendor.desk.path("project/bundles/one/trajectories/model-x/tiny")).len(), started);
        assert!(vendor.tokens().iter().all(|token| token == "first"), "{:?}", vendor.tokens());
    }
}

#[test]
fn an_account_serves_one_trial_at_a_time() {
    let is_held = Arc::new(AtomicBool::new(true));
    let hold = Arc::clone(&is_held);
    let vendor = Vendor::new(move |_| {
        wait_for("the test", || !hold.load(Ordering::SeqCst));
        Turn::text(Task::SOLVE)
    });
    vendor.log_in(Some(FUTURE)).ok();
    let asked = || vendor.model.requests().len();
    let mut first = vendor.eval(&["-k", "2", "-n", "2"]).start();
    first.until("its request", || asked() == 1);
    let mut second = vendor.eval(&["--out", "second"]).start();
    second.until_it_complains("waiting for another run to finish with the plan account");
    // With a key, a trial does not wait.
    let mut keyed = vendor
        .command(&["eval", &vendor.desk.path("tasks/one"), "--agent", "tiny", "--out", "third"])
        .start();
    keyed.until("its request", || asked() > 1);
    assert_eq!(vendor.tokens(), ["first", "Bearer the-api-key"]);

    is_held.store(false, Ordering::SeqCst);
    first.finish().ok().prints("2 passed");
    second.finish().ok().prints("1 passed");
    keyed.finish().ok();
}

#[test]
fn a_spent_plan_stops_admission_even_if_it_refuses_the_gateways_own_request() {
    // The first request is answered, and the one that follows it is not.
    let vendor = Vendor::new(|asked| match asked.text() {
        text if text.contains("Make the answer right") => Turn::text("echo again | ~/agent"),
        text if text.contains("again") => Turn::error(429, "usage_limit_reached", "no"),
        _ => Turn::error(400, "invalid_request_error", "only for our own program"),
    });
    vendor.log_in(Some(FUTURE)).ok();
    vendor.eval(&["-k", "3"]).run().exits(1).complains("no more trials were started: the account's quota");
    assert_eq!(names(vendor.desk.path("project/bundles/one/trajectories/model-x/tiny")), ["run_1"]);
}

#[test]
fn a_manifest_with_the_same_name_cannot_send_the_tokens_elsewhere() {
    let vendor = Vendor::new(|_| Turn::text(Task::SOLVE));
    vendor.log_in(Some(FUTURE)).ok();
    let own = vendor.manifest();
    for (old, new) in [("test/v1\"", "test/other/v1\""), ("hosts = [", "hosts = [\"other.example.test\", ")] {
        vendor.set_manifest(&own.replace(old, new));
        vendor.eval(&[]).run().exits(2).complains("the plan login was made for another");
    }
    assert!(vendor.tokens().is_empty());
    vendor.set_manifest(&own.replace("tiny is ready", "tiny is newer"));
    vendor.eval(&[]).run().ok();
    assert_eq!(vendor.tokens(), ["first"]);
}

#[test]
fn a_look_at_the_status_cannot_spend_the_refresh_token() {
    let vendor = Vendor::new(|_| Turn::text(Task::SOLVE));
    vendor.log_in(Some(FUTURE)).ok();
    let own = vendor.manifest().replace("status.command", "# status.command");
    for (step, command, requests) in [("status", "login status", 1), ("logout", "logout", 2)] {
        let renewing = own
            .replace("logout.command", "# logout.command")
            .replace("renew.command", &format!("{step}.command"));
        vendor.set_manifest(&renewing);
        vendor.command(&Vec::from_iter(command.split(' ').chain(["--provider", "plan"]))).run();
        assert_eq!(vendor.auth.heads().len(), requests);
    }
}
