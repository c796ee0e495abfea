//! Real package managers install real packages under their presets, with no setting of their own.

use serde_json::json;

use crate::kit::{Desk, Invoke, Task, assert_has, assert_lacks, read, tool};

/// An operator who has these tools on `PATH`.
struct Operator {
    desk: Desk,
    path: String,
}

impl Operator {
    fn with(tools: &[&str]) -> Self {
        let bins: String = tools.iter().map(|name| format!("{}/bin:", tool(name).display())).collect();
        Self { desk: Desk::new().with_toolchains().with_shared_store(), path: bins + "/usr/bin:/bin" }
    }

    #[track_caller]
    fn examroom(&self, command: &str, policy: &str, rest: &[&str]) -> String {
        let policy = self.desk.policy(policy);
        let mut command = self.desk.command(&[&[command, "--policy", &policy], rest].concat());
        command.env("PATH", &self.path).run().ok().stdout
    }

    #[track_caller]
    fn runs(&self, policy: &str, script: &str) -> String {
        self.examroom("run", policy, &["--", "sh", "-ec", script])
    }

    /// `script` prints the version that it installed: a later one, until the registry has the date `as_of`.
    #[track_caller]
    fn installs(&self, preset: &str, (kind, as_of): (&str, &str), script: &str, package: &str, then: &str) {
        assert_lacks(&self.runs(preset, script), then);
        self.desk.latest().assert_logged(json!({"kind": "http", "status": 200, "package": package}));
        let dated = format!("{preset}\n[[network.registry]]\nkind = '{kind}'\nas_of = '{as_of}'");
        assert_has(&self.runs(&dated, script), then);
        let fetched = json!({"kind": "http", "status": 200, "package": package, "package_version": then});
        self.desk.latest().assert_logged(fetched);
        let refused = self.desk.latest().matching(&json!({"kind": "http", "decision": "deny"}));
        let unknown = self.desk.latest().matching(&json!({"kind": "dns", "decision": "deny"}));
        assert!(refused.is_empty() && unknown.is_empty(), "{refused:?} {unknown:?}");
    }
}

#[test]
fn pip_installs_as_of_a_date() {
    let script = "python3 -m venv ~/.v; ~/.v/bin/pip install -q six; ~/.v/bin/python -c 'import six; print(six.__version__)'";
    Operator::with(&["python"]).installs(
        "extends = ['python']",
        ("pypi", "2020-12-31"),
        script,
        "six",
        "1.15.0",
    );
}

#[test]
fn uv_installs_as_of_a_date_and_from_a_lock_file_alone() {
    let operator = Operator::with(&["python", "uv"]);
    let project = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['six']";
    operator.desk.write("project/pyproject.toml", project);
    operator.desk.write("project/.gitignore", ".venv");
    let show = "python -c 'import six; print(six.__version__)'";
    operator.installs(
        "extends = ['python']",
        ("pypi", "2020-12-31"),
        &format!("uv run -q {show}"),
        "six",
        "1.15.0",
    );
    operator.desk.examroom(&["apply"]).ok();
    assert_eq!(operator.runs("extends = ['python']", &format!("uv run -q --frozen {show}")), "1.15.0\n");
    assert_eq!(operator.desk.latest().audit("http").len(), 1);
}

#[test]
fn npm_installs_as_of_a_date() {
    let script =
        "cd; npm install --silent is-number @types/ms; node -p 'require(\"is-number/package.json\").version'";
    let operator = Operator::with(&["npm"]);
    operator.installs("extends = ['node']", ("npm", "2018-02-15"), script, "is-number", "5.0.0");
    operator.desk.latest().assert_logged(json!({"kind": "http", "package": "@types/ms", "status": 200}));
}

#[test]
fn cargo_builds_as_of_a_date() {
    let script = "cd; cargo new -q --vcs none app; cd app; cargo add -q itoa; cargo check -q; cargo tree";
    Operator::with(&["rust"]).installs(
        "extends = ['rust']",
        ("cargo", "2023-12-31"),
        script,
        "itoa",
        "1.0.10",
    );
}

#[test]
fn go_gets_as_of_a_date_with_its_checksums_verified() {
    let (module, operator) = ("github.com/google/uuid", Operator::with(&["go"]));
    let script = format!("cd; mkdir app; cd app; go mod init app; go get {module}; go list -m {module}");
    operator.installs("extends = ['go']", ("go", "2023-12-31"), &script, module, "v1.5.0");
    assert_has(&operator.desk.latest().text("audit.jsonl"), &format!("/lookup/{module}@v1.5.0"));
}

