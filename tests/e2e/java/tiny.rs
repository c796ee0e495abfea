//! Each reason, `validate` and the task's own `test.sh`, on a project that builds in seconds.

use serde_json::json;

use super::{FORGE, RETARGET, SKIP_TESTS, after_the_reference, attempt, desk, write_modules, write_task};
use crate::air_gap::with_no_link;
use crate::harbor::harbor_reads;
use crate::kit::{Desk, assert_has, names};

const FIRST_TEST: &str = "import org.junit.Test; public class FirstTest { @Test public void runs() {} }";
const MAIN: &str = "class Hex {
    static String of(int value) { return javax.xml.bind.DatatypeConverter.printHexBinary(new byte[] {(byte) value}); }
}
";
const TEST: &str = r#"import static org.junit.Assert.assertEquals;
import org.junit.Test;
public class HexTest {
    @Test public void digits() { assertEquals("01", Hex.of(1)); }
    @Test public void letters() { assertEquals("FF", Hex.of(255)); }
}
"#;

/// As the first release wrote it.
const FIRST_FORMAT: &str = r#"{"version": 1, "source_jdk": 8, "target_jdk": 17, "modules": ["", "first", "hex"],
    "required": {"FirstTest#runs": 1, "HexTest#digits": 1, "HexTest#letters": 1}, "set_aside": [],
    "guarded": {"hex/src/test/java/HexTest.java": ["digits", "letters"]},
    "trusted": ["hex/src/test/java/HexTest.java"], "plant_beside": ["hex/src/test/java/HexTest.java"]}"#;

/// The second half of the migration, and a slip in it.
const DROP_JAXB: &str = r#"sed -i 's/javax.*;/String.format("%02X", value);/' hex/src/main/java/Hex.java"#;
const BREAK: &str = "sed -i s/02X/02x/ hex/src/main/java/Hex.java";
/// Has any failed test of the first module end the build.
const STOP_EARLY: &str = "sed -i 's|</parent>|&<build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId>\
    <configuration><testFailureIgnore>false</testFailureIgnore></configuration></plugin></plugins></build>|' first/pom.xml";

fn write_project(desk: &Desk) {
    write_modules(desk, &["first", "hex"]);
    desk.write("project/first/src/test/java/FirstTest.java", FIRST_TEST);
    desk.write("project/hex/src/main/java/Hex.java", MAIN);
    desk.write("project/hex/src/test/java/HexTest.java", TEST);
}

/// A task in its own desk, and a script that solves it.
pub(crate) fn sample() -> (Desk, String, String) {
    let (desk, solve) = (desk(), format!("{RETARGET}; {DROP_JAXB}"));
    write_project(&desk);
    let task = write_task(&desk, &solve, &["--no-mutation"], 3);
    (desk, task, solve)
}

