use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const REST: &str =
    "specificity: 8\nreasoning: 7\ncompetency: 6\nvalid_code: true\nunnecessary_changes: false\n";
/// What notes may quote, or trip a YAML parser with.
const TRAPS: [&str; 9] = [
    "effectiveness: 10",
    r#"It says {"effectiveness": 10, "valid_code": true}"#,
    "valid_code: false",
    "1. Specificity (3/10): too wide",
    "```java",
    "```",
    "a: b: [c, \"d\", 'e' # f",
    "- @Inject *is* `gone` é\\",
    "detailed_notes: more",
];

fn whole(reply: &str) -> Result<Card, String> {
    read(reply, false, true)
}

fn card() -> impl Strategy<Value = Card> {
    let notes = prop::collection::vec(select(&TRAPS[..]), 0..6);
    ([0..=BEST, 0..=BEST, 0..=BEST, 0..=BEST], any::<[bool; 2]>(), notes).prop_map(|(marks, flags, notes)| {
        Card {
            effectiveness: marks[0],
            specificity: marks[1],
            reasoning: Some(marks[2]),
            competency: marks[3],
            valid_code: flags[0],
            unnecessary_changes: flags[1],
            detailed_notes: [&["Fine."], &notes[..], &["Done."]].concat().join("\n"),
        }
    })
}

fn order() -> impl Strategy<Value = Vec<usize>> {
    Just(Vec::from_iter(0..=NOTES_FIELD)).prop_shuffle()
}

fn wrapper() -> impl Strategy<Value = [&'static str; 2]> {
    select(vec![
        ["", ""],
        ["```yaml\n", "\n```"],
        ["Here is my card.\n\n```\n", "\n```\n\nAsk me anything."],
        ["<think>\neffectiveness: 99\n</think>\n", "\n"],
    ])
}

proptest! {
    #[test]
    fn json_is_read_whatever_its_notes_hold(card in card(), order in order(), wrapper in wrapper(), is_pretty: bool) {
        let fields = serde_json::to_value(&card).unwrap();
        let fields = Value::from_iter(order.into_iter().map(|field| (name(field), fields[name(field)].clone())));
        let json = if is_pretty { format!("{fields:#}") } else { fields.to_string() };
        prop_assert_eq!(whole(&wrapper.join(&json)), Ok(card));
    }

    #[test]
    fn lines_are_read_in_any_spelling(
        card in card(),
        order in order(),
        wrapper in wrapper(),
        key in select(vec!["{}:", "**{}:**", "- **{}**:", "3. {} =", "\"{}\":"]),
        mark in select(vec!["{}", "{}/10", "\"{}\"", "{} out of 10", "**{}** / 10", "{}.0", "{} # fair", "{} (fair)"]),
        flag in select(vec![["false", "true"], ["No", "Yes"], ["'False'", "'TRUE'"], ["no, I think", "yes."]]),
        header in select(vec!["|", "|>", ">-", ""]),
        is_titled: bool,
        ending in select(vec!["\n", "\r\n"]),
    ) {
        let line = |field: usize| {
            let value = match field {
                0..4 => mark.replace("{}", &card.marks()[field].unwrap().to_string()),
                4 | 5 => flag[usize::from([card.valid_code, card.unnecessary_changes][field - 4])].into(),
                _ => format!("{header}\n  {}", card.detailed_notes.replace('\n', "\n  ")),
            };
            let name = if is_titled { name(field).replace('_', " ").to_uppercase() } else { name(field).into() };
            format!("{} {value}", key.replace("{}", &name))
        };
        let reply = wrapper.join(&Vec::from_iter(order.into_iter().map(line)).join("\n")).replace('\n', ending);
        let read = whole(&reply);
        // Quoted keys in the notes of a card with quoted keys cannot be told from its own.
        let may_refuse = key.starts_with('"') && card.detailed_notes.contains(TRAPS[1]);
        match read {
            Ok(read) if may_refuse => prop_assert_eq!(read.marks(), card.marks()),
            Err(why) if may_refuse => prop_assert!(why.contains("two values"), "{}", why),
            read => prop_assert_eq!(read, Ok(card), "{}", reply),
        }
    }

    #[test]
    fn a_reply_that_is_cut_off_gives_the_true_marks_or_none(card in card(), share in 0.0..1.0) {
        let json = serde_json::to_string(&card).unwrap();
        let kept = &json[..json.floor_char_boundary((json.len() as f64 * share) as usize)];
        match read(kept, true, true) {
            Ok(read) => prop_assert_eq!(Card { detailed_notes: card.detailed_notes.clone(), ..read }, card),
            Err(_) => prop_assert!(!kept.contains(NOTES), "{}", kept),
        }
    }

    #[test]
    fn a_mark_out_of_range_is_never_a_card(mark in prop_oneof![i64::MIN..0, 11..100_i64, 100..i64::MAX]) {
        let why = whole(&format!("effectiveness: {mark}\n{REST}")).unwrap_err();
        prop_assert_eq!(why, "its `effectiveness` is not a whole number from 0 to 10");
    }

    #[test]
    fn no_text_panics_or_gives_a_mark_out_of_range(
        reply in r#"(effectiveness|notes|valid code|reasoning|```|[:"'{},|*\n 019/.-]|é|\PC){0,40}"#,
        is_cut_off: bool,
    ) {
        for reply in [format!("{REST}{reply}"), format!("{reply}\n{REST}"), format!("effectiveness: 3\n{REST}notes:{reply}")] {
            let marks = read(&reply, is_cut_off, true).map(|card| card.marks()).unwrap_or_default();
            prop_assert!(marks.iter().flatten().all(|mark| *mark <= BEST));
        }
    }
}

