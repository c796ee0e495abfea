//! All that grading knows of a task.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::clap::{self, ValueEnum};
use examroom_suite::{Fault, PythonWish};
use serde::{Deserialize, Serialize};

use crate::files::{self, Files};
use crate::scenario::{self, Scenario};
use crate::text::{self, bad};

pub(crate) const TERMS: &str = "tests/framework.toml";
pub(crate) const SCENARIOS: &str = "tests/scenarios.json";
pub(crate) const SEED: &str = "tests/public/seed.py";
pub(crate) const REQUIREMENTS: &str = "environment/requirements.txt";
pub(crate) const WORKSPACE: &str = "environment/workspace";
/// Stands for the interpreter in a command.
pub(crate) const PYTHON: &str = "{python}";
const VERSION: u32 = 1;
const FORBIDDEN: [&str; 5] =
    ["rest_framework", "django.core.asgi", "django.core.wsgi", "django.core.handlers", "django.test"];

#[derive(Debug)]
pub(crate) struct Contract {
    /// The task's folder, which no room may see.
    pub(crate) folder: PathBuf,
    pub(crate) terms: Terms,
    pub(crate) source: Files,
    /// What the source's digest is, for comparison with the pin.
    pub(crate) source_digest: String,
    pub(crate) seeding: Seeding,
    pub(crate) scenarios: Vec<Scenario>,
    pub(crate) python: PythonWish,
    pub(crate) rules: Rules,
}

/// `tests/framework.toml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Terms {
    version: u32,
    pub(crate) id: String,
    pub(crate) framework: Framework,
    /// Its weight in a lane's score.
    pub(crate) routes: u32,
    pub(crate) python: String,
    pub(crate) source_digest: String,
    /// The source's settings module.
    pub(crate) settings: String,
    pub(crate) entrypoint: String,
    pub(crate) forbidden_imports: Vec<String>,
    pub(crate) regression: Vec<Vec<String>>,
    pub(crate) repeat: usize,
    /// How many variations of each scenario are played beside its fixed form.
    pub(crate) draws: usize,
    pub(crate) request_seconds: u64,
    pub(crate) test_seconds: u64,
    /// Each as `table.column`.
    #[serde(default)]
    pub(crate) ignore_columns: BTreeSet<String>,
    /// Keys of JSON replies, at any depth, whose values are not compared.
    #[serde(default)]
    pub(crate) ignore_fields: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Framework {
    Fastapi,
    Flask,
}

/// What inserts the first rows.
#[derive(Debug)]
pub(crate) enum Seeding {
    Nothing,
    Script(String),
    Driver(String),
}

/// Where Sanka Bench's tasks were written to other rules than ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rules {
    /// Successes must come from routes, and not from one that catches all.
    Own,
    /// Every reply must come from a route, of any kind. Columns that follow the clock are found and left out.
    Sanka,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Contract {
    /// Reads a task in our layout.
    pub(crate) fn read(task: &Path) -> Result<Self, Fault> {
        let (terms, requirements, seed) = (Terms::read(task)?, task.join(REQUIREMENTS), task.join(SEED));
        let python = PythonWish::parse(&terms.python, &text::read(&requirements)?);
        let source = files::read(&task.join(WORKSPACE), &files::is_work)?;
        Ok(Self {
            python: python.map_err(|why| bad(&requirements, why))?,
            folder: task.canonicalize().map_err(|cause| bad(task, cause))?,
            source_digest: files::digest(&source),
            source,
            seeding: if seed.exists() { Seeding::Script(text::read(&seed)?) } else { Seeding::Nothing },
            scenarios: scenario::read(&task.join(SCENARIOS))?,
            terms,
            rules: Rules::Own,
        })
    }
}

impl Terms {
    /// The usual ones, with no tests and no pin.
    pub(crate) fn new(id: &str, framework: Framework, settings: &str) -> Self {
        Self {
            version: VERSION,
            id: id.into(),
            framework,
            routes: 1,
            python: "3.12".into(),
            source_digest: String::new(),
            settings: settings.into(),
            entrypoint: "target_app.py".into(),
            forbidden_imports: FORBIDDEN.map(Into::into).into(),
            regression: Vec::new(),
            repeat: 2,
            draws: 2,
            request_seconds: 60,
            test_seconds: 600,
            ignore_columns: BTreeSet::new(),
            ignore_fields: BTreeSet::new(),
        }
    }

    pub(crate) fn read(task: &Path) -> Result<Self, Fault> {
        let path = task.join(TERMS);
        let Versioned { version } = text::read_toml(&path)?;
        if version != VERSION {
            return Err(bad(
                &path,
                format_args!("it has version {version}, and this examroom reads {VERSION}"),
            ));
        }
        let terms: Self = text::read_toml(&path)?;
        terms.check().map_err(|why| bad(&path, why)).map(|()| terms)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let is_name = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_entrypoint =
            self.entrypoint.strip_suffix(".py").is_some_and(|path| path.split('/').all(is_name));
        let are_modules = self.forbidden_imports.iter().all(|name| name.split('.').all(is_name));
        let has_tests = !self.regression.is_empty() && !self.regression.iter().any(Vec::is_empty);
        let rules = [
            (is_id(&self.id), "`id` must be lower-case letters, digits and hyphens"),
            (is_entrypoint, "`entrypoint` must be a module's file in the project, such as target_app.py"),
            (are_modules, "`forbidden_imports` must name modules, such as django.test"),
            (has_tests, "`regression` must have a command, and none that is empty"),
            ((2..=5).contains(&self.repeat), "`repeat` must be from 2 to 5"),
            (self.draws <= 20, "`draws` must be at most 20"),
            (self.routes > 0, "`routes` must be at least 1"),
            ((1..=600).contains(&self.request_seconds), "a request's time must be from 1 to 600 seconds"),
            ((1..=3600).contains(&self.test_seconds), "`test_seconds` must be from 1 to 3600"),
            (
                self.ignore_columns.iter().all(|name| name.contains('.')),
                "an ignored column is named as table.column",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err((*rule).into()))
    }

    pub(crate) fn request_time(&self) -> Duration {
        Duration::from_secs(self.request_seconds)
    }
}

impl Framework {
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Fastapi => "fastapi",
            Self::Flask => "flask",
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Fastapi => "FastAPI",
            Self::Flask => "Flask",
        }
    }

    pub(crate) fn lane(self) -> String {
        format!("drf-{}", self.key())
    }
}

pub(crate) fn is_id(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    text.len() > 1 && !text.starts_with('-') && text.bytes().all(is_plain)
}

/// The settings module that `manage.py` names.
pub(crate) fn find_settings(source: &Files) -> Option<String> {
    let manage = String::from_utf8_lossy(source.get(Path::new("manage.py"))?);
    let (_, after) = manage.split_once("DJANGO_SETTINGS_MODULE")?;
    after.split(['"', '\'']).nth(2).map(Into::into)
}
