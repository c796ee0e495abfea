//! The pipeline from an analysis: through a server with Kai's API, and through a repository's changes.

use serde_json::{Value, json};

use super::{AFTER, BEFORE, card, column, evaluate, prompt, says, yaml};
use crate::kit::{Desk, Model, Origin, Ran, assert_has, names, read, write};

/// Writes `output.yaml`, with one incident in each of these files, and some that Kai passes over.
fn write_analysis(desk: &Desk, files: &[&str]) {
    let found = |uri: String| json!({ "uri": uri, "message": "Use jakarta.inject", "lineNumber": 1 });
    let own = Vec::from_iter(files.iter().map(|file| found(format!("file:///opt/input/source/{file}"))));
    let foreign = ["/root/.m2/A.java", "/opt/input/source/target/A.java", "/tmp/source-code/a.svg"];
    let labels = |target| {
        json!(["konveyor.io/source=java-ee", format!("konveyor.io/target={target}"), "konveyor.io/source"])
    };
    let violations = json!({
        "import-1": { "labels": labels("quarkus"), "incidents": own },
        "other-1": { "labels": labels("cloud"), "incidents": foreign.map(|path| found(format!("file://{path}"))) },
    });
    let rulesets = json!([{ "name": "empty" }, { "name": "demo/jakarta", "violations": violations }]);
    desk.write("project/output.yaml", serde_yaml::to_string(&rulesets).unwrap());
}

/// Fixes each file but `Down.java` and `Mute.java`, and leaves its traces in `logs/`.
fn kai(desk: &Desk) -> Origin {
    let traces = desk.path("project/logs/trace/vendor/model");
    Origin::handling(None, move |head, body, out| {
        assert!(head.starts_with("POST /get_incident_solutions_for_file "), "{head}");
        let asked: Value = serde_json::from_slice(&body).unwrap();
        let [app, name, before] =
            ["application_name", "file_name", "file_contents"].map(|key| asked[key].as_str().unwrap());
        let trace = format!("{traces}/{app}/{name}/{}/1727000000.5", asked["batch_mode"].as_str().unwrap());
        let after = if name.ends_with("Mute.java") {
            String::new()
        } else {
            before.trim().replace("javax", "jakarta")
        };
        let text = format!("## Reasoning\nThe import moved.\n\n## Updated File\n```java\n{after}\n```\n");
        write(format!("{trace}/params.json"), &body);
        let (status, reply) = if name.ends_with("Down.java") {
            write(format!("{trace}/exception"), "Migration failed");
            (500, "Migration failed".into())
        } else {
            let vars = json!({ "src_file_name": name, "src_file_contents": before, "incidents": asked["incidents"] });
            write(format!("{trace}/1/prompt_vars.json"), vars.to_string());
            write(format!("{trace}/1/0/llm_result"), format!("{0} Ai Message {0}\n\n{text}", "=".repeat(34)));
            let reply = json!({
                "updated_file": after, "model_id": "vendor/model", "total_reasoning": ["The import moved."],
                "used_prompts": ["Fix it."], "additional_information": [""], "response_metadatas": [{}], "llm_results": [text],
            });
            (200, json!(reply.to_string()).to_string())
        };
        write!(out, "HTTP/1.1 {status} Reply\r\ncontent-length: {}\r\n\r\n{reply}", reply.len())
    })
}

fn run_kai(desk: &Desk, kai: &Origin, flags: &[&str]) -> Ran {
    let server = format!("http://{}", kai.address);
    desk.examroom(
        &[&["judge", "run-kai", "-n", "demo", "-a", "output.yaml", "-s", "app", "--server", &server], flags]
            .concat(),
    )
}

#[test]
fn an_analysis_goes_through_all_four_steps() {
    let (desk, model) = (Desk::new(), Model::answering(|_| says(&card(8))));
    write_analysis(
        &desk,
        &["src/Cart.java", "src/Cart.java", "src/Down.java", "src/Mute.java", "src/My%20Cart.java"],
    );
    for name in ["Cart", "Down", "Mute", "My Cart"] {
        desk.write(&format!("project/app/src/{name}.java"), BEFORE);
    }
    run_kai(&desk, &kai(&desk), &["--out", "fixes"])
        .exits(1)
        .complains("5 incidents in 4 files, from java-ee to quarkus")
        .complains("src/Down.java: the server answered 500 Internal Server Error: Migration failed")
        .complains("2 of 4 files got no fix");
    assert_eq!(names(desk.path("project/app/src")).len(), 4);
    assert_eq!(
        ["app", "fixes"].map(|it| read(desk.path(&format!("project/{it}/src/Cart.java")))),
        [BEFORE, AFTER]
    );
    desk.latest().assert_logged(json!({ "kind": "http", "method": "POST", "status": 500 }));

    desk.examroom(&["judge", "parse", "logs/trace", "logs.yaml"])
        .ok()
        .complains("4 rows to logs.yaml, 2 of them for a failed fix");
    let [traced, direct] = ["logs.yaml", "fixes/logs.yaml"].map(|name| yaml(&desk, name));
    for key in ["/src_file_path", "/error", "/prompt_vars/incidents"] {
        assert_eq!(column(&traced, key), column(&direct, key));
    }
    assert_eq!(column(&traced, "/llm_results/updated_file"), json!([AFTER, null, null, AFTER]));
    assert_eq!([&traced[0]["model"], &traced[0]["src_file_path"]], ["vendor/model", "demo/src/Cart.java"]);
    assert_eq!(traced[0]["prompt_vars"]["incidents"][1]["violation_name"], "import-1");

    evaluate(&desk, &model, &["--analysis", "output.yaml"]).exits(1).complains("2 of 4 fixes have a card");
    assert_has(&prompt(&model.requests()[0]), "Source: java-ee\nTarget: quarkus");
    desk.examroom(&["judge", "report", "cards.yaml", "-"])
        .exits(1)
        .prints("Average Score,Error\r\nsrc/Cart.java,8,8,8,8,True,False,8.0,\r\n")
        .prints("src/Down.java,,,,,,,,failed_fix: Kai failed: Migration failed\r\n")
        .complains("They average 8.00, or 4.00 with a 0 for each failed fix");
}

