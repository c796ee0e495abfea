//! Builds a project with its fixes in a room, and blames the files that the errors name.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_suite::clap::{self, Args};
use examroom_suite::given::bad;
use examroom_suite::trees::{Kind, Tree};
use examroom_suite::{Candidate, Command, Fault, FaultKind, Host, Stage};

use super::Facts;
use crate::fix::{Change, Fix, is_inside};

const WORKDIR: &str = "/app";
const MAVEN: &str = "mvn --batch-mode --no-transfer-progress clean test-compile";
const RECIPES: [&str; 3] = ["pom.xml", ".gradle", ".gradle.kts"];
const TIME: Duration = Duration::from_secs(1800);
const MAX_ENTRIES: usize = 1_000_000;

#[derive(Args, Debug)]
#[command(next_help_heading = "The compiler", about = None, long_about = None)]
pub(crate) struct CompilerFlags {
    /// Build a copy of this project with the fixes in a room, and let its errors overrule the judge
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// The command that builds it, under --policy [default: Maven, if it has a pom.xml]
    #[arg(long, value_name = "SHELL", requires = "project")]
    compile: Option<String>,
    /// The JDK for Maven
    #[arg(long, value_name = "N", default_value = "17", requires = "project", conflicts_with = "compile")]
    jdk: u16,
}

/// One fix of a file.
struct Version<'a> {
    /// Its index among all fixes.
    at: usize,
    sides: &'a [Option<String>; 2],
}

struct Build {
    succeeded: bool,
    output: String,
    log: PathBuf,
}

impl CompilerFlags {
    /// Fixes depend on each other, so each file has its last one in the first build. Earlier ones get builds of their own.
    pub(crate) fn check(&self, fixes: &[Fix], facts: &mut [Facts], host: &dyn Host) -> Result<(), Fault> {
        let Some(project) = &self.project else { return Ok(()) };
        let (script, policy) = self.recipe(project)?;
        let (rooms, base) = (host.rooms(&policy)?, host.base(project)?);
        let files = locate(fixes, facts, &Tree::open(&base.path)?)?;
        // The others may need what that fix would have added.
        let lacks_recipe = fixes.iter().zip(&*facts).any(|(fix, facts)| {
            (facts.is_broken || matches!(fix.change, Change::Failed(_)))
                && RECIPES.iter().any(|name| fix.filename.ends_with(name))
        });
        let candidate = Candidate::new(&base.path, None, WORKDIR.as_ref(), &*rooms, host.logs());
        let build = |name: &str, text: &dyn for<'a> Fn(&[Version<'a>]) -> Option<&'a str>| {
            host.note(&format!("building the project {}", name.replace('-', " ")));
            let bench = candidate.bench()?;
            for (path, versions) in &files {
                let is_executable = examroom_suite::is_executable(&base.path.join(path));
                match text(versions) {
                    Some(text) => bench.tree().write(path, text.as_bytes(), is_executable)?,
                    None => bench.tree().remove(path)?,
                }
            }
            let (log, command) = (format!("{name}.log"), Command::shell(&script));
            let run = bench.run(Stage {
                log,
                command,
                mounts: Vec::new(),
                grants: Vec::new(),
                time: Some(TIME),
            })?;
            if let Some(why) = candidate.outage().filter(|_| !run.ending.success()) {
                return Err(Fault::new(
                    FaultKind::RegistryUnavailable,
                    format_args!("the build failed: {why}"),
                ));
            }
            let output =
                String::from_utf8_lossy(&fs::read(&run.log).map_err(Fault::file("read", &run.log))?).into();
            Ok(Build { succeeded: run.ending.success(), output, log: run.log })
        };
        let mut control = None;
        for round in 0..files.values().map(Vec::len).max().unwrap_or(0) {
            let built = build(&format!("with-fixes-{}", round + 1), &|all| {
                all.get(round).unwrap_or(&all[0]).sides[1].as_deref()
            })?;
            if !built.succeeded && control.is_none() {
                control = Some(build("as-it-was", &|all| all[all.len() - 1].sides[0].as_deref())?);
            }
            let tried =
                Vec::from_iter(files.iter().filter_map(|(path, all)| Some((path, all.get(round)?.at))));
            let blames_any = files.keys().any(|path| built.blame(path).is_some());
            for (path, at) in &tried {
                let (facts, log) = (&mut facts[*at], built.log.display());
                match (control.as_ref().filter(|_| !built.succeeded), built.blame(path)) {
                    (None, _) => facts.builds = true,
                    _ if lacks_recipe => {
                        facts.add("not_compiled", format_args!("a build file has no sound fix; see {log}"))
                    }
                    (Some(control), Some(line)) if control.blame(path).is_none() => {
                        facts.refute("compile_error", line)
                    }
                    (Some(control), None) if control.succeeded && files.len() == 1 => {
                        facts.refute(
                            "compile_error",
                            &format!("the project builds only without it; see {log}"),
                        );
                    }
                    (Some(control), None) if !control.succeeded && !blames_any => {
                        let log = control.log.display();
                        return Err(bad(
                            project,
                            format_args!("it does not build even without the fixes; see {log}"),
                        ));
                    }
                    (_, Some(line)) => {
                        facts.add("not_compiled", format_args!("the original fails too; {line}"))
                    }
                    (_, None) => {
                        facts.add("not_compiled", format_args!("the build fails elsewhere; see {log}"))
                    }
                }
            }
        }
        Ok(())
    }

    /// The script, and the policy that it needs.
    fn recipe(&self, project: &Path) -> Result<(String, String), Fault> {
        match &self.compile {
            _ if !project.is_dir() => Err(bad(project, "--project must be a folder")),
            Some(script) => Ok((script.clone(), "version = 1".into())),
            None if project.join("pom.xml").is_file() => {
                let tools = format!("toolchains = [\"jdk-{}\", \"maven-3.9\"]", self.jdk);
                Ok((MAVEN.into(), format!("version = 1\nextends = [\"java\"]\n{tools}")))
            }
            None => Err(bad(project, "it has no pom.xml; say how to build it with --compile")),
        }
    }
}

