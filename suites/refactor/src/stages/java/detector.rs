//! RefactoringMiner, which must find the named refactoring of the named method.

use std::path::{Path, PathBuf};

use examroom_suite::jvm::registry;
use examroom_suite::trees::Tree;
use examroom_suite::{Candidate, Command, Fault, FaultKind, Reason, Stage, StageRun, printable, some_of};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Target;
use crate::baseline::{broken, recall};
use crate::scene::{DESK, Desk, Scene, changes, content, has_extension};
use crate::stages::{Needs, Outcome, Preset, check_relative, five_minutes, last_words};

pub(crate) const REFACTORINGS: [&str; 6] = [
    "Extract Method",
    "Inline Method",
    "Move Method",
    "Extract And Move Method",
    "Move And Rename Method",
    "Move And Inline Method",
];
const PROGRAM: &str = include_str!("../../../programs/Detect.java");
/// The hash and the path of each jar that detection needs.
const JARS: &str = include_str!("../../../programs/detector-jars.txt");
const FAILED: &str = "ast_verification_failed";
const MAX_FILES: usize = 5000;
const MAX_LISTED: usize = 200;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Detector {
    #[serde(rename = "type")]
    kind: String,
    file: PathBuf,
    class: String,
    method: String,
    /// One of its lines, which tells it from its overloads.
    line: Option<u32>,
    #[serde(default = "five_minutes")]
    seconds: u32,
}

#[derive(Serialize, Deserialize)]
struct Found {
    #[serde(rename = "type")]
    kind: String,
    description: String,
    /// The method that gave its code, and the one that got it.
    from: Option<Method>,
    to: Option<Method>,
}

#[derive(Serialize, Deserialize)]
struct Method {
    file: PathBuf,
    class: String,
    name: String,
    first_line: u32,
    last_line: u32,
}

impl Detector {
    fn is_named(&self, found: &Found) -> bool {
        let is_target = |method: &Method| {
            let is_there = |line| (method.first_line..=method.last_line).contains(&line);
            method.file == self.file
                && method.name == self.method
                && self.line.map_or(method.class == self.class, is_there)
        };
        found.kind == self.kind && found.from.as_ref().is_some_and(is_target)
    }

    /// Compares the `sources` in two trees. A source that is the same in both has no part in any refactoring.
    fn detect(
        &self,
        side: &Candidate,
        (sources, patched): (&[&Path], &Tree),
        log: String,
    ) -> Result<(Option<Vec<Found>>, StageRun), Fault> {
        let (site, java, downloader) =
            (side.rooms().site()?, side.rooms().program("jdk-17")?, side.downloader()?);
        let desk = Desk::new(&site)?;
        for (number, (sha256, path)) in JARS.lines().filter_map(|line| line.split_once(' ')).enumerate() {
            desk.put(format!("jars/{number}.jar"), registry::tool(&*downloader, path, sha256)?)?;
        }
        desk.put("Detect.java", PROGRAM)?;
        for (folder, tree) in [("before", &side.base()?), ("after", patched)] {
            for path in sources {
                content(tree, path)?.iter().try_for_each(|it| desk.put(Path::new(folder).join(path), it))?;
            }
        }
        let mut command = Command::new([java.bin.join("java")]);
        let options = ["-XX:TieredStopAtLevel=1", "-Xss16m", "-Dslf4j.internal.verbosity=ERROR", "-cp"];
        command.argv.extend(options.map(Into::into));
        command.argv.extend(["/jars/*", "/Detect.java", ""].map(|name| format!("{DESK}{name}").into()));
        let run =
            side.run_apart(&site, Stage { grants: java.grants, ..desk.stage(log, command, self.seconds) })?;
        Ok((desk.report()?.filter(|_| run.ending.success()), run))
    }

