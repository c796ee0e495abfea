//! Drafting, freezing, importing and qualifying.

use serde_json::json;

use super::Lab;
use crate::kit::{Desk, Turn, assert_has, read};
use crate::setups::shell;

#[test]
fn a_draft_is_frozen_and_planned_with_no_key_and_no_call() {
    let lab = Lab::new(&["one", "two"]);
    let route = [
        "--model-base-url",
        &lab.url,
        "--model-key-env",
        "LAB_KEY",
        "--model-id",
        "good",
        "--model-id",
        "weak",
    ];
    let matrix = [
        "../tasks",
        "--treatment",
        "alone",
        "--treatment",
        "skilled.toml",
        "-k",
        "3",
        "--prices",
        "prices.toml",
    ];
    let init =
        [&["campaign", "init", "--max-cost-usd", "2", "--allow", "docs.example.test"], &route[..], &matrix]
            .concat();
    lab.desk
        .examroom(&init)
        .ok()
        .prints("24 cells: 24 untouched")
        .prints("worst case of the rest is $3120.00");
    lab.desk.examroom(&init).exits(2).complains("it exists");
    assert_has(&read(lab.desk.path("project/campaign.toml")), "--allow=docs.example.test");
    let plan = lab.json(&["plan", "--cells", "--cell", "two:weak:s1:skilled"]);
    assert_eq!(plan["cells"][2], json!({ "id": "two:weak:s1:skilled:3", "state": "untouched" }));

    lab.desk.examroom(&["campaign", "run"]).exits(2).complains("LAB_KEY");
    lab.campaign(&["run", "--policy", "python"]).exits(2).complains("would change what is frozen");
    lab.campaign(&["run", "--stage-id", "late"]).exits(2).complains("no stage `late`; choose from all");
    lab.campaign(&["run", "--cell", "three"]).exits(2).complains("no cell `three`");
    assert_eq!(lab.model.requests().len(), 0);
    lab.campaign(&["run", "--allow", "docs.example.test", "--cell", "one:good:s1:alone:1"])
        .ok()
        .prints("1 passed");
}

#[test]
fn a_changed_input_is_refused_until_it_is_frozen_and_then_makes_new_cells() {
    let lab = Lab::new(&["one", "two"]);
    lab.desk.write("project/policy.toml", "version = 1\n");
    let keys = "treatments = ['alone', 'skilled.toml']\npolicy = ['policy.toml']";
    lab.write(keys, &["good"]);
    lab.campaign(&["plan"]).exits(2).complains("not frozen");
    lab.freeze(keys, &["good"]);
    lab.campaign(&["run"]).ok();
    lab.desk
        .host(r"sed -i 's/$/\r/' campaign.toml policy.toml prices.toml; echo '# A note.' | tee -a campaign.toml >> policy.toml")
        .ok();
    lab.campaign(&["plan"]).ok().prints("4 passed");

    for (edit, changed, kept) in [
        ("echo samples = 2 >> campaign.toml", "the manifest", 4),
        ("echo 'models.other = { input = 1, output = 1 }' >> prices.toml", "the prices", 4),
        ("echo More. >> skill.md", "treatment skilled", 2),
        ("echo More. >> ../tasks/two/instruction.md", "task two", 1),
        ("echo 'limits.processes = 99' >> policy.toml", "the policy", 0),
    ] {
        lab.desk.host(&format!("echo >> prices.toml; {edit}")).ok();
        lab.campaign(&["run"]).exits(2).complains("no longer matches its digests").complains(changed);
        lab.campaign(&["freeze"]).ok();
        let plan = lab.json(&["plan"]);
        assert_eq!(
            (&plan["states"]["untouched"], &plan["measured_usd"]),
            (&json!(8 - kept), &json!(0.24)),
            "{edit}"
        );
    }
    lab.campaign(&["run", "--regrade"]).ok().prints("0 cells");
    lab.campaign(&["plan"]).ok().prints("Earlier inputs have 4 verdicts");
    assert_eq!((lab.generations(), lab.records().len()), (4, 4));
}

