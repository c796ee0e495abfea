//! Tokens, redirects and misbehaviour, which take a scripted registry.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::json;

use super::servers::{PASSWORD, Parent, scripted};
use super::{assert_no_images, shelf};
use crate::kit::{Desk, Invoke, Origin, Ran, Reply, assert_has, assert_lacks, wait_for};

fn answer(start: impl Into<String>, body: impl ToString) -> Option<(String, String)> {
    Some((start.into(), body.to_string()))
}

fn challenge(realm: &str) -> Option<(String, String)> {
    answer(format!("401 No\r\nwww-authenticate: Bearer realm=\"{realm}\",service=\"test\""), "")
}

fn pull(desk: &Desk, registry: &Origin) -> Ran {
    desk.examroom(&["image", "pull", &format!("{}/app:1", registry.address)])
}

fn log_in(desk: &Desk, registry: &Origin, entry: serde_json::Value) {
    desk.write(
        "home/.docker/config.json",
        json!({ "auths": { registry.address.to_string(): entry } }).to_string(),
    );
}

#[test]
fn a_token_is_got_with_a_password_or_an_identity_and_stays_with_the_registry() {
    let basic = BASE64_STANDARD.encode(format!("me:{PASSWORD}"));
    let known = basic.clone();
    let files = scripted(|head, _| {
        let path = head.split(' ').nth(1).unwrap();
        answer(format!("302 There\r\nlocation: /moved{path}"), "").filter(|_| path.starts_with("/v2/"))
    });
    let tokens = scripted(move |head, body| match () {
        () if !format!("{head}{body}").contains("service=test&scope=repository%3Aapp%3Apull") => {
            answer("400 Bad", "")
        }
        () if head.contains(&known) => answer("200 OK", json!({ "token": "for-me" })),
        () if body.ends_with("refresh_token=identity") => {
            answer("200 OK", json!({ "access_token": "for-me" }))
        }
        () => answer("200 OK", json!({ "token": "for-anyone" })),
    });
    let (realm, elsewhere) = (format!("http://{}/token", tokens.address), files.address);
    let registry = scripted(move |head, _| match head.split(' ').nth(1).unwrap() {
        _ if !head.contains("Bearer for-me") => challenge(&realm),
        path if path.contains("/blobs/") => {
            answer(format!("307 There\r\nlocation: http://{elsewhere}{path}"), "")
        }
        _ => None,
    });
    pull(&Desk::new(), &registry).exits(2).complains("401");
    for entry in [json!({ "auth": basic }), json!({ "identitytoken": "identity" })] {
        let desk = Desk::new();
        log_in(&desk, &registry, entry);
        pull(&desk, &registry).ok();
    }
    assert_eq!(files.requests().len(), 8);
    assert_lacks(&files.heads().concat().to_lowercase(), "authorization");
    assert_lacks(&registry.heads().concat(), &basic);
}

#[test]
fn a_host_that_is_redirected_to_cannot_ask_for_the_password() {
    let (desk, collector) = (Desk::new(), Origin::http(Reply::always("{}")));
    let (realm, again) = (format!("http://{}/", collector.address), format!("http://{}/", collector.address));
    let elsewhere = scripted(move |_, _| challenge(&realm));
    let place = format!("307 There\r\nlocation: http://{}/", elsewhere.address);
    let registry = scripted(move |_, _| answer(&place, ""));
    log_in(&desk, &registry, json!({ "username": "me", "password": PASSWORD }));
    pull(&desk, &registry).exits(2).complains("401");
    assert_eq!(collector.connections(), 0);
    pull(&desk, &scripted(move |_, _| challenge(&again))).exits(1).complains("gave no token");
    assert_eq!(collector.connections(), 1);
}

