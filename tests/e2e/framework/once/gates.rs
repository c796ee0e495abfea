//! Each gate, on a task made from a user's project.

use crate::framework::{NO_SERVER, assert_gates, desk, make_task, port, small_task};
use crate::kit::{assert_has, assert_lacks, names, read};

#[test]
fn each_kind_of_difference_fails_its_own_gate() {
    let desk = desk();
    let wrap = |id, code: &str| {
        port(&desk, id, &format!("@app.after_request\ndef after(reply):\n    {code}\n    return reply"))
    };
    let racy = "import time\nboth = threading.Barrier(2)\ndef add_likes():\n    likes = all_notes()[0]['likes']\n    both.wait()\n    \
                with turn:\n        return database.execute('UPDATE notes_note SET likes = ?', [likes + 1]).rowcount";
    let cases = [
        (port(&desk, "factory", "made, app = app, None\ncreate_app = lambda: made"), "", ""),
        (
            port(&desk, "no-app", "made, app = app, 7\ncreate_app = lambda: made"),
            NO_SERVER,
            "`app` must be a Flask",
        ),
        (port(&desk, "write-ahead", "database.execute('PRAGMA journal_mode = WAL')"), "", ""),
        (
            wrap("float", "reply.data = reply.data.replace(b':0,', b':0.0,')"),
            "behavior_parity",
            "GET /notes/: the body[0].likes: expected 0, got 0.0",
        ),
        (
            wrap(
                "stray",
                "database.execute('CREATE INDEX IF NOT EXISTS i ON notes_note (likes)'); open('/tmp/x', 'a').write('.')",
            ),
            "database_parity side_effect_parity",
            "the file /tmp/x: expected untouched, got written with 1 bytes",
        ),
        (
            wrap("chance", "reply.content_type = os.urandom(9).hex()"),
            "behavior_parity deterministic",
            "the header content-type",
        ),
        (
            wrap("html", "reply.mimetype = 'text/html' if request.path == '/likes/' else reply.mimetype"),
            "behavior_parity",
            "the media type: expected application/json, got text/html",
        ),
        (port(&desk, "racy", racy), "behavior_parity database_parity", "lacks (id=1, text='first', likes=2"),
    ];
    assert_gates(&desk, &small_task(&desk), "--candidate", &cases);
    assert_eq!(names(desk.path("notes/environment/workspace")), ["manage.py", "notes", "public-tests"]);
    assert_lacks(&read(desk.path("notes/environment/workspace/public-tests/scenarios.json")), "hidden");
    assert_has(&read(desk.path("notes/tests/scenarios.json")), "hidden");
}

#[test]
fn a_project_that_does_not_repeat_itself_or_a_bad_flag_makes_no_task() {
    let desk = desk();
    make_task(&desk, &[]).exits(1).complains("does not repeat itself in hidden-write").complains("written=");
    make_task(&desk, &["--public", "4"]).exits(2).complains("from 1 to 3");
    make_task(&desk, &["--requirements", &desk.write("more.txt", "\nrequests>=2")])
        .exits(2)
        .complains("more.txt: line 2");
    assert!(names(desk.path("")).iter().all(|name| !name.contains("notes")));
    desk.examroom(&["framework", "tasks", "--out", "../tasks", "--only", "x"])
        .exits(2)
        .complains("drf-flask-006");
}
