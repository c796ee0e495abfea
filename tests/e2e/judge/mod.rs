//! The fix judge.

mod cards;
mod facts;
mod kai;
mod llama;
mod reports;
mod traces;
mod trials;

use std::process::Command;

use serde_json::{Value, json};

use crate::kit::{Asked, Desk, Invoke, Model, Protocol, Ran, Turn, read};

const BEFORE: &str = "import javax.inject.Inject;\n\nclass Cart {\n    @Inject String owner;\n}\n";
const AFTER: &str = "import jakarta.inject.Inject;\n\nclass Cart {\n    @Inject String owner;\n}\n";

/// A card with this for each mark, for valid code with no needless change.
fn card(mark: u8) -> Value {
    json!({
        "effectiveness": mark, "specificity": mark, "reasoning": mark, "competency": mark,
        "valid_code": true, "unnecessary_changes": false, "detailed_notes": format!("It earns {mark}."),
    })
}

fn says(card: &Value) -> Turn {
    Turn::text(&card.to_string())
}

/// An entry of a log, as Kai Evaluator writes it.
fn entry(name: &str, before: &str, after: &str) -> Value {
    json!({
        "src_file_path": format!("demo/{name}"),
        "prompt_vars": {
            "src_file_name": name, "src_file_language": "java", "src_file_contents": before,
            "incidents": [{ "analysis_message": "Use jakarta.inject", "analysis_line_number": 1 }],
        },
        "llm_results": { "reasoning": "The import moved.", "updated_file": after.trim() },
    })
}

/// Writes `logs.yaml`, with a sound fix of each file.
fn write_log(desk: &Desk, names: &[&str]) {
    write_entries(desk, &Vec::from_iter(names.iter().map(|name| entry(name, BEFORE, AFTER))));
}

fn write_entries(desk: &Desk, entries: &[Value]) {
    desk.write("project/logs.yaml", serde_yaml::to_string(entries).unwrap());
}

/// `judge WORDS`, with this model.
fn judge(desk: &Desk, model: &Model, words: &[&str]) -> Command {
    let mut command = desk.command(&[&["judge"], words].concat());
    command.args(["--model-provider", "openai-chat", "--model-base-url", &model.url(Protocol::Chat)]);
    command.args(if words.contains(&"--judge-council") { &[][..] } else { &["--model-id", "m"] });
    command
}

/// Grades `logs.yaml` into `cards.yaml`.
fn evaluate(desk: &Desk, model: &Model, flags: &[&str]) -> Ran {
    judge(desk, model, &[&["evaluate", "logs.yaml", "cards.yaml"], flags].concat()).run()
}

#[track_caller]
fn yaml(desk: &Desk, name: &str) -> Vec<Value> {
    serde_yaml::from_str(&read(desk.path(&format!("project/{name}")))).unwrap()
}

/// What each row has at a JSON pointer.
fn column(rows: &[Value], pointer: &str) -> Value {
    rows.iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}

fn findings(row: &Value) -> Value {
    column(row["findings"].as_array().unwrap(), "/kind")
}

/// The user's message of a chat.
fn prompt(asked: &Asked) -> String {
    asked.body["messages"][1]["content"].as_str().unwrap().into()
}

/// The file that a chat is about.
fn subject(asked: &Asked) -> String {
    prompt(asked).lines().find_map(|line| line.strip_prefix("File: ")).unwrap().into()
}
