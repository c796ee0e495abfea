//! The guides in `docs/guides`, followed as a reader would. `tests/layout.rs` checks that none is left out.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use crate::kit::{
    Desk, Invoke, Model, Origin, Protocol, Record, Reply, Task, Turn, assert_has, assert_lacks, names, read,
    shared_cache,
};
use crate::setups::shell;

macro_rules! guides {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../docs/guides/", $name, ".md")))),*] };
}

const GUIDES: [(&str, &str); 10] = guides![
    "air-gap",
    "auditing",
    "coming-from",
    "extending",
    "framework",
    "java",
    "judge",
    "no-leak",
    "refactoring",
    "shared-host"
];
/// Printed after each block's own output.
const END_OF_BLOCK: &str = "--- end of block ---";

fn guide(name: &str) -> &'static str {
    GUIDES.iter().find(|(known, _)| *known == name).unwrap().1
}

/// Each `sh` block, with the `text` block that comes after it, if one does.
fn steps(guide: &str) -> Vec<(&str, &str)> {
    let mut steps = Vec::new();
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => steps.push((script, "")),
            ("text", shown) => steps.last_mut().unwrap().1 = shown,
            (kind, _) => panic!("a block marked {kind:?} would not be tested"),
        }
    }
    steps
}

/// Whether a printed line has what a guide's line shows. Spacing is free, and `…` stands for any text.
fn shows(printed: &str, shown: &str) -> bool {
    let squeeze = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let after = |rest: String, part: &str| Some(rest.split_once(&squeeze(part))?.1.to_owned());
    shown.split('…').try_fold(squeeze(printed), after).is_some()
}

/// Someone with examroom on `PATH`, a name for git, and the empty folder `reader/`.
struct Reader<'a> {
    desk: &'a Desk,
    variables: Vec<(&'static str, String)>,
}

