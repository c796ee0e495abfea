//! Tasks with a compose file.

use serde_json::json;

use super::{ENGINES, boxed, leftovers, oracle};
use crate::kit::{Desk, Task, assert_has, images};

const COMPOSE: &str = "environment/docker-compose.yaml";

#[test]
#[ignore = "needs tests/engines"]
fn each_room_has_fresh_sidecars_whose_only_way_out_is_its_proxy() {
    for engine in ENGINES {
        let desk = Desk::new();
        let services = r#"services:
  main: { depends_on: { api: { condition: service_healthy } } }
  api:
    build: api
    environment: [WORD=right]
    command: sh -c 'echo $$WORD > /www/word; nc out.test 80 < /www/word; sleep 1; httpd -f -p 8000 -h /www'
    healthcheck: { test: "wget -qO- localhost:8000/word", interval: 1s, timeout: 0s, retries: 0 }"#;
        let task = boxed(&desk, "")
            .file(COMPOSE, services)
            .file("environment/api/Dockerfile", &format!("FROM {}\nRUN mkdir /www\n", images::busybox(&desk)))
            .solution("wget -qO answer.txt api:8000/word && [ ! -e /www ]")
            .tests(&format!("wget -qO- api:8000/word || exit\n{}", Task::JUDGE));
        oracle(&desk, &task, &[]).exits(2).complains("--backend docker");
        oracle(&desk, &task, &["--backend", engine]).ok();
        let trial = desk.latest();
        trial.assert_outcome("passed");
        for room in ["agent", "grading"] {
            trial.assert_logged(
                json!({ "kind": "connect", "room": room, "host": "out.test", "decision": "deny" }),
            );
        }

        let task = task.file(COMPOSE, &services.replace("sleep 1;", "echo no licence; exit 3;"));
        oracle(&desk, &task, &["--backend", engine]).exits(1);
        let why = desk.latest().assert_outcome("error: sandbox");
        ["`api` ended with status 3", "no licence"].iter().for_each(|part| assert_has(&why, part));
        assert_eq!(leftovers(&desk, engine), [""; 0]);
    }
}

#[test]
#[ignore = "needs tests/engines"]
fn what_the_agent_did_to_a_sidecar_reaches_a_separate_verifier() {
    for engine in ENGINES {
        let desk = Desk::new();
        let settings = r#"artifacts = [{ source = "/dump/last", service = "db" }, { source = "/none", service = "db" }]
            verifier.environment_mode = "separate"
            verifier.collect = [{ command = "mkdir /dump; cp /told /dump/last", service = "db" }]"#;
        let db =
            format!("image: {}, command: [sh, -c, 'sleep 600 | nc -l -p 7 > /told']", images::busybox(&desk));
        let task = boxed(&desk, "")
            .file("task.toml", settings)
            .file(COMPOSE, &format!("services: {{ db: {{ {db} }} }}"))
            .solution("until echo 1 | nc db 7; do sleep 0.1; done")
            .tests("cp /dump/last /logs/verifier/reward.txt");
        oracle(&desk, &task, &["--backend", engine]).ok();
        let trial = desk.latest();
        trial.assert_outcome("passed");
        let manifest = trial.json("artifacts/manifest.json");
        let of_db = manifest.as_array().unwrap().iter().filter(|entry| entry["service"] == "db");
        assert_eq!(Vec::from_iter(of_db.map(|entry| &entry["status"])), ["ok", "failed"]);
    }
}

#[test]
fn a_file_with_only_the_agents_service_needs_no_engine() {
    let desk = Desk::new();
    let main = r#"services:
  main:
    build: { context: "${CONTEXT_DIR}" }
    image: ${MAIN_IMAGE_NAME}
    command: [sh, -c, "echo $$WORD > /tmp/word; sleep infinity"]
    environment: { WORD: right, HOST: "${HOME:-none}" }
    volumes: ["./data:/data:ro", "./data:/it's $$5", "cache:/cache", "${CONTEXT_DIR}/..:/task", "${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}"]
    deploy: { resources: { limits: { cpus: "${CPUS}" } } }"#;
    let task = boxed(&desk, "").file(COMPOSE, main).file("environment/data/file", "");
    let task = task.file("environment/.dockerignore", "data").solution(
        "until [ -s /tmp/word ]; do sleep 0.1; done; [ -d /cache -a -f /it?s?\\$5/file ] && [ -f /data/file -a ! -e /task -a $HOST = none ] && cp /tmp/word answer.txt",
    );
    oracle(&desk, &task, &[]).ok().complains("runs without the host's folder that it wants at /task");
    desk.latest().assert_outcome("passed");
    oracle(&desk, &task.file(COMPOSE, "services: { main: { privileged: true } }"), &[])
        .exits(2)
        .complains("privileged");
}
