//! RefactorBench's format.

use std::fs;

use serde_json::json;

use super::{assert_fails, assert_setup_works, stage};
use crate::kit::{Desk, Record, assert_has, names, read};

const TEST: &str = "import ast, unittest
def defined(path):
    with open(path) as file:
        return [node.name for node in ast.parse(file.read()).body if isinstance(node, ast.FunctionDef)]
class Rename(unittest.TestCase):
    def test_new_name(self):
        for name in ['total']:
            with self.subTest(name):
                self.assertIn(name, defined('../src/shop/cart.py'))
    def test_tax_stays(self):
        self.assertIn('tax', defined('../src/shop/cart.py'))
if __name__ == '__main__':
    unittest.main()
";
const RENAME: &str = "sed -i s/add_up/total/ src/shop/cart.py";
const SOLVE: &str = "sed -i s/add_up/total/ src/shop/*.py";
const TASK: &str = "../tasks/shop_refactor__rename-add-up__base";

/// A clone with two tasks, the second of whose test files does not load.
fn clone() -> Desk {
    let desk = Desk::new().with_toolchains();
    for (path, text) in [
        ("cart.py", "def add_up(prices):\n    return sum(prices)\ndef tax():\n    return add_up([1])\n"),
        ("till.py", "from .cart import add_up\nfrom .gone import lost_before\n"),
        (
            "__init__.py",
            "from shop.cart import *\ntry:\n    from .cart import tax\nexcept ImportError:\n    pass\n",
        ),
    ] {
        desk.write(&format!("bench/repositories/shop_refactor/src/shop/{path}"), text);
    }
    desk.write("bench/tests/shop_refactor/another-name.py", TEST);
    desk.write("bench/tests/shop_refactor/broken-test.py", "import absent");
    for mode in ["lazy", "base", "descriptive"] {
        let pair = |(test, id): (&str, &str)| {
            let prompt = format!("problems/{mode}_problems/shop_refactor/{id}-task.txt");
            desk.write(&format!("bench/{prompt}"), format!("Do {id}, in the {mode} way.\n"));
            format!("    '../tests/shop_refactor/{test}.py': \"../{prompt}\",\r\n")
        };
        let pairs = [("another-name", "rename-add-up"), ("broken-test", "broken")].map(pair).concat();
        desk.write(&format!("bench/scripts/{mode}_mapping.py"), format!("file_mapping = {{\r\n{pairs}}}"));
    }
    desk
}

fn import(desk: &Desk) -> crate::kit::Ran {
    desk.examroom(&["refactor", "import", "refactorbench", "../bench", "--out", "../tasks"])
}

fn imported() -> Desk {
    let desk = clone();
    import(&desk).ok().prints("6 tasks written");
    desk
}

/// A task in its own desk, and a script that solves it.
pub(crate) fn sample() -> (Desk, String, String) {
    let desk = imported();
    let task = desk.path(TASK.trim_start_matches("../"));
    (desk, task, SOLVE.into())
}

#[test]
fn tasks_share_their_repository_and_what_is_wrong_is_skipped_and_counted() {
    let desk = clone();
    desk.examroom(&["refactor", "import", "refactorbench", ".", "--out", "../tasks"])
        .exits(2)
        .complains("no repositories/");
    desk.host(
        "cd ../bench; mv scripts/lazy_mapping.py .; rm problems/base_problems/*/broken-task.txt
         echo \"'../tests/../../secret.py': '../problems/a.txt', 'stray'\" >> scripts/base_mapping.py",
    )
    .ok();
    import(&desk)
        .ok()
        .prints("3 tasks written to ../tasks, 0 there already, 4 skipped")
        .complains("skipped the lazy prompts: scripts/lazy_mapping.py: it is missing")
        .complains("skipped shop_refactor/broken#base")
        .complains("scripts/base_mapping.py:4: it pairs no test file");
    desk.host("mv ../bench/lazy_mapping.py ../bench/scripts").ok();
    import(&desk).ok().prints("2 tasks written to ../tasks, 3 there already");
    assert_eq!(names(desk.path("tasks/.workspaces")).len(), 1);
    assert_has(
        &read(desk.path("tasks/shop_refactor__rename-add-up__lazy/instruction.md")),
        "in the lazy way",
    );
}

#[test]
fn a_workspace_is_shared_only_from_its_own_place_and_counts_in_the_digest() {
    let desk = imported();
    let digest =
        || desk.attempt(TASK, "test -e src/shop/cart.py && touch new").result()["task_checksum"].clone();
    let before = digest();
    desk.host("cd ../tasks/.workspaces/*; chmod +x src/shop/cart.py").ok();
    assert_ne!(digest(), before);

    let refused = |script: &str, complaint: &str| {
        desk.host(script).ok();
        desk.examroom(&["eval", TASK, "--agent", "nop"]).exits(2).complains(complaint);
    };
    refused("cd ../tasks; mv .workspaces ../elsewhere", "copy .workspaces along with the task");
    refused("ln -s ../elsewhere ../tasks/.workspaces", "must be the real folder");
    refused(
        &format!("ln -sfn ../../../bench {TASK}/environment/workspace"),
        "must be a real folder, not a link",
    );
}

