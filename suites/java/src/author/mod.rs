//! From commits of a repository to a task, and `examroom java task`, which does that for one.

pub(crate) mod bundle;
mod calibrate;
mod conditions;
mod generated;
mod quality;
mod runs;
mod test_files;
mod trust;

use std::fs;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args, ValueEnum};
use examroom_suite::trees::Patch;
use examroom_suite::{
    Candidate, Council, Draft, Fault, FaultKind, Host, ModelChoice, Repository, Revisions, Rooms, printable,
};

use self::bundle::Origin;
pub(crate) use self::calibrate::{Subject, Tallies, Tally};
use crate::Tools;
use crate::build::Build;
use crate::measure::Jacoco;
use crate::versions::{self, Table};

/// Where the project stands in a room.
pub(crate) const WORKDIR: &str = "/app";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The repository: a path, or a URL to clone
    #[arg(long, value_name = "PATH_OR_URL")]
    repo: String,
    /// The commit on Java 8 that the agent starts from
    #[arg(long, value_name = "REV")]
    base: String,
    /// A commit on Java 17, which becomes the reference solution
    #[arg(long, value_name = "REV", required_unless_present = "unproven")]
    golden: Option<String>,
    /// Write a task that has no reference
    #[arg(long, conflicts_with = "golden")]
    unproven: bool,
    /// The task's folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    options: Options,
}

/// How tasks are measured, and what they ask.
#[derive(Args, Debug)]
#[command(next_help_heading = "Gates", about = None, long_about = None)]
pub(crate) struct Options {
    /// The table of newest versions, as JSON [default: MigrationBench's]
    #[arg(long, value_name = "FILE")]
    versions: Option<PathBuf>,
    /// With `maximal`, the reward also needs the table's major versions
    #[arg(long, value_enum, default_value = "minimal")]
    pub(crate) tier: Tier,
    /// How often each side is built, to find flaky tests
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=50))]
    runs: u8,
    /// Leave out the mutation gate, whose runs of PIT can take minutes
    #[arg(long)]
    no_mutation: bool,
    /// Have a model write hidden tests, and keep those that pass on both sides
    #[arg(long)]
    generated_tests: bool,
    /// Make the reward need those tests
    #[arg(long, requires = "generated_tests")]
    enforce_generated: bool,
    #[command(flatten)]
    model: ModelChoice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Tier {
    Minimal,
    Maximal,
}

/// What the measuring of all tasks shares.
pub(crate) struct Workshop<'a> {
    host: &'a dyn Host,
    options: &'a Options,
    old_rooms: Box<dyn Rooms + 'a>,
    new_rooms: Box<dyn Rooms + 'a>,
    jacoco: Option<Jacoco>,
    table: Option<Table>,
    council: Option<Box<dyn Council + 'a>>,
}

impl Tier {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Maximal { "maximal" } else { "minimal" }
    }
}

impl Options {
    /// Refuses a bad table before any work is done.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.versions.iter().try_for_each(|file| versions::read(file).map(drop))
    }
}

impl<'a> Workshop<'a> {
    /// One that can only build.
    pub(crate) fn bare(options: &'a Options, host: &'a dyn Host) -> Result<Self, Fault> {
        let (old_rooms, new_rooms) = (host.rooms(&Tools::OLD.policy())?, host.rooms(&Tools::NEW.policy())?);
        Ok(Self { host, options, old_rooms, new_rooms, jacoco: None, table: None, council: None })
    }

    pub(crate) fn open(options: &'a Options, host: &'a dyn Host) -> Result<Self, Fault> {
        let council = options.generated_tests.then(|| host.council(&options.model)).transpose()?;
        let table = versions::choose(options.versions.as_deref(), host)?;
        if table.is_none() && options.tier == Tier::Maximal {
            return Err(Fault::input("`--tier maximal` needs a version table; give one as --versions"));
        }
        let bare = Self::bare(options, host)?;
        let jacoco = match Jacoco::download(&*bare.new_rooms.downloader()?) {
            Err(fault) if fault.kind == FaultKind::Toolchain || host.is_offline() => {
                host.note(&format!("warning: there will be no coverage gate: {fault}"));
                None
            }
            downloaded => Some(downloaded?),
        };
        Ok(Self { jacoco, table, council, ..bare })
    }

    /// The base with a patch, on the target's JDK; or with none, on its own.
    pub(crate) fn candidate<'c>(
        &'c self,
        base: &'c Path,
        patch: Option<&'c Patch>,
        logs: &'c Path,
    ) -> Result<Candidate<'c>, Fault> {
        fs::create_dir_all(logs).map_err(Fault::file("create", logs))?;
        let rooms = if patch.is_some() { &*self.new_rooms } else { &*self.old_rooms };
        Ok(Candidate::new(base, patch, WORKDIR.as_ref(), rooms, logs))
    }
}

/// A build that failed says nothing of the project if a registry failed it too.
pub(crate) fn check_registries(candidate: &Candidate, build: &Build) -> Result<(), Fault> {
    let is_miss = build.run.tail.contains("(offline_miss");
    let outage =
        candidate.outage().or(is_miss.then(|| "the store lacks a file, and --offline is given".into()));
    match outage.filter(|_| build.fault().is_some()) {
        Some(why) => Err(Fault::new(FaultKind::RegistryUnavailable, printable(&why))),
        None => Ok(()),
    }
}

pub(crate) fn write_task(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let Arguments { repo, base, golden, out, options, .. } = arguments;
    Draft::check(out)?;
    options.check()?;
    let revisions = match golden {
        Some(golden) => Revisions::read(repo, base, golden, host)?,
        None => Revisions::of(&Repository::open(repo, host.scratch()?.path(), host)?, base, base, host)?,
    };
    bundle::check_maven(&revisions)?;
    let (workshop, committed) = (Workshop::open(options, host)?, host.base(&revisions.base)?);
    let origin = Origin::of(&revisions, options.tier)?;
    let subject = Subject {
        base: &committed.path,
        reference: Some(&revisions.patch).filter(|_| golden.is_some()),
        range: None,
        origin: &origin,
        logs: host.logs(),
        label: "",
        sets_aside_failures: true,
    };
    let requirements = workshop.calibrate(&subject, &mut Tallies::default())?;
    let draft = Draft::begin(out, &revisions)?;
    bundle::write_frame(&draft, &origin)?;
    subject.reference.iter().try_for_each(|patch| bundle::write_solution(&draft, patch.as_bytes(), b""))?;
    bundle::write_requirements(&draft, &origin, &requirements)?;
    draft.finish()?;
    let (tests, trusted) = (requirements.required.len(), requirements.trusted.len());
    host.note(&format!("wrote {}: {tests} required tests, {trusted} trusted test files", out.display()));
    Ok(())
}