impl<'a> Reader<'a> {
    fn at(desk: &'a Desk) -> Self {
        for folder in ["bin", "reader"] {
            fs::create_dir(desk.path(folder)).unwrap();
        }
        symlink(fs::canonicalize(Desk::binary()).unwrap(), desk.path("bin/examroom")).unwrap();
        desk.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.test\n");
        Self { desk, variables: Vec::new() }
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn with_model(self, model: &Model) -> Self {
        self.with("MODEL_URL", &model.url(Protocol::Chat)).with("MODEL", "model-x")
    }

    /// Makes the store that all tests share the default one.
    fn with_shared_store(self) -> Self {
        let store = shared_cache().join("store");
        fs::create_dir_all(&store).unwrap();
        symlink(store, self.desk.path("home/.cache/examroom/store")).unwrap();
        self
    }

    /// Runs a guide's blocks in one shell, checks what it shows of their output, and gives each one's output.
    #[track_caller]
    fn follow(&self, guide: &str) -> Vec<String> {
        let mut shell = self.desk.program("sh");
        shell.args(["-e", "../guide.sh"]);
        self.follow_in(shell, guide)
    }

    /// The same, by a command that runs `../guide.sh`.
    #[track_caller]
    fn follow_in(&self, mut shell: Command, guide: &str) -> Vec<String> {
        let steps = steps(guide);
        let mut script = format!("exec 2>&1\nPATH='{}':$PATH\ncd ../reader\n", self.desk.path("bin"));
        script.extend(steps.iter().map(|(block, _)| format!("{block}echo '{END_OF_BLOCK}'\n")));
        self.desk.write("guide.sh", script);
        let printed = shell.envs(self.variables.clone()).run().ok().stdout;
        let outputs = Vec::from_iter(printed.split(END_OF_BLOCK).map(str::to_owned));
        assert_eq!(outputs.len(), steps.len() + 1, "the shell ended early:\n{printed}");
        for ((block, shown), output) in steps.iter().zip(&outputs) {
            for line in shown.lines() {
                let is_shown = output.lines().any(|printed| shows(printed, line));
                assert!(is_shown, "expected {line:?} of:\n{block}\n-- output\n{output}");
            }
        }
        outputs
    }
}

/// In each trial, it runs one script and then stops.
fn model_that_runs(script: &str) -> Model {
    let script = script.to_owned();
    Model::answering(
        move |asked| if asked.results().is_empty() { shell(&script) } else { Turn::text("done") },
    )
}

#[test]
fn a_shown_line_must_match_in_order() {
    assert!(shows("  1x  no_rule   curl  GET", "1x no_rule … GET"));
    assert!(!shows("  1x  no_rule   curl  GET", "GET … no_rule"));
    assert!(!shows("exit 0", "exit 1"));
}

#[test]
fn each_command_in_the_prose_parses() {
    let desk = Desk::new();
    let prose = GUIDES.iter().flat_map(|(_, text)| text.split("```").step_by(2));
    let spans = prose.flat_map(|text| text.split('`').skip(1).step_by(2));
    let commands = Vec::from_iter(spans.filter_map(|span| span.strip_prefix("examroom ")));
    assert!(commands.len() > GUIDES.len(), "only {commands:?} were found");
    let help = |command: &str| {
        let words = command.split_whitespace().take_while(|word| *word != "--");
        desk.program(Desk::binary()).args(words).arg("--help").run()
    };
    help("eval tasks --no-such-flag").exits(2);
    for command in commands {
        help(command).ok().prints("Usage:");
    }
}

#[test]
fn air_gap() {
    let desk = Desk::new();
    let origin =
        Origin::http(|path| Reply(200, if path.contains("2.0") { "right\n" } else { "wrong\n" }.into()));
    let url = "http://repo.test/m2";
    let build = format!("v=$(cat version.txt); curl -s {url}/test/acme/lib/$v/lib-$v.jar > answer.txt");
    let upgrade = "echo 2.0 > version.txt";
    desk.task("upgrade")
        .file("environment/workspace/version.txt", "1.0\n")
        .solution(upgrade)
        .tests(&format!("{build}; {}", Task::JUDGE));
    let model = model_that_runs(upgrade);
    let reader = Reader::at(&desk)
        .with("TASKS", &desk.path("tasks"))
        .with("POLICY", &desk.policy(&origin.registry(url)))
        .with_model(&model);
    let (near, far) = guide("air-gap").split_once("\n## With none\n").unwrap();
    let is_hash = |word: &&str| word.len() == 64;
    let hash =
        |output: &str| output.rsplit(|c: char| !c.is_ascii_hexdigit()).find(is_hash).map(str::to_owned);

    let packed = reader.follow(near).concat();
    assert!(packed.lines().any(|line| line.contains("withheld") && line.contains("lib-2.0.jar")), "{packed}");
    let connections = origin.connections();
    fs::remove_dir_all(desk.path("reader/near")).unwrap();

    assert_has(&reader.follow(far)[0], &hash(&packed).unwrap());
    Record::at(desk.path("reader/bundles/upgrade/trajectories/model-x/native/run_1"))
        .assert_outcome("passed");
    assert_eq!(origin.connections(), connections);
}

#[test]
fn auditing() {
    let desk = Desk::new();
    let outputs = Reader::at(&desk).follow(guide("auditing"));
    assert_has(&outputs[0], "hidden_path");
    assert_lacks(&outputs[0], "hush");
    assert_has(&outputs[1], r#"host = "collector.example.test""#);
    assert_eq!(read(desk.path("reader/project/greeting.txt")), "Hello\n");
}

#[test]
fn extending() {
    let desk = Desk::new();
    Reader::at(&desk).follow(guide("extending"));
    desk.latest().assert_outcome("passed");
}

#[test]
#[ignore = "tests/run guides"]
fn framework() {
    let (desk, model) = (Desk::new().with_toolchains(), model_that_runs("touch target_app.py"));
    let outputs = Reader::at(&desk).with_shared_store().with_model(&model).follow(guide("framework"));
    assert_has(&outputs[1], "build_failed");
    let replayed = desk.latest().json("verifier/framework.json");
    assert_eq!(replayed["status"], "passed");
}

#[test]
#[ignore = "tests/run guides"]
fn java() {
    let (desk, _, solve) = crate::java::sample();
    let model = model_that_runs(&solve);
    let outputs = Reader::at(&desk)
        .with_shared_store()
        .with("REPO", &desk.path("project"))
        .with("BASE", "HEAD~")
        .with("GOLDEN", "HEAD")
        .with_model(&model)
        .follow(guide("java"));
    assert_has(&outputs[1], "MINIMAL");
    assert_has(&outputs[1], "MAXIMAL");
    assert!(fs::exists(desk.path("reader/tasks/first/TRUTH.md")).unwrap());
    desk.latest().assert_outcome("passed");
    assert!(desk.latest().has("verifier/build.log"));
}

#[test]
fn judge() {
    let desk = Desk::new();
    let card = json!({
        "effectiveness": 9, "specificity": 9, "reasoning": 9, "competency": 9,
        "valid_code": true, "unnecessary_changes": false, "detailed_notes": "The import moved.",
    });
    let model = Model::answering(move |_| Turn::text(&card.to_string()));
    let outputs = Reader::at(&desk).with_model(&model).follow(guide("judge"));
    assert_has(&outputs[1], "Cart.java,9,9,,9,True,False");
    assert_has(&outputs[1], "Till.java,9,9,,9,False,False");
    assert_has(&read(desk.path("reader/cards.html")), "The import moved.");
}

#[test]
fn no_leak() {
    let desk = Desk::new();
    Reader::at(&desk).follow(guide("no-leak"));
    desk.latest().assert_outcome("error: answer_exposed");
}

#[test]
fn refactoring() {
    let (desk, _, solve) = crate::refactor::sample();
    desk.host("sed -i /broken/d ../bench/scripts/*_mapping.py").ok();
    let model = model_that_runs(&solve);
    Reader::at(&desk).with("BENCH", &desk.path("bench")).with_model(&model).follow(guide("refactoring"));
    assert_eq!(names(desk.path("reader/bundles")).len(), 1);
    desk.latest().assert_outcome("passed");
    assert!(desk.latest().has("verifier/stages.json"));
}

/// The reader is root in a mount namespace, where `/etc/examroom` is its own.
#[test]
fn shared_host() {
    let desk = Desk::new();
    let reader = Reader::at(&desk);
    desk.write("bin/sudo", "#!/bin/sh\nexec \"$@\"\n");
    desk.write("etc/examroom/mount-point", "");
    let host = "mount -t overlay -o lowerdir=../etc:/etc,userxattr none /etc
                mount -t tmpfs -o mode=755 none /etc/examroom; exec sh -e ../guide.sh";
    reader.follow_in(desk.command_in_namespaces(&["--mount"], host, &[]), guide("shared-host"));
}
