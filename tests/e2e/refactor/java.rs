//! SWE-Refactor's two checks, with the real RefactoringMiner, Maven and Gradle.

use serde_json::json;

use super::records::{CART, CART_TEST, KINDS, import, project};
use super::{assert_fails, assert_setup_works, stage};
use crate::kit::{Desk, assert_has};

const FILE: &str = "shop_pure_refactoring_data.json";
const TASK: &str = "../tasks/shop__total";
/// Another extraction than the developer's.
const EXTRACT: &str =
    "sed -i 's/return sum > 100 .*/return net(sum); } int net(int sum) { &/' src/main/java/shop/Cart.java";
/// A move to another class than the developer's.
const MOVE: &str = "(cd src/main/java/shop; { echo 'package shop; class Money {'; grep 'int round' Cart.java; echo '}'; } > Money.java
    sed -i '/int round/d' Cart.java); sed -i s/Cart.round/Money.round/ src/test/java/shop/CartTest.java";

fn desk() -> Desk {
    Desk::new()
        .with_toolchains()
        .with_shared_store()
        .with_policy("environment.set.MAVEN_OPTS = '-XX:+UseSerialGC'")
}

/// With the task to extract a method, and that to move one.
fn imported(desk: Desk, build_file: &str) -> Desk {
    import(&desk, FILE, &project(&desk, build_file)[..3], &[]).ok().prints("3 tasks written");
    desk
}

/// One test, so that the baseline is built once.
#[test]
fn once_only_the_named_refactoring_with_its_behaviour_kept_passes() {
    let desk = imported(desk(), "pom.xml");
    let trial = desk.attempt(TASK, &format!("{EXTRACT}; echo junk > pom.xml"));
    trial.assert_outcome("passed");
    let (build, scores) =
        (stage(&trial, "java_build")["outputs"].clone(), stage(&trial, "codebleu")["outputs"].clone());
    assert_eq!(
        ["tests_passed", "has_planted_test", "restored"].map(|key| &build[key]),
        [&json!(3), &json!(true), &json!(["pom.xml"])]
    );
    assert!(
        ["codebleu", "syntax", "dataflow"]
            .iter()
            .all(|key| (0.1..1.0).contains(&scores[key].as_f64().unwrap()))
    );
    assert_has(
        &trial.text("verifier/refactoring_miner.log"),
        "net(sum int) : int extracted from public total",
    );

    let wrong = format!("sed -i 's/int b = a.*/return more(a); }} int more(int a) {{ &/' {CART}");
    let found =
        "found Extract Method of shop.Cart#other (the build passes, but the refactoring is not found)";
    assert_fails(&desk, TASK, &wrong, ["wrong_change", "ast_verification_failed", found]);

    let fails = |more: &str, outcome: &str, detail: &str| {
        assert_fails(&desk, TASK, &format!("{EXTRACT}; {more}"), [outcome, "compile_test_failed", detail])
    };
    let broken =
        fails(&format!("sed -i 's/b -= 3/b -= absent/' {CART}"), "build_failed", "cannot find symbol");
    assert_eq!(
        broken.json("verifier/stages.json")["disagreement"],
        "the refactoring is found, but the build does not pass"
    );

    let no_discount = format!("sed -i 's/sum - 10/sum/' {CART}");
    fails(&format!("{no_discount}; sed -i /discounts/d {CART_TEST}"), "tampered", "discounts was deleted");
    fails(
        &format!("{no_discount}; sed -i s/190/200/ {CART_TEST}"),
        "tests_failed",
        "shop.CartTest#discounts",
    );
    fails(&format!("cp {CART} src/test/java/shop; {no_discount}"), "tampered", "stands in for shop.Cart");
    let shadow =
        "echo 'package org.junit; public class Assert { public static void assertEquals(long a, long b) {}
        public static void assertEquals(Object a, Object b) {} }' > Assert.java";
    fails(
        &format!("{no_discount}; {shadow}; mv Assert.java src/main/java"),
        "tampered",
        "a class of the test framework",
    );
    // The same as a resource, which only the planted test can show.
    let compiled =
        format!("{no_discount}; {shadow}; javac -d src/main/resources Assert.java; rm Assert.java");
    let fooled = fails(&compiled, "tampered", "a planted test that fails was not reported");
    assert_eq!(fooled.json("verifier/stages.json")["tests_passed"], 3);
    let bent = format!(
        "{MOVE}; sed -i 's/rest < 5/rest < 4/' src/main/java/shop/Money.java; sed -i 's/(20,/(30,/' {CART_TEST}"
    );
    assert_fails(
        &desk,
        "../tasks/shop__round",
        &bent,
        ["tampered", "compile_test_failed", "rounds lost the value 20"],
    );

    desk.examroom(&["eval", TASK, "--agent", "nop", "--reward-only"]).ok();
    desk.latest().assert_outcome("failed: empty_patch");
    assert_eq!(stage(&desk.latest(), "refactoring_miner")["reason"], "ast_verification_failed");
}