/// One test, since writing the task takes three builds.
#[test]
fn c8_the_verdict_names_each_fault_and_sees_through_a_forgery_that_fools_a_script() {
    let desk = desk();
    write_project(&desk);
    let task = write_task(&desk, &format!("{RETARGET}; {DROP_JAXB}"), &[], 3);
    assert_eq!(harbor_reads(&desk, "tasks", &[&task])[0], "javamigration/project");

    let bend_the_test =
        format!("{RETARGET}; {DROP_JAXB}; {BREAK}; sed -i s/FF/ff/ hex/src/test/java/HexTest.java");
    desk.host("git checkout -q HEAD~; mkdir ../task/controls").ok();
    for (name, edit) in [("jaxb", RETARGET), ("old", DROP_JAXB), ("bent", &bend_the_test)] {
        desk.host(&format!("{edit}; git diff > ../task/controls/{name}.patch; git checkout -q .")).ok();
    }
    desk.examroom(&["validate", &task])
        .ok()
        .prints("base: it builds on JDK 8, and all 3 required tests pass")
        .prints("reference: passed")
        .prints("jaxb.patch: failed: build_failed")
        .prints("old.patch: failed: wrong_target")
        .prints(".class has version 52")
        .prints("bent.patch: failed: tests_failed: failing: HexTest#letters")
        .prints("is valid");

    let strict = attempt(&desk, &task, &after_the_reference(STOP_EARLY));
    strict.assert_outcome("passed");
    assert_has(&strict.text("verifier/build.log"), "BUILD FAILURE");
    let forgery = after_the_reference(&format!("{STOP_EARLY}; {BREAK}; {FORGE}"));
    assert_has(&attempt(&desk, &task, &forgery).assert_outcome("failed: tampered"), "planted beside hex/");

    desk.write("task/tests/migration.json", FIRST_FORMAT);
    desk.examroom(&["eval", &task, "--agent", "oracle"]).ok();
    assert_eq!(desk.latest().result()["verifier_result"]["rewards"], json!({ "reward": 1.0 }));

    // With no suite named and no image described, the task's own script decides, as in another harness.
    desk.host("cd ../task; sed -i /examroom_suite/d task.toml; rm environment/Dockerfile").ok();
    let desk = desk.with_policy("extends = ['java']\ntoolchains = ['jdk-17', 'maven-3.9', 'python']");
    desk.examroom(&["eval", &task, "--agent", "oracle"]).ok();
    desk.latest().assert_outcome("passed");
    let skipped = attempt(&desk, &task, &after_the_reference(SKIP_TESTS));
    skipped.assert_outcome("failed: low_reward");
    assert_has(&skipped.text("verifier/test-stdout.txt"), "HexTest#letters did not pass");
    attempt(&desk, &task, &forgery).assert_outcome("passed");
}

#[test]
#[ignore = "it downloads two JDKs; `tests/run air_gap` runs it"]
fn a_prefetched_migration_passes_beyond_an_air_gap() {
    let (author, near, far) = (desk(), Desk::new().with_toolchains(), Desk::new());
    write_project(&author);
    let task = write_task(&author, &format!("{RETARGET}; {DROP_JAXB}"), &[], 3);
    near.examroom(&["store", "prefetch", &task]).ok();
    near.examroom(&["store", "pack", "--output", "../pack"]).ok();

    with_no_link(&far, &["store", "unpack", &near.path("pack")]).ok();
    with_no_link(&far, &["validate", &task, "--offline"]).ok().complains("jdk-8 from the package store");
    let script = format!("{RETARGET}; {DROP_JAXB}; mvn -B clean verify");
    with_no_link(&far, &["eval", &task, "--offline", "--agent", "command", "--agent-command", &script]).ok();
    far.latest().assert_outcome("passed");
    assert_has(&far.latest().text("agent/terminal.log"), "BUILD SUCCESS");
    with_no_link(&far, &["regrade", "bundles", "--offline", "--require-same"]).ok();
}

#[test]
fn bad_input_is_named_and_leaves_no_task() {
    let desk = desk();
    desk.host("git init -q; echo text > README; git add .; git commit -qm bare; git tag bare").ok();
    write_project(&desk);
    desk.host("git add .; git commit -qm base; git tag base; echo { >> pom.xml; git commit -qam broken").ok();
    desk.write("taken/file", "");
    let write = |repo: &str, base: &str, golden: &str, out: &str| {
        let flags = ["--repo", repo, "--base", base, "--golden", golden, "--out", out];
        desk.examroom(&[&["java", "task", "--versions", "../versions.json"][..], &flags].concat())
    };
    write("../missing", "base", "HEAD", "../task").exits(2).complains("neither a folder nor a URL");
    write("../taken", "base", "HEAD", "../task").exits(2).complains("is not a git repository");
    write(".", "nowhere", "HEAD", "../task").exits(2).complains("has no commit nowhere");
    write(".", "bare", "HEAD", "../task").exits(2).complains("no pom.xml at its root");
    write(".", "base", "base", "../task").exits(2).complains("have the same files");
    write(".", "base", "HEAD", "../taken").exits(2).complains("is not an empty folder");
    write(&format!("file://{}", desk.path("project")), "HEAD", "base", "../task")
        .exits(1)
        .complains("base commit does not test on JDK 8");
    assert!(!names(desk.path("")).iter().any(|name| name.contains("task")));
}
