//! The operator's secrets reach their hosts, and no room and no record. Quotas bound what goes with them.

use serde_json::json;

use crate::kit::{Desk, Invoke, Ran, Server, assert_lacks, marker, read};

const INJECT: &str = "inject = { header = 'Authorization', value = 'Bearer {}', from_env = 'API_KEY' }\n";

fn run_with(desk: &Desk, secret: &str, policy: &str, script: &str) -> Ran {
    let mut command = desk.command(&["run", "--policy", &desk.policy(policy), "--", "sh", "-ec", script]);
    command.env("API_KEY", secret).run()
}

/// Asserts that the word is in nothing that was printed, and in no file that examroom keeps.
#[track_caller]
pub(crate) fn assert_kept_out(desk: &Desk, ran: &Ran, secret: &str) {
    assert_lacks(&format!("{}{}", ran.stdout, ran.stderr), secret);
    desk.host(&format!("test -d ~/.local/state/examroom; grep -rl {secret} ~")).exits(1);
}

#[test]
fn the_room_has_a_placeholder_and_the_origin_gets_the_secret() {
    let (desk, secret) = (Server::desk(&["curl"]), marker());
    let site = Server::site(&desk);
    let passed = "environment.pass = ['API_KEY']\n".to_owned() + &site.rule("a.test");
    let script = "env; cat /proc/[0-9]*/environ 2> /dev/null || true
        for version in --http1.1 --http2; do
            curl -sSi --compressed $version -H \"Authorization: $API_KEY\" https://a.test/echo
        done";
    let ran = run_with(&desk, &secret, &(passed.clone() + INJECT), script).ok();
    let ran = ran.prints("API_KEY=examroom-placeholder-API_KEY");
    assert_eq!(
        ran.stdout.matches(&format!(" Bearer {}", "*".repeat(secret.len()))).count(),
        4,
        "{}",
        ran.stdout
    );
    assert_eq!(read(desk.path("seen")), format!("a.test/echo Bearer {secret}\n").repeat(2));
    assert_kept_out(&desk, &ran, &secret);
    desk.latest().assert_logged(json!({"kind": "http", "injected": "API_KEY", "masked": 2}));

    run_with(&desk, &secret, &passed, script).ok().prints(&format!("saw {secret}"));
}

#[test]
fn b9_each_hop_of_a_redirect_is_judged_and_the_secret_stays_with_its_host() {
    let (desk, secret) = (Server::desk(&["curl"]), marker());
    let site = Server::site(&desk);
    let policy = site.rule("a.test") + INJECT + "paths = ['/v1/**']\n" + &site.rule("b.test");
    let script = "for to in denied b a; do curl -sSL --compressed https://a.test/v1/moved?$to.test; done";
    run_with(&desk, &secret, &policy, script).ok().prints("no_rule");
    assert_eq!(read(desk.path("seen")), format!("b.test/v1/echo nothing\na.test/v1/echo Bearer {secret}\n"));
}

#[test]
fn a_secret_that_is_missing_or_has_two_lines_stops_the_run() {
    let (desk, policy) = (Desk::new(), format!("[[network.allow]]\nhost = 'a.test'\n{INJECT}"));
    for (secret, problem) in [("", "not set"), ("one\r\nX-Other: two", "one line")] {
        let ran = run_with(&desk, secret, &policy, "echo started")
            .exits(125)
            .complains("API_KEY")
            .complains(problem);
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("X-Other"));
    }
    run_with(&desk, "key", &policy, "echo started").ok().prints("started");
}

#[test]
fn the_grading_room_gets_no_secret() {
    let (desk, secret) = (Server::desk(&["curl"]), marker());
    let site = Server::site(&desk);
    let desk = desk.with_policy(&(site.rule("a.test") + INJECT));
    let task = desk.task("keyed");
    let test = "#!/bin/sh\nenv; curl -sS https://a.test/grading/echo; echo 1 > /logs/verifier/reward.txt\n";
    desk.write("tasks/keyed/tests/test.sh", test);
    let agent = "curl -sS https://a.test/agent/echo > changed";
    let mut command = desk.command(&["eval", &task.dir, "--agent", "command", "--agent-command", agent]);
    let ran = command.env("API_KEY", &secret).run().ok();
    assert_eq!(read(desk.path("seen")), format!("a.test/agent/echo Bearer {secret}\n"));
    desk.latest().assert_logged(json!({"kind": "http", "room": "grading", "reason": "no_rule"}));
    assert_kept_out(&desk, &ran, &secret);
    desk.host(&format!("test -d bundles; grep -rl {secret} bundles")).exits(1);
}

#[test]
fn a_credential_in_a_url_or_on_a_command_line_is_not_in_the_audit() {
    let (desk, secret) = (Server::desk(&["curl"]), marker());
    let site = Server::site(&desk);
    desk.write("project/token", &secret);
    let script = "curl -sS -H \"Authorization: Bearer $(cat token)\" \"https://a.test/echo?page=2&token=$(cat token)\"";
    desk.room(&["--policy", &desk.policy(&site.rule("a.test"))], &format!("{script} -o ~/out")).ok();
    assert_eq!(read(desk.path("seen")), format!("a.test/echo Bearer {secret}\n"));
    desk.latest().assert_logged(json!({"kind": "http", "query": "page=2&token=[redacted]"}));
    assert_lacks(&desk.latest().text("audit.jsonl"), &secret);
}

#[test]
fn a_quota_refuses_what_exceeds_it() {
    let desk = Server::desk(&["curl"]);
    let site = Server::site(&desk);
    let policy = site.rule("a.test") + "quota = { requests = 2, bytes_up = '1kB' }";
    let script =
        "head -c 9999 /dev/zero > ~/f; curl -s -T ~/f https://a.test/upload; curl -s 'https://a.test/[1-3]'";
    let ran = desk.room(&["--policy", &desk.policy(&policy)], script).ok().prints("quota_bytes_up");
    assert_eq!(ran.prints("quota_requests").stdout.matches("origin spoke").count(), 2);
    desk.latest().assert_logged(json!({"kind": "limit", "reason": "quota_requests"}));
}
