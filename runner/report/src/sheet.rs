//! The CSV: one row for each piece of work.

use csv::{Terminator, WriterBuilder};
use examroom_grader::Fault;
use examroom_sandbox::{Ending, Limit};
use examroom_suite::csv_text;
use serde_json::{Map, Value, json};

use crate::board::{Board, Entry};

const RUN_COLUMNS: &str = "runId benchmark setup agentTool";
const COLUMNS: &str = "taskKey project refactoringType mode status passed reason timedOut stagesPassed stagesTotal \
    testsPassed testsTotal failedStage codebleu codebleuSyntax codebleuDataflow durationSeconds agentSeconds \
    evaluateSeconds model tokensInput tokensOutput tokensCacheRead tokensReasoning totalTokens costUsd contextTokens \
    compactionCount contextOverflowCount evalIterations details";

impl Board<'_> {
    /// The 31 columns. `with_run` puts four in front, which tell the agents apart.
    pub fn csv(&self, with_run: bool) -> Result<Vec<u8>, Fault> {
        let skipped = if with_run { 0 } else { RUN_COLUMNS.split(' ').count() };
        let mut table = WriterBuilder::new().terminator(Terminator::CRLF).from_writer(Vec::new());
        table
            .write_record(RUN_COLUMNS.split(' ').chain(COLUMNS.split(' ')).skip(skipped))
            .map_err(Fault::host)?;
        for entry in &self.entries {
            table.write_record(row(entry).iter().skip(skipped).map(cell)).map_err(Fault::host)?;
        }
        table.into_inner().map_err(Fault::host)
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::String(text) => csv_text(text),
        // It stays JSON, and has no semicolon at which a formula could start.
        other => crate::attempt::ascii_json(&other.to_string()).replace(';', "\\u003b"),
    }
}

fn row(entry: &Entry) -> [Value; 35] {
    let (work, grading, report) =
        (&entry.work.result, &entry.grading.result, entry.evidence("verifier/stages.json"));
    let or = |value: &Value, other: Value| if value.is_null() { other } else { value.clone() };
    let fixed = |number: Option<f64>, digits| json!(number.map(|number| format!("{number:.digits$}")));
    let [status, reason, _] = grading.outcome.words();
    let (stages, details) = stages(entry, &report);
    let failed = stages.iter().find(|(_, ok)| !ok).filter(|_| status != "passed").map(|(name, _)| name);
    let [passed, total] = [stages.iter().filter(|(_, ok)| *ok).count(), stages.len()]
        .map(|count| json!(grading.reward.map(|_| count)));
    let similarity = |part: &str| fixed(details.get("codebleu").and_then(|stage| stage[part].as_f64()), 4);
    let (usage, setup) = (work.usage.as_ref(), work.setup.as_ref());
    let sums = usage.map(|usage| usage.sums).unwrap_or_default();
    let [read, written] = [sums.input_tokens, sums.output_tokens];
    let some = |tokens: Option<u64>| json!(tokens.filter(|tokens| *tokens > 0));
    let served =
        usage.and_then(|usage| usage.models.iter().max_by_key(|(_, replies)| **replies)).map(|it| it.0);
    let checks = setup.filter(|setup| setup.self_check.is_some()).map(|setup| setup.uses);
    [
        json!(work.id),
        report["benchmark"].clone(),
        json!(setup.map(|setup| setup.name)),
        json!(work.agent()),
        or(&report["task_key"], json!(work.task_name)),
        report["facets"]["project"].clone(),
        report["facets"]["refactoring_type"].clone(),
        report["facets"]["mode"].clone(),
        json!(status),
        json!(grading.reward.map(|_| status == "passed")),
        or(&report["reason"], json!(reason)),
        json!(work.ending == Some(Ending::Limit { limit: Limit::Time })),
        passed,
        total,
        report["tests_passed"].clone(),
        report["tests_total"].clone(),
        json!(failed),
        similarity("codebleu"),
        similarity("syntax"),
        similarity("dataflow"),
        fixed(work.seconds(), 3),
        fixed(work.times.generation, 3),
        fixed(grading.times.grading, 3),
        json!(served.or(work.options().get("model"))),
        some(read),
        some(written),
        json!(sums.cached_tokens),
        json!(sums.reasoning_tokens),
        some(read.zip(written).map(|(read, written)| read.saturating_add(written))),
        fixed(sums.cost_usd, 6),
        json!(usage.and_then(|usage| usage.last_context_tokens)),
        json!(usage.map(|usage| usage.compactions)),
        json!(usage.map(|usage| usage.overflows)),
        json!(checks),
        details.into(),
    ]
}

/// The stages that decide, and all stages with their outputs. Where a task has no stages, its checks stand in.
fn stages(entry: &Entry, report: &Value) -> (Vec<(String, bool)>, Map<String, Value>) {
    let checks = if report.is_null() { entry.evidence("verifier/ctrf.json") } else { Value::Null };
    let (mut deciding, mut details) = (Vec::new(), Map::new());
    for (list, decides) in
        [(&report["capture"], false), (&report["verify"], true), (&checks["results"]["tests"], true)]
    {
        for stage in list.as_array().into_iter().flatten().filter(|stage| stage["status"] != "skipped") {
            let (name, ok) = (
                stage["name"].as_str().unwrap_or_default(),
                stage["ok"] == true || stage["status"] == "passed",
            );
            let mut detail = stage["outputs"].as_object().cloned().unwrap_or_default();
            detail.extend([("ok".into(), ok.into()), ("message".into(), stage["message"].clone())]);
            details.insert(name.into(), detail.into());
            deciding.extend(decides.then(|| (name.into(), ok)));
        }
    }
    (deciding, details)
}