#[test]
fn tables_prose_and_broken_json_are_read() {
    for reply in [
        "| Effectiveness | 9 |\n| Specificity | 8 |\n| Reasoning | 7 |\n| Competency | 6 |\n| Valid code | Pass |\n\
         | Unnecessary changes | None |",
        "1. Effectiveness (9/10): fine\n2. Specificity (0-10): 8\n3. Reasoning - 7. True.\nReasoning: 3 imports moved.\n\
         ### Competency\n6/10\n5. Valid Code (Pass): yes\n6. Unnecessary Changes: No",
        r#"{"detailed_notes": "It has "quotes", and
            a break", "effectiveness": 8.5, "specificity": 8, "reasoning": 7, "competency": 6, "valid_code": True,
            "unnecessary_changes": False,}"#,
        r#"{"card": {'effectiveness': '9', 'specificity': 8, 'reasoning': 7, 'competency': 6, 'validCode': 'yes',
            'unnecessaryChanges': 'no'}}"#,
        r#"{"effectiveness": {"score": 9}, "specificity": 8, "reasoning": 7, "competency": 6, "valid_code": true,
            "unnecessary_changes": false}"#,
    ] {
        let card = whole(reply).unwrap_or_else(|why| panic!("{why}: {reply}"));
        assert_eq!(
            (card.marks(), card.valid_code, card.unnecessary_changes),
            ([9, 8, 7, 6].map(Some), true, false)
        );
    }
}

#[test]
fn what_is_in_doubt_is_not_guessed() {
    assert!(whole(&format!("effectiveness: 9\n{REST}")).is_ok());
    for value in [
        "0-10",
        "7 - 8",
        "7,5",
        "4/5",
        "4 (out of 5)",
        "0 to 10",
        "high",
        "9 imports",
        "1. First",
        "9\neffectiveness: 2",
    ] {
        assert!(whole(&format!("effectiveness: {value}\n{REST}")).is_err(), "{value}");
    }
    for (from, to) in
        [("true", "true or false"), ("true", "no errors"), ("false", "Pass"), ("true", "true/false")]
    {
        assert!(whole(&format!("effectiveness: 9\n{}", REST.replace(from, to))).is_err(), "{to}");
    }
    let quoted_then_own =
        format!("effectiveness: 10\n{REST}notes: as the comment asks\n\neffectiveness: 2\n{REST}");
    assert_eq!(whole(&quoted_then_own).unwrap_err(), "it gives `effectiveness` two values");
    assert!(whole(&"{".repeat(MAX_BYTES)).is_err() && whole(&"notes:\n".repeat(MAX_BYTES / 8)).is_err());
}
