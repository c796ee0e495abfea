//! The rooms of one grading. None has a way out, or holds a scenario or another room's files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::trees::Tree;
use examroom_suite::{
    Candidate, Command, Ending, Failure, Fault, FaultKind, HOME, Isolation, Layout, Limits, Log, Mount,
    Python, Reason, Site,
};

use super::state::{DATABASE, MEDIA};
use crate::contract::{Contract, PYTHON, Seeding};
use crate::overlay::Overlay;
use crate::{WORKDIR, embedded, text};

const KIT: &str = "/run/examroom/kit";
pub(super) const DATA: &str = "/run/examroom/data";
const LIMITS: Limits = Limits {
    memory: Some(2 << 30),
    processes: Some(256),
    cpus: None,
    disk: Some(1 << 30),
    output: Some(16 << 20),
    time: None,
};

pub(super) struct Lab<'a> {
    pub(super) contract: &'a Contract,
    pub(super) candidate: &'a Candidate<'a>,
    pub(super) python: Python,
}

/// One room's folders.
pub(super) struct Bench {
    pub(super) site: Site,
    pub(super) project: Tree,
    /// For the database, the media and the server's sockets.
    pub(super) data: Tree,
    /// The other places that it can write to, by their paths in the room.
    pub(super) scratch: Vec<(&'static str, Tree)>,
}

impl<'a> Lab<'a> {
    pub(super) fn open(contract: &'a Contract, candidate: &'a Candidate<'a>) -> Result<Self, Fault> {
        Ok(Self { contract, candidate, python: candidate.rooms().python(&contract.python)? })
    }

    pub(super) fn bench(&self, overlay: &Overlay) -> Result<Bench, Fault> {
        let site = self.candidate.rooms().site()?;
        let folder = |name: &str| -> Result<_, Fault> { Ok(Tree::open(&site.folder(name)?)?) };
        let scratch =
            vec![("/tmp", folder("own-tmp")?), ("/var/tmp", folder("own-var")?), (HOME, folder("own-home")?)];
        let (project, data) = (folder("project")?, folder("data")?);
        site.folder(&format!("data/{MEDIA}"))?;
        overlay.lay(&self.contract.source, &project)?;
        Ok(Bench { site, project, data, scratch })
    }

    pub(super) fn layout(&self, bench: &Bench, mut isolation: Isolation, time: Duration) -> Layout {
        isolation.masks.push(self.contract.folder.clone());
        let folders = [(WORKDIR, &bench.project), (DATA, &bench.data)];
        let folders = folders.into_iter().chain(bench.scratch.iter().map(|(target, tree)| (*target, tree)));
        let mount = |(target, tree): (&str, &Tree)| Mount {
            source: tree.path().into(),
            target: target.into(),
            writable: true,
        };
        let kit = embedded::folder("python/examroom_kit").into_iter();
        Layout {
            workdir: WORKDIR.into(),
            mounts: folders.map(mount).collect(),
            grants: self.python.grants.clone(),
            files: kit.map(|(path, bytes)| (Path::new(KIT).join("examroom_kit").join(path), bytes)).collect(),
            time: Some(time),
            isolation: Some(Isolation { limits: LIMITS, ..isolation }),
            ..Layout::default()
        }
    }

    /// The kit in one of its roles. `-P` keeps the project's files from standing in for it.
    pub(super) fn kit(&self, role: &str) -> Command {
        let terms = &self.contract.terms;
        let (settings, entrypoint) = (terms.settings.as_str(), terms.entrypoint.as_str());
        let words = [
            PYTHON,
            "-Pm",
            "examroom_kit",
            role,
            "--data",
            DATA,
            "--settings",
            settings,
            "--entrypoint",
            entrypoint,
        ];
        let mut command = self.command(words);
        command.env.insert("PYTHONPATH".into(), KIT.into());
        command
    }

