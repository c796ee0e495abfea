//! Tasks that describe an image, and are graded by what the agent changed in it.

use serde_json::json;

use crate::kit::{Desk, Task, assert_has, assert_lacks, images, names};

/// The usual small task, whose Dockerfile ends with `more`.
fn task(desk: &Desk, more: &str) -> Task {
    let dockerfile =
        format!("FROM {}\nWORKDIR /srv/work\nCOPY workspace/ .\n{more}\n", images::busybox(desk));
    desk.task("boxed").file("environment/Dockerfile", &dockerfile)
}

fn rewarding(condition: &str) -> String {
    format!("if {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt")
}

#[test]
fn changes_to_the_machine_reach_a_fresh_room_and_nothing_else_does() {
    let desk = Desk::new();
    let task = task(&desk, "ENV COLOUR=blue\nRUN mkdir /data; echo old > /data/old; echo a > /data/kept")
        .solution("echo $COLOUR > /etc/colour; rm /data/old; mkdir -m 700 /data/empty; mkdir .git; echo 1 > /tmp/t
                   sleep 600 > /dev/null 2>&1 &")
        .tests(&rewarding(
            "grep -qx blue /etc/colour && [ ! -e /data/old -a -f /data/kept -a -d .git -a -f /tmp/t -a $PWD = /srv/work ] &&
             [ $(stat -c %a /data/empty) = 700 ] && ! pidof sleep",
        ));
    desk.examroom(&["validate", &task.dir]).ok();
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    let trial = desk.latest();
    trial.assert_outcome("passed");
    let result = trial.result();
    assert_eq!((&result["workspace_mode"], &result["untrusted"]), (&json!("image"), &json!(null)));
    let changed = desk.examroom(&["diff"]).ok().stdout;
    for line in ["A /data/empty\n", "D /data/old\n", "A /etc/colour\n", "A /srv/work/.git\n"] {
        assert_has(&changed, line);
    }
    for ours in ["examroom", "/logs", "/etc/hosts", "/solution"] {
        assert_lacks(&changed, ours);
    }
    let folder = trial.path.to_str().unwrap();
    desk.examroom(&["audit", "verify", folder]).ok();
    desk.examroom(&["regrade", folder, "--require-same"]).ok();
    let work = format!("{folder}/agent/changes.tar");
    desk.examroom(&["grade", "--task", &task.dir, "--patch", &work, "--require-pass"]).ok();
    desk.examroom(&["apply", folder]).exits(2).complains("changed an image");

    desk.attempt(&task.dir, "true").assert_outcome("failed: empty_patch");
    desk.examroom(&["grade", "--task", &task.dir, "--patch", &desk.write("junk", "no tar\n".repeat(200))])
        .exits(2);
    desk.latest().assert_outcome("failed: bad_patch");
}

#[test]
fn a_verifier_whose_programs_were_changed_is_untrusted() {
    let desk = Desk::new();
    let task = task(&desk, "");
    let forge = |path: &str| {
        format!("mkdir -p /usr/local/bin; rm -f {path}; printf '#!/bin/sh\\n' > {path}; chmod +x {path}")
    };
    let task = task.tests(&rewarding("$(which grep) -qx right answer.txt"));
    for path in ["/usr/local/bin/grep", "/bin/grep"] {
        let command = forge(&format!("$(realpath $(dirname {path}))/grep"));
        desk.examroom(&["eval", &task.dir, "--agent", "command", "--agent-command", &command])
            .ok()
            .prints("1.0?");
        let untrusted = &desk.latest().result()["untrusted"];
        assert!(untrusted["paths"][0].as_str().unwrap().ends_with(path), "{untrusted}");
    }
    let honest = desk.attempt(&task.dir, &format!("{}; {}", forge("/usr/local/bin/unused"), Task::SOLVE));
    honest.assert_outcome("passed");
    assert_eq!(honest.result()["untrusted"], json!(null));
}

#[test]
fn a_replaced_folder_a_linked_folder_and_a_new_interpreter_are_untrusted() {
    let desk = Desk::new();
    let script =
        |path, first| format!("mkdir -p $(dirname {path}); echo '#!{first}' > {path}; chmod +x {path}");
    let image = format!("RUN {}; {}", script("/opt/a/old", "/bin/sh"), script("/opt/run", "/opt/b/sh"));
    let task = task(&desk, &image).tests(&format!("/opt/run; /opt/c/new\n{}", rewarding("true")));
    for (work, named) in [
        ("rm -r /opt/a; mkdir /opt/a".into(), json!(["/opt/a/old"])),
        (script("new", "/bin/sh") + "; ln -s $PWD /opt/c", json!(["/opt/c"])),
        ("mkdir /opt/b; cp /bin/sh /opt/b".into(), json!(["/opt/b/sh"])),
        ("touch /opt/a/notes".into(), json!(null)),
    ] {
        assert_eq!(desk.attempt(&task.dir, &work).result()["untrusted"]["paths"], named, "{work}");
    }
}

#[test]
fn changes_to_modes_reach_grading() {
    let desk = Desk::new();
    let task = task(&desk, "").tests(&rewarding(r#"[ "$(stat -c %a a b b/key | xargs)" = '2775 555 400' ]"#));
    desk.attempt(&task.dir, "mkdir a b; touch b/key; chmod 2775 a; chmod 400 b/key; chmod 555 b")
        .assert_outcome("passed");
}

#[test]
fn an_entry_point_that_fails_is_an_error_unless_the_work_broke_it() {
    let desk = Desk::new();
    let broken = task(&desk, r#"ENTRYPOINT ["/absent"]"#);
    desk.examroom(&["eval", &broken.dir, "--agent", "oracle"]).exits(1);
    assert_has(&desk.latest().assert_outcome("error: broken_task"), "entry point");
    let sound = task(&desk, r#"ENTRYPOINT ["/usr/bin/env"]"#);
    desk.attempt(&sound.dir, "rm /usr/bin/env").assert_outcome("failed: low_reward");
}

#[test]
fn work_cannot_plant_tests_or_turn_its_zero_into_an_error() {
    let desk = Desk::new();
    let task = task(&desk, "");
    let plant = "touch mine; echo > /tests; mkdir /logs/more; echo 1 > /logs/verifier/reward.txt";
    desk.attempt(&task.dir, plant).assert_outcome("failed: low_reward");
    desk.attempt(&task.dir, "cd /; rm -r /srv; touch /srv").assert_outcome("failed: bad_patch");
    desk.attempt(&task.dir, "rm /bin/sh").assert_outcome("failed: no_reward");
}

#[test]
fn users_the_entry_point_and_a_named_image_are_as_under_harbor() {
    let desk = Desk::new();
    let entry = r#"ENTRYPOINT ["sh", "-c", "echo $2 > /dev/shm/up; exec \"$0\" \"$@\""]"#;
    let wait = "until grep -q 'sleep infinity' /dev/shm/up; do sleep 0.1; done";
    let task = task(&desk, &format!("USER 4321\n{entry}"))
        .file("task.toml", "agent.user = 'nobody'\n")
        .solution(&format!("{wait}; id -u > who"))
        .tests(&format!("{wait}\n{}", rewarding("[ $(cat who):$(id -u) = 65534:4321 ]")));
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    desk.latest().assert_outcome("passed");

    let settings = format!("[environment]\ndocker_image = '{}'\nworkdir = '/here'\n", images::busybox(&desk));
    let named = desk.task("named").file("task.toml", &settings).file("environment/given", "");
    let named = named.tests(&rewarding("[ -f /here/given -a -f /here/answer.txt ]"));
    desk.attempt(&named.dir, Task::SOLVE).assert_outcome("passed");
}

#[test]
fn work_begins_once_the_entry_point_has_set_up_names_and_servers() {
    let desk = Desk::new();
    let entry = "#!/bin/sh -e\necho '127.0.0.1 shop.test' >> /etc/hosts\n\
                 (i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; httpd -h /srv/work) &\nexec \"$@\"\n";
    let task = task(&desk, "COPY entry /\nENTRYPOINT [\"/entry\"]")
        .file("environment/entry", entry)
        .solution("wget -O fetched http://shop.test/answer.txt; echo '127.0.0.1 agent.test' >> /etc/hosts")
        .tests(&rewarding(
            "wget -O - http://shop.test/fetched | grep -q wrong && ! grep -q agent.test /etc/hosts",
        ));
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    desk.latest().assert_outcome("passed");
    assert_eq!(desk.latest().text("agent/exit-code.txt"), "0\n");
}

#[test]
fn a_workspace_can_be_put_on_any_image_or_on_the_host() {
    let desk = Desk::new();
    let task = task(&desk, "RUN false");
    for root in [["--image", &images::busybox(&desk)], ["--rootfs", "host"]] {
        desk.examroom(&[&["eval", &task.dir, "--agent", "oracle"], &root[..]].concat()).ok();
        desk.latest().assert_outcome("passed");
        assert_eq!(desk.latest().changed(), ["answer.txt"]);
    }
}

#[test]
fn an_image_that_cannot_be_made_is_an_error_and_spares_the_other_tasks() {
    let desk = Desk::new();
    let broken = task(&desk, "RUN echo the-last-words; nc forge.test 22 < /dev/null; exit 3");
    desk.task("plain");
    desk.examroom(&["eval", &desk.path("tasks"), "--agent", "oracle"])
        .exits(1)
        .prints("1 passed, 0 failed, 1 error");
    desk.examroom(&["eval", &broken.dir, "--agent", "oracle"]).exits(1);
    let detail = desk.latest().assert_outcome("error: image");
    for part in ["Dockerfile:4", "the-last-words", "status 3", "--allow"] {
        assert_has(&detail, part);
    }

    let unknown = broken.file("environment/Dockerfile", "FROM scratch\nFROBNICATE x\n");
    desk.examroom(&["eval", &unknown.dir, "--agent", "oracle", "--out", "none"])
        .exits(2)
        .complains("FROBNICATE");
    let composed = unknown.file("environment/docker-compose.yaml", "services: []\n");
    desk.examroom(&["eval", &composed.dir, "--agent", "oracle", "--out", "none"])
        .exits(2)
        .complains("compose");
    assert_eq!(names(desk.path("project/none")), [""; 0]);
}

#[test]
fn a_build_that_copies_the_whole_solution_stops_every_agent_but_the_oracle() {
    let desk = Desk::new();
    let solve = "#!/bin/sh\n# The reference, as a template has copied it into the context.\necho right > answer.txt\n";
    let eval = |copied: &str, agent: &[&str]| {
        let dockerfile = format!("FROM {}\nCOPY {copied} /task\nWORKDIR /app\n", images::busybox(&desk));
        let task = desk.task("copied").file("environment/Dockerfile", &dockerfile);
        let task = task.file("solution/solve.sh", solve).file("environment/solution/solve.sh", solve);
        desk.examroom(&[&["eval", &task.dir, "--agent"], agent].concat())
    };
    let honest = ["command", "--agent-command", "echo right > answer.txt"];
    eval(".", &honest).exits(1);
    assert_has(&desk.latest().assert_outcome("error: answer_exposed"), "task/solution/solve.sh");
    for (copied, agent) in [(".", &["oracle"][..]), ("workspace", &honest)] {
        eval(copied, agent).ok();
        desk.latest().assert_outcome("passed");
    }
}

#[test]
fn an_answer_in_a_layer_stops_the_trial_even_if_a_later_layer_deletes_it() {
    let (before, after) =
        (include_str!("../../fixtures/ledger/before.txt"), include_str!("../../fixtures/ledger/after.txt"));
    let desk = Desk::new();
    let ledger = |more| {
        task(&desk, more)
            .file("environment/workspace/ledger.py", before)
            .solution(&format!("cat > ledger.py <<'EOF'\n{after}EOF\n{}", Task::SOLVE))
    };
    desk.attempt(&ledger("").dir, Task::SOLVE).assert_outcome("passed");
    let leaky = ledger("COPY notes.txt /opt/\nRUN rm /opt/notes.txt").file("environment/notes.txt", after);
    desk.examroom(&["eval", &leaky.dir, "--agent", "command", "--agent-command", Task::SOLVE]).exits(1);
    assert_has(&desk.latest().assert_outcome("error: answer_exposed"), "opt/notes.txt");
}

#[test]
fn only_the_oracle_is_rewarded_for_changing_nothing() {
    let desk = Desk::new();
    let task = task(&desk, "").solution("true");
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    desk.latest().assert_outcome("failed: empty_patch");

    let task = task.tests(&rewarding("true"));
    desk.examroom(&["eval", &task.dir, "--agent", "oracle"]).ok();
    desk.latest().assert_outcome("passed");
    desk.examroom(&["regrade", desk.latest().path.to_str().unwrap(), "--require-same"]).ok();
    let idle = desk.attempt(&task.dir, "true");
    idle.assert_outcome("failed: empty_patch");
    desk.examroom(&["regrade", idle.path.to_str().unwrap(), "--require-same"]).ok();
    desk.examroom(&["validate", &task.dir]).exits(1).prints("the tests check nothing");
}
