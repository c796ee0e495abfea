//! What this dashboard can start, and whether all that it needs is there.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_grader::Task;
use examroom_proxy::redact_argument;
use examroom_runner::{Folders, providers};
use examroom_setups::Setup;
use serde_json::{Value, json};

use crate::App;
use crate::order::{PLAIN_AGENTS, short};
use crate::routes::{Answer, Nothing};

pub(crate) fn settings(app: &App, _: Nothing) -> Answer {
    let setup = &app.setup;
    let plain = PLAIN_AGENTS.map(|name| json!({ "name": name, "needs_model": false }));
    let agents = setup.agents.iter().map(|name| json!({ "name": name, "needs_model": true })).chain(plain);
    let provider = |(name, key): (&str, Option<&str>)| {
        let is_set = key.map(|key| std::env::var_os(key).is_some_and(|value| !value.is_empty()));
        json!({ "name": name, "key_env": key, "has_key": is_set })
    };
    let toolchains = inside(&Folders::find()?.toolchains()).into_iter().flat_map(|layout| inside(&layout));
    Ok(json!({
        "api_version": 1,
        "version": env!("CARGO_PKG_VERSION"),
        "dir": setup.dir.to_string_lossy(),
        "room_flags": Vec::from_iter(setup.room_flags.iter().map(|flag| redact_argument(flag))),
        "prices": setup.prices.as_ref().map(|(file, _)| file),
        "suites": Vec::from_iter(setup.suites.iter().map(|(name, about)| json!({ "name": name, "about": about }))),
        "agents": Vec::from_iter(agents),
        "providers": Vec::from_iter(providers().map(provider)),
        "setups": Setup::ALL,
        "benchmarks": Vec::from_iter(setup.tasks.iter().map(|folder| benchmark(folder))),
        "store": { "path": setup.store.to_string_lossy(), "exists": setup.store.is_dir() },
        "toolchains": Vec::from_iter(toolchains.map(|path| short(&path)).filter(|name| !name.starts_with('.'))),
    }))
}

fn benchmark(folder: &Path) -> Value {
    let found = Task::find(folder);
    let tasks =
        found.iter().flatten().map(|task| json!({ "id": task.to_string_lossy(), "name": short(task) }));
    json!({
        "folder": folder.to_string_lossy(),
        "tasks": Vec::from_iter(tasks),
        "not_ready": inside(folder).iter().filter(|task| task.join(Task::NOT_READY).exists()).count(),
        "problem": found.as_ref().err().map(|fault| &fault.message),
    })
}

fn inside(folder: &Path) -> Vec<PathBuf> {
    let mut folders =
        Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
    folders.retain(|path| path.is_dir());
    folders.sort();
    folders
}
