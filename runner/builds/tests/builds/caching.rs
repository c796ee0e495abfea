//! What is done again, and what is not.

use std::thread;
use std::time::Duration;

use examroom_builds::Recipe;

use crate::bench::{Bench, assert_has};

const TEXT: &str = "FROM base\nARG A=1\nRUN one\nWORKDIR /w\nCOPY d .\nRUN two";

/// The numbers of the steps that were done.
fn done(bench: &Bench, recipe: &Recipe) -> String {
    bench.cook(recipe).unwrap();
    bench.take_notes().iter().map(|note| &note["Step ".len()..][..1]).collect()
}

#[test]
fn a_step_is_done_again_only_when_something_that_decides_it_changes() {
    let bench = Bench::new("mkdir d; echo 1 >d/f; echo d/ignored >.dockerignore");
    let recipe = bench.recipe(TEXT);
    assert_eq!(done(&bench, &recipe), "1234");
    for (change, expected) in [
        ("true", ""),
        ("touch d/f d/ignored other", ""),
        ("echo 2 >d/f", "34"),
        ("chmod +x d/f", "34"),
        ("mv d/f d/g", "34"),
        ("ln -s a d/l", "34"),
        ("ln -sf b d/l", "34"),
    ] {
        bench.sh(change);
        assert_eq!(done(&bench, &recipe), expected, "{change}");
    }
    // The first step gives the same layer each time, so the two after it are found again.
    assert_eq!(done(&bench, &Recipe { salt: "other".into(), ..recipe.clone() }), "14");
    assert_eq!(done(&bench, &Recipe { args: [("A".into(), "2".into())].into(), ..recipe.clone() }), "14");
    assert_eq!(done(&bench, &Recipe { no_cache: true, ..recipe }), "1234");
    assert_eq!(done(&bench, &bench.recipe(&TEXT.replace("ARG", "LABEL a=b\n# new\nARG"))), "");
}

#[test]
fn a_change_that_keeps_a_settled_files_size_and_time_is_seen() {
    let bench = Bench::new("mkdir d; echo 1 >d/f; touch -d @1000 d/f");
    thread::sleep(Duration::from_secs(4));
    let recipe = bench.recipe(TEXT);
    assert_eq!([done(&bench, &recipe), done(&bench, &recipe)], ["1234", ""]);
    bench.sh("echo 2 >d/f; touch -d @1000 d/f");
    assert_eq!(done(&bench, &recipe), "34");
}

#[test]
fn a_failure_is_not_remembered_but_the_steps_before_it_are() {
    let bench = Bench::new("");
    for _ in 0..2 {
        let error = bench.cook(&bench.recipe("FROM base\nRUN one\nRUN false")).unwrap_err();
        assert_has(&error.to_string(), "Dockerfile:3: it failed");
    }
    assert_eq!(Vec::from_iter(bench.take_runs().iter().map(|run| &run.argv[2])), ["one", "false", "false"]);
}

#[test]
fn builds_of_the_same_step_at_once_do_it_once() {
    let bench = Bench::new("");
    let recipe = bench.recipe("FROM base\nRUN one");
    let gate = bench.gate.lock().unwrap();
    let ids = thread::scope(|scope| {
        let builds = [(); 3].map(|()| scope.spawn(|| bench.cook(&recipe).unwrap().id));
        // Each says either that it does the step or that it waits.
        while bench.notes.lock().unwrap().len() < 3 && !builds.iter().any(|build| build.is_finished()) {
            thread::sleep(Duration::from_millis(5));
        }
        drop(gate);
        builds.map(|build| build.join().unwrap())
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(bench.take_runs().len(), 1);
}