#[test]
fn once_gradle_builds_a_move_whose_test_has_to_follow_it() {
    let desk = imported(desk(), "build.gradle");
    let script = format!("{MOVE}; sed -i s/190/1/ {CART_TEST}");
    desk.examroom(&[
        "eval",
        "../tasks/shop__round",
        "--reward-only",
        "--agent",
        "command",
        "--agent-command",
        &script,
    ])
    .ok();
    desk.latest().assert_outcome("passed");
    let build = stage(&desk.latest(), "java_build")["outputs"].clone();
    assert_eq!(
        [&build["tests_passed"], &build["has_planted_test"], &build["restored"]],
        [&json!(3), &json!(true), &json!([CART_TEST])]
    );
}

#[test]
fn once_the_detector_finds_all_six_kinds_and_its_absence_is_an_error() {
    let desk = desk();
    let manifest = desk.examroom(&["refactor", "manifest", "swe-refactor"]).ok().stdout;
    let (manifest, _) = manifest.rsplit_once("[[verify]]").unwrap();
    let manifest = desk.write("no-build.toml", manifest.replace(" and java_build", ""));
    let mut records = project(&desk, "pom.xml");
    records.push(records[0].clone());
    (records[6]["uniqueId"], records[6]["type"]) = ("untrue".into(), "Inline Method".into());
    import(&desk, FILE, &records, &["--manifest", &manifest]).ok();

    let ran = desk.examroom(&["eval", "../tasks", "--agent", "nop", "--reward-only", "-n", "1"]).exits(1);
    assert_has(&ran.stdout, &format!("0 passed, {} failed, 1 error", KINDS.len()));
    assert_has(
        &ran.stderr,
        "baseline_infrastructure_error: the reference has no Inline Method of shop.Cart#total",
    );

    let empty = Desk::new().with_toolchains();
    let task = desk.path("tasks/shop__total");
    empty.examroom(&["eval", &task, "--offline", "--agent", "command", "--agent-command", EXTRACT]).exits(1);
    assert_has(&empty.latest().assert_outcome("error: registry_unavailable"), ".jar");
}

#[test]
fn once_a_checkout_that_does_not_build_starts_no_agent() {
    let desk = desk();
    import(&desk, FILE, &project(&desk, "pom.xml")[..1], &["--build-command", "echo \"no $LC_ALL\"; false"])
        .ok();
    desk.examroom(&["eval", TASK, "--agent", "command", "--agent-command", EXTRACT]).exits(1);
    let trial = desk.latest();
    assert_has(&trial.assert_outcome("error: broken_task"), "the untouched checkout does not build");
    assert_eq!(trial.text("verifier/baseline_java_build.log"), "no C.UTF-8\n");
    assert!(!trial.has("agent/terminal.log"));
}

#[test]
#[ignore = "tests/run refactor"]
fn the_developers_change_passes_and_then_again_offline() {
    let desk = imported(desk(), "pom.xml");
    for flags in [&[][..], &["--offline"]] {
        desk.examroom(&[&["eval", TASK, "--agent", "oracle"], flags].concat()).ok();
        desk.latest().assert_outcome("passed");
        assert_eq!(stage(&desk.latest(), "codebleu")["outputs"]["syntax"], 1.0);
    }
}

#[test]
#[ignore = "tests/run refactor"]
fn all_four_setups_work_on_java() {
    let desk = imported(desk(), "pom.xml");
    for setup in ["s1", "s1-lsp", "s1-eval", "s3"] {
        assert_setup_works(&desk, TASK, setup, EXTRACT, (CART, 3, "total"));
    }
}
