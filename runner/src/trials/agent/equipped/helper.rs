//! A treatment in the agent's room: its skills, its helper, and the helper's steps.

use std::path::Path;

use examroom_grader::{Fault, Log};
use examroom_policies::printable;
use examroom_sandbox::trees::{CopyOptions, Tree};
use examroom_sandbox::{Command, Ending, Mount, Site};
use examroom_setups::{Preparation, Treatment};
use examroom_suite::Workroom;

use super::super::Brief;
use crate::Exam;
use crate::rooms::Session;

const HELPER: &str = "/run/examroom/helper";
const PREPARATION: &str = "/run/examroom/preparation";
const LOG: &str = "output.log";

/// The leak scan would miss a short answer, and knows no login.
pub(super) fn check(treatment: &Treatment, exam: &Exam) -> Result<(), Fault> {
    let Some(helper) = &treatment.helper else { return Ok(()) };
    let folder = helper.path.canonicalize().map_err(Fault::file("open", &helper.path))?;
    let mut hidden = exam.harness.secret().into_iter().chain([exam.task.dir.clone()]);
    match hidden.find(|hidden| hidden.starts_with(&folder) || folder.starts_with(hidden)) {
        None => Ok(()),
        Some(hidden) => Err(Fault::input(printable(&format!(
            "the helper {} overlaps {}, which no agent may see; give it a folder of its own",
            folder.display(),
            hidden.display()
        )))),
    }
}

pub(super) fn furnish(treatment: &Treatment, site: &Site, brief: &mut Brief) -> Result<(), Fault> {
    for (_, text) in &treatment.skills {
        brief.tell(text);
    }
    let Some(helper) = &treatment.helper else { return Ok(()) };
    // The copy is what the room runs, so it is the copy that must match the pin.
    let (source, _) = site.copy(&helper.path, "helper", CopyOptions::default())?;
    helper.check(&source)?;
    let output = site.folder("preparation")?;
    Tree::open(&output)?.write(LOG.as_ref(), b"", false)?;
    brief.mounts.push(Mount { source, target: HELPER.into(), writable: false });
    brief.mounts.push(Mount { source: output, target: PREPARATION.into(), writable: false });
    brief.path.push(Path::new(HELPER).join("bin"));
    brief.tell(&format!(
        "A helper tool is in {HELPER}/bin. What it printed while it prepared the workspace is in {PREPARATION}/{LOG}."
    ));
    Ok(())
}

/// Runs the helper's steps. Gives an ending if the agent is not to start.
pub(super) fn prepare(treatment: &Treatment, session: &mut Session) -> Result<Option<Ending>, Fault> {
    let mut record = treatment.record();
    if let Some(helper) = &treatment.helper {
        let mut log = Log::create(&session.work.site.folder("preparation")?.join(LOG))?;
        let mut went_well = true;
        for command in helper.prepare.iter().chain(&helper.finished_if) {
            let ending = session.run(&Command::shell(command), &mut log)?;
            went_well = ending.success();
            record.preparation.push(Preparation { command: command.clone(), ending });
            if !went_well {
                break;
            }
        }
        log.finish()?;
        session.end_setup();
        record.finished_by_helper = went_well && helper.finished_if.is_some();
    }
    Ok(session.result.treatment.insert(record).last_word().cloned())
}
