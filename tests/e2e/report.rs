//! `examroom report`, and the flags of `eval` that choose tasks and hosts.

use serde_json::{Value, json};

use crate::kit::{Desk, Invoke, Model, Protocol, Task, Turn, assert_has, assert_lacks, read};
use crate::setups::shell;

#[test]
fn rates_are_unbiased_and_pool_neither_agents_nor_errors() {
    let desk = Desk::new();
    let (easy, hard) = (desk.task("easy"), desk.task("hard").tests("echo 0 > /logs/verifier/reward.txt"));
    let switch = desk.write("aids/switch", "");
    let desk = desk.with_policy(&format!("filesystem.read = ['{}']", switch.trim_end_matches("/switch")));
    let script = format!("if [ -s {switch} ]; then {}; else echo > other; fi", Task::SOLVE);
    let try_it = |task: &Task, times: &str| {
        desk.examroom(&["eval", &task.dir, "-k", times, "--agent", "command", "--agent-command", &script])
            .ok();
    };
    try_it(&easy, "3");
    desk.write("aids/switch", "on");
    try_it(&easy, "1");
    try_it(&hard, "2");
    desk.attempt(&easy.dir, Task::SOLVE);
    desk.examroom(&["regrade", "bundles/hard", "--out", "bundles/again"]).ok();
    let broken = desk.task("broken").tests("true");
    desk.examroom(&["eval", &broken.dir, "--agent", "command", "--agent-command", &script]).exits(1);

    desk.examroom(&["report", "bundles", "--format", "json", "--output", "report.json"]).ok();
    let report: Value = serde_json::from_str(&read(desk.path("project/report.json"))).unwrap();
    let [sure, moody] = &report["agents"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(sure["pass_at_k"], json!({ "1": { "value": 1.0, "tasks": 1 } }));
    assert_eq!(
        json!([moody["graded"], moody["passed"], moody["errors"]]),
        json!([6, 1, { "broken_task": 1 }])
    );
    assert_eq!(moody["means"]["reward"], json!({ "value": 0.125, "tasks": 2 }));
    assert_eq!(moody["pass_at_k"]["2"], json!({ "value": 0.25, "tasks": 2 }));
    desk.examroom(&["report", "bundles"])
        .ok()
        .prints("PASS@4")
        .prints("1.000 (of 1)")
        .prints("[1] command=echo right");

    desk.write("project/bundles/easy/trajectories/none/command/run_1/result.json", "{");
    desk.examroom(&["report", "bundles"]).exits(1).complains("run_1").prints("MEAN REWARD");
}

#[test]
fn allow_host_opens_one_exact_host_for_https() {
    let desk = Desk::new().with_tools(&["curl"]);
    let task = desk.task("task");
    // With --offline, what the policy allows is refused for that reason alone, and nothing is dialled.
    let script = "for url in https://a.test https://b.a.test http://a.test; do curl -s $url; done";
    let eval =
        ["eval", &task.dir, "--offline", "--agent", "command", "--agent-command", script, "--allow-host"];
    desk.examroom(&[&eval[..], &["a.test"]].concat()).ok();
    let reason = |host, port| {
        desk.latest().assert_logged(json!({ "kind": "http", "host": host, "port": port }))["reason"].clone()
    };
    assert_eq!(
        [reason("a.test", 443), reason("b.a.test", 443), reason("a.test", 80)],
        ["offline", "no_rule", "port_not_allowed"]
    );
    desk.examroom(&[&eval[..], &["*.test"]].concat()).exits(2).complains("use --allow");
}

#[test]
fn published_reports_have_the_figures_and_keep_hostile_text_inert() {
    let (desk, name) = (Desk::new(), "=cmd|' <script>;@x\u{1b}[2J");
    let (task, model) = (desk.task(name), Model::script([shell(Task::SOLVE), Turn::text("Done.")]));
    let prices = desk.write("prices.toml", "version = 1\nmodels.model-x = { input = 1000000, output = 0 }\n");
    let mut eval =
        desk.command(&["eval", &task.dir, "--agent", "native", "--model-id", "model-x", "--prices", &prices]);
    eval.args(["--model-provider", "openai-chat", "--model-base-url", &model.url(Protocol::Chat)]).run().ok();
    let usage = desk.latest().result()["usage"].clone();
    desk.attempt(&task.dir, "curl -s 'http://forge.example.test/\"<script>'; true");
    desk.examroom(&["regrade", "bundles", "--out", "bundles/again"]).ok();
    let report = |format: &str| desk.examroom(&["report", "bundles", "--format", format]).ok().stdout;

    let parse = "import csv, io, json, sys; rows = list(csv.DictReader(io.StringIO(sys.argv[1]))); \
                 print(json.dumps([list(rows[0]), rows, json.loads(rows[1]['details'])]))";
    let table: Value = serde_json::from_str(&desk.python(parse, &[&report("csv")]).ok().stdout).unwrap();
    let columns = "taskKey project refactoringType mode status passed reason timedOut stagesPassed stagesTotal testsPassed \
        testsTotal failedStage codebleu codebleuSyntax codebleuDataflow durationSeconds agentSeconds evaluateSeconds model \
        tokensInput tokensOutput tokensCacheRead tokensReasoning totalTokens costUsd contextTokens compactionCount \
        contextOverflowCount evalIterations details";
    assert_eq!(table[0], json!(Vec::from_iter(columns.split(' '))));
    let [idle, paid] = &table[1].as_array().unwrap()[..] else { panic!("{table}") };
    assert_eq!(idle["taskKey"], "'=cmd|' <script>;'@x\\u{1b}[2J");
    assert_eq!(
        ["passed", "reason", "model", "costUsd"].map(|key| &idle[key]),
        ["False", "empty_patch", "", ""]
    );
    let (tokens, cost) = (usage["input_tokens"].to_string(), format!("{}.000000", usage["input_tokens"]));
    assert_eq!(
        ["passed", "model", "tokensInput", "costUsd"].map(|key| &paid[key]),
        ["True", "model-x", &tokens, &cost]
    );
    let wide = desk.examroom(&["report", "bundles", "--format", "csv", "--with-run"]).ok().stdout;
    assert!(wide.starts_with("runId,benchmark,setup,agentTool,taskKey,"), "{wide}");

    let json: Value = serde_json::from_str(&report("json")).unwrap();
    assert_eq!(json["agents"][1]["mean_cost_usd"], usage["cost_usd"]);
    assert_eq!(json["trials"][0]["task"], name);
    let (html, svg) = (report("html"), report("svg"));
    let texts = desk.python(
        "import sys, xml.etree.ElementTree as x; print(*x.fromstring(sys.argv[1]).itertext())",
        &[&svg],
    );
    texts
        .ok()
        .prints("100% (21–100%), n = 1")
        .prints("Cost was not reported for command")
        .prints("Gates by task")
        .prints("<script>");
    assert_has(&html, "GET http://forge.example.test/&quot;&lt;script&gt;");
    for absent in ["<script", "\u{1b}", "src=", "href=", &desk.path("")] {
        assert_lacks(&(html.clone() + &svg), absent);
    }
    assert_eq!(report("html"), html);
}