#[test]
fn what_is_wrong_with_a_manifest_is_named() {
    let lab = Lab::new(&["one"]);
    for (keys, models, cause) in [
        ("sample = 2", &["good"][..], "samples"),
        ("samples = 0", &["good"], "nonzero"),
        ("", &["good", "good"], "two of the model `good`"),
        ("", &["../up"], "needs a name"),
        ("", &[], "needs some `models`"),
        ("budget.campaign_usd = 5", &["good"], "needs a `cell_usd`"),
        ("budget.cell_usd = nan", &["good"], "above zero"),
        ("budget.cell_usd = 1", &["unpriced"], "has no price"),
        ("options = ['--policy=java']", &["good"], "cannot be among `options`"),
        ("options = ['--nonsense']", &["good"], "--nonsense"),
        ("options = ['--max-retries=1']", &["good"], "go with its model"),
        ("budget.seconds = 9", &["good, agent = 'command', command = 'true'"], "does not bind a command"),
        ("setups = ['s9']", &["good"], "s9"),
        ("stages = [{ id = 'a', models = ['weak'] }]", &["good"], "names the model `weak`"),
    ] {
        lab.write(keys, models);
        lab.campaign(&["freeze"]).exits(2).complains(cause);
    }
    let policy = lab.desk.policy(&lab.model.rule(crate::kit::Protocol::Chat, &lab.url));
    let unmetered =
        "version = 1\ntasks = ['../tasks']\nmodels = [{ name = 'a', agent = 'command', command = 'true' }]";
    lab.desk.write("project/campaign.toml", format!("{unmetered}\npolicy = ['{policy}']"));
    lab.campaign(&["freeze"]).exits(2).complains("needs an `id`");
    lab.desk.write("project/campaign.toml", "version = 2\nnews = 1");
    lab.campaign(&["plan"]).exits(2).complains("reads only `version = 1`");
}

#[test]
fn a_route_is_qualified_by_a_real_tool_call_and_its_evidence_is_pinned() {
    let lab = Lab::with(Desk::new(), &["one"], |asked| {
        let text = asked.text();
        match text
            .split_once("write the line ")
            .filter(|_| asked.results().is_empty() && asked.model() == "good")
        {
            Some((_, value)) => shell(&format!("echo {} > value.txt", &value[..32])).served_by("good-2"),
            None => Turn::text("done"),
        }
    });
    lab.freeze("needs_qualification = true", &["good", "weak"]);
    lab.campaign(&["run"]).exits(2).complains("campaign qualify");
    lab.campaign(&["qualify"]).exits(1).prints("good-2").prints("the model called no tool");
    lab.campaign(&["qualify"]).exits(1);
    assert_eq!(lab.generations(), 3, "only the route that failed is tried again");
    lab.campaign(&["run"]).exits(2).complains("nothing shows that weak works");
    lab.campaign(&["freeze"]).ok();
    lab.campaign(&["run", "--cell", "one:good"]).ok();
    assert_eq!(lab.json(&["plan"])["measured_usd"], 0.15);

    lab.desk.host("echo >> $(find campaign.out/trajectories/.qualification/good -name seal.json)").ok();
    lab.campaign(&["run", "--cell", "one:good"]).exits(2).complains("nothing shows that good works");
}

#[test]
fn sanka_benchs_manifest_imports() {
    let lab = Lab::new(&["drf-flask-001", "drf-flask-002", "unused"]);
    lab.desk.write("project/with.toml", "version = 1\nname = 'with-sanka'\nskills = ['skill.md']");
    let mut theirs = json!({
        "schema": "sanka-bench/model-matrix-run-manifest/v2",
        "benchmark_sha": "0",
        "suite": { "tasks": ["drf-flask-001", "drf-flask-002"], "route_weights": { "drf-flask-001": 7 } },
        "execution": {
            "configurations": ["alone", "with-sanka"], "samples": 3, "expected_rows": 12, "max_turns": 60,
            "wall_clock_seconds": 3600, "max_output_tokens": 1000, "max_agent_cost_usd": 5,
            "concurrency": { "provider_cap": 2, "model_cap": 1, "evaluation_cap": 1 },
        },
        "models": [{
            "slug": "small", "harness": "native", "provider": "fireworks", "requested_model_id": "accounts/a/small",
            "route_kind": "openai-chat", "reasoning_effort": "high", "billing_mode": "api_key", "gateway_profile": null,
            "price_in": 1, "price_out": 2000, "price_cached": null,
        }],
    });
    let import = |theirs: &serde_json::Value, more: &[&str]| {
        lab.desk.write("project/theirs.json", theirs.to_string());
        lab.campaign(&[&["init", "../tasks", "--import", "theirs.json"], more].concat())
    };
    import(&theirs, &[]).exits(2).complains("it has the treatment with-sanka");
    theirs["execution"]["expected_rows"] = 13.into();
    import(&theirs, &[]).exits(2).complains("expected_rows is 13");
    theirs["execution"]["expected_rows"] = 12.into();
    import(&theirs, &["--treatment", "with.toml"]).ok().prints("12 untouched").prints("is $84.00");
    let manifest = read(lab.desk.path("project/campaign.toml"));
    for line in
        ["turns = 60", "provider = 2", "grader = 1", "effort = \"high\"", "needs_qualification = true"]
    {
        assert_has(&manifest, line);
    }
}