    pub(super) fn log(&self, name: &str) -> Result<Log, Fault> {
        Log::create(&self.candidate.logs().join(format!("{name}.log")))
    }

    /// Runs the source's own tests beside an overlay.
    pub(super) fn run_tests(&self, overlay: &Overlay, log: &str) -> Result<Option<Failure>, Fault> {
        let bench = self.bench(overlay)?;
        for (number, words) in (1..).zip(&self.contract.terms.regression) {
            let (command, what) =
                (self.command(words.iter().map(String::as_str)), format!("`{}`", words.join(" ")));
            let failure = self.run(&bench, &command, BTreeMap::new(), &format!("{log}-{number}"), &what)?;
            if failure.is_some() {
                return Ok(failure);
            }
        }
        Ok(None)
    }

    /// Migrates the source's database, and inserts the first rows.
    pub(super) fn seed(&self, fixture: Option<&String>) -> Result<Result<Bench, Failure>, Fault> {
        let (bench, mut command) = (self.bench(&Overlay::default())?, self.kit("seed"));
        let given = match &self.contract.seeding {
            Seeding::Nothing => None,
            Seeding::Script(text) => Some(("--script", text)),
            Seeding::Driver(text) => Some(("--driver", text)),
        };
        let path = Path::new(KIT).join("seed.py");
        command.argv.extend(given.iter().flat_map(|(flag, _)| [flag.into(), path.clone().into()]));
        command.argv.extend(fixture.map(|name| format!("--fixture={name}").into()));
        let files = given.iter().map(|(_, text)| (path.clone(), text.as_bytes().into())).collect();
        Ok(self.run(&bench, &command, files, "seed", "seeding the database")?.map_or(Ok(bench), Err))
    }

    fn run(
        &self,
        bench: &Bench,
        command: &Command,
        files: BTreeMap<PathBuf, Vec<u8>>,
        log: &str,
        what: &str,
    ) -> Result<Option<Failure>, Fault> {
        let time = Duration::from_secs(self.contract.terms.test_seconds);
        let (mut layout, mut log) = (self.layout(bench, Isolation::default(), time), self.log(log)?);
        layout.files.extend(files);
        let (ending, printed) =
            (self.candidate.visit(&bench.site, layout, command, &mut log)?.ending, log.finish()?);
        let failure = (!ending.success()).then(|| failure(Reason::TestsFailed, what, &ending, &printed));
        match (&ending, command.argv.first()) {
            (Ending::NotStarted { .. }, Some(program))
                if Path::new(program).starts_with(&self.python.bin) =>
            {
                Err(Fault::new(FaultKind::Toolchain, format_args!("{} {ending}", program.display())))
            }
            _ => Ok(failure),
        }
    }

    fn command<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Command {
        let word = |word| if word == PYTHON { self.python.bin.join("python") } else { PathBuf::from(word) };
        let env = [
            ("BENCH_DB_PATH", format!("{DATA}/{DATABASE}")),
            ("BENCH_MEDIA_ROOT", format!("{DATA}/{MEDIA}")),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
            ("PYTHONUNBUFFERED", "1".into()),
        ];
        Command {
            env: env.map(|(name, value)| (name.into(), value)).into(),
            ..Command::new(words.into_iter().map(word))
        }
    }
}

/// Why a command that ended badly did so, with the end of what it printed.
pub(super) fn failure(reason: Reason, what: &str, ending: &Ending, printed: &str) -> Failure {
    Failure::of_limit(what, ending)
        .unwrap_or_else(|| Failure::new(reason, format_args!("{what} {ending}{}", last_words(printed))))
}

/// Python's last line names its exception.
pub(super) fn last_words(printed: &str) -> String {
    let mut lines = printed.lines().rev().map(str::trim);
    let last = lines.find(|line| !line.is_empty() && !line.starts_with("Destroying test database"));
    last.map(|line| format!(": {}", text::cut(line, 400))).unwrap_or_default()
}
