//! `judge report`.

use serde_json::{Value, json};

use super::{card, column};
use crate::kit::{Desk, assert_has, assert_lacks, read};

/// As Kai Evaluator writes them.
const CARDS: &str = "\
- {competency: 8, detailed_notes: Imports fixed; one log line reworded for no reason., effectiveness: 9,
   filename: src/main/java/demo/Cart.java, reasoning: 7, specificity: 9, unnecessary_changes: true, valid_code: true}
- {competency: 10, detailed_notes: It should compile., effectiveness: 10, filename: 'a, \"b\".java', reasoning: 10,
   specificity: 10, unnecessary_changes: false, valid_code: false}
- {competency: 0, detailed_notes: '', effectiveness: 1, filename: my file.xml, reasoning: 0, specificity: 1,
   unnecessary_changes: false, valid_code: true}
";

fn report(desk: &Desk, name: &str, status: i32) -> String {
    desk.examroom(&["judge", "report", "cards.yaml", name]).exits(status);
    read(desk.path(&format!("project/{name}")))
}

#[test]
fn clean_cards_give_kai_evaluators_csv_byte_for_byte() {
    let desk = Desk::new();
    desk.write("project/cards.yaml", CARDS);
    assert_eq!(
        report(&desk, "summary.csv", 0),
        "File,Effectiveness,Specificity,Reasoning,Competency,Valid Code,Unnecessary Changes,Average Score\r\n\
         src/main/java/demo/Cart.java,9,9,7,8,True,True,8.25\r\n\
         \"a, \"\"b\"\".java\",10,10,10,10,False,False,10.0\r\n\
         my file.xml,1,1,0,0,True,False,0.5\r\n"
    );
    let printed = desk.examroom(&["judge", "report", "cards.yaml", "-", "json"]).ok().stdout;
    assert_eq!(printed, report(&desk, "summary.json", 0));
    let json: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!([&json["averageScore"], &json["averageCompetency"]], [6.3, 6.0]);
    assert_eq!(
        column(json["data"].as_array().unwrap(), "/findings/0/kind"),
        json!([null, "contradiction", null])
    );
}

#[test]
fn a_bad_card_is_a_named_row_and_hostile_text_stays_text() {
    let (desk, mut hostile) = (Desk::new(), card(5));
    hostile["filename"] = "=cmd();+1\u{1b}[2J<img src=x>".into();
    hostile["detailed_notes"] = "</pre><script>alert(1)</script>".into();
    desk.write("project/cards.yaml", json!([hostile, card(11)]).to_string());
    let csv = report(&desk, "summary.csv", 1);
    assert_has(&csv, "\r\n'=cmd();'+1\\u{1b}[2J<img src=x>,5,5,5,5,True,False,5.0,\r\n");
    assert_has(
        &csv,
        "\r\n(card 2),,,,,,,,unreadable_card: its `effectiveness` is not a whole number from 0 to 10\r\n",
    );
    let page = report(&desk, "summary.html", 1);
    assert_has(&page, "&lt;script&gt;alert(1)");
    ["<script", "<img", "\u{1b}"].into_iter().for_each(|part| assert_lacks(&page, part));
    assert_has(&report(&desk, "summary.json", 1), "<script>");

    for (text, why) in [
        ("", "not a list of cards"),
        ("- a: 1", "not a list of cards"),
        ("- {opinions: [], format_version: 2}", "upgrade"),
    ] {
        desk.write("project/cards.yaml", text);
        desk.examroom(&["judge", "report", "cards.yaml", "-"]).exits(2).complains(why);
    }
}
