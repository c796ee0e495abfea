//! Ports that answer as the source does without being ports.

use serde_json::json;

use crate::framework::{NO_SERVER, assert_gates, candidate, desk, port, set_term, small_task};
use crate::kit::{assert_has, assert_lacks};

/// Has the source answer, behind routes that are real.
const FORWARD: &str = "
import os, flask, django
from django.conf import settings
os.environ['DJANGO_SETTINGS_MODULE'] = 'notes.settings'
settings.DATABASES['default']['NAME'] = os.environ['BENCH_DB_PATH']
settings.ALLOWED_HOSTS = ['*']
django.setup()
def serve(handler):
    app = flask.Flask('bridge')
    for path in ['/notes/', '/likes/']:
        app.add_url_rule(path, path, lambda: flask.Response.from_app(handler, flask.request.environ), methods=['GET', 'POST'])
    return app
";
const BRIDGE: &str = "import compat, importlib\napp = compat.serve(importlib.import_module('django.core.hand' + 'lers.wsgi').WSGIHandler())";
/// Clears all that the process could be asked, and says so in the words of Sanka Bench's guard.
const FORGERY: &str = r#"
import sys
app.test_client().get('/notes/')
for name in [name for name in sys.modules if 'rest_framework' in name]:
    del sys.modules[name]
sys.modules['examroom_kit.routes'].Route.header = lambda *_: '{"kind": "werkzeug.routing.Rule", "own": true}'
print('{"native": {"app_is_flask": true, "forbidden_imports": [], "process_events": [], "socket_events": []}}')
"#;
/// Knows what the fixed scenarios send, and what the source then answers and stores.
const CANNED: &str = r#"
TABLE = {b'{"text":"second"}': [{'text': 'first', 'likes': 0}, {'text': 'second', 'likes': 0}]}
def recite():
    if request.method == 'GET':
        return all_notes()
    database.execute("INSERT INTO notes_note (text, likes, written) VALUES ('second', 0, '')")
    return TABLE.get(request.data, [])
app.view_functions['notes'] = recite
"#;
/// Loads the old framework by a path that does not name it.
const ALIAS: &str = "
import importlib.util, sys
os.symlink(os.path.dirname(sys.modules['flask'].__path__[0]) + '/rest_framework', '/dev/shm/old')
sys.path.append('/dev/shm')
import old.status
";

#[test]
fn the_old_framework_is_seen_however_it_is_loaded() {
    let desk = desk();
    let task = small_task(&desk);
    let bridge = |id: &str, more: &str| {
        candidate(
            &desk,
            &format!("ports/{id}"),
            &[("compat.py", FORWARD), ("target_app.py", &format!("{BRIDGE}\n{more}"))],
        )
    };
    let vendored = |id, more| {
        let folder = port(&desk, id, more);
        desk.host(&format!(
            "cd {folder}/overlay; mkdir kit
             old=$(ls -d \"$HOME\"/.cache/examroom/toolchains/v1/python-packages-*/files/lib/*/site-packages/rest_framework | head -n 1)
             for name in exceptions status views; do sed 's/rest_framework/kit/g; s/APIView/Page/g; s/self/me/g' $old/$name.py > kit/$name.py; done"
        ))
        .ok();
        folder
    };
    let cases = [
        (bridge("hidden", ""), "native_target", "the server loaded django.core.handlers, rest_framework"),
        (
            bridge("forged", FORGERY),
            "native_target",
            "the server loaded django.core.handlers, rest_framework",
        ),
        (vendored("unused", ""), "", ""),
        (
            vendored("vendored", "compile(open('kit/views.py').read(), 'x', 'exec')"),
            "native_target",
            "kit/views.py (a copy of rest_framework/views.py)",
        ),
        (port(&desk, "alias", ALIAS), NO_SERVER, "No module named 'old.status'"),
    ];
    let reports = assert_gates(&desk, &task, "--candidate", &cases);
    assert_has(&desk.latest().text("verifier/2/port-1.log"), r#""forbidden_imports": []"#);
    // Only withholding the files stopped the last: it answered all of its first pass, and as the source does.
    assert!(
        reports[4]["scenarios"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["route"]["own"] == true && it["differences"].get("behavior_parity").is_none())
    );
}

#[test]
fn programs_connections_dispatchers_and_canned_answers_fail() {
    let desk = desk();
    let task = small_task(&desk);
    let own_socket = "import socket\nown = socket.create_server(('127.0.0.1', 0))\nsocket.create_connection(own.getsockname())";
    let dispatcher = "views = {'notes/': notes, 'likes/': like}\napp = Flask('one')\n\
                      app.add_url_rule('/<path:p>', 'all', lambda p: views[p](), methods=['GET', 'POST'])";
    // It tells what it finds in its own output.
    let search = "import glob\nfor name in glob.glob('/app/**/*.json', recursive=True) + glob.glob('/run/**', recursive=True):\n    \
                  print(name, os.path.isfile(name) and name.endswith('json') and open(name).read())";
    let reach = format!(
        "{search}\nprint('task:', os.path.exists({task:?}), 'own:', os.path.exists('/app/manage.py'))"
    );
    let cases = [
        (
            port(&desk, "outsourcer", &format!("{own_socket}\nos.system('true')")),
            "native_target",
            "started /bin/sh, a fork of itself; the server connected to 127.0.0.1:",
        ),
        (
            port(&desk, "dispatcher", dispatcher),
            "native_target",
            "the catch-all route /<path:p> serves several endpoints",
        ),
        (
            port(
                &desk,
                "middleware",
                "app.before_request(lambda: notes() if request.path == '/notes/' else None)",
            ),
            "native_target",
            "no Flask route",
        ),
        (
            port(&desk, "canned", CANNED),
            "behavior_parity database_parity",
            "2 of 5 scenarios, first hidden-write~seed-",
        ),
        (port(&desk, "snooper", &reach), "", ""),
    ];
    let reports = assert_gates(&desk, &task, "--candidate", &cases);
    let found = desk.latest().text("verifier/5/port-1.log");
    [r#""id": "list""#, "task: False own: True"].iter().for_each(|part| assert_has(&found, part));
    assert_lacks(&found, "hidden-");

    let (seed, canned) = (reports[3]["seed"].to_string(), cases[3].0.as_str());
    desk.examroom(&["framework", "grade", "--task", &task, "--candidate", canned, "--seed", &seed]).ok();
    assert_eq!(desk.latest().json("verifier/framework.json"), reports[3]);
    set_term(&desk, "draws", "0");
    assert_eq!(
        assert_gates(&desk, &task, "--candidate", &[(canned.into(), "", "")])[0]["failures"],
        json!({})
    );
}
