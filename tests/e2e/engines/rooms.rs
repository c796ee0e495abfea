use serde_json::{Value, json};

use super::{ENGINES, boxed, client, leftovers, oracle};
use crate::kit::{Desk, Invoke, assert_has, images, marker, tool};

#[test]
#[ignore = "needs tests/engines"]
fn the_engine_shows_a_labelled_container_with_no_capability_and_no_network_of_its_own() {
    for engine in ENGINES {
        let desk = Desk::new().with_policy("limits = { memory = \"256MiB\", processes = 99 }");
        let mut running =
            desk.command(&["run", "--backend", engine, "--", "sh", "-c", "echo up >&2; sleep 600"]).start();
        running.until_it_complains("up");
        let mut names = leftovers(&desk, engine);
        names.sort();
        let shown = client(&desk, engine, &["inspect", &names[0], &names[1]]).ok().stdout;
        let [gate, room]: [Value; 2] = serde_json::from_str(&shown).unwrap();
        assert_eq!(gate["HostConfig"]["NetworkMode"], "none");
        let host = &room["HostConfig"];
        assert_has(host["NetworkMode"].as_str().unwrap(), "container:");
        assert!(host["CapAdd"].as_array().is_none_or(Vec::is_empty) && host["Privileged"] == false, "{host}");
        assert_eq!((&host["Memory"], &host["PidsLimit"]), (&json!(256 << 20), &json!(100)));
        assert!(!room["Config"]["User"].as_str().unwrap().starts_with("0:"));

        running.press_ctrl_c();
        running.finish().exits(130);
        assert_eq!(desk.latest().result()["rooms"][0]["backend"], engine);
        assert_eq!(leftovers(&desk, engine), [""; 0]);
    }
}

#[test]
#[ignore = "needs tests/engines"]
fn a_trial_changes_an_image_in_one_container_and_is_graded_in_another() {
    for engine in ENGINES {
        let desk = Desk::new();
        let task = boxed(&desk, "").solution("echo right > answer.txt; mkdir -m 0 /new; rm /bin/vi; sleep 600 > /dev/null &").tests(
            "[ -d /new -a ! -e /bin/vi ] && ! pidof sleep && grep -c right answer.txt > /logs/verifier/reward.txt",
        );
        oracle(&desk, &task, &["--backend", engine]).ok();
        let trial = desk.latest();
        trial.assert_outcome("passed");
        assert_eq!(desk.examroom(&["diff"]).ok().stdout, "M /app/answer.txt\nD /bin/vi\nA /new\n");
        assert_eq!(leftovers(&desk, engine), [""; 0]);
        // The frozen work does not depend on the back end.
        desk.examroom(&["regrade", trial.path.to_str().unwrap(), "--require-same"]).ok();
    }
}

#[test]
#[ignore = "needs tests/engines"]
fn an_edit_that_keeps_a_files_size_and_time_reaches_grading() {
    for engine in ENGINES {
        let desk = Desk::new();
        let task = boxed(&desk, "RUN echo wrong > answer.txt; ln -s a link; touch -hd @1000 *")
            .solution("echo right > answer.txt; ln -sf b link; touch -hd @1000 answer.txt link");
        oracle(&desk, &task, &["--backend", engine]).ok();
        desk.latest().assert_outcome("passed");
        assert_eq!(desk.examroom(&["diff"]).ok().stdout, "M /app/answer.txt\nM /app/link\n");
    }
}

#[test]
#[ignore = "needs tests/engines"]
fn a_file_whose_name_is_not_utf8_reaches_grading() {
    for engine in ENGINES {
        let (desk, file) = (Desk::new(), r#""$(printf 'caf\351\200')""#);
        let task = boxed(&desk, "")
            .solution(&format!("echo right > {file}"))
            .tests(&format!("grep -c right {file} > /logs/verifier/reward.txt"));
        oracle(&desk, &task, &["--backend", engine]).ok();
        desk.latest().assert_outcome("passed");
    }
}

#[test]
#[ignore = "needs tests/engines"]
fn an_images_preloaded_library_does_not_reach_init() {
    let desk = Desk::new();
    let build = |step: &str| {
        desk.write("project/Dockerfile", format!("FROM {}\nRUN {step}\n", images::busybox(&desk)));
        desk.examroom(&["image", "build", "-t", "preloading", "."]).ok();
        |engine| desk.room(&["--backend", engine, "--image", "preloading"], "cat /etc/ld.so.preload")
    };
    let room = build("echo /planted.so > /etc/ld.so.preload");
    room("native").ok().prints("planted");
    assert_eq!(room("docker").ok().stdout, "");
    build("ln -s /tmp/later /etc/ld.so.preload")("docker").exits(125).complains("has a link");
}

#[test]
#[ignore = "needs tests/engines"]
fn an_engine_lends_its_images_and_builds_what_examroom_cannot() {
    for engine in ENGINES {
        let (desk, name) = (Desk::new(), format!("localhost/{}:1", marker()));
        client(&desk, engine, &["import", tool("roots").join("busybox.tar").to_str().unwrap(), &name]).ok();
        desk.room(&["--backend", engine, "--image", &name], "busybox true")
            .ok()
            .complains("from the container engine");

        // A name that could be the start of an id is only a name.
        let id = client(&desk, engine, &["inspect", "--format", "{{.Id}}", &name]).ok().stdout;
        let short = &id.trim_start_matches("sha256:")[..8];
        let offline = || desk.room(&["--backend", engine, "--offline", "--image", short], "true");
        offline().exits(125);
        client(&desk, engine, &["tag", &name, short]).ok();
        offline().ok();

        let eval = |more: &str, flags: &[&str]| {
            let task = desk
                .task("built")
                .file("environment/Dockerfile", &format!("FROM {name}\nWORKDIR /app\n{more}\n"));
            let path = format!(
                "{}:{}:/usr/bin:/bin",
                tool("docker.io").join("bin").display(),
                tool("podman").join("bin").display()
            );
            desk.command(&[&["eval", &task.dir, "--agent", "oracle"], flags].concat()).env("PATH", path).run()
        };
        let agreed = ["--backend", engine, "--allow-task-network"];
        eval("ONBUILD RUN true", &["--backend", "native"]).exits(2).complains("ONBUILD");
        eval("ONBUILD RUN true", &agreed[..2]).exits(1);
        assert_has(&desk.latest().assert_outcome("error: image"), "--allow-task-network");
        eval("ONBUILD RUN true", &agreed).ok().complains("not audited");
        desk.latest().assert_outcome("passed");
        eval("ONBUILD RUN true\nCOPY absent /", &agreed).exits(1);
        let why = desk.latest().assert_outcome("error: image");
        ["could not build", "absent"].iter().for_each(|part| assert_has(&why, part));
    }
}
