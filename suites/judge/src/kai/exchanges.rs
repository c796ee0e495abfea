//! The traces of Kai's JSON-RPC server, `MODEL/TASK…/N_TYPE/{input,output}`, and its cache, `MODEL/TASK…/N_TYPE.json`.
//!
//! The file and its incidents are only in the prompt's text.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::log::Entry;
use super::trace::Folder;
use crate::card::Cause;
use crate::text::{list, pattern, words};

const FIX: &str = "analyzerfixrequest";
static FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?s)File name: "([^\n]*)"\s+Source file contents:\s*```([^\n]*)\n(.*)\n```\s+## Issues\s(.*)"#)
});
static INCIDENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s)to fix: "(.*?)"\s*\nLine number: *(-?[0-9]+)?"#));
static MIGRATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"migrating code from ([^\n]*?) to ([^\n]*)"));

struct Exchange {
    prompt: String,
    reply: Option<String>,
    /// The file's path on Kai's machine.
    path: Option<String>,
}

/// Also returns how many requests were for something else.
pub(super) fn read(folder: &Folder) -> (Vec<Entry>, usize) {
    let (mut entries, mut others) = (Vec::new(), 0);
    for file in &folder.files {
        let is_cached = file.extension().is_some_and(|extension| extension == "json");
        let is_traced = file.ends_with("input")
            || file.ends_with("output") && !folder.files.contains(&file.with_file_name("input"));
        let Some(place) = (if is_cached { Some(&**file) } else { file.parent().filter(|_| is_traced) })
        else {
            continue;
        };
        let name = place.file_stem().unwrap_or_default().to_string_lossy();
        match name.split_once('_').filter(|(number, _)| number.parse::<u32>().is_ok()) {
            Some((_, FIX)) => {}
            other => {
                others += usize::from(other.is_some());
                continue;
            }
        }
        let exchange = if is_cached { cached(folder, place) } else { traced(folder, place) };
        let unread = |why| {
            Entry::new(json!({ "src_file_name": place.to_string_lossy() })).failed(Cause::BadEntry, why)
        };
        let names = folder.names_after(&["traces", "llm_cache"], place);
        let model =
            names.iter().position(|name| name.ends_with("Violation")).map(|task| names[..task].join("/"));
        let model = model.filter(|model| !model.is_empty());
        entries.push(Entry { model, ..exchange.and_then(entry).unwrap_or_else(unread) });
    }
    (entries, others)
}

fn traced(folder: &Folder, place: &Path) -> Result<Exchange, String> {
    let output = Some(place.join("output")).filter(|output| folder.files.contains(output));
    let reply = output.map(|output| folder.text(&output)).transpose()?;
    Ok(Exchange { prompt: folder.text(&place.join("input"))?, reply, path: None })
}

fn cached(folder: &Folder, file: &Path) -> Result<Exchange, String> {
    let pair = folder.object(file)?;
    let content = |message: &Value| {
        let content = message.get("kwargs").map_or(message, |fields| &fields["content"]);
        let blocks = || list(content).iter().filter_map(|block| block["text"].as_str()).collect();
        content.as_str().map_or_else(blocks, String::from)
    };
    let messages = pair["input"].as_array().map_or(std::slice::from_ref(&pair["input"]), Vec::as_slice);
    Ok(Exchange {
        prompt: Vec::from_iter(messages.iter().map(content)).join("\n"),
        reply: pair.get("output").map(content),
        path: words(&pair["meta"]["file"]).map(Into::into),
    })
}

fn entry(Exchange { prompt, reply, path }: Exchange) -> Result<Entry, String> {
    let prompt = prompt.replace("\r\n", "\n");
    let found = FILE.captures(&prompt).ok_or("its prompt has no file in the form of Kai 0.1")?;
    let (_, [name, language, contents, issues]) = found.extract();
    let incident = |found: regex::Captures| {
        let line = found.get(2).and_then(|line| line.as_str().parse::<i64>().ok());
        json!({ "message": &found[1], "line_number": line.unwrap_or(-1) })
    };
    // Where the project begins is not recorded, but its sources are usually under `src`.
    let in_project = path.as_ref().and_then(|path| Some(&path[path.rfind("/src/")? + 1..]));
    let mut entry = Entry::new(json!({
        "src_file_name": in_project.filter(|path| path.ends_with(name)).unwrap_or(name),
        "src_file_language": language.trim(),
        "src_file_contents": format!("{}\n", contents.trim_end_matches('\n')),
        "incidents": Vec::from_iter(INCIDENT.captures_iter(issues).map(incident)),
    }));
    if let Some((_, sides)) = MIGRATION.captures(&prompt).map(|found| found.extract()) {
        [entry.source, entry.target] =
            sides.map(|side: &str| Some(side.trim().to_owned()).filter(|it| !it.is_empty()));
    }
    Ok(match reply {
        Some(reply) => entry.with_reply(&reply),
        None => entry.failed(Cause::FailedFix, "Kai recorded no reply"),
    })
}
