//! The whole suite, and other engines and harnesses: `tests/run framework`.

use std::{fs, thread};

use serde_json::json;

use super::{desk, failed_gates, own_task};
use crate::kit::{Desk, Invoke, Record, names, tool};

/// `validate` must accept it, and the bridge must do all but be native. Gives the number of faults.
fn validate(desk: &Desk, task: &str) -> usize {
    desk.examroom(&["validate", task]).ok().prints("control nop: failed").prints(" is valid");
    let run = desk.latest().path.ancestors().nth(2).unwrap().to_owned();
    let gates = |name: &str| failed_gates(&Record::at(run.join(name)).json("verifier/framework.json"));
    assert_eq!(
        (gates("reference"), gates("controls/compatibility-bridge.patch")),
        (String::new(), "native_target".into())
    );
    let faults =
        Vec::from_iter(names(run.join("controls")).into_iter().filter(|name| name.starts_with("fault-")));
    for fault in &faults {
        let failed = gates(&format!("controls/{fault}"));
        assert!(failed.contains("parity") && !failed.contains("target"), "{task} {fault}: {failed}");
    }
    assert!(faults.len() >= 3);
    faults.len()
}

#[test]
#[ignore = "tests/run framework"]
fn every_reference_passes_and_every_control_fails_as_it_should() {
    thread::scope(|scope| {
        for (lane, numbers) in [("fastapi", 1..=8), ("fastapi", 9..=11), ("flask", 1..=6)] {
            scope.spawn(move || {
                let desk = desk();
                for id in numbers.map(|number| format!("drf-{lane}-{number:03}")) {
                    println!("{id}: {} faults caught", validate(&desk, &own_task(&desk, &id)));
                }
            });
        }
    });
}

#[test]
#[ignore = "tests/run framework"]
fn one_task_of_each_lane_is_valid_on_this_back_end() {
    let desk = desk();
    for id in ["drf-fastapi-001", "drf-flask-002"] {
        validate(&desk, &own_task(&desk, id));
    }
}

#[test]
#[ignore = "tests/run framework"]
fn harbor_gives_the_reference_a_reward_and_an_idler_none() {
    let desk = desk();
    let task = own_task(&desk, "drf-flask-002");
    let told = desk
        .attempt(&task, "python -c 'import sys; print(sys.prefix, sys.base_prefix)'")
        .text("agent/terminal.log");
    let (own, base) = told.trim().split_once(' ').unwrap();
    // No registry of images is in reach, so Debian with the suite's own Python stands in for the base image.
    let dockerfile = format!(
        "FROM scratch\nADD root.tar python.tar /\nENV PATH={own}/bin:/usr/bin:/bin\nSTOPSIGNAL SIGKILL\n"
    );
    desk.write("image/Dockerfile", dockerfile);
    let [roots, docker, compose] =
        ["roots", "docker.io", "docker-compose"].map(|name| tool(name).display().to_string());
    desk.host(&format!(
        "cd ../image; cp {roots}/debian.tar root.tar; tar -cf python.tar {own} {base}
         {docker}/bin/docker build --quiet --tag python:3.12-slim .
         mkdir -p ~/.docker/cli-plugins; ln -s {compose}/bin/docker-compose ~/.docker/cli-plugins/"
    ))
    .ok();
    for (agent, reward) in [("oracle", 1.0), ("nop", 0.0)] {
        let mut harbor = desk.program(tool("harbor").join("bin/harbor"));
        harbor.env("PATH", format!("{docker}/bin:/usr/bin:/bin")).env("HARBOR_TELEMETRY", "0");
        harbor.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("DOCKER_BUILDKIT", "0");
        harbor.args(["run", "-p", &task, "-a", agent, "--job-name", agent]).run().ok();
        let trials = fs::read_dir(desk.path(&format!("project/jobs/{agent}"))).unwrap().flatten();
        let result =
            trials.map(|entry| Record::at(entry.path())).find(|it| it.has("result.json")).unwrap().result();
        assert_eq!(
            result["verifier_result"],
            json!({"rewards": {"reward": reward}}),
            "{}",
            result["exception_info"]
        );
    }
}
