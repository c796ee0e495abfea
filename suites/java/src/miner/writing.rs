//! The stages that make a task: `generate`, `emit` and `validate`.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_suite::trees::Patch;
use examroom_suite::{Draft, Fault, FaultKind, Revisions};

use super::ledger::Row;
use super::parts::{Bucket, Composed};
use super::{Miner, as_reason, reject};
use crate::author::bundle::{self, Facts, Origin};
use crate::author::{Subject, Tallies, Workshop};
use crate::text::some_of;

const TASK: &str = "task.toml";

impl Miner<'_> {
    pub(super) fn generate(&self, row: &mut Row) -> Result<(), Fault> {
        let (revisions, folder) = (self.revisions(&self.repository(row)?, row)?, self.task(row));
        bundle::check_maven(&revisions)?;
        let is_ours =
            fs::read_to_string(folder.join(TASK)).is_ok_and(|it| it.contains(&revisions.base_commit));
        let draft = if is_ours {
            Draft::reopen(&folder, &revisions)?
        } else {
            // That is the operator's to mend, and no fault of the repository.
            let in_use =
                |_| Fault::host(format_args!("{} holds something else; move it away", folder.display()));
            Draft::check(&folder).map_err(in_use)?;
            Draft::begin(&folder, &revisions).map_err(as_reason("task bundle would not render"))?
        };
        bundle::write_frame(&draft, &self.origin(row, &revisions)?)?;
        draft.put_aside(
            "This task has not passed `examroom java build-tasks validate`. The miner's ledger says why.",
        )
    }

    pub(super) fn emit(&self, row: &mut Row) -> Result<(), Fault> {
        let revisions = self.revisions(&self.repository(row)?, row)?;
        self.write_reference(row, &revisions).map(drop)
    }

    pub(super) fn validate(&self, row: &mut Row, workshop: &Workshop) -> Result<(), Fault> {
        let revisions = self.revisions(&self.repository(row)?, row)?;
        let (reference, origin) = (self.write_reference(row, &revisions)?, self.origin(row, &revisions)?);
        let (committed, folder, mut tallies) =
            (self.host.base(&revisions.base)?, self.task(row), Tallies::default());
        let subject = Subject {
            base: &committed.path,
            reference: reference.as_ref(),
            range: Some(&revisions.patch).filter(|_| reference.is_some() && row.kept.is_some()),
            origin: &origin,
            logs: &self.logs(row),
            label: &format!("{}: ", row.repo),
            sets_aside_failures: self.arguments.set_aside_failing,
        };
        let requirements = workshop.calibrate(&subject, &mut tallies);
        (row.validate_base, row.validate_golden, row.whole_range) =
            (tallies.base, tallies.reference, tallies.range);
        let requirements = requirements.map_err(|fault| offer_repositories(fault, row, &folder))?;
        row.flaky = Some(requirements.flaky.iter().cloned().collect());
        row.tier = Some(self.arguments.options.tier.name().into());
        let draft = Draft::reopen(&folder, &revisions)?;
        bundle::write_requirements(&draft, &origin, &requirements)?;
        if reference.is_some() {
            self.host.validate_verdicts(&folder).map_err(as_reason("golden migration is not gradable"))?;
        }
        draft.finish()
    }

    pub(super) fn has_task(&self, row: &Row) -> bool {
        self.task(row).join(TASK).exists()
    }

    /// Returns all of the reference, if the row has one.
    fn write_reference(&self, row: &mut Row, revisions: &Revisions) -> Result<Option<Patch>, Fault> {
        if row.no_reference.is_some() {
            return Ok(None);
        }
        let composed = row.kept.clone().map(|kept| Composed::new(revisions, kept));
        let part = |chosen: &dyn Fn(&Path) -> bool| match &composed {
            Some(composed) => composed.patch(chosen),
            None => revisions.part(chosen, &[]),
        };
        let is_test = |path: &Path| Bucket::of(path) == Bucket::Test;
        let (whole, fix, test) = (part(&|_| true)?, part(&|path| !is_test(path))?, part(&is_test)?);
        if whole.is_empty() {
            return Err(reject("nothing left after parsing -- no textual change"));
        }
        let lines = |patch: &Patch| Some(patch.as_bytes().iter().filter(|byte| **byte == b'\n').count());
        (row.patch_lines, row.test_patch_lines) = (lines(&fix), lines(&test));
        (row.binaries_dropped, row.patch_sha256) = (Some(Vec::new()), Some(whole.sha256()));
        bundle::write_solution(&Draft::reopen(&self.task(row), revisions)?, fix.as_bytes(), test.as_bytes())?;
        Ok(Some(whole))
    }

    fn origin(&self, row: &Row, revisions: &Revisions) -> Result<Origin, Fault> {
        let (mut origin, given) = (Origin::of(revisions, self.arguments.options.tier)?, row.facts.clone());
        origin.facts = Facts {
            loc: given.loc.or(origin.facts.loc),
            modules: given.modules.or(origin.facts.modules),
            ..given
        };
        origin.repo = Some(row.repo.clone());
        origin.repositories = row.repositories.clone().unwrap_or_default();
        Ok(origin)
    }

    fn task(&self, row: &Row) -> PathBuf {
        self.arguments.tasks_dir.join(row.slug())
    }
}

/// Where a build could not get a file, the repositories that the project names may have it.
fn offer_repositories(fault: Fault, row: &Row, folder: &Path) -> Fault {
    let lacks_file = fault.kind == FaultKind::BrokenTask
        && ["resolv", "transfer"].iter().any(|it| fault.message.contains(it));
    let Some(named) = some_of(row.repositories.iter().flatten()).filter(|_| lacks_file) else { return fault };
    let rules = folder.join(bundle::RULES);
    let offer =
        format_args!("The base declares {named}. To allow that, add `--policy {} --retry`.", rules.display());
    Fault::new(fault.kind, format_args!("{fault}\n{offer}"))
}
