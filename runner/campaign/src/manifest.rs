//! The file that says what a campaign is.

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_setups::Treatment;
use examroom_suite::given::{bad, read_toml};
use serde::{Deserialize, Serialize};

use crate::files::VERSION;

const MAX_SAMPLES: u32 = 100_000;

/// A campaign, as its operator wrote it. Paths are relative to the file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    version: u32,
    /// Tasks, and folders of them.
    pub tasks: Vec<PathBuf>,
    /// Trials for each task, model, setup and treatment.
    pub samples: NonZeroU32,
    /// Names of setups.
    pub setups: Vec<String>,
    /// `alone`, and files. The others are compared with the first.
    pub treatments: Vec<String>,
    /// Presets and files.
    pub policy: Vec<String>,
    /// More flags of `eval`, for every cell.
    pub options: Vec<String>,
    /// A file of prices.
    pub prices: Option<PathBuf>,
    out: Option<PathBuf>,
    pub(crate) retries: usize,
    pub(crate) retry_seconds: u32,
    pub(crate) needs_qualification: bool,
    /// What may be spent.
    pub budget: Budget,
    pub(crate) concurrency: Caps,
    /// Agents with their models.
    pub models: Vec<Model>,
    /// Named parts of the matrix.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Stage>,
    #[serde(skip)]
    pub(crate) path: PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub campaign_usd: Option<f64>,
    pub cell_usd: Option<f64>,
    pub turns: Option<NonZeroU64>,
    pub seconds: Option<NonZeroU32>,
}

/// How much may go on at a time. All but `grader` count agents at work.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Caps {
    pub(crate) agents: NonZeroUsize,
    pub(crate) provider: Option<NonZeroUsize>,
    pub(crate) model: Option<NonZeroUsize>,
    pub(crate) account: Option<NonZeroUsize>,
    pub(crate) grader: NonZeroUsize,
}

/// An agent, with its model and the way there. Most keys are flags of `eval`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// Its name in cells and reports.
    pub name: String,
    /// `--agent`, by default `native`.
    pub agent: Option<String>,
    /// `--agent-command`.
    pub command: Option<String>,
    /// `--model-provider`.
    pub provider: Option<String>,
    /// `--model-id`.
    pub id: Option<String>,
    /// `--model-base-url`.
    pub base_url: Option<String>,
    /// `--model-key-env`.
    pub key_env: Option<String>,
    /// `--reasoning-effort`.
    pub effort: Option<String>,
    /// `--max-output-tokens`.
    pub max_output_tokens: Option<NonZeroU64>,
    /// `--billing-mode subscription`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub subscription: bool,
    /// In place of the budget's.
    pub cell_usd: Option<f64>,
    /// Who is billed, for that cap.
    pub account: Option<String>,
    /// More flags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
}

/// A part of the matrix. An empty list means all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// Its name.
    pub id: String,
    /// By their folders' names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    /// By name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<String>,
    /// By name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setups: Vec<String>,
    /// By name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub treatments: Vec<String>,
    /// Only so many of the first.
    pub samples: Option<NonZeroU32>,
}

impl Default for Manifest {
    fn default() -> Self {
        Self {
            version: VERSION,
            tasks: Vec::new(),
            samples: NonZeroU32::MIN,
            setups: vec!["s1".into()],
            treatments: vec![Treatment::ALONE.into()],
            policy: Vec::new(),
            options: Vec::new(),
            prices: None,
            out: None,
            retries: 2,
            retry_seconds: 60,
            needs_qualification: false,
            budget: Budget::default(),
            concurrency: Caps::default(),
            models: Vec::new(),
            stages: Vec::new(),
            path: PathBuf::new(),
        }
    }
}

impl Default for Caps {
    fn default() -> Self {
        let [agents, grader] = [3, 1].map(|more| NonZeroUsize::MIN.saturating_add(more));
        Self { agents, provider: None, model: None, account: None, grader }
    }
}

impl Manifest {
    pub(crate) fn read(path: &Path) -> Result<Self, Fault> {
        if read_toml::<toml::Table>(path)?.get("version") != Some(&VERSION.into()) {
            return Err(bad(path, format_args!("this examroom reads only `version = {VERSION}`")));
        }
        let real = path.canonicalize().map_err(Fault::file("open", path))?;
        let manifest = Self { path: real, ..read_toml(path)? };
        manifest.check().map(|()| manifest).map_err(|why| bad(path, why))
    }

    fn check(&self) -> Result<(), String> {
        let lists = [self.tasks.len(), self.models.len(), self.setups.len(), self.treatments.len()];
        if let Some((name, _)) =
            ["tasks", "models", "setups", "treatments"].iter().zip(lists).find(|it| it.1 == 0)
        {
            return Err(format!("it needs some `{name}`"));
        }
        if self.samples.get() > MAX_SAMPLES {
            return Err(format!("`samples` is at most {MAX_SAMPLES}"));
        }
        check_names("model", self.models.iter().map(|model| &model.name))?;
        check_names("setup", &self.setups)?;
        check_names("stage", self.stages.iter().map(|stage| &stage.id))?;
        let budgets =
            self.models.iter().map(|it| it.cell_usd).chain([self.budget.cell_usd, self.budget.campaign_usd]);
        if budgets.flatten().any(|dollars| !(dollars > 0.0 && dollars <= 1e9)) {
            return Err("each budget must be above zero, and at most a billion".into());
        }
        if self.budget.seconds.is_some() && self.models.iter().any(|model| model.agent() == "command") {
            return Err(
                "`seconds` does not bind a command; use the policy's `limits.time` in its place".into()
            );
        }
        let mut options = self.options.iter().chain(self.models.iter().flat_map(|model| &model.options));
        options.try_for_each(|option| check_option(option))
    }

