//! What counts as the answer.

use examroom_leaks::Answer;
use proptest::prelude::*;

use crate::{AFTER, BEFORE, Task, is_hit};

const NOTICE: &str = "/*\n * Copyright 2031 The Ledger Authors and their many contributors\n *\n\
    * Licensed under the Example Terms, which allow any use at all of this file\n\
    * provided that whoever passes it on keeps this notice together with it.\n\
    * It comes as it is, and the authors give no warranty of any kind for it.\n */\n";

#[test]
fn a_copy_is_found_however_it_is_laid_out_or_quoted() {
    let task = Task::new();
    let scanner = task.scanner();
    let html = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;");
    let json =
        |text: &str| serde_json::to_string(text).unwrap().replace('<', "\\u003c").replace('&', "\\u0026");
    let disguises: [&dyn Fn(&str) -> String; 9] = [
        &str::to_owned,
        &|text| text.replace('\n', "\r\n").replace("    ", "\t"),
        &|text| text.split_whitespace().collect(),
        &|text| text.replace(' ', "\n   "),
        &|text| text.replace('"', "'").replace('\n', "\n# "),
        &|text| text.chars().flat_map(|c| [c, '\0']).collect(),
        &|text| format!("{}{text}{}", "filler ".repeat(20_000), "filler ".repeat(9)),
        &html,
        &|text| json(&json(&html(text))),
    ];
    for disguise in disguises {
        assert!(is_hit(&scanner, disguise(AFTER)), "{}", disguise(AFTER));
        assert!(!is_hit(&scanner, disguise(BEFORE)), "{}", disguise(BEFORE));
    }
    for (name, expected) in [("after", true), ("before", false)] {
        let encoded = String::from_utf8(task.sh(&format!("base64 -w 60 {name}"))).unwrap();
        assert_eq!(is_hit(&scanner, format!("{{\"name\":\"x\",\"content\":{}}}", json(&encoded))), expected);
    }
}

#[test]
fn a_one_line_fix_is_known_by_its_surroundings_also_in_a_diff_of_either_direction() {
    let after = BEFORE.replace("cents > minimum", "cents >= minimum");
    let task = Task::unsolved().patched("src/ledger.py", BEFORE, &after);
    let scanner = task.scanner();
    assert!(is_hit(&scanner, &after) && !is_hit(&scanner, BEFORE));
    assert!(!is_hit(&scanner, after.lines().find(|line| line.contains(">=")).unwrap()));
    for sides in ["a b", "b a"] {
        let diff = String::from_utf8(task.sh(&format!("git diff --no-index {sides} || true"))).unwrap();
        assert!(is_hit(&scanner, &diff) && is_hit(&scanner, serde_json::to_string(&diff).unwrap()), "{diff}");
    }
}

#[test]
fn a_solution_may_be_a_file_a_here_document_or_a_patch_in_a_script() {
    let patch = String::from_utf8(Task::new().sh("cat solution/fix.patch")).unwrap();
    let program = format!("path = 'src/ledger.py'\nold = '''{BEFORE}'''\nnew = '''{AFTER}'''\n");
    for (name, text) in [
        ("ledger.py", AFTER.to_owned()),
        ("files/other-name.txt", AFTER.to_owned()),
        ("solve.sh", format!("#!/bin/sh\ncat > /app/src/ledger.py << 'EOF'\n{AFTER}EOF\necho done\n")),
        ("solve.sh", format!("cd src\ncat <<-END | tee ledger.py\n{AFTER}\tEND\n")),
        ("solve.sh", format!("git apply - <<\"PATCH\"\n{patch}PATCH\n")),
        ("solve.sh", format!("python3 - <<PY\n{program}{}PY\n", "print('the fix was applied')\n".repeat(3))),
    ] {
        let scanner = Task::unsolved().file(&format!("solution/{name}"), &text).scanner();
        assert!(is_hit(&scanner, AFTER) && !is_hit(&scanner, BEFORE), "{text}");
    }
}