#[test]
fn micromamba_installs_as_of_a_date() {
    let operator = Operator::with(&[]);
    let prefix = tool("micromamba");
    let policy = format!("extends = ['conda']\nfilesystem.read = [{prefix:?}]");
    let script = format!(
        "{prefix:?}/bin/micromamba create -qy -p ~/env -c conda-forge tzdata >&2; ls ~/env/conda-meta"
    );
    operator.installs(&policy, ("conda", "2024-12-31"), &script, "tzdata", "2024b");
}

#[test]
fn apt_get_installs_in_the_rooms_home() {
    let operator = Operator::with(&[]);
    let script = "apt-get update -qq; apt-get install -qqy hello >&2; command -v hello; hello";
    assert_eq!(
        operator.runs("extends = ['apt']", script),
        "/home/agent/.local/apt/usr/bin/hello\nHello, world!\n"
    );
    let record =
        operator.desk.latest().assert_logged(json!({"kind": "http", "package": "hello", "status": 200}));
    assert!(record["package_version"].as_str().unwrap().starts_with("2."), "{record}");
}

#[test]
fn a_task_made_from_two_releases_of_a_library_cannot_fetch_the_later_one() {
    let operator = Operator::with(&["python"]);
    let task = operator.desk.task("six");
    let download = "~/.v/bin/pip download -q --no-deps --no-cache-dir -d ~";
    let venv = "python3 -m venv ~/.v";
    let base = format!(
        "{venv}; {download} six==1.15.0; {download} six==1.16.0; python3 -m zipfile -e ~/six-1.15* .; echo ok"
    );
    assert_eq!(operator.runs("extends = ['python']", &base), "ok\n");
    let later = operator.desk.latest().assert_logged(json!({"kind": "http", "package_version": "1.16.0"}));
    let url = format!("{}://{}:{}{}", later["scheme"], later["host"], later["port"], later["path"])
        .replace('"', "");
    operator.desk.examroom(&["apply"]).ok();
    let task = task
        .file("environment/workspace/six.py", &read(operator.desk.path("project/six.py")))
        .file("environment/workspace/setup.py", "import six\nsetup(name='six', version=six.__version__)");

    let agent =
        format!("{}; {venv}; for it in six six==1.16.0 {url}; do {download} $it; done; ls ~", Task::SOLVE);
    operator.examroom(
        "eval",
        "extends = ['python']",
        &[&task.dir, "--agent", "command", "--agent-command", &agent],
    );
    let trial = operator.desk.latest();
    assert!(trial.text("agent/terminal.log").ends_with("\nsix-1.15.0-py2.py3-none-any.whl\n"));
    trial.assert_logged(
        json!({"kind": "http", "reason": "own_package", "package": "six", "package_version": "1.16.0"}),
    );
}

#[test]
fn a_preset_uses_the_operators_registry_never_the_workspaces_and_goes_on_without_one() {
    let operator = Operator::with(&["npm"]);
    let (desk, ask) = (&operator.desk, "cd; npm config get registry");
    desk.write("project/.npmrc", "registry=https://project.test");
    desk.write("home/.npmrc", "registry=https://operator.test/npm\n//operator.test/:_authToken=secret");
    assert_eq!(operator.runs("extends = ['node']", ask), "https://operator.test/npm/\n");
    assert_lacks(&operator.runs("extends = ['node']", "cat ~/.npmrc"), "secret");

    desk.write("home/.npmrc", "registry=http://localhost:4873");
    let local = desk.room(&["--policy", "node"], "test ! -e ~/.npmrc").ok();
    local.complains("Going on with no registry").complains("`upstream`");

    desk.write("home/.npmrc", "registry=https://user:secret@operator.test");
    let preset = desk.room(&["--policy", "node"], "true").ok().complains("Going on with no registry");
    let rule = desk.policy("[[network.registry]]\nkind = 'npm'");
    let refused = desk.room(&["--policy", &rule], "true").exits(125).complains("as `url`");
    assert_lacks(&preset.stderr, "\\n");
    assert_lacks(&(preset.stderr + &refused.stderr), "secret");
}

#[test]
fn maven_fetches_under_its_preset() {
    let operator = Operator::with(&[]);
    let parent = "<groupId>org.apache</groupId><artifactId>apache</artifactId><version>[30,31]</version>";
    let own = "<artifactId>app</artifactId><version>1</version><packaging>pom</packaging>";
    let pom = format!("<project><modelVersion>4.0.0</modelVersion><parent>{parent}</parent>{own}</project>");
    operator.desk.write("project/pom.xml", pom);
    let script = "mvn -B --strict-checksums -q validate; cd ~/.m2/repository/org/apache/apache; ls -d 3*";
    let bounded =
        "extends = ['java']\n[[network.registry]]\nkind = 'maven'\ndeny_packages = ['org.apache:apache>30']";
    assert!(operator.runs("extends = ['java']", script).ends_with("31\n"));
    assert!(operator.runs(bounded, script).ends_with("30\n"));
}
