//! The seal, its key, and `examroom audit verify`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::kit::{Desk, Invoke, Origin, Ran, Reply, assert_has, assert_lacks, marker, read};

const KEY: &str = "home/.local/state/examroom/seal-key.pem";

/// A run with a patch, output, and allowed and refused requests.
fn sealed() -> Desk {
    let origin = Origin::http(Reply::always("page"));
    let desk = Desk::new().with_tools(&["curl"]).with_policy(&origin.rule("docs.test"));
    desk.room(&[], "echo new > file; curl http://docs.test/guide; curl https://forge.test/fix.patch").ok();
    desk
}

/// Verifies a copy of the latest run that `script` has changed.
fn verify_after(desk: &Desk, script: &str) -> Ran {
    let run = desk.latest().path;
    desk.host(&format!("rm -rf ../copy; cp -a {} ../copy; cd ../copy; {script}", run.display())).ok();
    desk.examroom(&["audit", "verify", "../copy"])
}

/// The latest run's statement, once an independent library has verified it.
fn statement(desk: &Desk) -> Ran {
    let key = desk.write("public.pem", desk.examroom(&["audit", "key"]).ok().stdout);
    desk.python(include_str!("fixtures/verify-seal.py"), &[&key, &desk.latest().path.to_string_lossy()])
}