#[test]
fn run_kai_stays_inside_the_source_and_overwrites_only_when_asked() {
    let desk = Desk::new();
    let escapes = ["../Secret.java", "%2E%2E/Secret.java", "Link.java", "door/Secret.java", ".git/config"];
    write_analysis(&desk, &[&escapes[..], &["Cart.java", "Mute.java"]].concat());
    for name in ["Secret.java", "app/.git/config", "app/Cart.java", "app/Mute.java"] {
        desk.write(&format!("project/{name}"), BEFORE);
    }
    desk.host("cd app; ln -s ../Secret.java Link.java; ln -s .. door; ln -s ../Secret.java Cart.java.prompts.md; chmod 600 Cart.java").ok();
    // The control: these paths do lead to the file.
    desk.host("cd app; grep javax ../Secret.java; grep javax Link.java; grep javax door/Secret.java").ok();
    let kai = kai(&desk);
    run_kai(&desk, &kai, &["--out", "app"]).exits(2).complains("it is not empty");
    run_kai(&desk, &kai, &["--write"])
        .exits(1)
        .complains("leads out of --src")
        .complains("5 of 6 files got no fix");

    assert_eq!(kai.requests().len(), 2);
    let kept = ["Secret.java", "app/.git/config", "app/Mute.java", "app/Cart.java"];
    assert_eq!(kept.map(|name| read(desk.path(&format!("project/{name}")))), [BEFORE, BEFORE, BEFORE, AFTER]);
    desk.host("stat -c %a app/Cart.java; cat app/Cart.java.llm_result.md")
        .ok()
        .prints("600\nModel ID: vendor/model\n## Reasoning");

    let deny = desk.policy("[[network.deny]]\nhost = '127.0.0.1'");
    run_kai(&desk, &kai, &["--policy", &deny]).exits(1).complains("Refused by examroom");
    desk.write("project/output.yaml", "name: not a list");
    run_kai(&desk, &kai, &[]).exits(2).complains("output.yaml: it is not a Konveyor analysis");
    assert_eq!(kai.requests().len(), 2);
}

#[test]
fn an_analysis_and_a_repositorys_changes_are_graded() {
    let (desk, model) = (Desk::new(), Model::answering(|_| says(&card(6))));
    write_analysis(&desk, &["Cart.java", "Idle.java"]);
    for name in ["Cart", "Gone", "Idle", "Moved"] {
        desk.write(&format!("project/repo/app/{name}.java"), BEFORE.replace("Cart", name));
    }
    desk.host("cd repo; git init -q; git add .; git commit -qm base; cp -r app ../pristine").ok();
    let parse = |words: &[&str]| desk.examroom(&[&["judge", "parse", "output.yaml"], words].concat());
    parse(&["repo/app", "logs.yaml"]).exits(2).complains("no file is changed");
    desk.host(
        "cd repo/app; sed -i s/javax/jakarta/ Cart.java; rm Gone.java; echo 'enum New {}' > New.java
         mkdir new; mv Moved.java new; head -c 9 /dev/zero > blob
         git add .; git diff --binary --cached --relative > ../../fix.patch; echo . > Cart.java.prompts.md
         git config filter.trap.clean 'touch ../trapped; cat'; echo '* filter=trap' > ../.git/info/attributes
         touch -d tomorrow Idle.java",
    )
    .ok();
    parse(&["repo/app", "logs.yaml"]).ok().complains("left out 4 changed paths");
    desk.host("test ! -e trapped; git -C repo diff; test -e trapped").ok();
    parse(&["pristine", "patched.yaml", "--diff", "fix.patch"]).ok();
    assert_eq!(yaml(&desk, "logs.yaml"), yaml(&desk, "patched.yaml"));

    evaluate(&desk, &model, &["-n", "1"]).exits(1).complains("Idle.java: failed_fix");
    let rows = yaml(&desk, "cards.yaml");
    assert_eq!(column(&rows, "/filename"), json!(["Cart.java", "Gone.java", "Idle.java", "New.java"]));
    assert_eq!([&rows[0]["reasoning"], &rows[0]["target"]], [&json!(null), &json!("quarkus")]);
    let seen = ["-import javax.inject.Inject;\n+import jakarta", "which deletes the file", "+enum New {}"];
    model.requests().iter().zip(seen).for_each(|(asked, part)| assert_has(&prompt(asked), part));

    let forked = json!({ "file:///opt/input/source/A.java": { "incidents": [{ "message": "m" }], "diff": "-old\n+new" } });
    desk.write("project/logs.yaml", forked.to_string());
    evaluate(&desk, &model, &[]).ok();
    assert_has(&prompt(&model.requests()[3]), "-old\n+new");
}
