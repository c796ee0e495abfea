//! A treatment in the agent's room: its skills, its helper, and the helper's steps.

use std::path::Path;

use examroom_grader::{Fault, Log};
use examroom_sandbox::trees::{CopyOptions, Tree};
use examroom_sandbox::{Command, Ending, Mount, Site};
use examroom_setups::{Preparation, Treatment};
use examroom_suite::Workroom;

use super::super::Brief;
use crate::rooms::Session;

const HELPER: &str = "/run/examroom/helper";
const PREPARATION: &str = "/run/examroom/preparation";
const LOG: &str = "output.log";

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
    let (mut record, mut last_word) = (treatment.record(), None);
    if let Some(helper) = &treatment.helper {
        let mut log = Log::create(&session.work.site.folder("preparation")?.join(LOG))?;
        for command in helper.prepare.iter().chain(&helper.finished_if) {
            let ending = session.run(&Command::shell(command), &mut log)?;
            record.preparation.push(Preparation { command: command.clone(), ending: ending.clone() });
            if !last_word.insert(ending).success() {
                break;
            }
        }
        log.finish()?;
        session.end_setup();
        record.finished_by_helper =
            helper.finished_if.is_some() && last_word.as_ref().is_some_and(Ending::success);
    }
    let is_over = |ending: &Ending| {
        record.finished_by_helper || matches!(ending, Ending::Limit { .. } | Ending::Interrupted)
    };
    let ending = last_word.filter(is_over);
    session.result.treatment = Some(record);
    Ok(ending)
}
