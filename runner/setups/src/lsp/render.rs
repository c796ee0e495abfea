//! A server's answers as lines that a model can use.

use std::path::Path;

use serde_json::Value;
use url::Url;

const MAX_LINES: usize = 200;
const SEVERITIES: [&str; 4] = ["error", "warning", "note", "hint"];

/// One location or a list of them.
pub(super) fn locations(answer: &Value, root: &Path) -> String {
    let shown = |location: &Value| {
        let uri = location["uri"].as_str()?;
        let path =
            Url::parse(uri).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
        let name =
            path.map_or(uri.into(), |path| path.strip_prefix(root).unwrap_or(&path).display().to_string());
        Some(format!("{name}:{}", place(&location["range"])))
    };
    listed(each(answer).filter_map(shown), "Nothing was found.")
}

pub(super) fn hover(answer: &Value) -> String {
    let texts = each(&answer["contents"]).filter_map(|part| part.as_str().or(part["value"].as_str()));
    listed(texts.flat_map(str::lines).map(str::to_owned), "Nothing is known about it.")
}

pub(super) fn diagnostics(found: &Value, file: &Path) -> String {
    let shown = |diagnostic: &Value| {
        let rank = diagnostic["severity"].as_u64().unwrap_or(1).clamp(1, 4) as usize;
        let (severity, message) = (SEVERITIES[rank - 1], diagnostic["message"].as_str()?);
        Some(format!("{}:{}: {severity}: {message}", file.display(), place(&diagnostic["range"])))
    };
    listed(each(found).filter_map(shown), "No problems.")
}

fn each(answer: &Value) -> impl Iterator<Item = &Value> {
    answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice).iter()
}

/// `LINE:COLUMN`, from 1.
fn place(range: &Value) -> String {
    let number = |name: &str| range["start"][name].as_u64().unwrap_or(0).saturating_add(1);
    format!("{}:{}", number("line"), number("character"))
}

fn listed(mut lines: impl Iterator<Item = String>, if_none: &str) -> String {
    let mut shown: Vec<_> = lines.by_ref().take(MAX_LINES).collect();
    shown.extend(Some(lines.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    if shown.is_empty() { if_none.into() } else { shown.join("\n") }
}
