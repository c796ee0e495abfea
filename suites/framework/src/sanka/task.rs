//! `task.yaml`.

use std::path::{Path, PathBuf};

use examroom_suite::{Fault, PythonWish};
use serde::Deserialize;

use super::within;
use crate::contract::{Contract, Framework, Rules, Seeding, Terms, find_settings};
use crate::text::{self, bad};
use crate::{embedded, files, scenario};

pub(crate) const FILE: &str = "task.yaml";
const VERSION: &str = "sanka-bench/task/v0.2";

/// Text to look for in a candidate. It decides nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Patterns {
    pub(super) required: Vec<String>,
    pub(super) forbidden: Vec<String>,
}

#[derive(Deserialize)]
struct Versioned {
    schema_version: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    #[serde(rename = "schema_version")]
    _version: String,
    id: String,
    lane: String,
    source: Source,
    target: Target,
    commands: Commands,
    evaluation: Evaluation,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    path: PathBuf,
    framework: String,
    python: String,
    provenance: Provenance,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Provenance {
    kind: String,
    #[serde(rename = "license")]
    _license: String,
    digest: String,
    #[serde(rename = "repository")]
    _repository: Option<String>,
    #[serde(rename = "commit")]
    _commit: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    framework: Framework,
    orm: String,
    entrypoint: String,
    serving: Serving,
    static_patterns: Patterns,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Serving {
    forbidden_imports: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Commands {
    regression: Vec<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Evaluation {
    driver: PathBuf,
    scenarios: PathBuf,
    repeat: usize,
    timeout_seconds: u64,
}

pub(crate) fn read(task: &Path) -> Result<(Contract, Patterns), Fault> {
    let path = task.join(FILE);
    let Versioned { schema_version } = text::read_yaml(&path)?;
    if schema_version != VERSION {
        return Err(bad(
            &path,
            format_args!("schema_version is {schema_version}, and this examroom reads {VERSION}"),
        ));
    }
    let Manifest { id, lane, source, target, commands, evaluation, .. } = text::read_yaml(&path)?;
    for (key, given, allowed) in [
        ("lane", &lane, &[target.framework.lane().as_str()][..]),
        ("source.framework", &source.framework, &["django-rest-framework"]),
        ("source.provenance.kind", &source.provenance.kind, &["synthetic", "repository"]),
        ("target.orm", &target.orm, &["django"]),
    ] {
        if !allowed.contains(&given.as_str()) {
            return Err(bad(&path, format_args!("{key} is {given:?}, and must be {}", allowed.join(" or "))));
        }
    }
    let folder = within(&path, "source.path", &source.path)?;
    let files = files::read(&folder, &files::is_work)?;
    let settings = find_settings(&files)
        .ok_or_else(|| bad(&folder, "no manage.py here names DJANGO_SETTINGS_MODULE"))?;
    let mut terms = Terms::new(&id, target.framework, &settings);
    (terms.entrypoint, terms.forbidden_imports) = (target.entrypoint, target.serving.forbidden_imports);
    (terms.source_digest, terms.regression, terms.repeat) =
        (source.provenance.digest, commands.regression, evaluation.repeat);
    (terms.request_seconds, terms.test_seconds) = (evaluation.timeout_seconds, evaluation.timeout_seconds);
    terms.check().map_err(|why| bad(&path, why))?;
    let python = PythonWish::parse(&source.python, embedded::text("python/requirements.txt"));
    let contract = Contract {
        folder: path.with_file_name(".").canonicalize().map_err(|cause| bad(&path, cause))?,
        terms,
        python: python.map_err(|why| bad(&path, format_args!("source.python: {why}")))?,
        source: files,
        source_digest: super::digest(&folder)?,
        seeding: Seeding::Driver(text::read(&within(&path, "evaluation.driver", &evaluation.driver)?)?),
        scenarios: scenario::read(&within(&path, "evaluation.scenarios", &evaluation.scenarios)?)?,
        rules: Rules::Sanka,
    };
    Ok((contract, target.static_patterns))
}
