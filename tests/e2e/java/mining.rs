//! The miner from a dataset to a task that is proven, with real builds.

use std::fs;

use serde_json::{Value, json};

use super::{RETARGET, attempt, desk, pom, row};
use crate::kit::{Desk, Invoke, assert_has, assert_lacks, names, read};

const SOURCES: [(&str, &str); 2] = [
    (
        "main/java/Hex.java",
        "class Hex {\n  static String of(byte it) { return javax.xml.bind.DatatypeConverter.printHexBinary(new byte[] {it}); }\n}\n",
    ),
    (
        "test/java/HexTest.java",
        r#"import static org.junit.Assert.*;
public class HexTest {
    @org.junit.Test public void digits() { assertEquals("01", Hex.of((byte) 1)); }
    @org.junit.Test public void moody() { assertFalse(new java.io.File(System.getenv("AIDS"), "bad-day").exists()); }
}"#,
    ),
];
const DROP_JAXB: &str = r#"sed -i 's/javax.*;/String.format("%02X", it);/' src/main/java/Hex.java"#;

/// A desk with the repository `acme/hex`, whose history goes on with `then`.
fn forge(inside_pom: &str, then: &str) -> Desk {
    let desk = desk();
    desk.write("forge/acme/hex/pom.xml", pom(inside_pom));
    SOURCES.iter().for_each(|(path, source)| drop(desk.write(&format!("forge/acme/hex/src/{path}"), source)));
    desk.host(&format!(
        "cd ../forge/acme/hex; git init -q; git add .; git commit -qm base
         printf 'repo,base_commit,num_test_cases\\nacme/hex,%s,2\\n' $(git rev-parse HEAD) > ../../../project/dataset.csv
         {then}; git add .; git commit -qm later"
    ))
    .ok();
    desk
}

fn all<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    let usual = [
        "java",
        "build-tasks",
        "all",
        "--dataset",
        "dataset.csv",
        "--git-base",
        "../forge",
        "--versions",
        "../versions.json",
    ];
    [&usual[..], flags].concat()
}

#[test]
fn the_least_part_of_a_range_becomes_a_task_with_its_flaky_test_set_aside() {
    let old = "<dependency><groupId>org.hamcrest</groupId><artifactId>hamcrest-core</artifactId><version>1.3</version></dependency>";
    let unrelated = "seq 200 > NEWS; echo 'class Feature { Object it = new Long(1); }' > src/main/java/Feature.java; sed -i 's|<profiles>|<name>x</name>&|' pom.xml";
    let desk = forge(
        &format!("<dependencyManagement><dependencies>{old}</dependencies></dependencyManagement>"),
        &format!("{RETARGET}; {DROP_JAXB}; {unrelated}"),
    );
    let mut miner = desk.command(&all(&["--runs", "2"])).start();
    let has_log = |name: &str| {
        fs::exists(desk.path(&format!("home/.local/state/examroom/latest/verifier/acme__hex/{name}")))
            .unwrap()
    };
    miner.until("the base is built again", || has_log("base/build-2.log"));
    let bad_day = desk.write("aids/bad-day", "");
    miner.until("that is over", || has_log("base/inspection.log"));
    fs::remove_file(&bad_day).unwrap();
    miner.finish().ok().complains("set aside as flaky: HexTest#moody").prints("acme/hex: ");

    let found = row(&desk, "acme/hex");
    let fields = ["stage", "dropped", "flaky", "whole_range"].map(|name| &found[name]);
    let dropped = ["NEWS", "pom.xml (1 of 2 hunks)", "src/main/java/Feature.java"];
    assert_eq!(json!(fields), json!(["validated", dropped, ["HexTest#moody"], "passes"]));
    assert!(
        found["other_share"].as_f64() > Some(0.9)
            && found["validate_golden"]["coverage"].as_f64() > Some(0.0)
    );
    assert_has(&read(desk.path("project/tasks/acme__hex/instruction.md")), "at most 1 uses");
    let fix = read(desk.path("project/tasks/acme__hex/solution/fix.patch"));
    assert_has(&fix, "%02X");
    assert_lacks(&fix, "<name>");

    desk.examroom(&["eval", "--tasks-dir", "tasks", "--repos", "acme/hex", "--agent-type", "oracle"]).ok();
    let oracle = desk.latest();
    let rewards = json!({ "reward": 1.0, "minimal": 1.0, "maximal": 1.0, "weighted_score": 1.0 });
    assert_eq!(oracle.result()["verifier_result"]["rewards"], rewards);
    assert_has(&oracle.text("verifier/ctrf.json"), "the last results give 2, and the dataset 2");
    assert_eq!(oracle.result()["rooms"].as_array().unwrap().len(), 5, "the base is not built in a trial");

    // The old Hamcrest comes through JUnit, where r5 does not look.
    let file = "project/tasks/acme__hex/tests/migration.json";
    let mut requirements: Value = serde_json::from_str(&read(desk.path(file))).unwrap();
    requirements["gates"]["needs_latest"] = true.into();
    desk.write(file, requirements.to_string());
    desk.write("aids/bad-day", "");
    let trial = attempt(&desk, "tasks", &format!("{RETARGET}; {DROP_JAXB}"));
    assert_has(&trial.assert_outcome("failed: outdated_dependency"), "hamcrest-core is at 1.3");
}

#[test]
fn a_row_with_no_reference_is_a_task_only_as_unproven() {
    let desk = forge("", "echo > NEWS");
    desk.examroom(&all(&[])).ok().prints("tip still on Java 8");
    assert_eq!(names(desk.path("project/tasks")), [""; 0]);

    desk.examroom(&all(&["--unproven", "--runs", "1", "--no-mutation"])).ok().prints("Unproven");
    assert_has(row(&desk, "acme/hex")["no_reference"].as_str().unwrap(), "tip still on Java 8");
    assert_has(&read(desk.path("project/tasks/acme__hex/task.toml")), "proven = false");
    desk.examroom(&["eval", "tasks", "--agent", "oracle"]).exits(2).complains("the oracle needs");
    attempt(&desk, "tasks", &format!("{RETARGET}; {DROP_JAXB}")).assert_outcome("passed");
}

#[test]
fn a_base_that_needs_another_repository_is_rejected_with_the_rule_on_offer() {
    let inside = "<repositories><repository><id>own</id><url>https://maven.acme.test/all</url></repository></repositories>
        <parent><groupId>test.acme</groupId><artifactId>top</artifactId><version>1</version></parent>";
    let desk = forge(inside, RETARGET);
    desk.examroom(&all(&[]))
        .ok()
        .complains("acme__hex/repositories.toml --retry")
        .prints(r#"url = "https://maven.acme.test/all""#);
    assert_has(row(&desk, "acme/hex")["reject"].as_str().unwrap(), "base commit does not test on JDK 8");
    desk.examroom(&["policy", "check", "tasks/acme__hex/repositories.toml"]).ok();
    desk.examroom(&["eval", "tasks", "--agent", "nop"]).exits(2).complains("has no task.toml");
}
