//! A run on the operator's tree itself.

use std::env;
use std::path::{self, Component};

use examroom_grader::Fault;
use examroom_sandbox::workspace::{InPlace, Mode, Settled};
use examroom_sandbox::{Command, Output, Site};

use super::Sitting;
use crate::Harness;

pub(super) fn check_ceiling(harness: &Harness) -> Result<(), Fault> {
    match harness.ceiling.as_ref().filter(|ceiling| !ceiling.allows_in_place()) {
        Some(ceiling) => Err(Fault::input(format_args!(
            "the system policy {} does not permit --in-place: run without it, then use `examroom apply`",
            ceiling.name()
        ))),
        None => Ok(()),
    }
}

impl Sitting<'_> {
    /// Runs the command, and then makes the tree safe for git however that went.
    pub(super) fn work_in_place(
        &mut self,
        site: &Site,
        command: Command,
        echo: &mut dyn Output,
    ) -> Result<(), Fault> {
        self.check_write_grants()?;
        // Otherwise a room could choose what the next one is granted.
        let sources = self.rooms.setting.policy.sources().iter();
        let policies =
            sources.filter_map(|source| path::absolute(&source.name).ok()).filter(|file| file.is_file());
        let trusted: Vec<_> = policies.chain(env::current_exe()).collect();
        let tree = InPlace::new(site, self.tree, &self.rooms.setup_for(self.tree), &trusted)?;
        tree.keep_hidden_files_unstaged(site, &self.rooms.tools())?;
        self.result.workspace_mode = Some(Mode::InPlace);
        let work = self.work(site, None, tree.view(site), &command);
        let worked = work.perform(self.rooms, self.recorder, self.result, echo, |it| it.run_agent(&command));

        let settled = self.result.in_place.insert(Settled::default());
        let disarmed = tree.disarm(settled).map_err(|error| {
            Fault::host(format_args!(
                "{error}\nThe room may have left repositories in the tree; look for them before you run git there."
            ))
        });
        let carried = tree.carry_back(site, &self.rooms.tools(), settled).map_err(|error| {
            let private = tree.private_repository(site);
            let rescue =
                private.map(|private| self.rescue("They", &private, "uncarried-git")).unwrap_or_default();
            let Fault { kind, message } = error.into();
            Fault::new(
                kind,
                format_args!("cannot bring the room's commits to your repository: {message}{rescue}"),
            )
        });
        self.is_worth_keeping = self.keep && self.result.ending.is_some();
        disarmed.and(worked).and(carried)
    }

    /// The tree's hooks and settings are guarded under its real path alone.
    fn check_write_grants(&self) -> Result<(), Fault> {
        for grant in &self.rooms.setting.policy.filesystem.write {
            let Ok(real) = grant.canonicalize() else { continue };
            let has_two_names = real != *grant && grant.components().all(|part| part != Component::ParentDir);
            if has_two_names && (self.tree.starts_with(&real) || real.starts_with(self.tree)) {
                let (grant, real) = (grant.display(), real.display());
                return Err(Fault::input(format_args!(
                    "the write grant {grant} shows the tree under a second name, with its git hooks unguarded; \
                     grant it as {real}"
                )));
            }
        }
        Ok(())
    }
}
