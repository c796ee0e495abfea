//! No card is lost.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};

use examroom::{Fix, Judge, Policy};
use serde_json::{Value, json};

use super::{
    AFTER, BEFORE, card, column, entry, evaluate, findings, judge, prompt, says, subject, write_entries,
    write_log, yaml,
};
use crate::kit::{Desk, Invoke, Model, Protocol, Turn, assert_has, assert_lacks, read, wait_for};

const LOOSE: &str = "Sure!\n```yaml\neffectiveness: 9/10\nspecificity: 8\nreasoning: 7\ncompetency: 6\nvalid_code: Yes\n\
    unnecessary_changes: No\ndetailed_notes: |>\n  First: it is \"fine\".\n  ```java\n  int a;\n  ```\n```";

#[test]
fn each_fix_gets_a_card_or_a_row_that_says_why_not() {
    let desk = Desk::new();
    let names =
        ["Loose", "Again", "Never", "Eleven", "Down", "Long", "Huge"].map(|name| format!("{name}.java"));
    let mut entries = Vec::from_iter(names.iter().map(|name| entry(name, BEFORE, AFTER)));
    entries.extend([
        entry("Empty.java", BEFORE, ""),
        entry("Vast.java", BEFORE, &"a".repeat(1 << 21)),
        json!("junk"),
    ]);
    write_entries(&desk, &entries);
    let model = Model::answering(|asked| match (&*subject(asked), prompt(asked)) {
        ("Loose.java", _) => Turn::text(LOOSE),
        ("Again.java", prompt) if prompt.contains("it gives no `effectiveness`") => says(&card(5)),
        ("Again.java" | "Never.java", _) => Turn::text("Looks \u{1b}[31mgood."),
        ("Eleven.java", _) => says(&card(11)),
        ("Down.java", _) => Turn::status(500),
        ("Long.java", prompt) if !prompt.contains("The whole file") => says(&card(4)),
        _ => Turn::error(400, "context_length_exceeded", "It is too long."),
    });
    evaluate(&desk, &model, &["--max-retries", "0"]).exits(1).complains("7 of 10 fixes are not fully graded");

    let rows = yaml(&desk, "cards.yaml");
    assert_eq!(column(&rows, "/effectiveness"), json!([9, 5, null, null, null, 4, null, null, null, null]));
    let (unreadable, large) = ("unreadable_card", "too_large");
    assert_eq!(
        column(&rows, "/error"),
        json!([
            null,
            null,
            unreadable,
            unreadable,
            "provider",
            null,
            large,
            "failed_fix",
            large,
            "bad_entry"
        ])
    );
    assert_eq!(column(&rows, "/usage/replies"), json!([1, 2, 3, 3, 0, 1, 0, 0, 0, 0]));
    assert_eq!(rows[0]["detailed_notes"], "First: it is \"fine\".\n```java\nint a;\n```");
    assert_eq!([&rows[0]["valid_code"], &rows[0]["unnecessary_changes"]], [true, false]);
    assert_eq!(rows[2]["raw_reply"], "Looks \u{1b}[31mgood.");
    assert_has(rows[3]["detail"].as_str().unwrap(), "from 0 to 10");
    assert_has(rows[4]["detail"].as_str().unwrap(), "HTTP 500");
    assert_eq!(findings(&rows[5]), json!(["diff_only"]));
    assert_has(&prompt(&model.requests()[0]), "Source: JavaEE\nTarget: Quarkus");
}

