//! A benchmark as data: its prompt, its stages, and perhaps its tasks.

use std::collections::BTreeMap;
use std::path::Path;

use examroom_suite::clap::{self, ValueEnum};
use examroom_suite::{Fault, given, toml_error};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::expression;
use crate::plan::{self, Plan, StageSpec};

pub(crate) type Params = BTreeMap<String, Value>;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum BuiltIn {
    Refactorbench,
    SweRefactor,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    version: u32,
    pub(crate) name: String,
    #[serde(default)]
    facets: Vec<String>,
    prompt: Option<String>,
    #[serde(default = "half_an_hour")]
    pub(crate) agent_seconds: u32,
    #[serde(default = "eight_gibibytes")]
    pub(crate) memory_mb: u32,
    #[serde(default)]
    ignore: Vec<String>,
    #[serde(default)]
    capture: Vec<StageSpec>,
    verify: Vec<StageSpec>,
    passed: String,
    published: Option<String>,
    /// Read one by one, so that a wrong one costs only itself.
    #[serde(default)]
    pub(crate) tasks: Vec<toml::Table>,
}

fn half_an_hour() -> u32 {
    1800
}

fn eight_gibibytes() -> u32 {
    8192
}

impl BuiltIn {
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::Refactorbench => include_str!("../benchmarks/refactorbench.toml"),
            Self::SweRefactor => include_str!("../benchmarks/swe-refactor.toml"),
        }
    }
}

impl Manifest {
    pub(crate) fn read(path: &Path) -> Result<Self, Fault> {
        Self::parse(path, &given::read(path)?)
    }

    pub(crate) fn parse(path: &Path, text: &str) -> Result<Self, Fault> {
        let misread = |error| Fault::input(toml_error(&path.to_string_lossy(), text, &error));
        let version =
            text.parse::<toml::Table>().map_err(misread)?.get("version").and_then(|it| it.as_integer());
        plan::check_version(version.map(i64::unsigned_abs)).map_err(|why| given::bad(path, why))?;
        let manifest: Self = toml::from_str(text).map_err(misread)?;
        manifest.check().map(|()| manifest).map_err(|why| given::bad(path, why))
    }

    fn check(&self) -> Result<(), String> {
        let is_word = |text: &&String| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.len() <= 64
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        if let Some(name) = self.facets.iter().chain([&self.name]).find(|it| !is_word(it)) {
            return Err(format!("{name:?} must be a name of letters, digits, `-` and `_`"));
        }
        if self.agent_seconds == 0 || self.memory_mb == 0 {
            return Err("`agent_seconds` and `memory_mb` must be over 0".into());
        }
        let prompt = self.prompt.as_deref().unwrap_or_default();
        expression::check_template(prompt).map_err(|why| format!("`prompt`: {why}"))?;
        plan::check_stages(&self.capture, &self.verify, &self.passed, self.published.as_deref())
    }

    pub(crate) fn prompt(&self, instructions: &str, params: &Params) -> Result<String, String> {
        let template = self.prompt.as_deref().unwrap_or("{{ instructions }}");
        let values = json!({ "instructions": instructions.trim(), "params": params });
        match expression::render(template, &values).map_err(|why| format!("`prompt`: {why}"))?.trim() {
            "" => Err("its prompt is empty; give it `instructions`".into()),
            prompt => Ok(format!("{prompt}\n")),
        }
    }

    /// The stages of one task, with each `params.NAME` filled in.
    pub(crate) fn plan(&self, key: &str, params: &Params) -> Result<Plan, String> {
        let fill = |specs: &[StageSpec]| -> Result<Vec<StageSpec>, String> {
            let mut specs = specs.to_vec();
            for value in specs.iter_mut().flat_map(|spec| spec.config.values_mut()) {
                if let Some(name) = value.as_str().and_then(|text| text.strip_prefix("params.")) {
                    *value = params.get(name).ok_or_else(|| format!("its `params` lack `{name}`"))?.clone();
                }
            }
            Ok(specs)
        };
        let facet = |name: &String| {
            let value = params.get(name)?;
            Some((name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into)))
        };
        Ok(Plan {
            version: self.version,
            benchmark: self.name.clone(),
            task_key: key.into(),
            facets: self.facets.iter().filter_map(facet).collect(),
            ignore: self.ignore.clone(),
            capture: fill(&self.capture)?,
            verify: fill(&self.verify)?,
            passed: self.passed.clone(),
            published: self.published.clone(),
        })
    }
}
