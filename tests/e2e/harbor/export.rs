//! `examroom export --format harbor`.

use std::fs;

use serde_json::{Value, json};

use super::harbor_reads;
use crate::kit::{Desk, Model, Protocol, Ran, Task, Turn, assert_has, images, marker, names, read};

fn export(desk: &Desk, dir: &str) -> Ran {
    desk.examroom(&["export", dir, "--format", "harbor", "--output", "jobs"])
}

#[test]
fn harbor_reads_each_kind_of_trial_and_its_viewer_shows_the_job() {
    let desk = Desk::new();
    let plain = desk.task("plain").solution(&format!("{}; echo solved", Task::SOLVE));
    let dockerfile = format!("FROM {}\nWORKDIR /app\nCOPY workspace/ .\n", images::busybox(&desk));
    desk.task("boxed").file("environment/Dockerfile", &dockerfile);
    desk.task("broken").file("environment/Dockerfile", &format!("{dockerfile}RUN false\n"));
    let steps = "artifacts = ['/app/answer.txt']\n[[steps]]\nname = 'one'\n[[steps]]\nname = 'two'\n";
    desk.task("steps")
        .file("environment/Dockerfile", &dockerfile)
        .file("task.toml", steps)
        .file("steps/one/instruction.md", "Start.")
        .file("steps/one/solution/solve.sh", "#!/bin/sh\n")
        .file("steps/two/instruction.md", "Finish.")
        .solution(&format!("{}; echo finished", Task::SOLVE));
    desk.examroom(&["eval", "../tasks", "--agent", "oracle"]).exits(1);
    desk.attempt(&plain.dir, "echo tried | tee answer.txt /logs/artifacts/note");
    desk.examroom(&["eval", &plain.dir, "--agent", "nop"]).ok();
    let model = Model::script([Turn::call("shell", json!({ "command": Task::SOLVE })), Turn::text("Done.")]);
    let url = model.url(Protocol::Chat);
    let flags =
        ["--model-provider", Protocol::Chat.name(), "--model-base-url", &url, "--model-id", "model-x"];
    desk.examroom(&[&["eval", &plain.dir, "--agent", "native"], &flags[..]].concat()).ok();
    assert_eq!(
        harbor_reads(&desk, "records", &["bundles"]),
        json!({ "results": 7, "trajectories": 7, "artifacts": 2 })
    );

    let written = export(&desk, "bundles").ok().complains("exported 7 trials").stdout;
    let seen = harbor_reads(&desk, "jobs", &["jobs"]);
    let job = &seen["job"];
    assert!(written.trim_end().ends_with(job["name"].as_str().unwrap()), "{written}");
    assert_eq!(job["agents"], json!(["command", "native", "nop", "oracle"]));
    assert_eq!((&job["models"], &job["environment_type"]), (&json!(["model-x"]), &Value::Null));
    assert_eq!((&job["n_errored_trials"], &job["total_output_tokens"]), (&json!(1), &json!(40)));
    assert_eq!(job["evals"]["oracle__adhoc"]["metrics"], json!([{ "mean": 2.5 / 3.0 }]));
    let trials = &seen["trials"];
    for (trial, reward) in
        [("plain oracle", 1.0), ("boxed oracle", 1.0), ("plain native", 1.0), ("plain command", 0.0)]
    {
        assert_eq!(trials[trial]["reward"], reward, "{trials:#}");
    }
    assert_eq!(
        (&trials["broken oracle"]["reward"], &trials["broken oracle"]["error"]),
        (&Value::Null, &json!("image"))
    );
    assert_eq!(trials["plain oracle"]["logs"]["oracle"], "solved\n");
    assert_eq!(trials["plain command"]["logs"]["commands"][0]["content"], "tried\n");
    assert_eq!(trials["plain command"]["artifacts"], json!(["logs/artifacts/note"]));
    let stepped = &trials["steps oracle"];
    assert_eq!((&stepped["reward"], &stepped["steps"]), (&json!(0.5), &json!(["one", "two"])));
    assert_eq!(stepped["logs"]["oracle"], "finished\n");
    assert_eq!(stepped["artifacts"], json!(["app/answer.txt"]));
    assert_eq!(trials["plain native"]["tools"], json!(["shell"]));
}

#[test]
fn a_strangers_record_stays_data() {
    let (desk, secret) = (Desk::new(), marker());
    let trial = desk.attempt(&desk.task("task").dir, Task::SOLVE);
    desk.write("private/key", &secret);
    let mut result = trial.result();
    result["task_name"] = "../\u{1b}[2J..".into();
    result["trial_name"] = "../../escaped".into();
    result["config"]["agent"]["name"] = "os:system".into();
    result["config"]["agent"]["import_path"] = "os:system".into();
    fs::write(trial.path.join("result.json"), result.to_string()).unwrap();
    let (record, private) = (trial.path.display(), desk.path("private"));
    desk.host(&format!(
        "cd {record}; ln -sf {private}/key agent/terminal.log; rm -r verifier; ln -s {private} verifier
         mkfifo agent/pipe; truncate -s 1T agent/huge; mkdir artifacts/.git; echo x > artifacts/.git/config
         chmod 755 agent/patch.diff; grep -q {secret} verifier/key agent/terminal.log"
    ))
    .ok();

    let job = export(&desk, "bundles").ok().stdout.trim_end().to_owned();
    let name = names(&job).into_iter().find(|name| !name.ends_with(".json")).unwrap();
    assert!(name.starts_with("__2J__"), "{name}");
    assert_eq!(
        desk.host("find jobs ! -type d '(' ! -type f -o -perm /111 ')' -o -name .git").ok().stdout,
        ""
    );
    desk.host(&format!("grep -r -e {secret} -e os:system -e escaped jobs")).exits(1);
    let notice = read(format!("{job}/{name}/not-exported.txt"));
    for line in ["\"verifier\": not a regular file", "\"agent/huge\": over 256 MiB", ".git\": git metadata"] {
        assert_has(&notice, line);
    }
    assert_eq!(read(format!("{job}/{name}/agent/patch.diff")), trial.patch());
}

#[test]
fn what_is_no_finished_trial_is_left_out_and_said() {
    let desk = Desk::new();
    export(&desk, "missing").exits(2).complains("missing");
    desk.room(&["--out", "../runs/plain"], "true").ok();
    export(&desk, "../runs").exits(2).complains("has no finished trial");
    assert_eq!(names(desk.path("project")), [""; 0]);

    desk.examroom(&["eval", &desk.task("task").dir, "--agent", "nop", "-k", "3"]).ok();
    desk.host("cd bundles/task/*/*/nop; cp -r run_1 copy; rm run_2/result.json").ok();
    export(&desk, ".").ok().complains("left out 2 runs").complains("exported 2 trials");
    desk.host("cd bundles/task/*/*/nop; echo { > run_3/result.json").ok();
    export(&desk, ".").exits(1).complains("run_3: result.json is damaged").complains("exported 1 trial");
    assert_eq!(names(desk.path("project/jobs")).len(), 2);

    let to = |output: &str| desk.examroom(&["export", "bundles", "--format", "harbor", "--output", output]);
    to(&desk.write("file", "")).exits(2).complains("name a folder");
    let record = "bundles/task/trajectories/none/nop/copy";
    to(&format!("{record}/agent")).exits(2).complains("lies in the record");
}