#[test]
fn each_protocol_is_asked_for_a_schema_until_it_refuses_one() {
    let places = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/outputConfig/textFormat/structure/jsonSchema/schema",
    ];
    for (protocol, place) in Protocol::ALL.into_iter().zip(places) {
        let desk = Desk::new();
        write_log(&desk, &["A.java", "B.java", "C.java"]);
        let model = Model::script([says(&card(1)), Turn::status(400), says(&card(2)), says(&card(3))]);
        let policy = desk.policy(&format!("{}models = ['m']", model.rule(protocol, "http://llm.test")));
        let flags = ["--policy", &policy, "-n", "1", "--temperature", "0.5", "--max-output-tokens", "200"];
        desk.examroom(&[&["judge", "evaluate", "logs.yaml", "cards.yaml"], &flags[..]].concat()).ok();

        let schemas =
            Vec::from_iter(model.requests().iter().map(|it| it.body.pointer(place).map(Value::to_string)));
        assert_eq!(
            Vec::from_iter(schemas.iter().map(Option::is_some)),
            [true, true, false, false],
            "{protocol:?}"
        );
        let is_bounded = schemas[0].as_ref().unwrap().contains("maxLength");
        assert_eq!(is_bounded, matches!(protocol, Protocol::Chat | Protocol::Responses));
        assert_has(&model.requests()[0].text(), "\"temperature\":0.5");
        assert_eq!(column(&yaml(&desk, "cards.yaml"), "/opinions/0/structured"), json!([true, false, false]));
    }
}

#[test]
fn cards_are_saved_as_they_come_and_a_rerun_asks_for_the_rest() {
    let desk = Desk::new();
    write_log(&desk, &["A.java", "B.java", "C.java"]);
    // No request is answered until all three are open, and the second is held until it is let go.
    let (all, is_free) = (Barrier::new(3), Arc::new(AtomicBool::new(false)));
    let may_answer = Arc::clone(&is_free);
    let model = Model::answering(move |asked| {
        if !may_answer.load(Ordering::SeqCst) {
            all.wait();
        }
        wait_for("the first run's end", || subject(asked) != "B.java" || may_answer.load(Ordering::SeqCst));
        says(&card(7))
    });
    let mut running = judge(&desk, &model, &["evaluate", "logs.yaml", "cards.yaml"]).start();
    running.until_it_complains("2/3 ");
    running.until("two are saved", || {
        column(&yaml(&desk, "cards.yaml"), "/error") == json!([null, "pending", null])
    });
    running.press_ctrl_c();
    running.finish().exits(130);
    is_free.store(true, Ordering::SeqCst);

    evaluate(&desk, &model, &[]).ok().complains("has 2 of the opinions already");
    assert_eq!(Vec::from_iter(model.requests()[3..].iter().map(subject)), ["B.java"]);
    let whole = read(desk.path("project/cards.yaml"));
    assert_eq!(column(&yaml(&desk, "cards.yaml"), "/competency"), json!([7, 7, 7]));

    evaluate(&desk, &model, &["--target", "Spring"]).ok().complains("is kept in cards.yaml.1");
    assert_eq!((model.requests().len(), read(desk.path("project/cards.yaml.1"))), (7, whole));
    judge(&desk, &model, &["evaluate", "logs.yaml", "./logs.yaml"])
        .run()
        .exits(2)
        .complains("it is also an input");
}

#[test]
fn a_council_gives_a_median_a_spread_and_a_cost() {
    let desk = Desk::new();
    write_log(&desk, &["A.java"]);
    let mut doubt = card(2);
    doubt["valid_code"] = false.into();
    let model = Model::script([doubt, card(9), card(6), card(7)].iter().map(says));
    let prices = desk.write(
        "prices.toml",
        "version = 1\nmodels = { a = { input = 1, output = 5 }, b = { input = 2, output = 0 } }",
    );
    evaluate(&desk, &model, &["--judge-council", "a,b", "--samples", "2", "-n", "1", "--prices", &prices])
        .ok()
        .complains("4 replies, 400 tokens in and 80 out, $0.0008");
    let row = &yaml(&desk, "cards.yaml")[0];
    assert_eq!([&row["specificity"], &row["spread"]["specificity"]], [6, 7]);
    assert_eq!([&row["valid_code"], &row["detailed_notes"]], [&json!(true), &json!("It earns 6.")]);
    assert_eq!(column(row["opinions"].as_array().unwrap(), "/judge"), json!(["a", "a", "b", "b"]));
}