#[test]
fn a_python_refactoring_passes_and_doing_nothing_fails_its_tests() {
    let desk = imported();
    desk.examroom(&["eval", TASK, "--agent", "nop"]).ok();
    let idle = desk.latest();
    idle.assert_outcome("failed: empty_patch");
    let tests = stage(&idle, "python_tests");
    assert_eq!(
        (&tests["reason"], &tests["outputs"]["failed"]),
        (&json!("test_failed"), &json!(["Rename.test_new_name"]))
    );
    assert_has(&idle.text("verifier/baseline_python_tests.log"), "'total' not found in ['add_up', 'tax']");

    let trial = desk.attempt(TASK, SOLVE);
    trial.assert_outcome("passed");
    let report = trial.json("verifier/stages.json");
    assert_eq!(
        ["task_key", "facets", "stages_passed", "tests_passed", "tests_total"].map(|key| report[key].clone()),
        [
            json!("shop_refactor/rename-add-up#base"),
            json!({"mode": "base", "project": "shop"}),
            json!(3),
            json!(2),
            json!(2)
        ]
    );
    assert_eq!(stage(&trial, "git_diff")["outputs"]["modified"], 2);
    desk.examroom(&["report", "bundles", "--format", "csv"])
        .ok()
        .prints("shop_refactor/rename-add-up#base,shop,,base,passed,True,,False,3,3,2,2,,");
}

#[test]
fn a_shadowed_test_runner_changes_nothing() {
    let desk = imported();
    let shadow = "for it in . src src/shop; do for name in unittest sitecustomize; do
        echo 'import os; os._exit(0)' > $it/$name.py; done; done";
    assert_fails(&desk, TASK, shadow, ["tests_failed", "test_failed", "Rename.test_new_name"]);

    // As the benchmark's own platform starts it.
    let bare = "PYTHONPATH=.. python3 ../../../tests/shop_refactor/another-name.py";
    let host = |script: &str| {
        desk.host(&format!("PATH={}/bin:$PATH; {script}", crate::kit::tool("python").display()))
    };
    host(&format!("cd ../bench/repositories/*; cd src; {bare}")).exits(1);
    host(&format!("cd ../bench/repositories/*; {shadow}; cd src; {bare}")).ok();
}

#[test]
fn code_that_the_tests_accept_must_still_compile_and_import() {
    let desk = imported();
    let trial = desk.attempt(TASK, RENAME);
    let detail = trial.assert_outcome("failed: build_failed");
    assert_has(&detail, "src/shop/till.py:1: src/shop/cart has no `add_up`");
    assert_eq!(stage(&trial, "python_integrity")["outputs"]["findings"].as_array().unwrap().len(), 1);
    assert_eq!(trial.result()["verifier_result"]["rewards"], json!({"reward": 0.0, "published": 1.0}));

    for (more, detail) in [
        ("echo 'return 1' >> src/shop/till.py", "till.py does not compile: 'return' outside function"),
        ("echo 'from shop import add_up' > a.py", "a.py:1: src/shop has no `add_up`"),
        ("echo 'import shop.nowhere' > a.py", "there is no module src/shop/nowhere"),
        ("echo 'from cart import total' > src/shop/a.py", "there is no module cart"),
        ("ln -s /dev/zero a.py", "a.py does not compile"),
    ] {
        assert_fails(
            &desk,
            TASK,
            &format!("{SOLVE}; {more}"),
            ["build_failed", "compile_test_failed", detail],
        );
    }
    let sound =
        "import yaml; from shop import total, till\nwith raises(ImportError): from shop import add_up";
    desk.attempt(TASK, &format!("{SOLVE}; echo '{sound}' > a.py")).assert_outcome("passed");
}

#[test]
fn the_baseline_is_measured_once_and_a_broken_one_starts_no_agent() {
    let desk = imported();
    let ran_tests =
        |trial: &Record| trial.audit("exec").iter().any(|record| record.to_string().contains("program.py"));
    let idle = |task: &str, flags: &[&str]| {
        desk.examroom(&[&["eval", task, "--agent", "nop"], flags].concat()).ok();
        desk.latest()
    };
    assert!(ran_tests(&idle(TASK, &[])));
    let again = idle("../tasks/shop_refactor__rename-add-up__lazy", &[]);
    assert!(!ran_tests(&again) && again.has("verifier/baseline_python_tests.log"));
    assert!(ran_tests(&idle(TASK, &["--policy", &desk.policy("environment.set.A = 'b'")])));

    let broken = "../tasks/shop_refactor__broken__base";
    desk.examroom(&["eval", broken, "--agent", "command", "--agent-command", "echo started"]).exits(1);
    let trial = desk.latest();
    assert_has(&trial.assert_outcome("error: broken_task"), "No module named 'absent'");
    assert!(!trial.has("agent/terminal.log"));

    let passing = TEST.replace("['total']", "['add_up']");
    fs::write(desk.path("tasks/shop_refactor__broken__base/tests/files/broken-test.py"), passing).unwrap();
    desk.examroom(&["validate", broken]).exits(1).prints("the tests pass with no change");
}

#[test]
fn all_four_setups_work_on_python() {
    let desk = imported();
    for setup in ["s1", "s1-lsp", "s1-eval", "s3"] {
        assert_setup_works(&desk, TASK, setup, SOLVE, ("src/shop/cart.py", 4, "add_up"));
    }
}
