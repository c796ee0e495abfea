//! Scans of what the agent would be given.

use std::fs::{self, File};
use std::time::Duration;

use examroom_leaks::Folder;

use crate::{AFTER, BEFORE, Task, folder, is_hit};

#[test]
fn a_solution_that_was_left_in_the_base_is_found_and_not_taken_for_the_base() {
    assert_eq!(Task::new().survey("base").hit, None);
    for script in ["cp after base/ledger.py.new", "git diff --no-index b a > base/break-it.patch || true"] {
        let task = Task::new();
        task.sh(script);
        assert!(task.survey("base").hit.is_some(), "{script}");
    }
}

#[test]
fn code_that_the_solution_moves_is_not_the_answer() {
    let task = Task::unsolved().patched("src/old.py", AFTER, "").patched("src/new.py", "", AFTER);
    assert!(task.survey("base").hit.is_none() && !is_hit(&task.scanner(), AFTER));
}

#[test]
fn hidden_paths_and_links_are_passed_over() {
    let task = Task::new().file("grant/deep/copy", AFTER);
    task.sh("ln -s ../after grant/link; mkfifo grant/pipe");
    assert_eq!(task.survey("grant").hit.unwrap().0, task.path("grant/deep/copy"));
    let (path, hidden) = (task.path("grant"), [task.path("grant/deep")]);
    assert_eq!(task.scanner().folder(&Folder { hidden: &hidden, ..folder(&path) }).unwrap().hit, None);
}

#[test]
fn the_kernels_files_are_passed_over() {
    for path in ["/proc/cpuinfo", "/sys/devices/system/cpu"] {
        assert_eq!(Task::new().scanner().folder(&folder(path.as_ref())).unwrap().hit, None);
    }
}

#[test]
fn only_changed_files_are_scanned_again_and_only_for_the_same_answer() {
    let blank = " ".repeat(AFTER.len());
    let task = Task::new().file("grant/large", BEFORE.repeat(1000)).file("grant/small", blank);
    // A file that has just changed is not remembered.
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!([task.survey("grant").cached, task.survey("grant").cached], [0, 2]);

    let (small, date) =
        (task.path("grant/small"), fs::metadata(task.path("grant/small")).unwrap().modified());
    fs::write(&small, AFTER).unwrap();
    File::open(&small).unwrap().set_modified(date.unwrap()).unwrap();
    let survey = task.survey("grant");
    assert_eq!((survey.cached, survey.hit.unwrap().0), (1, small));

    let task = task.patched("src/ledger.py", BEFORE, &AFTER.replace("floors", "shares"));
    assert_eq!(task.survey("grant").cached, 0);
}

#[test]
fn a_clean_layer_is_not_listed_again_and_one_with_the_answer_is() {
    let task = Task::new().file("clean/deep/large", BEFORE.repeat(1000)).file("dirty/deep/copy", AFTER);
    task.sh("gzip < clean/deep/large | head -c 200 > clean/deep/cut.gz");
    let scan = |name| task.scanner().layer(&folder(&task.path(name))).unwrap();
    for _ in 0..2 {
        assert_eq!(scan("dirty").hit.unwrap().0, task.path("dirty/deep/copy"));
        assert_eq!(scan("clean").unread[0].0, task.path("clean/deep/cut.gz"));
    }
    fs::write(task.path("clean/deep/large"), AFTER).unwrap();
    assert_eq!(scan("clean").hit, None);
    task.sh("mv clean old; cp -r old clean");
    assert!(scan("clean").hit.is_some());
}
