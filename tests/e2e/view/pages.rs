//! The pages, in headless Chromium. The steps are in `fixtures/browse.py`.

use super::{View, gates};
use crate::kit::{Desk, Task};

const BROWSE: &str = include_str!("../fixtures/browse.py");
const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn a_run_is_started_watched_replayed_and_exported() {
    let desk = Desk::new();
    let ((policy, gate), tasks) = (gates(&desk), desk.path("tasks"));
    desk.task("task");
    let script = format!(
        "{gate}echo first; gate terminal; printf '\\033[31msecond\\033[0m {MARKUP}\\n'; gate diff; {}; echo '{MARKUP}' > '{MARKUP}'; \
         gate refusal; curl -s 'http://forge.example.test/<script>'; echo last; gate end",
        Task::SOLVE
    );
    let view = View::start(&desk, &["--tasks", &tasks, "--policy", &policy]);
    desk.python(BROWSE, &["live", &view.url, &script, &desk.path("gates")]).ok();
    desk.examroom(&["import", "run.zip", "--out", "elsewhere"]).ok();
    desk.examroom(&["audit", "verify", "elsewhere"]).ok().prints("is intact: task, passed");
}

#[test]
fn every_page_works_by_keyboard_and_fits_a_narrow_window() {
    let desk = Desk::new();
    let task = desk.task("task");
    desk.attempt(&task.dir, Task::SOLVE);
    desk.attempt(&desk.task(MARKUP).dir, "printf 'safe\\342\\200\\256txt' > answer.txt");
    let view = View::start(&desk, &["--tasks", &task.dir]);
    desk.python(BROWSE, &["keyboard", &view.url]).ok();
}