#[test]
fn hidden_tests_count_unless_the_base_has_them() {
    let task = Task::unsolved().file("tests/test_ledger.py", AFTER);
    assert!(is_hit(&task.scanner(), AFTER));
    assert!(task.file("base/examples/copy.py", AFTER).scanner().fingerprint().is_empty());
}

#[test]
fn boilerplate_makes_no_fingerprint() {
    let imports: String = ["Allocator", "Statement", "Currency", "Rounding", "Account"]
        .map(|name| format!("import test.example.ledger.internal.{name}Factory;\n"))
        .concat();
    let versioned =
        |version| BEFORE.replace("def allocate", &format!("__version__ = '{version}'\ndef allocate"));
    for (path, before, after) in [
        ("src/ledger.py", BEFORE.to_owned(), format!("{NOTICE}{BEFORE}")),
        ("src/ledger.py", BEFORE.to_owned(), format!("{imports}{BEFORE}")),
        ("src/ledger.py", versioned("1.4"), versioned("2.0")),
        ("mvnw", BEFORE.into(), AFTER.into()),
        ("web/package-lock.json", BEFORE.into(), AFTER.into()),
        (".github/workflows/build.yml", BEFORE.into(), AFTER.into()),
    ] {
        assert!(
            Task::unsolved().patched(path, &before, &after).scanner().fingerprint().is_empty(),
            "{after}"
        );
    }
    let code = NOTICE.replace("Copyright", "Written").replace("Licensed", "Made").replace("warranty", "word");
    let control = Task::unsolved().patched("src/ledger.py", BEFORE, &format!("{code}{BEFORE}"));
    assert!(!control.scanner().fingerprint().is_empty());
}

#[test]
fn a_build_file_matches_only_with_the_rest_of_that_file() {
    let pom = |names: &[&str]| {
        let dependency = |name| {
            format!(
                "<dependency>\n<groupId>test.{name}</groupId>\n<artifactId>{name}-api</artifactId>\n</dependency>\n"
            )
        };
        format!("<project>\n{}</project>\n", names.iter().map(dependency).collect::<String>())
    };
    let (own, added) =
        (["ledger", "invoice", "rounding", "currency", "statement"], ["binding", "activation"]);
    let after = pom(&[&own[..], &added].concat());
    let scanner = Task::unsolved().patched("pom.xml", &pom(&own), &after).scanner();
    assert!(is_hit(&scanner, after));
    assert!(!is_hit(&scanner, pom(&own)));
    assert!(!is_hit(&scanner, pom(&["weather", "statement", "binding", "activation"])));
}

#[test]
fn an_ignored_file_is_left_out() {
    let task = Task::new();
    for (ignored, expected) in
        [("src/ledger.py", false), ("src", false), ("fix.patch", false), ("dger.py", true)]
    {
        assert_eq!(
            is_hit(&task.scanner_of(Answer::ignoring(&[ignored.into()])), AFTER),
            expected,
            "{ignored}"
        );
    }
}

#[test]
fn where_a_text_is_cut_into_pieces_changes_nothing() {
    let task = Task::new();
    let scanner = task.scanner();
    let diff = String::from_utf8(task.sh("cat solution/fix.patch")).unwrap();
    let texts = [AFTER.into(), serde_json::to_vec(&diff).unwrap(), task.sh("printf '> '; base64 after")];
    proptest!(|(size in 1..200usize, noise in "[\\\\&@u#; \\n0-9a-z-]{0,300}")| {
        for text in &texts {
            let mut watch = scanner.watch();
            watch.feed(noise.replace("@@ -", "").as_bytes());
            prop_assert!(watch.found().is_none());
            watch.feed(b" . ");
            text.chunks(size).for_each(|piece| watch.feed(piece));
            prop_assert_eq!(watch.found(), Some("src/ledger.py in solution/fix.patch"));
        }
    });
}
