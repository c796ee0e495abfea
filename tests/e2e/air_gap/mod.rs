//! Prefetching, packs, offline runs and regrading.

mod carrying;
mod packages;
mod regrading;
mod toolchains;

use crate::kit::{Desk, Invoke, Origin, Ran, Reply, Task};

const URL: &str = "http://repo.test/m2";
const OLD: &str = "/test/acme/lib/1.0/lib-1.0.jar";
const NEW: &str = "/test/acme/lib/2.0/lib-2.0.jar";
const INDEX: &str = "/test/acme/lib/maven-metadata.xml";

/// A desk whose rooms have curl and a repository, which is its folder `site/m2`.
fn with_repository() -> (Desk, Origin) {
    let desk = Desk::new().with_tools(&["curl"]);
    desk.write(&format!("site/m2{OLD}"), "wrong\n");
    desk.write(&format!("site/m2{NEW}"), "right\n");
    let origin = Origin::http(Reply::files(desk.path("site")));
    (desk.with_policy(&origin.registry(URL)), origin)
}

/// Its build downloads the version that `version.txt` names, and only 2.0 is right.
fn upgrade_task(desk: &Desk) -> Task {
    let build = format!("v=$(cat version.txt); curl -s {URL}/test/acme/lib/$v/lib-$v.jar > answer.txt");
    desk.task("upgrade")
        .file("environment/workspace/version.txt", "1.0\n")
        .solution("echo 2.0 > version.txt")
        .tests(&format!("{build}; {}", Task::JUDGE))
}

/// Writes a channel in `site/`, with a JDK 99 that prints `word`.
fn write_channel(desk: &Desk, word: &str) {
    desk.python(include_str!("../fixtures/conda-channel.py"), &[&desk.path("site"), word]).ok();
}

/// examroom in a network namespace that has no link, not even a loopback that is up.
pub(crate) fn with_no_link(desk: &Desk, args: &[&str]) -> Ran {
    let script = r#"test -z "$(tail -n +2 /proc/net/route)"; exec "$@""#;
    desk.command_in_namespaces(&["--net"], script, args).env_remove("CONDA_CHANNEL_ALIAS").run()
}
