//! The traces of Kai's HTTP server: `MODEL/APPLICATION/FILE/MODE/TIME/BATCH/ATTEMPT/llm_result`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::log::Entry;
use super::reply::{FILE, MORE, REASONING};
use super::trace::Folder;
use crate::card::Cause;
use crate::text::{list, words};

const PARAMS: &str = "params.json";
const VARS: &str = "prompt_vars.json";
const REPLY: &str = "llm_result";
const EXCEPTION: &str = "exception";

/// One entry for each file: its last request, with the last attempt of each batch. Or else one for each reply.
pub(super) fn read(folder: &Folder, every_attempt: bool) -> Vec<Entry> {
    let request = |file: &'_ PathBuf| {
        let depth = match file.file_name()?.to_str()? {
            PARAMS if folder.object(file).is_ok_and(|it| it["file_name"].is_string()) => 1,
            VARS => 2,
            REPLY => 3,
            _ => return None,
        };
        Some(file.ancestors().nth(depth)?.to_owned())
    };
    let mut requests = Vec::from_iter(BTreeSet::from_iter(folder.files.iter().filter_map(request)));
    let time = |path: &Path| path.file_name().and_then(|name| name.to_str()?.parse::<f64>().ok());
    requests.sort_by(|one, other| {
        let [early, late] = [one, other].map(|path| time(path).unwrap_or(0.0));
        one.parent().cmp(&other.parent()).then(early.total_cmp(&late))
    });
    let is_rerun = |one: &PathBuf, other: &PathBuf| {
        !every_attempt && one.parent() == other.parent() && time(one).and(time(other)).is_some()
    };
    let kept = requests.chunk_by(is_rerun).filter_map(<[_]>::last);
    kept.flat_map(|request| entries(folder, request, every_attempt)).collect()
}

fn entries(folder: &Folder, request: &Path, every_attempt: bool) -> Vec<Entry> {
    let params = folder.object(&request.join(PARAMS)).unwrap_or_default();
    let bare = Entry::new(json!({
        "src_file_name": words(&params["file_name"]).map_or(request.to_string_lossy(), Into::into),
        "src_file_contents": params["file_contents"],
        "incidents": list(&params["incidents"]),
    }));
    let mut entries = Vec::new();
    for batch in numbered(folder, request) {
        let attempts = numbered(folder, &batch);
        let asked = match folder.object(&batch.join(VARS)) {
            Ok(vars) => Entry::new(vars),
            Err(why) => {
                entries.push(bare.clone().failed(Cause::BadEntry, why));
                continue;
            }
        };
        let kept = &attempts[if every_attempt { 0 } else { attempts.len().saturating_sub(1) }..];
        entries.extend(kept.iter().map(|attempt| answered(folder, attempt, asked.clone())));
        entries.extend(kept.is_empty().then(|| asked.failed(Cause::FailedFix, "Kai recorded no reply")));
    }
    if entries.iter().all(|entry| entry.mishap.is_none()) {
        let why = exception(folder, request).or(entries.is_empty().then(|| "Kai recorded no reply".into()));
        entries.extend(why.map(|why| bare.failed(Cause::FailedFix, why)));
    }
    if !every_attempt {
        entries = Vec::from_iter(entries.into_iter().reduce(join));
    }
    let mut names = folder.names_after(&["trace"], request);
    names.truncate(names.len().saturating_sub(2));
    for entry in &mut entries {
        let lead = names.join("/");
        let lead = lead.strip_suffix(entry.src_file_path.trim_start_matches('/')).unwrap_or_default();
        let (model, application) =
            lead.trim_end_matches('/').rsplit_once('/').unwrap_or(("", lead.trim_end_matches('/')));
        entry.model = Some(model.to_owned()).filter(|model| !model.is_empty());
        let application = words(&params["application_name"]).unwrap_or(application);
        entry.src_file_path = Path::new(application).join(&entry.src_file_path).to_string_lossy().into();
    }
    entries
}

fn answered(folder: &Folder, attempt: &Path, asked: Entry) -> Entry {
    let reply = attempt.join(REPLY);
    if !folder.files.contains(&reply) {
        return asked
            .failed(Cause::FailedFix, exception(folder, attempt).unwrap_or("Kai recorded no reply".into()));
    }
    match folder.text(&reply) {
        Ok(text) => asked.with_reply(&text),
        Err(why) => asked.failed(Cause::BadEntry, why),
    }
}

/// Each batch starts from the last one's file, so together they are one fix.
fn join(mut all: Entry, next: Entry) -> Entry {
    if next.llm_results.contains_key(FILE) {
        let incidents = [&all, &next].map(|entry| list(&entry.prompt_vars["incidents"])).concat();
        all.prompt_vars["incidents"] = Value::Array(incidents);
    }
    for (key, text) in next.llm_results {
        let earlier = all.llm_results.remove(&key).filter(|_| [REASONING, MORE].contains(&&*key));
        all.llm_results
            .insert(key, earlier.map_or_else(|| text.clone(), |earlier| format!("{earlier}\n\n{text}")));
    }
    Entry { mishap: all.mishap.or(next.mishap), ..all }
}

fn exception(folder: &Folder, place: &Path) -> Option<String> {
    Some(format!("Kai failed: {:.500}", folder.text(&place.join(EXCEPTION)).ok()?.trim()))
}

/// The folders in `parent` whose names are numbers, in their order.
fn numbered(folder: &Folder, parent: &Path) -> Vec<PathBuf> {
    let child = |path: &Path| {
        let name = path.parent()?.iter().next()?;
        Some((name.to_str()?.parse::<u32>().ok()?, parent.join(name)))
    };
    BTreeMap::from_iter(folder.under(parent).filter_map(child)).into_values().collect()
}
