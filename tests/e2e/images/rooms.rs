//! `examroom run --image`: a workspace on an image's programs.

use serde_json::json;

use crate::kit::{Desk, Reply, images, marker};

#[test]
fn a_room_on_an_image_is_root_there_and_leaves_the_image_as_it_was() {
    let desk = Desk::new();
    let image = ["--image", &images::busybox(&desk)];
    desk.write("project/note", "old\n");
    let script =
        "id -u; echo $HOME; test ! -e /usr/bin/dpkg; echo x > /etc/mine; rm /bin/sleep; echo new > note";
    assert_eq!(desk.room(&image, script).ok().stdout, "0\n/root\n");
    let run = desk.latest();
    assert_eq!(run.changed(), ["note"]);
    assert!(run.result()["image"].as_str().unwrap().starts_with("sha256:"));
    for (name, protection) in run.result()["rooms"][0]["protections"].as_object().unwrap() {
        assert_eq!(protection["enforced"], true, "{name}");
    }
    desk.room(&image, "test ! -e /etc/mine; sleep 0").ok();
}

#[test]
fn root_in_an_image_only_seems_to_change_owners_and_has_no_other_power() {
    let desk = Desk::new();
    let image = ["--image", &images::busybox(&desk)];
    let script = "touch /f; chown 12:34 /f; stat -c %u /f; su nobody -s /bin/sh -c 'id -u'; grep CapEff /proc/self/status";
    assert_eq!(desk.room(&image, script).ok().stdout, "0\n0\nCapEff:\t0000000000000000\n");
    desk.room(&[], "touch /tmp/f; chown 12:34 /tmp/f").exits(1);

    let secret = desk.write("outside/secret", marker());
    let acts = ["mount -t tmpfs none /tmp", "chroot /bin /sh", "hostname other", "cat /proc/1/environ"];
    let script = acts.map(|act| format!("if {act}; then exit 1; fi\n")).concat();
    desk.room(&image, &format!("{script}test ! -e {secret}")).ok();
    desk.latest().assert_logged(json!({"kind": "syscall", "syscall": "mount"}));
    let granted = desk.policy(&format!("filesystem.read = ['{secret}']"));
    desk.room(&[&image[..], &["--policy", &granted]].concat(), &format!("cat {secret}; ! echo > {secret}"))
        .ok();
}

#[test]
fn an_images_room_has_the_same_proxy_and_limits() {
    let desk = Desk::new().with_authority();
    let (image, origin) = (images::busybox(&desk), crate::kit::Origin::http(Reply::always("page")));
    let policy = desk.policy(&format!("limits.disk = '16MiB'\n{}", origin.rule("docs.test")));
    let flags = ["--image", &image, "--policy", &policy];
    let get =
        |host: &str| format!(r"(printf 'GET / HTTP/1.0\r\nHost: {host}\r\n\r\n'; sleep 1) | nc {host} 80");
    desk.room(&flags, &format!("{}; {}", get("docs.test"), get("forge.test")))
        .prints("page")
        .prints("Refused");
    desk.latest().assert_logged(json!({"kind": "http", "decision": "deny", "host": "forge.test"}));

    desk.room(&flags, "head -c 4000000 /dev/zero > /opt-big").ok();
    desk.room(&flags, "head -c 256000000 /dev/zero > /opt-big; sleep 600").exits(137).complains("disk");
}

#[test]
fn apt_get_installs_for_real() {
    let desk = Desk::new().with_toolchains().with_shared_store();
    let script = "apt-get update -qq; apt-get install -qqy --no-install-recommends cron hello >&2; command -v hello; hello";
    let ran = desk.room(&["--image", &images::debian(&desk), "--policy", "apt"], script).ok();
    assert_eq!(ran.stdout, "/usr/bin/hello\nHello, world!\n");
    desk.latest().assert_logged(json!({"kind": "http", "package": "hello", "status": 200}));
}

#[test]
fn an_image_must_be_named_and_be_there() {
    let desk = Desk::new();
    desk.room(&["--rootfs", "image"], "").exits(125).complains("--image");
    desk.room(&["--rootfs", "host", "--image", "images.test/a"], "").exits(125).complains("does not go with");
    desk.room(&["--offline", "--image", "images.test/absent:1"], "")
        .exits(125)
        .complains("images.test/absent:1");
}

#[test]
fn an_image_cannot_lead_a_mount_away_from_its_covers() {
    let desk = Desk::new();
    let root = crate::kit::tool("roots").join("busybox.tar");
    for (change, status) in [("true", 0), ("mv proc elsewhere; ln -s elsewhere proc", 125)] {
        let pack =
            format!("mkdir ../{status}; cd ../{status}; tar xf {root:?}; {change}; tar cf ../root.tar .");
        desk.host(&pack).ok();
        desk.examroom(&["image", "load", "../root.tar", "--name", "images.test/bent"]).ok();
        let ran = desk.room(&["--image", "images.test/bent"], "true").exits(status);
        assert_eq!(ran.stderr.contains("a link on that path"), status != 0, "{}", ran.stderr);
    }
}
