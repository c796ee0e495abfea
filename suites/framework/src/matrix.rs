//! Sanka Bench's manifest of a matrix, as a campaign's.

use serde::Deserialize;
use serde_json::{Map, Value, json};

const SCHEMA: &str = "sanka-bench/model-matrix-run-manifest/";

#[derive(Deserialize)]
struct Matrix {
    suite: Lane,
    execution: Execution,
    models: Vec<Model>,
}

#[derive(Deserialize)]
struct Lane {
    tasks: Vec<String>,
}

#[derive(Deserialize)]
struct Execution {
    configurations: Vec<String>,
    samples: Option<u32>,
    expected_rows: Option<usize>,
    max_turns: Option<u64>,
    wall_clock_seconds: Option<u32>,
    max_output_tokens: Option<u64>,
    max_agent_cost_usd: Option<f64>,
    #[serde(default)]
    concurrency: Value,
    #[serde(default)]
    auto_retry: Value,
}

#[derive(Deserialize)]
struct Model {
    slug: String,
    harness: Option<String>,
    provider: String,
    requested_model_id: String,
    #[serde(default)]
    route_kind: String,
    reasoning_effort: Option<String>,
    billing_mode: Option<String>,
    price_in: Option<f64>,
    price_out: Option<f64>,
    price_cached: Option<f64>,
    max_agent_cost_usd: Option<f64>,
}

pub(crate) fn convert(file: &Value) -> Option<Result<Value, String>> {
    Some(match file["schema"].as_str()?.strip_prefix(SCHEMA)? {
        "v2" => Matrix::deserialize(file).map_err(|error| error.to_string()).and_then(Matrix::manifest),
        other => Err(format!("it is of {other:.20}, and only v2 is read")),
    })
}

impl Matrix {
    fn manifest(self) -> Result<Value, String> {
        let Self { suite, execution, models } = self;
        let samples = execution.samples.unwrap_or(1);
        let cells = suite.tasks.len() * models.len() * execution.configurations.len() * samples as usize;
        if let Some(expected) = execution.expected_rows.filter(|expected| *expected != cells) {
            return Err(format!("its expected_rows is {expected}, and it has {cells} cells"));
        }
        let price = |model: &Model| {
            let price =
                json!({ "input": model.price_in?, "output": model.price_out?, "cached": model.price_cached });
            Some((model.requested_model_id.clone(), price))
        };
        let caps = &execution.concurrency;
        Ok(json!({
            "tasks": suite.tasks,
            "samples": samples,
            "treatments": execution.configurations,
            "prices": Map::from_iter(models.iter().filter_map(price)),
            "retries": 1,
            "retry_seconds": execution.auto_retry["backoff_seconds"].as_f64().map(|seconds| seconds as u64),
            "needs_qualification": true,
            "budget": {
                "cell_usd": execution.max_agent_cost_usd,
                "turns": execution.max_turns,
                "seconds": execution.wall_clock_seconds,
            },
            "concurrency": { "provider": caps["provider_cap"], "model": caps["model_cap"], "grader": caps["evaluation_cap"] },
            "models": Vec::from_iter(models.iter().map(|model| model.entry(&execution))),
        }))
    }
}

impl Model {
    /// A subscription works only through its vendor's own agent.
    fn entry(&self, execution: &Execution) -> Value {
        let is_subscription =
            self.billing_mode.as_deref() == Some("subscription") || self.route_kind.ends_with("subscription");
        let agent = match self.harness.as_deref() {
            Some(vendors @ ("claude-code" | "codex")) => vendors,
            _ if is_subscription && self.provider == "anthropic" => "claude-code",
            _ if is_subscription => "codex",
            _ => "native",
        };
        json!({
            "name": self.slug,
            "agent": agent,
            "provider": (!is_subscription).then_some(&self.provider),
            "id": self.requested_model_id,
            "effort": self.reasoning_effort,
            "subscription": is_subscription,
            "cell_usd": self.max_agent_cost_usd,
            "max_output_tokens": execution.max_output_tokens.filter(|_| agent == "native"),
        })
    }
}
