//! Grades and converts saved work, in our files or in Sanka Bench's.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::trees::{Patch, Tree};
use examroom_suite::{Candidate, Draft, Fault, FaultKind, Format, Host, SavedWork, interrupt};

use crate::contract::{Contract, TERMS, is_id};
use crate::grading::{self, Gate, Oracle, Report};
use crate::overlay::Overlay;
use crate::sanka::{self, CANDIDATE_FILE, Entry, Patterns, TASK_FILE};
use crate::text::{self, bad, say};
use crate::{POLICY, WORKDIR, examiner, files};

const SHOWN_SCENARIOS: usize = 10;
/// Sanka Bench keeps a task at `tasks/LANE/ID`.
const TASK_DEPTH: usize = 3;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("work").required(true).multiple(true))]
pub(crate) struct GradeFlags {
    /// A task of this suite, or one of Sanka Bench
    #[arg(long, value_name = "DIR")]
    task: PathBuf,
    /// Folders with a candidate.yaml, or changed copies of the source
    #[arg(long, value_name = "DIR", group = "work", num_args = 1..)]
    candidate: Vec<PathBuf>,
    /// Patches against the source
    #[arg(long, value_name = "FILE", group = "work", num_args = 1..)]
    patch: Vec<PathBuf>,
    /// The seed of the variations [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Write the one result here, in Sanka Bench's schema
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Exit 1 unless all of the work passes
    #[arg(long)]
    require_pass: bool,
}

#[derive(Args)]
pub(crate) struct ConvertFlags {
    /// The task that the patch is for
    #[arg(long, value_name = "DIR")]
    task: PathBuf,
    /// A patch, such as a trial's agent/patch.diff
    #[arg(long, value_name = "FILE")]
    patch: PathBuf,
    /// The candidate's id
    #[arg(long, value_name = "ID", default_value = "examroom-patch")]
    id: String,
    /// A new folder for the candidate
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(crate) struct SankaFiles;

impl Format for SankaFiles {
    fn claims(&self, work: &SavedWork) -> bool {
        let is_entry = work.candidate.as_ref().is_some_and(|folder| has(folder, CANDIDATE_FILE));
        is_sankas(&work.task) || is_entry && has(&work.task, TERMS)
    }

    fn grade(&self, work: &SavedWork, host: &dyn Host) -> Result<bool, Fault> {
        let SavedWork { task, patch, candidate, output } = work.clone();
        let (candidate, patch) = (Vec::from_iter(candidate), Vec::from_iter(patch));
        grade_all(&GradeFlags { task, candidate, patch, seed: None, output, require_pass: false }, host)
    }

    fn find(&self, path: &Path) -> Vec<PathBuf> {
        find(path, TASK_DEPTH)
    }

