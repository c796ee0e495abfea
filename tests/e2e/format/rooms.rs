//! A task's resources and health check.

use super::{eval, rewarding, task};
use crate::kit::{Desk, Task, assert_has, images};

#[test]
fn resources_are_limits_and_never_above_the_operators() {
    let desk = Desk::new();
    let task = task(&desk, "[environment]\ncpus = 1\nmemory = '2G'\nstorage_mb = 8");
    let fill = format!("{}; head -c 32000000 /dev/zero > big", Task::SOLVE);
    eval(&desk, &task, &fill, &["--policy", &desk.policy("limits.memory = '1GiB'")]).ok();
    let room = &desk.latest().result()["rooms"][0];
    assert_eq!(room["limit_reached"], "disk");
    let limits = ["cpus", "memory"].map(|name| room["limits"][name]["limit"].as_f64());
    assert_eq!(limits, [Some(1.0), Some(f64::from(1 << 30))]);

    eval(&desk, &task, &fill, &["--ignore-task-limits"]).ok();
    assert!(desk.latest().result()["rooms"][0]["limit_reached"].is_null());
}

#[test]
fn each_room_waits_for_the_health_check() {
    let desk = Desk::new();
    let check = |command: &str, retries: u32| {
        format!("[environment.healthcheck]\ncommand = '{command}'\ninterval_sec = 0.1\nretries = {retries}")
    };
    // The service comes up only once it has been asked for.
    let service =
        r#"ENTRYPOINT ["sh", "-c", "until [ -e /dev/shm/asked ]; do sleep 0.1; done; touch /dev/shm/up"]"#;
    let task = task(&desk, &check("touch /dev/shm/asked; test -e /dev/shm/up", 1000))
        .file(
            "environment/Dockerfile",
            &format!("FROM {}\nWORKDIR /app\n{service}\n", images::busybox(&desk)),
        )
        .tests(&rewarding("[ -e /dev/shm/up -a -e saw ]"));
    desk.attempt(&task.dir, "cp /dev/shm/up saw").assert_outcome("passed");

    let task = task.file("task.toml", &check("echo not yet; false", 2));
    eval(&desk, &task, "touch saw", &[]).exits(1);
    assert_has(&desk.latest().assert_outcome("error: broken_task"), "health check");
    assert_eq!(desk.latest().text("agent/setup.log"), "not yet\nnot yet\n");
}
