use super::write_channel;
use crate::kit::{Desk, Invoke, Origin, Ran, Reply, assert_has};

/// `java`, in a room that needs the channel's JDK.
fn java(desk: &Desk, alias: &str, policy: &str, flags: &[&str]) -> Ran {
    let policy = desk.policy(&format!("toolchains = ['jdk-99']\n{policy}"));
    let mut command = desk.command(&[&["run", "--policy", &policy], flags, &["--", "java"]].concat());
    command.env("CONDA_CHANNEL_ALIAS", alias).env("PROXY_PASSWORD", "secret");
    // The desk's own authority is then trusted only where the policy says so.
    command.env_remove("SSL_CERT_FILE").run()
}

#[test]
fn a_toolchain_is_downloaded_through_the_policys_proxy() {
    let desk = Desk::new();
    write_channel(&desk, "by-proxy");
    let files = Reply::files(desk.path("site"));
    let parent = Origin::http(move |url| files(url.strip_prefix("http://conda.test").unwrap()));
    let address = parent.address;
    let policy = format!(
        "network.proxy = {{ url = 'http://{address}', user = 'me', password_env = 'PROXY_PASSWORD' }}"
    );
    java(&desk, "http://conda.test", &policy, &["--offline"]).exits(125).complains("--offline forbids");
    assert_eq!(parent.connections(), 0);
    java(&desk, "http://conda.test", &policy, &[]).ok().prints("by-proxy");
    assert_has(&parent.heads()[0], "Basic bWU6c2VjcmV0");
}

#[test]
fn a_toolchains_mirror_may_have_the_policys_authority() {
    let desk = Desk::new().with_authority();
    write_channel(&desk, "trusted");
    let mirror = desk.https("127.0.0.1", Reply::files(desk.path("site")));
    let alias = format!("https://{}", mirror.address);
    java(&desk, &alias, "", &[]).exits(125).complains("certificate");
    java(&desk, &alias, &format!("network.ca_files = ['{}']", desk.path("roots.pem")), &[])
        .ok()
        .prints("trusted");
}

#[test]
fn offline_the_stores_toolchain_comes_before_the_hosts_and_a_login_keeps_one_out() {
    let desk = Desk::new();
    write_channel(&desk, "stored");
    desk.write("home/.jdks/own/release", "JAVA_VERSION=\"99.1\"\n");
    for program in ["java", "javac"] {
        desk.write(&format!("home/.jdks/own/bin/{program}"), "#!/bin/sh\necho own\n");
    }
    let mirror = Origin::http(Reply::files(desk.path("site")));
    let prefetch = |login: &str, flags: &[&str]| {
        let policy = desk.policy("toolchains = ['jdk-99']");
        let args = [&["store", "prefetch", "--command", "true", "--policy", &policy], flags].concat();
        desk.command(&args).env("CONDA_CHANNEL_ALIAS", format!("http://{login}{}", mirror.address)).run()
    };
    prefetch("me:secret@", &[]).exits(1).complains("holds a credential");
    prefetch("", &["--host-toolchains"]).ok().prints("0 files");
    java(&desk, "", "", &["--offline"]).ok().prints("own");

    prefetch("", &[]).ok();
    java(&desk, "", "", &["--offline"]).ok().prints("stored");
    java(&desk, "", "", &[]).ok().prints("own");
}