    fn validate(&self, task: &Path, host: &dyn Host) -> Result<bool, Fault> {
        let (contract, _) = sanka::read_task(task)?;
        let (id, real) = (&contract.terms.id, task.canonicalize().map_err(Fault::file("open", task))?);
        let baselines = real.ancestors().nth(TASK_DEPTH).unwrap_or(&real).join("baselines").join(id);
        let found = |subject: &str, holds: bool, detail: &str| {
            say(format_args!("{}  {id}: {subject}: {detail}", if holds { "ok " } else { "BAD" }))
                .map(|()| holds)
        };
        let oracle = in_rooms(host, host.logs(), |rooms| Oracle::consult(&contract, None, rooms))?;
        let flaw = oracle.flaw.as_deref().map(examiner::invalid);
        let mut valid = found("base", flaw.is_none(), flaw.as_deref().unwrap_or("the source qualifies"))?;
        for name in ["native-reference", "noop", "compatibility-bridge"] {
            if flaw.is_some() || !has(&baselines.join(name), CANDIDATE_FILE) {
                continue;
            }
            let entry = Entry::read(&baselines.join(name), &contract.source)?;
            let report = judge(&contract, &oracle, &entry, host, &host.logs().join(name))?;
            let holds = match name {
                "native-reference" => report.has_passed(),
                "noop" => !report.has_passed(),
                _ => report.failed_gates() == [Gate::NativeTarget],
            };
            let detail =
                report.verdict().failure.map_or("passed".into(), |it| format!("failed: {}", it.detail));
            valid &= found(name, holds, &detail)?;
        }
        say(format_args!("{id} is {}", if valid { "valid" } else { "not valid" })).map(|()| valid)
    }
}

pub(crate) fn grade(flags: &GradeFlags, host: &dyn Host) -> Result<(), Fault> {
    match grade_all(flags, host)? {
        false if flags.require_pass => Err(Fault::new(FaultKind::BrokenTask, "the work did not pass")),
        _ => Ok(()),
    }
}

pub(crate) fn convert(flags: &ConvertFlags, host: &dyn Host) -> Result<(), Fault> {
    Draft::check(&flags.out)?;
    if !is_id(&flags.id) {
        return Err(Fault::input("--id must be lower-case letters, digits and hyphens"));
    }
    let (contract, _) = read_task(&flags.task)?;
    let (overlay, revision) = read_patch(&flags.patch, &contract, host)?;
    let deletion =
        overlay.deleted.first().map(|path| format!("it deletes {}, which an overlay cannot", path.display()));
    if let Some(why) = overlay.refusal.or(deletion) {
        return Err(bad(&flags.patch, why));
    }
    let draft = Draft::blank(&flags.out)?;
    files::write(
        &Entry::files(&flags.id, &overlay.files, &revision, "examroom framework candidate")?,
        draft.tree(),
        "",
    )?;
    draft.finish()
}

/// Runs a part of grading that belongs to no trial.
pub(crate) fn in_rooms<T>(
    host: &dyn Host,
    logs: &Path,
    act: impl FnOnce(&Candidate) -> Result<T, Fault>,
) -> Result<T, Fault> {
    interrupt::watch().map_err(Fault::host)?;
    fs::create_dir_all(logs).map_err(Fault::file("create", logs))?;
    act(&Candidate::in_image(WORKDIR.as_ref(), &*host.rooms(POLICY)?, logs))
}

/// The source is consulted once, so all meet the same variations.
fn grade_all(flags: &GradeFlags, host: &dyn Host) -> Result<bool, Fault> {
    let (contract, patterns) = read_task(&flags.task)?;
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let folders =
        flags.candidate.iter().map(|folder| match has(folder, "manage.py") && !has(folder, CANDIDATE_FILE) {
            true => {
                Ok(Entry::of(&name(folder), Overlay::between(&contract.source, &Tree::open_as_is(folder)?)?))
            }
            false => Entry::read(folder, &contract.source),
        });
    let patches =
        flags.patch.iter().map(|path| Ok(Entry::of(&name(path), read_patch(path, &contract, host)?.0)));
    let entries = folders.chain(patches).collect::<Result<Vec<_>, Fault>>()?;
    if entries.len() > 1 && flags.output.is_some() {
        return Err(Fault::input("--output takes one result; grade one candidate or patch with it"));
    }
    let oracle = in_rooms(host, host.logs(), |rooms| Oracle::consult(&contract, flags.seed, rooms))?;
    let mut have_passed = true;
    for (number, entry) in (1..).zip(&entries) {
        let logs = if entries.len() == 1 { host.logs().into() } else { host.logs().join(number.to_string()) };
        let report = judge(&contract, &oracle, entry, host, &logs)?;
        if let Some(output) = &flags.output {
            text::write_json(output, &sanka::result(&flags.task, &contract, &patterns, entry, &report)?)?;
        }
        show(&report, entry)?;
        have_passed &= report.has_passed();
    }
    host.note(&format!("the logs are in {}", host.logs().display()));
    Ok(have_passed)
}

fn judge(
    contract: &Contract,
    oracle: &Oracle,
    entry: &Entry,
    host: &dyn Host,
    logs: &Path,
) -> Result<Report, Fault> {
    let report = match &oracle.flaw {
        Some(flaw) => Report::invalid(contract, oracle, &entry.overlay, flaw),
        None => in_rooms(host, logs, |rooms| grading::grade(contract, oracle, &entry.overlay, rooms))?,
    };
    report.save(logs).map(|()| report)
}

fn show(report: &Report, entry: &Entry) -> Result<(), Fault> {
    say(format_args!("{} on {}: {} (seed {})", entry.id, report.task, report.status, report.seed))?;
    for (gate, holds) in &report.gates {
        let unmeasured = if *holds { "ok" } else { "not measured" };
        let outcome =
            report.failures.get(gate).map_or(unmeasured.into(), |it| format!("FAILED  {}", it.detail));
        say(format_args!("  {:18}  {outcome}", gate.name()))?;
    }
    let differing = report
        .scenarios
        .iter()
        .filter_map(|played| Some((&played.id, played.differences.range(..Gate::NativeTarget).next()?.1)));
    differing.skip(1).take(SHOWN_SCENARIOS).try_for_each(|(id, why)| say(format_args!("  also {id}: {why}")))
}

fn read_task(task: &Path) -> Result<(Contract, Patterns), Fault> {
    match is_sankas(task) {
        true => sanka::read_task(task),
        false => Ok((Contract::read(task)?, Patterns::default())),
    }
}

/// Its overlay, and its hash.
fn read_patch(path: &Path, contract: &Contract, host: &dyn Host) -> Result<(Overlay, String), Fault> {
    let (patch, site) = (Patch::read(path).map_err(|why| bad(path, why))?, host.scratch()?);
    let tree = Tree::open(&site.folder("patched")?)?;
    files::write(&contract.source, &tree, "")?;
    patch.apply(&tree).map_err(|why| bad(path, why))?;
    Ok((Overlay::between(&contract.source, &tree)?, patch.sha256()))
}

fn find(path: &Path, depth: usize) -> Vec<PathBuf> {
    if is_sankas(path) {
        return vec![path.into()];
    }
    let is_searched = depth > 0 && !has(path, "task.toml");
    let entries = fs::read_dir(path).into_iter().filter(|_| is_searched).flatten().flatten();
    let mut folders = Vec::from_iter(
        entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
    );
    folders.sort();
    folders.iter().flat_map(|folder| find(folder, depth - 1)).collect()
}

/// Other benchmarks have a `task.yaml` too.
fn is_sankas(task: &Path) -> bool {
    let says_so = || text::read(&task.join(TASK_FILE)).is_ok_and(|text| text.contains("sanka-bench/"));
    has(task, TASK_FILE) && !has(task, "task.toml") && (has(task, "evaluation") || says_so())
}

fn has(folder: &Path, name: &str) -> bool {
    folder.join(name).symlink_metadata().is_ok()
}