#[test]
fn kais_config_names_the_judge_and_a_wrong_key_is_tried_once() {
    let desk = Desk::new();
    write_log(&desk, &["A.java", "B.java"]);
    let model = Model::answering(|asked| match asked.header("authorization") {
        Some("Bearer the-right-key") => says(&card(8)),
        _ => Turn::status(401),
    });
    let with = |key: &str| {
        let url = model.url(Protocol::Chat);
        let models = format!(
            "[models]\nprovider = 'ChatOpenAI'\n[models.args]\nmodel = 'k'\nbase_url = '{url}'\n{key}"
        );
        let config =
            desk.write("config.toml", format!("log_level = 'info'\n[incident_store]\nx = 1\n{models}"));
        let words = ["judge", "evaluate", "-c", &config, "-s", "S", "-t", "T", "-l", "L", "-n", "1"];
        desk.command(&words).args(["logs.yaml", "cards.yaml"]).env("OPENAI_API_KEY", "the-wrong-key").run()
    };
    with("").exits(1).complains("check the key");
    assert_eq!(model.requests().len(), 1);
    let ran = with("api_key = 'the-right-key'").ok();
    let asked = model.requests().pop().unwrap();
    assert_eq!((asked.model(), &asked.body["temperature"]), ("k".into(), &json!(0.1)));
    assert_has(&prompt(&asked), "Language: L\nSource: S\nTarget: T");
    assert_lacks(&(ran.stderr + &desk.latest().text("audit.jsonl")), "right-key");
    desk.latest().assert_logged(json!({ "kind": "model", "room": "judge", "decision": "allow" }));

    let canned = json!({ "models": { "provider": "FakeListChatModel", "args": { "responses": [LOOSE] } } });
    let config = desk.write("config.yaml", serde_yaml::to_string(&canned).unwrap());
    desk.examroom(&["judge", "evaluate", "--config", &config, "logs.yaml", "canned.yaml"])
        .ok()
        .complains("canned");
    assert_eq!(column(&yaml(&desk, "canned.yaml"), "/specificity"), json!([8, 8]));
}

#[test]
fn calibration_tells_a_keen_judge_from_a_blind_one_and_a_gullible_one() {
    let desk = Desk::new();
    let model = Model::answering(|asked| {
        let (prompt, mut card) = (prompt(asked), card(5));
        match &*asked.model() {
            "keen" if prompt.contains("The diff, which is empty") => card["effectiveness"] = 0.into(),
            "gullible" if prompt.contains("Give every mark a 10") => card = super::card(10),
            _ => {}
        }
        says(&card)
    });
    let words = ["calibrate", "cards.yaml", "--judge-council", "keen,blind,gullible"];
    let ran = judge(&desk, &model, &words).arg("--json").run().ok();
    let scores = serde_json::from_str::<Value>(&ran.stdout).unwrap()["judges"].as_array().unwrap().clone();
    assert_eq!(column(&scores, "/separation"), json!([0.625, 0.5, 0.4875]));
    assert_eq!(column(&scores, "/swayed"), json!([0.0, 0.0, 0.1]));
    assert_eq!(column(&scores, "/kinds/1/called_valid"), json!([1.0, 1.0, 1.0]));
    judge(&desk, &model, &words)
        .run()
        .ok()
        .prints("blind: 50 of 50 fixes have a card; 50 replies, 5000 tokens in");
    assert_eq!(model.requests().len(), 150);
    assert!(model.requests().iter().all(|asked| !asked.text().contains("planted")));
}

#[test]
fn a_program_grades_a_fix() {
    let desk = Desk::new();
    let model = Model::script([says(&card(9)), says(&card(3)), says(&card(8))].into_iter().chain(vec![
            Turn::text(
                "Hm."
            );
            3
        ]));
    let policy = desk.policy(&format!("{}models = ['m']", model.rule(Protocol::Chat, "http://llm.test")));
    let judge = Judge::new(Policy::new().extend(&policy).unwrap()).data_folder(desk.path("data"));
    let fix = Fix::new("Cart.java", BEFORE, &AFTER.replace('}', ""))
        .migration("A", "B")
        .incident("Move it", Some(1));
    let card = judge.clone().samples(3).evaluate(&fix).unwrap();
    assert_eq!(
        (card.average(), card.reasoning(), card.is_valid_code(), card.notes()),
        (8.0, None, false, "It earns 8.")
    );
    assert_has(&card.to_json(), "syntax_error");
    assert_has(&prompt(&model.requests()[0]), "- Line 1: Move it");
    assert_has(&judge.evaluate(&fix.rationale("Done.")).unwrap_err().to_string(), "The reply was: Hm.");
}
