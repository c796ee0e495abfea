//! A job in Harbor's layout: `JOB/TRIAL/`, each with a `config.json` and a `result.json`.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_sandbox::trees::Tree;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Export, files, summary};
use crate::{RunFolder, RunResult, Trial};

const CONFIG: &str = "config.json";
const RESULT: &str = "result.json";

/// Writes the trials as one new job in the folder `jobs`, whole or not at all, and returns the job's folder.
pub fn export_harbor_job(export: &Export, jobs: &Path) -> Result<PathBuf, Fault> {
    if export.trials.is_empty() {
        let source = export.source.display();
        return Err(Fault::input(format_args!(
            "{source} has no finished trial; name the --out of an `eval`"
        )));
    }
    let unusable = |error| Fault::input(format_args!("--output {}: {error}; name a folder", jobs.display()));
    let jobs = fs::create_dir_all(jobs).and_then(|()| jobs.canonicalize()).map_err(unusable)?;
    if let Some(trial) = export.trials.iter().find(|trial| jobs.starts_with(trial.folder.path())) {
        let trial = trial.folder.path().display();
        return Err(Fault::input(format_args!("--output lies in the record {trial}; choose another folder")));
    }
    let id = Uuid::new_v4();
    let name = label(&export.source.file_name().unwrap_or_default().to_string_lossy(), id);
    // It is as private as the records are.
    let draft = tempfile::Builder::new()
        .prefix(".draft")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(&jobs)
        .map_err(unusable)?;
    let job = jobs.join(&name);

    let (mut results, mut taken) = (Vec::new(), HashSet::new());
    for Trial { folder, result } in &export.trials {
        let task = result.task_name.rsplit('/').next().unwrap_or_default();
        let mut name = label(task, result.id);
        while !taken.insert(name.to_lowercase()) {
            name = label(task, Uuid::new_v4());
        }
        let restated = restate(result, &job, &name, id)?;
        write_trial(folder, &restated, &draft.path().join(name))?;
        results.push(restated);
    }
    let distinct = |pointer: &str| {
        let mut seen = BTreeSet::new();
        let all = results.iter().filter_map(|result| result.pointer(pointer));
        Vec::from_iter(all.filter(|value| seen.insert(value.to_string())))
    };
    let config = json!({
        "job_name": name,
        "jobs_dir": jobs.to_string_lossy(),
        "agents": distinct("/config/agent"),
        "tasks": distinct("/config/task"),
        "environment": environment(),
    });
    let tree = Tree::open(draft.path())?;
    write_json(&tree, CONFIG, &config)?;
    write_json(&tree, RESULT, &summary::of_job(id, &results))?;
    fs::rename(draft.path(), &job).map_err(Fault::file("create", &job))?;
    Ok(job)
}

/// A record of ours has no such file.
pub(super) fn is_exported(folder: &RunFolder) -> bool {
    folder.path().join(CONFIG).exists()
}

/// The result of the trial `name` in `job`. It passes through our own types, so a stranger's record brings no
/// key that would have Harbor import or fetch something.
fn restate(result: &RunResult, job: &Path, name: &str, job_id: Uuid) -> Result<Value, Fault> {
    let mut value = serde_json::to_value(result).map_err(Fault::host)?;
    let model = result.config.agent.kwargs.get("model");
    value["trial_name"] = name.into();
    value["trial_uri"] =
        url::Url::from_file_path(job.join(name)).map(String::from).unwrap_or_default().into();
    value["agent_info"]["model_info"] = model.map(|name| json!({ "name": name })).into();
    value["config"] = json!({
        "task": { "path": result.task_path() },
        "trial_name": name,
        "trials_dir": job.to_string_lossy(),
        "job_id": job_id,
        // To Harbor, `module:Class` is code to load.
        "agent": {
            "name": result.config.agent.name.replace(':', "_"),
            "model_name": model,
            "kwargs": result.config.agent.kwargs,
        },
        "environment": environment(),
    });
    Ok(value)
}

/// With none, Harbor would say that the trials ran on Docker. This one names no class, so it loads nothing.
fn environment() -> Value {
    json!({ "import_path": "examroom" })
}

fn write_trial(record: &RunFolder, result: &Value, to: &Path) -> Result<(), Fault> {
    fs::create_dir(to).map_err(Fault::file("create", to))?;
    let tree = Tree::open(to)?;
    // The viewer looks for an agent's output under these names.
    let output = if result["agent_info"]["name"] == "oracle" { "oracle.txt" } else { "command-0/stdout.txt" };
    for path in files::copy(record.path(), &tree)? {
        let is_agents = path == Path::new("agent/terminal.log")
            || (path.starts_with("steps") && path.iter().skip(2).eq(["agent", "terminal.log"]));
        if is_agents {
            let bytes = tree.read(&path, u64::MAX)?.unwrap_or_default();
            tree.write(&path.with_file_name(output), String::from_utf8_lossy(&bytes).as_bytes(), false)?;
        }
    }
    write_json(&tree, CONFIG, &result["config"])?;
    write_json(&tree, RESULT, result)
}

fn write_json(tree: &Tree, name: &str, value: &Value) -> Result<(), Fault> {
    Ok(tree.write(name.as_ref(), format!("{value:#}\n").as_bytes(), false)?)
}

/// A folder's name in Harbor's manner, from hostile text.
fn label(text: &str, id: Uuid) -> String {
    let plain = text.chars().take(32).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    format!("{}__{:07x}", String::from_iter(plain).trim_start_matches('-'), id.as_fields().0 >> 4)
}
