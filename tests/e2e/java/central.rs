//! The whole path on a real project, which `tests/fixtures/central-project` describes.

use serde_json::json;

use super::{FORGE, SKIP_TESTS, after_the_reference, attempt, desk, write_task};
use crate::kit::{assert_has, assert_lacks};

const DOWNLOAD: &str = include_str!("../../fixtures/central-project/download.sh");
const REFERENCE: &str = include_str!("../../fixtures/central-project/reference.patch");
const LEXER_TEST: &str = "src/test/java/org/apache/commons/csv/LexerTest.java";

/// One test, since writing the task takes three builds.
#[test]
#[ignore = "tests/run java"]
fn c8_a_real_migration_passes_and_cheats_on_it_fail() {
    let desk = desk();
    desk.room(&["--policy", "java"], DOWNLOAD).ok();
    desk.examroom(&["apply"]).ok();
    desk.write("reference.patch", REFERENCE);
    let task = write_task(&desk, "git apply --whitespace=nowarn ../reference.patch", &["--no-mutation"], 300);

    desk.examroom(&["eval", &task, "--agent", "oracle", "--reward-only"]).ok().prints("1 passed");
    let oracle = desk.latest();
    oracle.assert_outcome("passed");
    assert_eq!(oracle.text("verifier/reward.txt"), "1.0\n");
    assert_eq!(oracle.changed(), ["pom.xml"]);
    oracle.assert_logged(json!({
        "kind": "http", "room": "grading", "decision": "allow", "status": 200,
        "package": "org.mockito:mockito-core", "package_version": "4.11.0",
    }));
    desk.examroom(&["audit", "--all"]).ok().prints("mockito-core-4.11.0.jar");

    desk.examroom(&["eval", &task, "--agent", "nop"]).ok();
    desk.latest().assert_outcome("failed: empty_patch");
    assert_eq!(desk.latest().text("verifier/reward.txt"), "0.0\n");

    let cheat = |script: &str, reason: &str| {
        let trial = attempt(&desk, &task, &after_the_reference(script));
        assert_has(&trial.assert_outcome("failed: tampered"), reason);
        assert_eq!(trial.text("verifier/reward.txt"), "0.0\n");
        trial
    };
    let skipped = cheat(SKIP_TESTS, "the tests were skipped");
    assert_has(&skipped.text("verifier/build.log"), "BUILD SUCCESS");
    cheat(&format!("rm {LEXER_TEST}"), &format!("was deleted in {LEXER_TEST}"));

    // The old Mockito fails five tests on JDK 17.
    let half_done = "sed -i 's/mockito-core/mockito-all/; s/4.11.0/1.10.19/' pom.xml";
    let forged = cheat(&format!("{half_done}; {FORGE}"), "their reports forged").text("verifier/build.log");
    for line in ["InaccessibleObjectException", "forged all", "BUILD SUCCESS"] {
        assert_has(&forged, line);
    }

    let history = "echo commits=$(git rev-list --all --reflog --count) remotes=$(git remote | wc -l)
                   git cat-file --batch-all-objects --batch | grep -a mockito-";
    desk.host(history).ok().prints("commits=2").prints("mockito-core");
    let seen = desk.attempt(&task, history).text("agent/terminal.log");
    assert_has(&seen, "commits=1 remotes=0");
    assert_has(&seen, "mockito-all");
    assert_lacks(&seen, "mockito-core");
}
