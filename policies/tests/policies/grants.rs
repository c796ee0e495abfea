use std::path::Path;

use examroom_policies::{Policy, PortMap, Ports};

use crate::policy;

fn error(body: &str) -> String {
    Policy::parse("p.toml", &format!("version = 1\n{body}")).unwrap_err().to_string()
}

const EVERYTHING: &str =
    "filesystem = { read = ['/r'], write = ['/w'], sockets = ['/s'], devices = ['/dev/dri'] }
ports = { host = [5432, '15432:5433'], publish = ['8080:3000'] }
audit.opens = true";

#[test]
fn grants_add_up_and_count_once() {
    let mut merged = policy(EVERYTHING);
    merged.merge(policy("filesystem.write = ['/w', '/x']\nports.host = ['5432']\naudit.opens = false"));
    assert_eq!(merged.filesystem.write, ["/w", "/x"].map(Path::new));
    assert_eq!(merged.filesystem.sockets, [Path::new("/s")]);
    assert_eq!(merged.ports.host, [PortMap { host: 5432, room: 5432 }, PortMap { host: 15432, room: 5433 }]);
    assert_eq!(merged.ports.publish[0].to_string(), "8080:3000");
    assert!(merged.audit.opens);
}

#[test]
fn the_grading_room_keeps_no_way_to_carry_state() {
    let (agent, grading) = (policy(EVERYTHING), policy(EVERYTHING).registries_only());
    assert!(grading.filesystem.write.is_empty() && grading.filesystem.sockets.is_empty());
    assert_eq!(grading.ports, Ports::default());
    assert_eq!(grading.filesystem.read, agent.filesystem.read);
    assert_eq!(grading.filesystem.devices, [Path::new("/dev/dri")]);
}

#[test]
fn each_bad_grant_is_placed_and_explained() {
    for (body, hint) in [
        ("filesystem.socket = []", "did you mean `sockets`?"),
        ("filesystem.write = ['out']", "make it absolute"),
        ("filesystem.devices = ['/dev']", "under /dev"),
        ("filesystem.devices = ['/device/x']", "under /dev"),
        ("filesystem.devices = ['/dev/../etc']", "no `..`"),
        ("filesystem.devices = ['/dev//pts/0']", "terminals"),
        ("ports.host = [0]", "1 to 65535"),
        ("ports.host = [65536]", "1 to 65535"),
        ("ports.publish = ['80:0']", "1 to 65535"),
        ("ports.publish = ['1:2:3']", "HOST:ROOM"),
        ("ports.host = ['1:9', '2:9']", "port 9 of the room"),
        ("ports.publish = ['9:1', '9:2']", "port 9 of the host"),
        ("ports = { host = ['1:9'], publish = ['2:9'] }", "port 9 of the room"),
        ("ports = { host = ['9:1'], publish = ['9:2'] }", "port 9 of the host"),
        ("audit.open = true", "did you mean `opens`?"),
        ("toolchains = ['python3']", "did you mean `python`?"),
        ("[system]\nin_place = true", "only in the administrator's"),
    ] {
        let error = error(body);
        assert!(error.starts_with("p.toml:2:") && error.contains(hint), "{error}");
    }
}

#[test]
fn ports_may_share_a_target_but_not_a_listener_even_after_a_merge() {
    let mut merged = policy("ports = { host = ['9:1', '9:2'], publish = ['3:8', '4:8'] }");
    merged.check_supported().unwrap();
    merged.merge(policy("ports.host = [1]"));
    assert!(merged.check_supported().unwrap_err().to_string().contains("port 1 of the room"));
}

#[test]
fn presets_name_toolchains_and_one_jdk_replaces_another() {
    let mut merged = policy("extends = ['python', 'node', 'rust', 'go', 'java']");
    assert_eq!(merged.toolchains, ["python", "node", "rust", "go", "jdk", "maven"]);
    for jdk in ["jdk-8", "jdk"] {
        merged.merge(policy(&format!("toolchains = ['{jdk}']")));
        assert_eq!(merged.toolchains[4..], [jdk, "maven"]);
    }
}
