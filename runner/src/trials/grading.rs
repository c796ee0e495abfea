//! One grading of frozen work, in fresh rooms.

use std::sync::Arc;

use examroom_grader::{Failure, Fault, FaultKind, Reason, Rooms, Verdict, Visit};
use examroom_sandbox::Command;
use examroom_sandbox::trees::Patch;

use super::Exam;
use crate::Untrusted;
use crate::images::Changes;
use crate::record::{Handin, Recorder};
use crate::rooms::{ProxiedRooms, Role};

pub(super) struct Graded {
    pub(super) verdict: Verdict,
    pub(super) visits: Vec<Visit>,
    pub(super) untrusted: Option<Untrusted>,
}

impl Exam<'_> {
    /// With no work, it grades the untouched base.
    pub(super) fn grade_once(&self, work: Option<&Handin>, recorder: &Recorder) -> Result<Graded, Fault> {
        let rooms = self.rooms(Role::Grading, &recorder.audit);
        match work {
            None => self.grade_in(&rooms, None, recorder),
            Some(Handin::Patch(patch)) if patch.is_empty() => {
                Ok(refused(Reason::EmptyPatch, "nothing was changed"))
            }
            Some(Handin::Patch(patch)) if !self.changes_image => self.grade_in(&rooms, Some(patch), recorder),
            Some(Handin::Changes(changes)) if self.changes_image => {
                self.grade_changes(changes, rooms, recorder)
            }
            Some(_) => Err(Fault::input("that work was done under another --rootfs; pass the same one")),
        }
    }

    fn grade_changes(
        &self,
        changes: &Changes,
        rooms: ProxiedRooms,
        recorder: &Recorder,
    ) -> Result<Graded, Fault> {
        let mut setting = (*rooms.setting).clone();
        let image = setting.image.as_mut().ok_or_else(|| Fault::host("the task's image is not ready"))?;
        let laid = match changes.lay(self.harness, &image.machine)? {
            Ok(laid) if laid.is_empty() => return Ok(refused(Reason::EmptyPatch, "nothing was changed")),
            Ok(laid) => Arc::clone(image.laid.insert(Arc::new(laid))),
            Err(why) => return Ok(refused(Reason::BadPatch, why)),
        };
        let changed =
            ProxiedRooms { setting: Arc::new(setting), ..self.rooms(Role::Grading, &recorder.audit) };
        match self.grade_in(&changed, None, recorder) {
            Ok(graded) => Ok(Graded {
                untrusted: laid.untrusted(&self.task.workdir, rooms.setup().is_watched),
                ..graded
            }),
            // The work may have put a file where a room needs a folder.
            Err(fault) if fault.kind == FaultKind::Sandbox && self.can_start(&rooms) => {
                Ok(refused(Reason::BadPatch, format_args!("no room starts with these changes: {fault}")))
            }
            Err(fault) => Err(fault),
        }
    }

    fn grade_in(
        &self,
        rooms: &ProxiedRooms,
        patch: Option<&Patch>,
        recorder: &Recorder,
    ) -> Result<Graded, Fault> {
        let logs = recorder.path("verifier");
        let candidate = self.candidate(patch, rooms, &logs)?;
        Ok(Graded {
            verdict: candidate.grade(self.judge())?,
            visits: candidate.into_visits(),
            untrusted: None,
        })
    }

    fn can_start(&self, rooms: &ProxiedRooms) -> bool {
        let layout = examroom_grader::Layout { workdir: self.task.workdir.clone(), ..Default::default() };
        let visit = |site| rooms.visit(&site, layout, &Command::shell(""), &mut |_, _: &[u8]| Ok(()));
        rooms.site().and_then(visit).is_ok()
    }
}

fn refused(reason: Reason, why: impl std::fmt::Display) -> Graded {
    Graded { verdict: Verdict::refused(Failure::new(reason, why)), visits: Vec::new(), untrusted: None }
}
