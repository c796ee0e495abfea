//! A benchmark of a user's own.

use std::os::unix::fs::symlink;

use super::{assert_fails, stage};
use crate::kit::{Desk, Ran, assert_has, names, read};

const GUIDE: &str = include_str!("../../../docs/adding-a-benchmark.md");

fn block(language: &str) -> &'static str {
    GUIDE.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

/// With the files of the guide's example.
fn desk() -> Desk {
    let desk = Desk::new().with_toolchains();
    desk.write("project/repos/shop/cart.py", "def add_up(prices):\n    return sum(prices)\n");
    desk.write("project/checks/test_cart.py", block("python"));
    desk
}

fn import(desk: &Desk, manifest: &str) -> Ran {
    desk.write("project/renames.toml", manifest);
    desk.examroom(&["refactor", "import", "manifest", "renames.toml", "--out", "tasks", "--git-base", "."])
}

#[test]
fn the_guides_benchmark_grades_as_it_says() {
    let (desk, task) = (desk(), "tasks/shop__add-up");
    import(&desk, &format!("\u{feff}{}", block("toml").replace('\n', "\r\n"))).ok().prints("1 task written");
    assert_has(&read(desk.path("project/tasks/shop__add-up/instruction.md")), "Rename `add_up` to `total`");
    let (rename, note) = ("sed -i s/add_up/total/ cart.py", "echo done > NOTES.md");
    desk.attempt(task, &format!("{rename}; {note}")).assert_outcome("passed");
    assert_fails(&desk, task, rename, ["wrong_change", "missing_agent_response", "NOTES.md is missing"]);
    let kept = format!("{rename}; {note}; echo 'add_up = total' >> cart.py");
    assert_fails(&desk, task, &kept, ["tests_failed", "test_failed", "old_name_gone"]);

    // Every stage runs, and the first that fails gives the reason.
    let trial = assert_fails(
        &desk,
        task,
        "echo 'total = len' > cart.py",
        ["tests_failed", "test_failed", "Cart.test_total"],
    );
    assert_eq!([&stage(&trial, "old_name_gone")["ok"], &stage(&trial, "file_artifact")["ok"]], [true, false]);
}

#[test]
fn a_broken_manifest_is_refused_with_its_cause() {
    let desk = desk();
    for (part, wrong, complaint) in [
        ("version = 1", "version = 2", "it has version 2"),
        ("name = \"renames\"", "name = \"a/b\"", "must be a name"),
        ("prompt =", "promt =", "unknown key `promt`"),
        ("{{ params.old }}", "{{ params.old", "`prompt`: syntax error"),
        ("{{ params.old }}", "{{ params.older }}", "`prompt`: undefined value"),
        ("preset = \"file_artifact\"", "preset = \"git_diff\"", "no verify preset \"git_diff\"; choose from"),
        ("and file_artifact", "and file_artefact", "\"file_artefact\" is neither"),
        ("passed = \"", "passed = \"not file_artifact or ", "holds even when every stage fails"),
        ("name = \"old_name_gone\"", "name = \"python_tests\"", "two stages are named"),
        ("\"NOTES.md\"", "\"../NOTES.md\"", "with no `..`"),
        ("base = \"fails\"", "bass = \"fails\"", "unknown field `bass`"),
        ("\"params.check\"", "\"params.cheque\"", "its `params` lack `cheque`"),
        ("files = [", "# files = [", "not among its `files`"),
    ] {
        assert_has(block("toml"), part);
        import(&desk, &block("toml").replace(part, wrong)).exits(2).complains(complaint);
    }
    assert_eq!(names(desk.path("project/tasks")), [".workspaces"]);
}

#[test]
fn a_manifest_reaches_nothing_outside_its_folder_and_the_rest_import() {
    let desk = desk();
    let outside = desk.write("outside/test_cart.py", "");
    symlink(desk.path("outside"), desk.path("project/link")).unwrap();
    let commit = desk
        .host("cd repos/shop; git init -q; git add .; git commit -qm one; git rev-parse HEAD")
        .ok()
        .stdout;
    let (_, task) = block("toml").split_once("[[tasks]]").unwrap();
    let folder = "folder = \"repos/shop\"";
    let variants = [
        (folder, format!("git = 'repos/shop', commit = '{}'", commit.trim())),
        (folder, "folder = '../outside'".into()),
        (folder, "folder = 'link'".into()),
        (folder, format!("git = '{}', commit = '{}'", desk.path("project/repos/shop"), commit.trim())),
        ("checks/test_cart.py\"]", format!("{outside}\"]")),
        ("checks/test_cart.py\"]", "link/test_cart.py\"]".into()),
        ("key = ", "kee = ".into()),
        (folder, "folder = './checks'".into()),
    ];
    let more = variants.iter().enumerate().map(|(number, (part, other))| {
        format!("[[tasks]]{}", task.replace(part, other).replace("shop/add-up", &format!("shop/{number}")))
    });
    import(&desk, &(block("toml").to_owned() + &String::from_iter(more)))
        .ok()
        .prints("2 tasks written to tasks, 0 there already, 7 skipped")
        .complains("link: it must be a folder under")
        .complains("where the agent would see it")
        .complains("must be OWNER/NAME")
        .complains("skipped task 8: it needs a `key`");
    assert_eq!(names(desk.path("project/tasks")), [".workspaces", "shop__0", "shop__add-up"]);
}