    /// Fails unless the detector runs at all.
    fn check_detector(&self, scene: Scene, base: &Candidate) -> Result<(), Fault> {
        match self.detect(base, (&[], &base.base()?), scene.log_of("baseline"))? {
            (Some(_), _) => Ok(()),
            (None, run) => {
                let why = format!(
                    "RefactoringMiner cannot run: it {}. See {}",
                    last_words(&run),
                    run.log.display()
                );
                Err(Fault::new(FaultKind::Toolchain, printable(&why)))
            }
        }
    }

    fn wanted(&self) -> String {
        format!("{} of {}#{}", self.kind, self.class, self.method)
    }

    fn weigh(&self, found: &[Found]) -> Outcome {
        if let Some(found) = found.iter().find(|it| self.is_named(it)) {
            return Outcome::ok(found.description.replace('\t', ": "));
        }
        let of_methods = found.iter().filter_map(|it| Some((&it.kind, it.from.as_ref()?)));
        let others =
            some_of(of_methods.map(|(kind, it)| format!("{kind} of {:.200}#{:.100}", it.class, it.name)));
        let others = others.map(|named| format!("; found {named}")).unwrap_or_default();
        Outcome::failed(FAILED, Reason::WrongChange, format_args!("no {}{others}", self.wanted()))
    }
}

fn sources<'a>(side: &Candidate<'a>) -> Vec<&'a Path> {
    changes(side).map(|(path, _)| path).filter(|path| has_extension(path, "java")).collect()
}

impl Preset for Detector {
    fn check(&self) -> Result<(), String> {
        match REFACTORINGS.contains(&&*self.kind) {
            true => check_relative(&self.file),
            false => Err(format!("`type` must be one of: {}", REFACTORINGS.join(", "))),
        }
    }

    fn ask(&self, needs: &mut Needs) {
        needs.presets.insert("java");
        needs.seconds += u64::from(self.seconds);
    }

    /// The developer's own change must be found.
    fn admit(&self, scene: Scene) -> Result<(), Fault> {
        recall(scene, (self, JARS), |base| {
            let Some(reference) = scene.reference()? else { return self.check_detector(scene, base) };
            let side = base.with_patch(Some(&reference));
            let bench = side.bench()?;
            let why = match self.detect(&side, (&sources(&side), bench.tree()), scene.log_of("reference"))? {
                (Some(found), _) if found.iter().any(|it| self.is_named(it)) => return Ok(()),
                (Some(found), run) => (format!("the reference has {}", self.weigh(&found).message), run),
                (None, run) => (format!("on the reference, RefactoringMiner {}", last_words(&run)), run),
            };
            self.check_detector(scene, base).and_then(|()| Err(broken(&side, why.0, &why.1)))
        })
    }

    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        self.admit(scene)?;
        let (candidate, mut found, mut log) = (scene.candidate(), Vec::new(), None);
        let sources = sources(candidate);
        let outcome = if sources.len() > MAX_FILES {
            Outcome::failed(
                FAILED,
                Reason::LimitExceeded,
                format_args!("over {MAX_FILES} sources were changed"),
            )
        } else if sources.is_empty() {
            self.weigh(&found)
        } else {
            log = Some(scene.log());
            match self.detect(candidate, (&sources, scene.patched()?), scene.log())? {
                (Some(all), _) => {
                    found = all;
                    self.weigh(&found)
                }
                // If it runs on nothing, the patch has stopped it.
                (None, run) => {
                    self.check_detector(scene, &candidate.with_patch(None))?;
                    Outcome::cut_short(FAILED, Reason::WrongChange, "RefactoringMiner", &run)
                }
            }
        };
        let heirs = found.iter().filter(|it| self.is_named(it)).filter_map(|it| it.to.as_ref());
        scene.sitting.target.replace(Some(Target {
            file: self.file.clone(),
            method: self.method.clone(),
            vanishes: !self.kind.starts_with("Extract"),
            heirs: heirs.map(|heir| (heir.file.clone(), heir.name.clone())).collect(),
        }));
        let listed =
            Vec::from_iter(found.iter().take(MAX_LISTED).map(|it| format!("{:.500}", it.description)));
        Ok(outcome.with(log, json!({ "detected": listed })))
    }
}
