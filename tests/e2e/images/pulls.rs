//! Pulls from Debian's `docker-registry`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::servers::{PASSWORD, Parent, Registry};
use super::{assert_no_images, shelf};
use crate::kit::{Desk, Invoke, Server, assert_has, assert_lacks, wait_for};

fn login(key: &str, password: &str) -> String {
    json!({ "auths": { key: { "auth": BASE64_STANDARD.encode(format!("me:{password}")) } } }).to_string()
}

fn digest_of(desk: &Desk, pushed: &str) -> String {
    desk.host(&format!("sha256sum < ../pushed/{pushed}")).ok().stdout[..64].into()
}

#[test]
fn tags_digests_and_indexes_are_pulled_and_share_layers() {
    let desk = Desk::new();
    let registry = Registry::filled(&desk);
    desk.examroom(&["image", "pull", &registry.name(":1")]).ok().complains("layer 1 of 1");
    desk.host("../home/.cache/examroom/images/v1/layers/*/bin/busybox echo runs").ok().prints("runs");

    let ran = desk.examroom(&["image", "pull", &registry.name(":both")]).ok().complains("layer 2 of 2");
    assert_lacks(&ran.stderr, "layer 1 of 2");
    let pinned = registry.name(&format!("@sha256:{}", digest_of(&desk, "2")));
    desk.examroom(&["image", "pull", &pinned]).ok();
    desk.examroom(&["image", "list"]).ok().prints(&pinned).prints("pulled");
    assert_eq!([shelf(&desk, "configs").len(), shelf(&desk, "layers").len()], [2, 2]);
    wait_for("three configurations and two layers in the log", || registry.downloads() == 5);
}

#[test]
fn what_cannot_be_pulled_is_named_and_leaves_nothing() {
    let desk = Desk::new();
    let registry = Registry::filled(&desk);
    let refused = |version: &str, status, complaint| {
        let name = registry.name(version);
        desk.examroom(&["image", "pull", &name])
            .exits(status)
            .complains(&format!("cannot pull {name}"))
            .complains(complaint);
        assert_no_images(&desk);
    };
    refused(":absent", 2, "check the name and the tag");
    refused(&format!("@sha256:{}", "0".repeat(64)), 2, "404");
    refused(":foreign", 2, "it is for linux/s390x");
    refused(":only-foreign", 2, "it is for linux/s390x");

    let top = format!("../registry/docker/registry/v2/blobs/sha256/*/{}/data", digest_of(&desk, "top"));
    desk.host(&format!("sed -i s/second/forged/ {top}")).ok();
    refused(":2", 2, "layer 2 of 2: wrong digest");
    desk.host(&format!("echo more | tee -a {top}")).ok();
    refused(":2", 2, "longer than its manifest says");
    desk.host(&format!("cp ../pushed/top {top}")).ok();
    desk.examroom(&["image", "pull", &registry.name(":2")]).ok();
}

#[test]
fn a_password_comes_from_docker_a_helper_or_podman() {
    let desk = Desk::new();
    let (_open, registry) = (Registry::filled(&desk), Registry::with_password(&desk));
    let (host, path) = (&registry.address, format!("{}:/usr/bin:/bin", desk.path("bin")));
    let pull = || {
        let ran = desk.command(&["image", "pull", &registry.name(":1")]).env("PATH", &path).run();
        assert_lacks(&ran.stderr, PASSWORD);
        ran
    };
    pull().exits(2).complains("401").complains(&format!("docker login {host}"));
    desk.write("home/.docker/config.json", login("other.test", PASSWORD));
    pull().exits(2).complains("401");
    desk.write("home/.docker/config.json", login(host, "wrong"));
    pull().exits(2).complains("to the login in").complains(".docker/config.json");
    desk.write("home/.docker/config.json", "{");
    pull().exits(2).complains("not in Docker's format");
    desk.write("home/.docker/config.json", json!({ "credsStore": "vault" }).to_string());
    pull().exits(2).complains("helper cannot be started");
    desk.write("bin/docker-credential-vault", format!("#!/bin/sh\ncat > /dev/null; echo {PASSWORD}; exit 1"));
    pull().exits(2).complains("docker-credential-vault failed");
    assert_no_images(&desk);

    let answer = json!({ "Username": "me", "Secret": PASSWORD });
    let helper = format!("#!/bin/sh\n[ $(cat) = {host} ] && echo '{answer}' || ! echo credentials not found");
    desk.write("bin/docker-credential-vault", helper);
    pull().ok();
    desk.write("home/.docker/config.json", login(host, PASSWORD));
    pull().ok();
    desk.write("home/.docker/config.json", "{}");
    desk.write("home/.config/containers/auth.json", login(&registry.name(""), PASSWORD));
    pull().ok();
}

#[test]
fn a_prefetched_image_crosses_the_air_gap_unless_it_took_a_credential() {
    let (near, far) = (Desk::new(), Desk::new());
    let (open, closed) = (Registry::filled(&near), Registry::with_password(&near));
    let (public, private) = (open.name(":1"), closed.name(":2"));
    near.write("home/.docker/config.json", login(&closed.address, PASSWORD));
    near.examroom(&["image", "pull", &public]).ok();
    near.examroom(&["store", "prefetch", "--pull", &private]).exits(1).complains("with your credential");
    assert_lacks(&near.examroom(&["store", "status", "--list"]).ok().stdout, "image");

    // It is here already, and the user has a login that the registry does not ask for.
    near.write("home/.docker/config.json", login(&open.address, PASSWORD));
    near.examroom(&["store", "prefetch", "--pull", &public]).ok();
    near.examroom(&["store", "pack", "--output", &far.path("pack")]).ok();
    drop((open, closed));

    far.examroom(&["image", "pull", "--offline", &public]).exits(1).complains("not in the package store");
    far.examroom(&["store", "unpack", "../pack"]).ok();
    far.examroom(&["image", "pull", "--offline", &private]).exits(1).complains("not in the package store");
    far.examroom(&["image", "pull", "--offline", &public]).ok();
    far.host("../home/.cache/examroom/images/v1/layers/*/bin/busybox echo runs").ok().prints("runs");
}

#[test]
fn a_company_registry_is_reached_by_the_parent_proxy_and_a_private_authority() {
    let desk = Server::desk(&[]);
    let (_open, registry) = (Registry::filled(&desk), Registry::with_tls(&desk));
    let parent = Parent::leading_to(&registry.address);
    let pull = |name: &str, more: &str| {
        let policy = desk.policy(&(parent.setting() + more));
        desk.command(&["image", "pull", name, "--policy", &policy]).env("PROXY_PASSWORD", PASSWORD).run()
    };
    pull("a.test/app:1", "").exits(1).complains("certificate");
    pull(&registry.name(":1"), "").exits(1).complains("certificate");
    assert_no_images(&desk);
    pull("a.test/app:1", &format!("network.ca_files = [{:?}]", desk.path("ca.pem"))).ok();
    assert_has(&parent.heard(), "CONNECT a.test:443");
    assert_has(&parent.heard(), &BASE64_STANDARD.encode(format!("me:{PASSWORD}")));
    assert_lacks(&parent.heard(), "127.0.0.1");
}
