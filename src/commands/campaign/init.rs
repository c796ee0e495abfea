//! `examroom campaign init`.

use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use clap::Args;
use examroom_campaign::{Manifest, Model};
use examroom_grader::{Fault, Task};
use examroom_setups::Treatment;
use examroom_suite::given::{bad, read_json};
use serde_json::{Value, json};

use super::{ManifestFlag, freeze, is_local};
use crate::SUITES;
use crate::cli::RoomFlags;
use crate::commands::recipe;
use crate::terminal::note;

const HEAD: &str = "# After any change, run `examroom campaign freeze`. docs/campaigns.md has every key.\n";

#[derive(Args)]
pub(crate) struct InitFlags {
    /// Tasks, or folders of them
    #[arg(value_name = "TASK_OR_FOLDER", default_value = "tasks")]
    tasks: Vec<PathBuf>,
    #[command(flatten)]
    manifest: ManifestFlag,
    /// Take the matrix from Sanka Bench's manifest. Its tasks and treatments must be among those given
    #[arg(long, value_name = "FILE", conflicts_with_all = ["agent", "model_id", "samples", "prices"])]
    import: Option<PathBuf>,
    /// An agent, as for `eval`. Repeat for more
    #[arg(long, value_name = "NAME", default_value = "native")]
    agent: Vec<String>,
    /// The `command` agent's shell command
    #[arg(long, value_name = "SHELL")]
    agent_command: Option<String>,
    /// A model for each agent that uses one. Repeat for more
    #[arg(long, value_name = "ID")]
    model_id: Vec<String>,
    /// Their provider, as for `eval`
    #[arg(long, value_name = "NAME")]
    model_provider: Option<String>,
    /// Where that is
    #[arg(long, value_name = "URL")]
    model_base_url: Option<String>,
    /// The variable that holds its key
    #[arg(long, value_name = "NAME")]
    model_key_env: Option<String>,
    /// Their effort, as for `eval`
    #[arg(long, value_name = "LEVEL")]
    reasoning_effort: Option<String>,
    /// A setup. Repeat for more
    #[arg(long, value_name = "NAME", default_value = "s1")]
    setup: Vec<String>,
    /// `alone`, or a treatment's file. Repeat for more
    #[arg(long, value_name = "FILE", default_value = Treatment::ALONE)]
    treatment: Vec<String>,
    /// Trials for each task, model, setup and treatment
    #[arg(short = 'k', long, value_name = "N", default_value = "1")]
    samples: NonZeroU32,
    /// A file of prices
    #[arg(long, value_name = "FILE")]
    prices: Option<String>,
    /// The most that one attempt may cost, in US dollars
    #[arg(long, value_name = "USD")]
    max_cost_usd: Option<f64>,
    /// The most that the whole campaign may cost
    #[arg(long, value_name = "USD")]
    budget_usd: Option<f64>,
    #[command(flatten)]
    room: RoomFlags,
}

pub(super) fn init(flags: &InitFlags) -> Result<u8, Fault> {
    let path = &flags.manifest.manifest;
    let folder = std::path::absolute(path).map_err(Fault::file("find", path))?.with_file_name("");
    let folder = fs::create_dir_all(&folder)
        .and_then(|()| folder.canonicalize())
        .map_err(Fault::file("create", &folder))?;
    if path.symlink_metadata().is_ok() {
        return Err(bad(path, "it exists; edit it, or name another with --manifest"));
    }
    let mut manifest = match &flags.import {
        Some(file) => flags.import(file, &folder)?,
        None => flags.draft(&folder),
    };
    manifest.setups.clone_from(&flags.setup);
    manifest.policy = flags.room.policy.iter().map(|policy| spelt(policy, &folder)).collect();
    manifest.options =
        recipe::typed(&|name| recipe::is_among::<RoomFlags>(name) && !is_local(name) && name != "policy");
    manifest.budget.campaign_usd = flags.budget_usd;
    manifest.budget.cell_usd = flags.max_cost_usd.or(manifest.budget.cell_usd);
    create(path, &format!("{HEAD}{}", toml::to_string(&manifest).map_err(Fault::input)?))?;
    note(&format!("wrote {}", path.display()));
    let advice =
        |fault: Fault| format!("{fault}\nMend {}, and run `examroom campaign freeze`.", path.display());
    freeze(&flags.manifest).map_err(|fault| Fault::new(fault.kind, advice(fault)))
}

