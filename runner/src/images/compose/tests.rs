use std::fs;
use std::os::unix::fs::symlink;

use super::*;

fn parse(text: &str) -> Result<Compose, String> {
    let task = tempfile::tempdir().unwrap();
    let context = task.path().join("environment");
    fs::create_dir_all(context.join("api")).unwrap();
    for path in ["environment/api/Dockerfile", "Dockerfile"] {
        fs::write(task.path().join(path), "FROM scratch\n").unwrap();
    }
    symlink("..", context.join("out")).unwrap();
    fs::write(context.join(FILE), text).unwrap();
    Compose::read(&context, Some(Source::Named("base".into())), Duration::from_secs(1))
}

#[test]
fn services_start_after_what_they_depend_on() {
    let compose = parse(
        "x-common: &common {image: db, restart: always}
services:
  main: {depends_on: [api]}
  api: {build: ./api, depends_on: {seed: {condition: service_completed_successfully}}, command: serve 'a b'}
  seed: {<<: *common, depends_on: [zdb], command: [sleep, 1]}
  zdb: {<<: *common, hostname: db}",
    )
    .unwrap();
    let found = Vec::from_iter(compose.sidecars.iter().map(|it| (it.names.join(" "), it.is_one_off)));
    assert_eq!(found, [("zdb db".into(), false), ("seed".into(), true), ("api".into(), false)]);
    assert_eq!(compose.sidecars[2].command.as_deref().unwrap(), ["serve", "a b"]);
}

#[test]
fn only_the_files_own_folder_is_mounted() {
    let volumes = "['./api:/in:ro', '${CONTEXT_DIR}/..:/up', './out:/link', '/:/host', 'data:/data', \
                   '${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}']";
    let compose = parse(&format!("services: {{main: {{volumes: {volumes}}}}}")).unwrap();
    assert_eq!(compose.main.copies, [("./api".into(), "/in".into())]);
    assert_eq!(Vec::from_iter(compose.withheld()), ["/up", "/link", "/host"]);
}

#[test]
fn variables_come_only_from_the_lookup() {
    let mut compose = parse(
        "services: {main: {environment: [A, 'B=${A}$A$$A', 'C=${PATH:-${A:+x}}', 'D=${PATH}', 'E=5$']}}",
    )
    .unwrap();
    compose.fill(&mut |name| (name == "A").then(|| "$B".into())).unwrap();
    assert_eq!(Vec::from_iter(compose.main.env.values()), ["$B", "$B$B$A", "x", "", "5$"]);
}

#[test]
fn what_would_weaken_a_room_or_be_ignored_is_refused_by_name() {
    let laughs: String =
        (0..30).map(|level| format!("x-{}: &a{} [*a{level}, *a{level}]\n", level + 1, level + 1)).collect();
    for (text, named) in [
        ("services: {main: {privileged: true}}", "privileged"),
        ("services: {main: {network_mode: host}}", "network_mode"),
        ("services: {main: {enviroment: []}}", "enviroment"),
        ("services: {a: {build: {context: api, network: host}}}", "`network`"),
        ("services: {a: {build: ..}}", "not in the folder"),
        ("services: {a: {build: out}}", "not in the folder"),
        ("services: {a: {build: {context: api, dockerfile: ../../Dockerfile}}}", "not in the folder"),
        ("services: {a: {}}", "neither `image` nor `build`"),
        ("services: {'a b': {image: x}}", "no host's name"),
        ("services: {a: {image: x, depends_on: [a]}}", "on itself"),
        ("services: {a: {image: x, networks: [back]}}", "no network in common"),
        ("{services: {}, networks: {default: {internal: true}}}", "internal"),
        ("{services: {}, volumes: {a: {driver_opts: {}}}}", "driver_opts"),
        ("services: {main: {volumes: ['v:/a']}, b: {image: x, volumes: ['v:/b']}}", "is shared"),
        ("services: {a: {image: x, healthcheck: {interval: soon}}}", "no duration"),
        ("services: {main: {command: '${A'}}", "not closed"),
        ("", "services"),
        (&format!("x-0: &a0 []\n{laughs}services: {{}}"), "repetition limit"),
        (&format!("x-a: &a {}\nx-b: [{}]", "a".repeat(60_000), "*a,".repeat(100)), "over 4 MiB"),
        (&"[".repeat(200 << 10), "2048 brackets"),
        ("services: {main: {volumes: [\"/a\\nb\"]}}", "absolute path"),
        (&"[".repeat(300 << 10), "262"),
    ] {
        let why = parse(text).unwrap_err();
        assert!(why.contains(named), "{text:.80}: {why}");
    }
}
