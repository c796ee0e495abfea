//! A run on a private version of the operator's tree.

use std::io::ErrorKind;

use examroom_grader::{Fault, FaultKind};
use examroom_sandbox::trees::Error as TreeError;
use examroom_sandbox::workspace::Setup;
use examroom_sandbox::{Command, Error as SandboxError, Output, Site, Workspace};

use super::{Earlier, Sitting};

impl Sitting<'_> {
    /// Runs the command and freezes its work. A workspace that is to be kept is saved in the site.
    pub(super) fn work_privately(
        &mut self,
        site: &Site,
        earlier: Option<&Earlier>,
        command: Command,
        echo: &mut dyn Output,
    ) -> Result<(), Fault> {
        let setup = self.rooms.setup_for(self.tree);
        let workspace = match earlier {
            None => Workspace::new(site, self.tree, &setup).map_err(with_advice)?,
            Some(earlier) => self.resume(site, &setup, earlier)?,
        };
        let workspace = workspace.with_git(site, &setup)?;
        let work = self.work(site, Some(&workspace), Default::default(), &command);
        let fault = match work
            .perform(self.rooms, self.recorder, self.result, echo, |it| it.run_agent(&command))
        {
            Ok(Ok(())) => None,
            Ok(Err(why)) => {
                Some(Fault::input(format_args!("{why}\nList such files in .gitignore before the run.")))
            }
            // The site goes back to the earlier run, with whatever has been hidden in it since.
            Err(fault) if earlier.is_some() && self.result.ending.is_none() => {
                let _ = workspace.save(site);
                return Err(fault);
            }
            // The room was refused, so there is no work.
            Err(fault) if self.result.ending.is_none() && fault.kind != FaultKind::Host => return Err(fault),
            Err(fault) => Some(fault),
        };
        if let Some(Fault { kind, message }) = fault {
            let rescue =
                self.rescue("The files that it wrote", workspace.folder(), crate::RunFolder::RESCUED);
            return Err(Fault::new(kind, message + &rescue));
        }
        // The patch is safe, and a later run can be rebuilt from it.
        self.is_worth_keeping = self.keep && workspace.save(site).is_ok();
        Ok(())
    }

    fn resume(&self, site: &Site, setup: &Setup, earlier: &Earlier) -> Result<Workspace, Fault> {
        let patch = earlier.folder.patch(&earlier.result)?;
        match Workspace::resume(site, self.tree, setup, &patch) {
            Ok(Some(workspace)) => return Ok(workspace),
            Ok(None) => {}
            Err(SandboxError::NoOverlay { why, .. }) => {
                return Err(Fault::input(format_args!(
                    "that run's workspace is an overlay, and now it cannot be: {why}\nUndo that, or apply its \
                     patch and start a new run."
                )));
            }
            Err(other) => return Err(other.into()),
        }
        (self.rooms.harness.note)(
            "that run's room is no longer kept; rebuilding its workspace from its patch, without its \
             ignored files, its commits or its home",
        );
        if earlier.result.patch.as_ref().is_some_and(|frozen| !frozen.base_moved.is_empty()) {
            return Err(Fault::input(
                "its patch would undo changes of yours; settle that with `examroom apply`, then start a new run",
            ));
        }
        Workspace::patched(site, self.tree, setup, &patch).map_err(|error| match error {
            SandboxError::Tree(error) if error.blames_content() => Fault::input(format_args!(
                "{error}\nIf you have applied that patch, start a new run without --continue."
            )),
            other => other.into(),
        })
    }
}

fn with_advice(error: SandboxError) -> Fault {
    match &error {
        SandboxError::Tree(TreeError::Io { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied => {
            Fault::input(format_args!(
                "{error}\nMake it readable, or list it under `filesystem.hide` in a policy."
            ))
        }
        _ => error.into(),
    }
}
