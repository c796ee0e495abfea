//! What only Docker and Podman do. `tests/run engines` runs these, and then the other tests on both.

mod compose;
mod faults;
mod gvisor;
mod rooms;

use std::env;

use crate::kit::{Desk, Invoke, Ran, Task, images, tool};

const ENGINES: [&str; 2] = ["docker", "podman"];

/// Docker's own client, which speaks to both.
fn client(desk: &Desk, engine: &str, args: &[&str]) -> Ran {
    let address = env::var(if engine == "docker" { "DOCKER_HOST" } else { "CONTAINER_HOST" });
    let address = address.expect("these tests run under tests/engines");
    desk.program(tool("docker.io").join("bin/docker")).args(["--host", &address]).args(args).run()
}

/// The names of the containers, or with `images` of the images, that this desk's rooms have in an engine.
fn leftovers(desk: &Desk, engine: &str) -> Vec<String> {
    let format = r#"{{.Names}} {{.Label "examroom.site"}}"#;
    let listed =
        client(desk, engine, &["ps", "--all", "--filter", "label=examroom.site", "--format", format]).ok();
    let own = listed.stdout.lines().filter(|line| line.contains(&desk.path("home")));
    own.map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

/// The usual small task, on an image.
fn boxed(desk: &Desk, more: &str) -> Task {
    let dockerfile = format!("FROM {}\nWORKDIR /app\nCOPY workspace/ .\n{more}\n", images::busybox(desk));
    desk.task("boxed").file("environment/Dockerfile", &dockerfile)
}

fn oracle(desk: &Desk, task: &Task, flags: &[&str]) -> Ran {
    desk.examroom(&[&["eval", &task.dir, "--agent", "oracle"], flags].concat())
}

#[test]
fn a_missing_engine_is_named_with_the_way_to_get_one() {
    let desk = Desk::new();
    let with = |variable, address: &str, flags: &[&str]| {
        desk.command(&[&["run"], flags, &["--", "true"]].concat()).env(variable, address).run()
    };
    let nowhere = format!("unix://{}", desk.path("no.sock"));
    for flags in [&["--backend", "docker"][..], &["--runner", "docker"], &["--container-engine", "docker"]] {
        with("DOCKER_HOST", &nowhere, flags)
            .exits(125)
            .complains("docker: it does not answer")
            .complains("Start Docker");
    }
    with("CONTAINER_HOST", &nowhere, &["--runner", "docker", "--container-engine", "podman"])
        .exits(125)
        .complains("podman.socket");
    with("DOCKER_HOST", "ssh://far.test", &["--backend", "docker"]).exits(125).complains("on this machine");
    with("DOCKER_HOST", &nowhere, &["--runner", "local", "--container-engine", "docker"]).ok();
    with("DOCKER_HOST", &nowhere, &["--runtime", "runsc"]).exits(125).complains("needs `--backend docker`");
}
