//! `framework task`: a task from a user's own project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::{Draft, Fault, FaultKind, Host, PythonWish, printable};

use super::blueprint::Blueprint;
use crate::contract::{Contract, Framework, PYTHON, Terms, find_settings};
use crate::grading::Oracle;
use crate::overlay::PUBLIC_TESTS;
use crate::text::{self, bad};
use crate::{embedded, files, saved, scenario};

#[derive(Args)]
pub(crate) struct Flags {
    /// The folder with the project's manage.py
    #[arg(long, value_name = "DIR")]
    project: PathBuf,
    /// The graded scenarios, as JSON
    #[arg(long, value_name = "FILE")]
    scenarios: PathBuf,
    /// The framework to port it to
    #[arg(long, value_enum, value_name = "FRAMEWORK")]
    to: Framework,
    /// A new folder for the task, whose name is its id
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How many of the scenarios, from the first, the agent is shown [default: a quarter]
    #[arg(long, value_name = "N")]
    public: Option<usize>,
    /// A Python file whose seed() inserts the first rows
    #[arg(long, value_name = "FILE")]
    seed_script: Option<PathBuf>,
    /// Pins of more packages, or of other versions, each as name==version
    #[arg(long, value_name = "FILE")]
    requirements: Option<PathBuf>,
    /// The settings module [default: the one in manage.py]
    #[arg(long, value_name = "MODULE")]
    settings: Option<String>,
    /// A folder of files that port it, to be the task's solution
    #[arg(long, value_name = "DIR")]
    reference: Option<PathBuf>,
    /// A column that follows the clock or chance. Repeat for more
    #[arg(long, value_name = "TABLE.COLUMN")]
    ignore_column: Vec<String>,
    /// The same for a key in JSON replies
    #[arg(long, value_name = "KEY")]
    ignore_field: Vec<String>,
    /// The task's weight in a lane's score
    #[arg(long, value_name = "N", default_value = "1")]
    routes: u32,
}

/// Nothing is written unless the source qualifies.
pub(crate) fn write(flags: &Flags, host: &dyn Host) -> Result<(), Fault> {
    Draft::check(&flags.out)?;
    let draft = blueprint(flags, host)?.draft(&flags.out, host)?;
    let contract = Contract::read(draft.tree().path())?;
    if let Some(flaw) =
        saved::in_rooms(host, host.logs(), |rooms| Oracle::consult(&contract, None, rooms))?.flaw
    {
        let why = format!("the project does not qualify: {flaw} (see {})", host.logs().display());
        return Err(Fault::new(FaultKind::BrokenTask, printable(&why)));
    }
    draft.finish()?;
    host.note(&format!("wrote {}, with {} scenarios", flags.out.display(), contract.scenarios.len()));
    Ok(())
}

fn blueprint(flags: &Flags, host: &dyn Host) -> Result<Blueprint, Fault> {
    let is_wanted = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Earlier tasks and runs hold hidden scenarios and answers.
        let marks = ["pyvenv.cfg", "task.toml", "trajectories", "audit.jsonl"];
        let is_foreign = marks.iter().any(|mark| flags.project.join(path).join(mark).exists());
        let is_data = [".sqlite3", "-wal", "-shm", "-journal"].iter().any(|end| name.ends_with(end));
        files::is_work(path) && !is_foreign && !is_data && name != "node_modules"
    };
    let mut source = files::read(&flags.project, &is_wanted)?;
    if !source.contains_key(Path::new("manage.py")) {
        return Err(bad(&flags.project, "there is no manage.py here; name the folder that has it"));
    }
    // The agent gets all of the source.
    let real = |path: &Path| path.canonicalize().ok();
    let private = [Some(&flags.scenarios), flags.reference.as_ref()].map(|path| real(path?));
    for path in Vec::from_iter(source.keys().cloned()) {
        let is_private = real(&flags.project.join(&path))
            .is_some_and(|it| private.iter().flatten().any(|own| it.starts_with(own)));
        let is_secret = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"));
        let is_database = source.get(&path).is_some_and(|bytes| bytes.starts_with(b"SQLite format 3\0"));
        if is_private || is_secret || is_database || path.starts_with(PUBLIC_TESTS) {
            host.note(&format!("{} is left out of the workspace", path.display()));
            source.remove(&path);
        }
    }
    let settings = flags.settings.clone().or_else(|| find_settings(&source));
    let settings =
        settings.ok_or_else(|| bad(&flags.project, "manage.py names no settings module; give --settings"))?;
    let name = flags.out.file_name().unwrap_or_default().to_string_lossy();
    let mut terms = Terms::new(
        &name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-"),
        flags.to,
        &settings,
    );
    terms.regression = vec![[PYTHON, "manage.py", "test", "--settings", &settings].map(Into::into).into()];
    (terms.ignore_columns, terms.ignore_fields) =
        (flags.ignore_column.iter().cloned().collect(), flags.ignore_field.iter().cloned().collect());
    terms.routes = flags.routes;
    terms.check().map_err(|why| Fault::input(format_args!("{why}; the id is the name of --out")))?;

    let scenarios = scenario::read(&flags.scenarios)?;
    let shown = flags.public.unwrap_or(scenarios.len().div_ceil(4));
    let public = scenarios.get(..shown).filter(|public| !public.is_empty());
    let public =
        public.ok_or_else(|| Fault::input(format_args!("--public must be from 1 to {}", scenarios.len())))?;
    Ok(Blueprint {
        title: format!("The project {name}"),
        description: "Its code says what its clients depend on.".into(),
        requirements: requirements(flags.requirements.as_deref(), &terms.python)?,
        seed: flags.seed_script.as_deref().map(text::read).transpose()?,
        reference: flags.reference.as_ref().map(|folder| files::read(folder, &files::is_work)).transpose()?,
        public: public.into(),
        controls: BTreeMap::new(),
        scenarios,
        source,
        terms,
    })
}

/// The suite's pins, less those that the user's replace.
fn requirements(own: Option<&Path>, python: &str) -> Result<String, Fault> {
    let mut pins =
        PythonWish::parse(python, embedded::text("python/requirements.txt")).map_err(Fault::host)?.pins;
    if let Some(path) = own {
        let name = |pin: &str| {
            pin.split(['=', '[']).next().unwrap_or_default().to_lowercase().replace(['_', '.'], "-")
        };
        for pin in PythonWish::parse(python, &text::read(path)?).map_err(|why| bad(path, why))?.pins {
            pins.retain(|known| name(known) != name(&pin));
            pins.push(pin);
        }
    }
    Ok(pins.join("\n") + "\n")
}
