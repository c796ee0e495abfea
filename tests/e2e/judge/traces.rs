//! `judge parse` on each layout of traces.

use serde_json::json;

use super::{AFTER, BEFORE, column, yaml};
use crate::kit::{Desk, Ran};

fn reply(reasoning: &str, file: &str) -> String {
    format!(
        "## Reasoning\n{reasoning}\n\n## Updated java File\n```java\n{file}```\n\n## Additional Information (optional)\nNone."
    )
}

fn parse(desk: &Desk, folder: &str, flags: &[&str]) -> Ran {
    desk.examroom(&[&["judge", "parse", folder, "logs.yaml"], flags].concat())
}

#[test]
fn retries_batches_and_reruns_make_one_fix() {
    let desk = Desk::new();
    let put = |path: &str, text: &str| {
        desk.write(&format!("project/any/trace/a/b/demo/src/Cart.java/none/{path}"), text)
    };
    let vars = |contents: &str, message: &str| json!({ "src_file_name": "src/Cart.java", "src_file_contents": contents, "incidents": [{ "message": message }] });
    let last = "class Cart {\n/*\n## Reasoning\n*/\n}\n";
    for (batch, before, attempts) in [
        ("999.5/1", BEFORE, vec![reply("Stale.", "class Stale {}\n")]),
        ("1000.5/2", BEFORE, vec!["I cannot.".into(), reply("First.", AFTER)]),
        ("1000.5/10", AFTER, vec![reply("Second.", last)]),
    ] {
        put(&format!("{batch}/prompt_vars.json"), &vars(before, batch).to_string());
        attempts
            .iter()
            .enumerate()
            .for_each(|(at, text)| drop(put(&format!("{batch}/{at}/llm_result"), text)));
    }
    parse(&desk, "any", &[]).ok();
    let mut expected = json!({
        "format_version": 1, "model": "a/b", "src_file_path": "demo/src/Cart.java", "prompt_vars": vars(BEFORE, "1000.5/2"),
        "llm_results": { "reasoning": "First.\n\nSecond.", "updated_file": last, "additional_information": "None.\n\nNone." },
    });
    expected["prompt_vars"]["incidents"].as_array_mut().unwrap().push(json!({ "message": "1000.5/10" }));
    assert_eq!(yaml(&desk, "logs.yaml"), [expected]);

    parse(&desk, "any", &["--every-attempt"]).ok();
    assert_eq!(column(&yaml(&desk, "logs.yaml"), "/raw_reply"), json!([null, "I cannot.", null, null]));
    put("1000.5/10/prompt_vars.json", "{");
    parse(&desk, "any", &[]).exits(1).complains("1 could not be read");
    assert_eq!(column(&yaml(&desk, "logs.yaml"), "/error"), json!(["bad_entry"]));
}

#[test]
fn the_later_layout_and_its_cache_are_read_from_their_prompts() {
    let (desk, task) = (Desk::new(), "m/AnalyzerRuleViolation/src_Cart_java/line_1");
    let system = "You are good at migrating code from java-ee to quarkus";
    let asked = format!(
        "File name: \"Cart.java\"\nSource file contents:\n```java\n{BEFORE}```\n\n## Issues\n\n### incident 0\n\
         incident to fix: \"Use \"jakarta\"\nhere\"\nLine number: 1\n\n# Output Instructions\n```java\n// Here.\n```\n"
    );
    let put = |path: &str, text: &str| desk.write(&format!("project/logs/{}", path.replace('*', task)), text);
    let message = |text: &str| json!({ "lc": 1, "type": "constructor", "kwargs": { "content": text } });
    let pair = json!({
        "input": [message(system), message(&asked)], "output": message(&reply("Moved.", AFTER)),
        "meta": { "file": "/work/src/app/src/Cart.java" },
    });
    put("llm_cache/*/0_analyzerfixrequest.json", &pair.to_string());
    let input = format!(
        "\n\nMessage-0\n=== System Message ===\n\n{system}\n\nMessage-1\n=== Human Message ===\n\n{asked}"
    );
    put("traces/*/0_analyzerfixrequest/input", &input);
    put("traces/*/0_analyzerfixrequest/output", &format!("=== Ai Message ===\n\n{}", reply("Moved.", AFTER)));
    put("traces/*/1_analyzerfixrequest/input", &input);
    put("traces/*/PackageDoesNotExistError/Item_java/0_mavendependencyrequest/input", "Find it.");
    parse(&desk, "logs", &[]).ok().complains("left out 1 requests");

    let entries = yaml(&desk, "logs.yaml");
    assert_eq!(
        column(&entries, "/prompt_vars/src_file_name"),
        json!(["src/Cart.java", "Cart.java", "Cart.java"])
    );
    assert_eq!(column(&entries, "/llm_results/updated_file"), json!([AFTER, AFTER, null]));
    assert_eq!(column(&entries, "/error"), json!([null, null, "failed_fix"]));
    for entry in entries {
        assert_eq!([&entry["model"], &entry["source"], &entry["target"]], ["m", "java-ee", "quarkus"]);
        assert_eq!(entry["prompt_vars"]["src_file_contents"], BEFORE);
        assert_eq!(
            entry["prompt_vars"]["incidents"],
            json!([{ "message": "Use \"jakarta\"\nhere", "line_number": 1 }])
        );
    }
}

#[test]
fn an_empty_or_foreign_folder_is_refused() {
    let desk = Desk::new();
    desk.host("mkdir empty foreign; echo {} > foreign/params.json; echo a > foreign/input").ok();
    for folder in ["empty", "foreign"] {
        parse(&desk, folder, &[]).exits(2).complains("it has no trace of a fix");
    }
    parse(&desk, "missing", &[]).exits(2).complains("missing: No such file");
    desk.host("test ! -e logs.yaml").ok();
}