#[test]
fn securesystemslib_verifies_a_seal_that_binds_the_whole_trial() {
    let (desk, secret) = (Desk::new(), marker());
    let task = desk.task("one").dir;
    let policy = desk.policy(&format!("environment.set.WORD = '{secret}'"));
    let agent = ["--agent", "command", "--agent-command", "echo x > file; echo y > /logs/agent/note"];
    desk.examroom(&[&["eval", &task, "--policy", &policy, "--allow", "a.test"], &agent[..]].concat()).ok();
    let (trial, text) = (desk.latest(), statement(&desk).ok().stdout);
    let (result, found) = (trial.result(), serde_json::from_str::<Value>(&text).unwrap());

    assert_eq!(found["_type"], "https://in-toto.io/Statement/v1");
    let listing =
        format!("cd {}; find . -type f ! -name seal.json | cut -c3- | LC_ALL=C sort", trial.path.display());
    let covered =
        found["subject"].as_array().unwrap().iter().map(|subject| subject["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(covered), Vec::from_iter(desk.host(&listing).ok().stdout.lines()));
    assert_has(&text, "agent/logs/note");

    let sha256 = |path: &str| desk.host(&format!("sha256sum < {path}")).ok().stdout[..64].to_owned();
    let claims = &found["predicate"];
    assert_eq!(claims["policy"]["sources"][0], json!({ "name": policy, "sha256": sha256(&policy) }));
    assert_eq!(claims["policy"]["sources"][1]["name"], "--allow a.test");
    assert_eq!(claims["task"]["sha256"], result["task_checksum"]);
    let inputs = &claims["agent"]["inputs"];
    assert_eq!(inputs["instruction_sha256"], sha256(&format!("{task}/instruction.md")));
    assert_eq!(inputs["argv"].as_array().unwrap().last().unwrap(), agent[3]);
    assert_has(&inputs["environment"].to_string(), "WORD");
    assert_lacks(&text, &secret);
    assert_eq!(claims["protections"]["rooms"][0]["protections"]["seccomp"]["enforced"], true);
    assert_eq!(claims["protections"]["rooms"][1]["role"], "grading");
    assert_eq!(claims["audit"]["sha256"], result["audit"]["sha256"]);
    assert_eq!(claims["patch"]["sha256"], sha256(&format!("{}/agent/patch.diff", trial.path.display())));
    assert_eq!((&claims["verdict"]["status"], &claims["verdict"]["reward"]), (&json!("failed"), &json!(0.0)));

    fs::write(
        trial.path.join("seal.json"),
        trial.text("seal.json").replace("\"payload\":\"e", "\"payload\":\"f"),
    )
    .unwrap();
    statement(&desk).exits(1).complains("VerificationError");
    desk.examroom(&["audit", "verify"]).exits(1).complains("seal.json was edited");
}

#[test]
fn each_change_to_a_file_is_named() {
    let desk = sealed();
    verify_after(&desk, "touch result.json; mkdir empty").ok().prints("is intact: run, completed");
    for (change, expected) in [
        ("sed -i s/+new/+odd/ agent/patch.diff", "agent/patch.diff was edited"),
        ("sed -i s/completed/Completed/ result.json", "result.json was edited"),
        ("echo 1 >> agent/exit-code.txt", "agent/exit-code.txt was edited"),
        ("truncate -s 1T agent/exit-code.txt", "agent/exit-code.txt was edited"),
        ("truncate -s 2 agent/terminal.log", "agent/terminal.log was truncated"),
        ("rm agent/trajectory.json", "agent/trajectory.json was removed"),
        ("rm audit.jsonl", "audit.jsonl was removed"),
        ("rm audit.jsonl; mkfifo audit.jsonl", "audit.jsonl was replaced"),
        ("mv result.json ../same; ln -s ../same result.json", "result.json was replaced"),
        ("rm -rf ../agent; mv agent ..; ln -s ../agent .", "agent/patch.diff was removed"),
        ("echo 1.0 > verifier/reward.txt", "verifier/reward.txt was added"),
        ("touch agent/seal.json", "agent/seal.json was added"),
        ("mkdir unfrozen-workspace; touch unfrozen-workspace/x", "unfrozen-workspace/x was added"),
        (r"touch $(printf 'a\033[2J\377')", "a%1B[2J%FF was added"),
        ("sed -i 2s/agent/other/ audit.jsonl", "audit.jsonl: line 2 was edited"),
        ("sed -i '2s/\"seq\":2/\"seq\":9/' audit.jsonl", "audit.jsonl: line 2 was edited"),
        ("sed -i 1d audit.jsonl", "audit.jsonl: line 1 was removed"),
        ("sed -i '2{h;d};3G' audit.jsonl", "audit.jsonl: line 2 was reordered"),
        ("sed -i 2p audit.jsonl", "audit.jsonl: line 3 was added"),
        ("sed -i '$d' audit.jsonl", "audit.jsonl: the tail is cut"),
        ("truncate -s -1 audit.jsonl", "audit.jsonl: the tail is cut in the middle"),
        ("truncate -s 1T audit.jsonl", "longer than"),
        (": > seal.json", "seal.json is damaged"),
        ("truncate -s 1T seal.json", "seal.json"),
    ] {
        verify_after(&desk, change).exits(1).complains(expected);
    }
}

#[test]
fn a_forger_who_mends_the_chain_and_the_result_is_found_out_at_the_same_record() {
    let desk = sealed();
    for (change, expected) in [
        ("records[2]['room'] = 'grading'", "line 3 was edited"),
        ("del records[1]", "line 2 was removed"),
        ("records.insert(1, records.pop(3))", "line 2 was reordered"),
        ("records.insert(2, records[0] | {'room': 'x'})", "line 3 was added"),
        ("del records[3:]", "the tail is cut: 3 of"),
    ] {
        verify_after(&desk, "true").ok();
        desk.python(include_str!("fixtures/forge-log.py"), &["../copy", change]).ok();
        let ran = desk.examroom(&["audit", "verify", "../copy"]).exits(1).complains("result.json was");
        assert_eq!(ran.complains(expected).stderr.matches("audit.jsonl:").count(), 1, "{change}");
    }
}

#[test]
fn another_signer_is_trusted_only_by_key() {
    let (signer, reader) = (sealed(), Desk::new());
    let run = signer.latest().path.display().to_string();
    reader.examroom(&["audit", "verify", &run]).exits(1).complains("not signed by a trusted key");
    assert!(!fs::exists(reader.path(KEY)).unwrap());

    let [theirs, own] =
        [&signer, &reader].map(|it| it.write("public.pem", it.examroom(&["audit", "key"]).ok().stdout));
    reader.examroom(&["audit", "verify", &run]).exits(1).complains("--key");
    reader.examroom(&["audit", "verify", &run, "--key", &own, "--key", &theirs]).ok();
    signer.examroom(&["audit", "verify", "--key", &own]).exits(1).complains("not signed by a trusted key");
    for file in [signer.path(KEY), reader.path("missing")] {
        reader.examroom(&["audit", "verify", &run, "--key", &file]).exits(2).complains(&file);
    }
}

#[test]
fn first_runs_at_once_agree_on_one_private_key() {
    let desk = Desk::new().with_tools(&["openssl"]);
    let runs = Vec::from_iter(
        (0..8).map(|n| desk.command(&["run", "--out", &format!("../runs/{n}"), "true"]).start()),
    );
    runs.into_iter().for_each(|run| drop(run.finish().ok()));
    desk.examroom(&["audit", "verify", "../runs"]).ok().prints("8 of 8 runs verified");
    assert_eq!(fs::metadata(desk.path(KEY)).unwrap().mode() & 0o777, 0o600);
    let public = desk.host(&format!("openssl pkey -pubout -in {}", desk.path(KEY))).ok().stdout;
    assert_eq!(desk.examroom(&["audit", "key"]).ok().stdout, public);

    desk.write("runs/3/agent/terminal.log", "x");
    desk.examroom(&["audit", "verify", "../runs"]).exits(1).prints("7 of 8").complains("runs/3 fails");
}

#[test]
fn an_unfit_key_stops_the_run_before_it_starts_and_is_not_replaced() {
    let desk = Desk::new();
    desk.room(&[], "true").ok();
    let (path, key) = (desk.path(KEY), read(desk.path(KEY)));
    desk.host(&format!("chmod 644 {path}")).ok();
    assert_eq!(desk.room(&[], "echo ran").exits(125).complains("chmod 600").stdout, "");
    desk.host(&format!("chmod 600 {path}; mv {path} key; ln -s $PWD/key {path}")).ok();
    desk.room(&[], "true").exits(125).complains("not a link");
    desk.host(&format!("mv key {path}; echo junk > {path}")).ok();
    desk.room(&[], "true").exits(125).complains("not an Ed25519 key");
    assert_eq!(read(&path), "junk\n");
    fs::write(&path, key).unwrap();
    desk.examroom(&["audit", "verify"]).ok();
}

#[test]
fn no_room_sees_the_key() {
    let desk = Desk::new();
    desk.examroom(&["audit", "key"]).ok();
    let (home, key) = (desk.path("home"), desk.path(KEY));
    // The control is a file of the same mode, in the folder above.
    desk.host(&format!("cp -p {key} {home}/.local/state/copy; chmod 755 {home}/.local {home}/.local/state"))
        .ok();
    let search = format!("grep -rls 'PRIVATE KEY' {home} || true");
    assert_has(&desk.host(&search).ok().stdout, &key);
    assert_eq!(
        desk.room(&["--workspace", &home], &search).ok().stdout,
        format!("{home}/.local/state/copy\n")
    );

    // Started by root, a room is another user, whom the modes alone would stop.
    desk.host(&format!("chmod 644 {home}/.local/state/copy; chmod 755 {home}/.local/state/examroom")).ok();
    let grant = desk.policy(&format!("filesystem.read = ['{home}']"));
    let listed =
        desk.room(&["--policy", &grant], &format!("find {home} -type f || true")).ok().prints("state/copy");
    assert_lacks(&listed.stdout, "seal-key");
}

#[test]
fn a_trial_killed_before_its_seal_keeps_its_result_and_does_not_verify() {
    let desk = Desk::new();
    let task = desk.task("one").dir;
    let eval = ["eval", &task, "--agent", "oracle", "--resume"];
    desk.examroom(&eval).ok();
    let trial = desk.latest();
    // What a kill leaves at the last moment: the seal is written, and not yet in its place.
    fs::rename(trial.path.join("seal.json"), trial.path.join(".draft")).unwrap();

    desk.examroom(&eval).ok();
    assert_eq!(desk.latest().path, trial.path);
    trial.assert_outcome("passed");
    desk.examroom(&["diff"]).ok().prints("diff --git");
    desk.examroom(&["audit", "verify"]).exits(1).complains("killed before it was sealed");
}

#[test]
fn grades_and_files_with_strange_names_are_sealed() {
    let desk = Desk::new();
    let task = desk.task("one").dir;
    let script = r"echo x > file; cd /logs/artifacts; touch %FF $(printf '\377')
        deep=$(printf 'd%0250d/' 1 2 3); mkdir -p $deep; echo 1 > $deep/a; echo 2 > $deep/b
        longest=$(printf '%0254d/' $(seq 16))123456789012345; mkdir -p ${longest%/*}; echo 3 > $longest";
    let trial = desk.attempt(&task, script);
    assert_has(&trial.text("artifacts/logs/artifacts/not-collected.txt"), "longer than 2048 bytes");
    verify_after(&desk, "true").ok();
    verify_after(&desk, "find artifacts -name b -delete").exits(1).complains("was removed");
    verify_after(&desk, "find artifacts -name %FF -delete").exits(1).complains("%25FF was removed");

    desk.examroom(&["grade", "--task", &task, "--patch", &desk.write("work.patch", trial.patch())]).ok();
    assert_ne!(desk.latest().path, trial.path);
    desk.examroom(&["audit", "verify"]).ok().prints("one, failed, low_reward");
}

#[test]
fn a_run_without_its_log_and_its_seal_is_still_found_among_others() {
    let desk = Desk::new();
    for out in ["../runs/one", "../runs/two"] {
        desk.room(&["--out", out], "touch new").ok();
    }
    desk.examroom(&["audit", "verify", "../runs"]).ok();
    desk.host("rm ../runs/two/audit.jsonl ../runs/two/seal.json").ok();
    desk.examroom(&["audit", "verify", "../runs"]).exits(1);
}