impl InitFlags {
    fn draft(&self, folder: &Path) -> Manifest {
        let mut manifest = Manifest::default();
        manifest.tasks = self.tasks.iter().map(|task| near(task, folder)).collect();
        manifest.treatments = self.treatment.iter().map(|treatment| spelt(treatment, folder)).collect();
        manifest.prices = self.prices.as_ref().map(|prices| near(prices.as_ref(), folder));
        manifest.samples = self.samples;
        for agent in &self.agent {
            let ids = self.model_id.iter().filter(|_| !["oracle", "nop"].contains(&agent.as_str()));
            let ids = Vec::from_iter(ids.map(Some));
            manifest.models.extend(
                if ids.is_empty() { vec![None] } else { ids }
                    .into_iter()
                    .map(|id| self.model(agent, id, folder)),
            );
        }
        manifest
    }

    fn model(&self, agent: &str, id: Option<&String>, folder: &Path) -> Model {
        let short = Path::new(agent).file_stem().unwrap_or_default().to_string_lossy();
        let parts = [
            Some(&*short).filter(|_| agent != "native" || id.is_none()),
            id.and_then(|id| id.rsplit('/').next()),
        ];
        let name = Vec::from_iter(parts.into_iter().flatten()).join("-");
        let has_model = id.is_some() || !["oracle", "nop", "command"].contains(&agent);
        let route = |value: &Option<String>| value.clone().filter(|_| has_model);
        Model {
            name: name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-"),
            agent: Some(spelt(agent, folder)),
            command: self.agent_command.clone().filter(|_| agent == "command"),
            id: id.cloned(),
            provider: route(&self.model_provider),
            base_url: route(&self.model_base_url),
            key_env: route(&self.model_key_env),
            effort: route(&self.reasoning_effort),
            ..Model::default()
        }
    }

    fn import(&self, file: &Path, folder: &Path) -> Result<Manifest, Fault> {
        let theirs: Value = read_json(file)?;
        let draft = SUITES.iter().find_map(|suite| suite.matrix(&theirs));
        let mut draft = draft
            .unwrap_or(Err("its `schema` is none that examroom knows".into()))
            .map_err(|why| bad(file, why))?;
        drop_nulls(&mut draft);
        let prices =
            draft.as_object_mut().and_then(|draft| draft.remove("prices")).filter(|it| *it != json!({}));
        let mut manifest: Manifest = serde_json::from_value(draft).map_err(|error| bad(file, error))?;

        let tasks = self.tasks.iter().map(|place| Task::find(place)).collect::<Result<Vec<_>, _>>()?.concat();
        for task in &mut manifest.tasks {
            let missing = || bad(file, format_args!("its task {} is not among those given", task.display()));
            *task = near(
                tasks.iter().find(|dir| dir.file_name() == Some(task.as_os_str())).ok_or_else(missing)?,
                folder,
            );
        }
        let given = self.treatment.iter().filter(|given| *given != Treatment::ALONE);
        let given = given
            .map(|path| Ok((Treatment::load(path.as_ref())?.name, path)))
            .collect::<Result<Vec<_>, Fault>>()?;
        for name in manifest.treatments.iter_mut().filter(|name| *name != Treatment::ALONE) {
            let advice = "write it with `examroom framework treatments`, and pass it as --treatment";
            let missing = || bad(file, format_args!("it has the treatment {name}; {advice}"));
            *name = spelt(given.iter().find(|(other, _)| other == name).ok_or_else(missing)?.1, folder);
        }
        for model in manifest.models.iter_mut().filter(|model| !model.subscription) {
            model.provider = self.model_provider.clone().or(model.provider.take());
            (model.base_url, model.key_env) = (self.model_base_url.clone(), self.model_key_env.clone());
        }
        if let Some(models) = prices {
            let path = self.manifest.manifest.with_extension("prices.toml");
            create(
                &path,
                &toml::to_string(&json!({ "version": 1, "models": models })).map_err(Fault::input)?,
            )?;
            manifest.prices = Some(near(&path, folder));
        }
        Ok(manifest)
    }
}

/// As a manifest in `folder` would name it.
fn near(path: &Path, folder: &Path) -> PathBuf {
    let path = path.canonicalize().unwrap_or(path.into());
    path.strip_prefix(folder).map_or(path.clone(), |inside| Path::new(".").join(inside))
}

/// The same for what may be the name of something built in.
fn spelt(name: &str, folder: &Path) -> String {
    if Path::new(name).is_file() { near(name.as_ref(), folder).to_string_lossy().into() } else { name.into() }
}

fn create(path: &Path, text: &str) -> Result<(), Fault> {
    File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(Fault::file("create", path))
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