#[test]
fn plain_http_is_only_for_loopback() {
    let (desk, plain) = (Desk::new(), scripted(|_, _| None));
    let parent = Parent::leading_to(&plain.address.to_string());
    let pull = |host: &str| {
        let args = ["image", "pull", &format!("{host}/app:1"), "--policy", &desk.policy(&parent.setting())];
        desk.command(&args).env("PROXY_PASSWORD", PASSWORD).run()
    };
    let redirecting = scripted(|_, _| answer("307 There\r\nlocation: http://b.test/", ""));
    for registry in [redirecting, scripted(|_, _| challenge("http://b.test/token"))] {
        pull(&registry.address.to_string()).exits(1).complains("plain HTTP is only for loopback");
    }
    assert_eq!(parent.heard(), "");
    pull("a.test").exits(1).complains("https://a.test failed");
    assert_has(&parent.heard(), "CONNECT a.test:443");
    assert_lacks(&parent.heard(), "http://");
    pull(&plain.address.to_string()).ok();
}

#[test]
fn a_registry_elsewhere_cannot_point_to_this_machine() {
    let (desk, local) = (Desk::new().with_authority(), scripted(|_, _| None));
    let place = format!("http://{}", local.address);
    let remote = desk.https_handling("a.test", move |head, _, out| {
        let path = head.split(' ').nth(1).unwrap();
        write!(out, "HTTP/1.1 307 There\r\nlocation: {place}{path}\r\ncontent-length: 0\r\n\r\n")
    });
    let policy = desk.policy(&Parent::leading_to(&remote.address.to_string()).setting());
    let mut command = desk.command(&["image", "pull", "a.test/app:1", "--policy", &policy]);
    command.env("PROXY_PASSWORD", PASSWORD).run().exits(1).complains("which is this machine");
    assert_eq!(local.connections(), 0);
    pull(&desk, &local).ok();
}

#[test]
fn a_misbehaving_registry_is_named_and_leaves_nothing() {
    let desk = Desk::new();
    let forged = format!("200 OK\r\ndocker-content-digest: sha256:{}", "0".repeat(64));
    let shouting = json!({ "errors": [{ "message": "\u{1b}[2Jdown" }] }).to_string();
    for (start, body, status, complaint) in [
        ("200 OK", "<html>".into(), 2, "its manifest is not valid"),
        ("200 OK", r#"{"schemaVersion":1}"#.into(), 2, "schema 2"),
        ("200 OK", r#"{"config":{"digest":"sha256:../../x","size":1}}"#.into(), 2, "not a SHA-256 digest"),
        ("200 OK", " ".repeat(5 << 20), 2, "over the limit"),
        (&forged, "{}".into(), 2, "wrong digest"),
        ("503 Down", shouting, 1, "\\u{1b}[2Jdown"),
        ("307 Again\r\nlocation: /v2/app/manifests/1", String::new(), 1, "redirects too often"),
    ] {
        let start = start.to_owned();
        let registry =
            scripted(move |head, _| answer(&start, &body).filter(|_| head.contains("/manifests/")));
        pull(&desk, &registry).exits(status).complains(complaint);
    }
    let pinned = format!("@sha256:{}", "0".repeat(64));
    let registry = scripted(|_, _| None);
    desk.examroom(&["image", "pull", &format!("{}/app{pinned}", registry.address)])
        .exits(2)
        .complains("wrong digest");
    assert_no_images(&desk);
    pull(&desk, &registry).ok();
}

#[test]
fn a_pull_that_is_stopped_or_killed_leaves_nothing_in_the_way() {
    let (desk, is_open) = (Desk::new(), Arc::new(AtomicBool::new(false)));
    let gate = Arc::clone(&is_open);
    let registry = scripted(move |head, _| {
        wait_for("the gate", || !head.contains("/blobs/") || gate.load(Ordering::SeqCst));
        None
    });
    let start = || desk.command(&["image", "pull", &format!("{}/app:1", registry.address)]).start();
    let stalled = || registry.requests().iter().filter(|request| request.contains("/blobs/")).count();
    let mut stopped = start();
    stopped.until("it stalls", || stalled() == 1);
    stopped.signal(Signal::INT);
    stopped.finish().exits(130);
    assert_no_images(&desk);

    let mut killed = start();
    killed.until("it stalls", || stalled() == 2);
    let mut next = start();
    next.until_it_complains("Waiting for another pull");
    killed.signal(Signal::KILL);
    is_open.store(true, Ordering::SeqCst);
    assert_has(&next.finish().ok().stdout, "Pulled");
    assert!(shelf(&desk, "work").is_empty());
}
