//! The vendors' real programs log in, renew and log out, with scripted servers under their vendors' names.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::holders;
use super::vendors::{CLAUDE_CODE, CODEX, Vendor};
use crate::kit::{Asked, Invoke, Protocol, Task, Terminal, Turn, assert_has, marker};

/// A vendor's side of a subscription.
struct Plan {
    vendor: Vendor,
    name: &'static str,
    protocol: Protocol,
    url: &'static str,
    /// The model's host, and the one for tokens. The login's room may reach no other.
    hosts: [&'static str; 2],
    /// The reply to a request that is not for the model, given the access token and its life in seconds.
    reply: fn(&str, u64) -> Value,
    /// What the user sees while logging in, and then types.
    dialogue: (&'static str, &'static str),
    /// What a request for the model must carry beside the token.
    header: (&'static str, &'static str),
}

#[test]
#[ignore = "`tests/run agents` runs this"]
fn claude_code_works_on_a_claude_login() {
    Plan {
        vendor: CLAUDE_CODE,
        name: "claude",
        protocol: Protocol::Messages,
        url: "https://api.anthropic.com",
        hosts: ["api.anthropic.com", "platform.claude.com"],
        reply: |token, life| {
            json!({
                "access_token": token, "refresh_token": "refresh", "expires_in": life,
                "scope": "user:inference user:profile",
                "account": {"uuid": "account-7", "email": "user@example.test", "email_address": "user@example.test"},
                "organization": {"uuid": "organization-7", "organization_type": "claude_max"},
            })
        },
        dialogue: ("Paste code", "code#state\r"),
        header: ("anthropic-beta", "oauth-2025-04-20"),
    }
    .serves_a_trial();
}

#[test]
#[ignore = "`tests/run agents` runs this"]
fn codex_works_on_a_chatgpt_login() {
    Plan {
        vendor: CODEX,
        name: "chatgpt",
        protocol: Protocol::Responses,
        url: "https://chatgpt.com/backend-api/codex",
        hosts: ["chatgpt.com", "auth.openai.com"],
        reply: |token, life| {
            let end = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + life;
            let claims =
                json!({"exp": end, "https://api.openai.com/auth": {"chatgpt_account_id": "account-7"}});
            let jwt =
                |signature: &str| format!("e30.{}.{signature}", URL_SAFE_NO_PAD.encode(claims.to_string()));
            json!({
                "device_auth_id": "device", "user_code": "USER-CODE", "interval": "1",
                "authorization_code": "code", "code_challenge": "challenge", "code_verifier": "verifier",
                "id_token": jwt("identity"), "access_token": jwt(token), "refresh_token": "refresh",
            })
        },
        dialogue: ("USER-CODE", ""),
        header: ("chatgpt-account-id", "account-7"),
    }
    .serves_a_trial();
}

impl Plan {
    /// The first token is too short-lived for a trial.
    fn serves_a_trial(self) {
        let Self { vendor, name, reply, .. } = self;
        let (desk, secret, is_renewal) =
            (vendor.desk().with_authority(), marker(), Arc::new(AtomicBool::new(false)));
        let serve = |host| {
            let (secret, is_renewal) = (secret.clone(), Arc::clone(&is_renewal));
            desk.https_model(host, move |asked: &Asked| {
                match (asked.protocol, is_renewal.load(Ordering::SeqCst)) {
                    (Some(_), _) => vendor.work(asked, &format!("env; {}", Task::SOLVE)),
                    (None, false) => Turn::raw(200, &reply(&format!("{secret}first"), 1800).to_string()),
                    (None, true) => Turn::raw(200, &reply(&format!("{secret}renewed"), 86_400).to_string()),
                }
            })
        };
        let [model, auth] = self.hosts.map(serve);
        let allow = |host, address| format!("[[network.allow]]\nhost = {host:?}\nupstream = \"{address}\"\n");
        let policy = desk.policy(&format!(
            "{}{}{}",
            allow(self.hosts[0], model.address()),
            allow(self.hosts[1], auth.address()),
            model.rule(self.protocol, self.url)
        ));
        let command = |args: &[&str]| desk.command(&[args, &["--policy", &policy]].concat()).run();

        let mut terminal = Terminal::open(&desk);
        terminal.press(&format!("$E login --provider {name} --policy {policy}\n")).expect(self.dialogue.0);
        assert_has(
            &terminal.press(self.dialogue.1).expect(Terminal::PROMPT),
            &format!("Logged in to {name}"),
        );
        command(&["login", "status"]).ok().prints(&format!("{name}: logged in"));

        is_renewal.store(true, Ordering::SeqCst);
        command(&["eval", &desk.task("one").dir, "--agent", vendor.name, "--billing-mode", "subscription"])
            .ok();
        desk.latest().assert_outcome("passed");
        let asked = Vec::from_iter(model.requests().into_iter().filter(|asked| asked.protocol.is_some()));
        assert!(!asked.is_empty());
        for asked in asked {
            assert_has(asked.header("authorization").unwrap(), &format!("{secret}renewed"));
            assert_has(asked.header(self.header.0).unwrap(), self.header.1);
        }
        let saved = desk.path(&format!("home/.local/state/examroom/logins/{name}/login.json"));
        assert_eq!(holders(&desk, &secret, &desk.path("")), [saved]);

        command(&["logout", "--provider", name]).ok().prints("logged out");
        assert!(auth.requests().iter().any(|asked| asked.path.ends_with("/revoke")));
        command(&["login", "status"]).exits(1);
    }
}