/// Each file's fixes, the last first. One that does not parse is left out, since it would hide the others' errors.
fn locate<'a>(
    fixes: &'a [Fix],
    facts: &mut [Facts],
    project: &Tree,
) -> Result<BTreeMap<PathBuf, Vec<Version<'a>>>, Fault> {
    let entries = project.list(&|folder| folder != ".git", MAX_ENTRIES)?;
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (at, fix) in fixes.iter().enumerate().rev() {
        let (Change::Files(sides), false) = (&fix.change, facts[at].is_broken) else { continue };
        // Some traces give only the end of a path.
        let alike = entries.iter().filter(|it| it.kind == Kind::File && it.path.ends_with(&fix.filename));
        let alike = Vec::from_iter(alike.map(|entry| &*entry.path));
        let (named, is_on_both_sides) = (Path::new(&fix.filename), sides.iter().all(Option::is_some));
        let path = match alike[..] {
            _ if !is_inside(&fix.filename) => None,
            _ if alike.contains(&named) || !is_on_both_sides => Some(named),
            [only] => Some(only),
            _ => None,
        };
        match path {
            Some(path) => files.entry(path.to_owned()).or_default().push(Version { at, sides }),
            None => facts[at].add("not_compiled", "--project has not just one file of that name"),
        }
    }
    Ok(files)
}

impl Build {
    /// The first error that names this file.
    fn blame(&self, path: &Path) -> Option<&str> {
        let path = path.to_string_lossy();
        let names_it = |line: &&str| {
            let (front, back) = line.split_once(&*path).unwrap_or_default();
            let front =
                front.strip_suffix("./").or(front.strip_suffix(&format!("{WORKDIR}/"))).unwrap_or(front);
            let is_whole = !front.ends_with(|c: char| c.is_alphanumeric() || "/._-".contains(c));
            let is_placed = [":", "(", "\", line", ") has"].iter().any(|mark| back.starts_with(mark));
            let said = format!("{front}{back:.24}").to_lowercase();
            is_whole
                && is_placed
                && !["warning", "[info]", "note:", "w: "].iter().any(|mild| said.contains(mild))
        };
        self.output.lines().find(names_it).filter(|_| !self.succeeded).map(str::trim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_blames_just_the_file_that_it_places() {
        for (output, is_blamed) in [
            ("[ERROR] /app/src/A.java:[3,5] cannot find symbol", true),
            ("./src/A.java:3: error: cannot find symbol", true),
            ("  File \"src/A.java\", line 3", true),
            ("[WARNING] /app/src/A.java:[3,5] it is deprecated", false),
            ("src/A.java:3: warning: it is deprecated", false),
            ("[ERROR] /app/other/src/A.java:[3,5] cannot find symbol", false),
            ("Compiling src/A.java", false),
        ] {
            let build = Build { succeeded: false, output: output.into(), log: PathBuf::new() };
            assert_eq!(build.blame("src/A.java".as_ref()).is_some(), is_blamed, "{output}");
        }
    }
}
