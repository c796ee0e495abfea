//! One run: its result, its seal, its checks and its cost.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use examroom_models::{Price, Prices, Usage};
use examroom_report::attempt::cut;
use examroom_runner::{Folders, RunFolder, RunResult, SealKey};
use examroom_sandbox::trees::{Kind, Tree};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::App;
use crate::index::Row;
use crate::routes::{Answer, Nothing, Refusal};

pub(crate) const MAX_ENTRIES: usize = 200_000;
const MAX_JSON_BYTES: u64 = 16 << 20;
const MAX_LISTED: usize = 1000;

/// A run that is being looked at. No link in it is followed.
pub(crate) struct Run<'a> {
    pub(crate) app: &'a App,
    pub(crate) folder: RunFolder,
    pub(crate) tree: Tree,
    /// Where in it `agent/` and `verifier/` are: at the top, or in the folder of one of its task's steps.
    pub(crate) part: PathBuf,
    pub(crate) row: Row,
    pub(crate) result: Option<RunResult>,
    damage: Option<String>,
}

/// Prices to try, in US dollars for a million tokens.
#[derive(Deserialize)]
pub(crate) struct Typed {
    input: Option<f64>,
    output: Option<f64>,
    cached: Option<f64>,
}

impl<'a> Run<'a> {
    pub(crate) fn open(app: &'a App, id: &str, part: Option<&str>) -> Answer<Self> {
        let folder = app.index.find(id).ok_or_else(|| Refusal::missing("such run"))?;
        let (tree, part) =
            (Tree::open_as_is(folder.path())?, part.map(|name| format!("steps/{name}")).unwrap_or_default());
        let (row, result) = app.index.read(&folder);
        let (result, damage) = result.map_or_else(|why| (None, Some(why)), |result| (result, None));
        let run = Self { app, folder, tree, part: part.into(), row, result, damage };
        if run.row.is_live() {
            run.part_folder()?.watch();
        }
        Ok(run)
    }

    pub(crate) fn part_folder(&self) -> Answer<RunFolder> {
        // This refuses a name that leads elsewhere.
        self.tree.open_file(&self.part.join("none"))?;
        Ok(RunFolder::at(self.folder.path().join(&self.part)))
    }

    /// The first of these that its part has.
    pub(crate) fn first(&self, names: &[&str]) -> Answer<Option<(PathBuf, File)>> {
        for path in names.iter().map(|name| self.part.join(name)) {
            if let Some(file) = self.tree.open_file(&path)? {
                return Ok(Some((path, file)));
            }
        }
        Ok(None)
    }

    /// The logs of its stages, with their sizes.
    pub(crate) fn logs(&self) -> Vec<(String, u64)> {
        let verifier = self.part.join("verifier");
        let entries = self.tree.list(&|folder| verifier.starts_with(folder), MAX_ENTRIES).unwrap_or_default();
        let is_log = |path: &Path| path.starts_with(&verifier) && RunFolder::is_stage_log(path);
        let logs = entries.into_iter().filter(|entry| entry.kind == Kind::File && is_log(&entry.path));
        logs.map(|entry| (entry.path.to_string_lossy().into(), entry.size)).take(MAX_LISTED).collect()
    }

    /// The steps of its task that have begun.
    pub(crate) fn parts(&self) -> Vec<String> {
        let entries = self.tree.list(&|folder| folder == Path::new("steps"), MAX_ENTRIES).unwrap_or_default();
        let parts =
            entries.iter().filter(|it| it.kind == Kind::Folder && it.path.parent() == Some("steps".as_ref()));
        parts.filter_map(|entry| Some(entry.path.file_name()?.to_str()?.into())).take(MAX_LISTED).collect()
    }

    fn text(&self, name: &str) -> String {
        let bytes = self.tree.read(&self.part.join(name), MAX_JSON_BYTES).ok().flatten();
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
    }
}

pub(crate) fn describe(run: &Run, _: Nothing) -> Answer {
    Ok(json!({
        "run": run.row,
        "result": run.result,
        "damage": run.damage,
        "parts": run.parts(),
        "job": run.app.launches.job_of(run.folder.path()),
        "order": run.result.as_ref().map(|result| crate::order::like(run.app, result)),
    }))
}

