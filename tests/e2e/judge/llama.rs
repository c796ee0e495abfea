//! A real, very weak judge.

use serde_json::Value;

use super::yaml;
use crate::kit::Invoke;
use crate::native::llama::Llama;

/// Returns how many of the 50 planted fixes get a card. Each of the others must keep its reply.
fn cards(flags: &[&str]) -> usize {
    let llama = Llama::start();
    let mut command =
        llama.desk.command(&["judge", "calibrate", "cards.yaml", "-n", "1", "--model-id", "small"]);
    command.args(["--model-provider", "llama.cpp", "--model-base-url", &format!("{}/v1", llama.url)]);
    // The whole may take longer than one wait may.
    let mut running = command.args(flags).start();
    (1..=50).for_each(|done| running.until_it_complains(&format!(" {done}/50 ")));
    let (ran, rows) = (running.finish(), yaml(&llama.desk, "cards.yaml"));
    println!("{flags:?}\n{}", ran.stdout);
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
fn with_a_schema_each_of_fifty_fixes_gets_a_card() {
    assert_eq!(cards(&["--max-output-tokens", "128"]), 50);
}

#[test]
#[ignore = "`tests/run llama` installs the server and the model, and runs this"]
fn with_no_schema_each_gets_a_card_or_keeps_its_reply() {
    cards(&["--max-output-tokens", "80", "--no-structured-output"]);
}