    pub(crate) fn out(&self) -> PathBuf {
        self.out.as_ref().map_or_else(|| self.path.with_extension("out"), |out| self.beside(out))
    }

    pub(crate) fn beside(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.with_file_name("").join(name)
    }

    /// A file's absolute path, or else a built-in thing's name.
    pub(crate) fn locate(&self, name: &str) -> String {
        let is_file = name.contains('/') || name.ends_with(".toml") || self.beside(name).is_file();
        if is_file { self.beside(name).to_string_lossy().into() } else { name.into() }
    }

    /// The flags of `eval` that all of its rooms have.
    pub fn room_words(&self) -> impl Iterator<Item = String> {
        self.policy
            .iter()
            .map(|policy| format!("--policy={}", self.locate(policy)))
            .chain(self.options.clone())
    }

    pub(crate) fn grader_words(&self) -> Vec<String> {
        self.room_words().chain(["--agent=nop".into()]).collect()
    }

    /// The flags of `eval` for one of its models.
    pub(crate) fn words(&self, model: &Model) -> Vec<String> {
        let text = |number: Option<NonZeroU64>| number.map(|number| number.to_string());
        let (has_model, has_loop) = (model.has_model(), model.has_model() && model.agent() != "command");
        let prices = self.prices.as_ref().map(|prices| self.beside(prices).to_string_lossy().into_owned());
        let flags = [
            ("agent", Some(self.locate(model.agent()))),
            ("agent-command", model.command.clone()),
            ("model-provider", model.provider.clone()),
            ("model-id", model.id.clone()),
            ("model-base-url", model.base_url.clone()),
            ("model-key-env", model.key_env.clone()),
            ("reasoning-effort", model.effort.clone()),
            ("max-output-tokens", text(model.max_output_tokens)),
            ("billing-mode", model.subscription.then(|| "subscription".into())),
            ("prices", prices.filter(|_| has_model)),
            ("max-cost-usd", self.cell_usd(model).map(|dollars| dollars.to_string())),
            (
                if has_loop { "max-turns" } else { "max-requests" },
                text(self.budget.turns).filter(|_| has_model),
            ),
            ("wall-clock-seconds", text(self.budget.seconds.map(Into::into)).filter(|_| has_loop)),
        ];
        let flags = flags.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        self.room_words().chain(flags).chain(model.options.clone()).collect()
    }

    pub(crate) fn equipment(&self, setup: &str, treatment: &str) -> Vec<String> {
        let path = if treatment == Treatment::ALONE { treatment.into() } else { self.beside(treatment) };
        vec![format!("--setup={setup}"), format!("--treatment={}", path.display())]
    }

    pub(crate) fn cell_usd(&self, model: &Model) -> Option<f64> {
        model.cell_usd.or(self.budget.cell_usd).filter(|_| model.has_model() && !model.subscription)
    }
}

impl Model {
    pub(crate) fn agent(&self) -> &str {
        self.agent.as_deref().unwrap_or("native")
    }

    pub(crate) fn has_model(&self) -> bool {
        match self.agent() {
            "oracle" | "nop" => false,
            "command" => self.id.is_some(),
            _ => true,
        }
    }

    /// Its provider and its account, for the caps.
    pub(crate) fn payees(&self) -> [String; 2] {
        let provider = self.base_url.as_ref().or(self.provider.as_ref()).map_or(self.agent(), String::as_str);
        [provider, self.account.as_deref().or(self.key_env.as_deref()).unwrap_or(provider)].map(Into::into)
    }
}

/// They become names of folders, and parts of a cell's id.
pub(crate) fn check_names<'a>(kind: &str, names: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for name in names {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_plain || name.is_empty() || name.len() > 80 || name.starts_with('.') {
            return Err(format!(
                "the {kind} `{name:.80}` needs a name of up to 80 letters, digits, `.`, `_` and `-`"
            ));
        }
        if !seen.insert(name) {
            return Err(format!("there are two of the {kind} `{name}`; rename or remove one"));
        }
    }
    Ok(())
}

/// These would escape the pins or the budget, or would be ignored.
fn check_option(option: &str) -> Result<(), String> {
    let taken = [
        "--policy",
        "--treatment",
        "--prices",
        "--agent",
        "--model-",
        "--max-cost",
        "--max-output",
        "--judge",
        "--setup",
        "--out",
        "--attempts",
        "--concurrency",
        "--resume",
        "--limit",
        "--repos",
        "--tasks-dir",
        "--executor",
    ];
    if !option.starts_with("--") {
        return Err(format!("write the option `{option:.80}` as `--name` or `--name=value`"));
    }
    match taken.iter().any(|start| option.starts_with(start)) {
        true => Err(format!(
            "`{option:.80}` cannot be among `options`; use the manifest's own key, if it has one"
        )),
        false => Ok(()),
    }
}