pub(crate) fn seal(run: &Run, _: Nothing) -> Answer {
    if run.folder.is_live() {
        return Ok(json!({ "status": "pending", "changes": [] }));
    }
    let own = SealKey::existing(&Folders::find()?)?.map(|key| key.public());
    let trusted = Vec::from_iter(run.app.setup.keys.iter().cloned().chain(own));
    Ok(match run.folder.verify(&trusted) {
        Ok(found) => json!({
            "status": if found.changes.is_empty() { "intact" } else { "changed" },
            "changes": Vec::from_iter(found.changes.iter().take(50)),
            "signer": found.signer, "files": found.files, "pruned": found.pruned, "records": found.records,
        }),
        Err(fault) => json!({ "status": "unverified", "changes": [fault.message] }),
    })
}

/// Until the verdict names its checks, each stage that has begun is one.
pub(crate) fn checks(run: &Run, _: Nothing) -> Answer {
    let (report, logs) =
        (serde_json::from_str::<Value>(&run.text("verifier/ctrf.json")).unwrap_or_default(), run.logs());
    let open = if run.row.is_live() { "pending" } else { "skipped" };
    let check = |name: &str, status: &str, message: &str| json!({ "name": name, "status": status, "message": cut(message, 4000) });
    let is_frozen = run.first(&["agent/patch.diff", "agent/changes.tar"])?.is_some();
    let mut checks = vec![check("frozen work", if is_frozen { "passed" } else { open }, "")];
    match report["results"]["tests"].as_array() {
        Some(tests) => checks.extend(tests.iter().take(MAX_LISTED).map(|test| {
            let [name, status, message] =
                ["name", "status", "message"].map(|key| test[key].as_str().unwrap_or_default());
            check(name, status, message)
        })),
        None => checks.extend(
            logs.iter().filter_map(|(path, _)| Some(check(Path::new(path).file_stem()?.to_str()?, open, ""))),
        ),
    }
    let [status, _, detail] = run.result.as_ref().map(|result| result.outcome.words()).unwrap_or_default();
    checks.push(check(
        "verdict",
        if matches!(&*status, "" | "pending" | "completed") { open } else { &status },
        &detail,
    ));
    let logs = logs.iter().map(|(path, bytes)| json!({ "path": path, "bytes": bytes }));
    Ok(json!({ "checks": checks, "logs": Vec::from_iter(logs) }))
}

pub(crate) fn cost(run: &Run, typed: Typed) -> Answer {
    let of_part = run.part_folder()?.result_so_far().ok().flatten();
    let usage = of_part.as_ref().or(run.result.as_ref()).and_then(|result| result.usage.as_ref());
    let own = Prices::parse("", &run.text("agent/prices.json")).ok();
    let tables = own.iter().chain(run.app.setup.prices.iter().map(|(_, prices)| prices));
    let mut prices = BTreeMap::from_iter(tables.flat_map(Prices::all).take(MAX_LISTED));
    if typed.input.or(typed.output).is_some() {
        let price = serde_json::from_value(
            json!({ "input": typed.input, "output": typed.output, "cached": typed.cached }),
        );
        prices.insert(
            "",
            price
                .ok()
                .filter(Price::is_sound)
                .ok_or_else(|| Refusal::bad("give `input` and `output`, each zero or more"))?,
        );
    }
    let seen = usage.map(|usage| usage.observed).unwrap_or_default();
    let tokens = seen.input_tokens.zip(seen.output_tokens).map(|(input, output)| Usage {
        input,
        output,
        cached: seen.cached_tokens,
        cache_write: seen.cache_write_tokens,
        reasoning: None,
        cost_usd: None,
    });
    let projections = prices.iter().map(|(model, price)| {
        let (model, cost) =
            (Some(model).filter(|it| !it.is_empty()), tokens.as_ref().map(|it| price.cost(it)));
        json!({ "model": model, "price": price, "cost_usd": cost })
    });
    Ok(json!({ "usage": usage, "projections": Vec::from_iter(projections) }))
}
