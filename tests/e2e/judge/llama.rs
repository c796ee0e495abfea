//! A real, very weak judge.

use serde_json::Value;

use super::yaml;
use crate::kit::Invoke;
use crate::native::llama::Llama;

/// Returns how many of the 50 planted fixes get a card.
fn cards(llama: &Llama, name: &str, flags: &[&str]) -> usize {
    let mut command =
        llama.desk.command(&["judge", "calibrate", name, "-n", "10", "--max-output-tokens", "128"]);
    command.args([
        "--model-provider",
        "llama.cpp",
        "--model-id",
        "small",
        "--model-base-url",
        &format!("{}/v1", llama.url),
    ]);
    let (ran, rows) = (command.args(flags).run(), yaml(&llama.desk, name));
    println!("{name}\n{}", ran.stdout);
    let has_card = |row: &&Value| {
        let marks = ["effectiveness", "specificity", "reasoning", "competency"].map(|key| row[key].as_u64());
        let is_valid = marks.iter().all(|mark| matches!(mark, Some(..=10)))
            && ["valid_code", "unnecessary_changes"].iter().all(|key| row[key].is_boolean());
        assert!(is_valid || row["error"] == "unreadable_card" && row["raw_reply"].is_string(), "{row}");
        is_valid
    };
    let count = rows.iter().filter(has_card).count();
    assert_eq!((rows.len(), ran.status), (50, i32::from(count < 50)), "{}", ran.stderr);
    count
}

#[test]
#[ignore = "`tests/run llama` installs the server and the model, and runs this"]
fn each_of_fifty_fixes_gets_a_card_and_without_a_schema_at_least_a_row() {
    let llama = Llama::start(10);
    assert_eq!(cards(&llama, "structured.yaml", &[]), 50);
    cards(&llama, "unstructured.yaml", &["--no-structured-output"]);
}
