//! A run on the operator's tree itself.

use std::{env, fs, path};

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
        // Otherwise a room could choose what the next one is granted.
        let sources = self.rooms.setting.policy.sources().iter();
        let policies =
            sources.filter_map(|source| path::absolute(&source.name).ok()).filter(|file| file.is_file());
        let trusted: Vec<_> = policies.chain(env::current_exe()).collect();
        let tree = InPlace::new(site, self.tree, &self.rooms.setup_for(self.tree), &trusted)?;
        self.result.workspace_mode = Some(Mode::InPlace);
        let work = self.work(site, None, tree.view(site), command);
        let worked = work.perform(self.rooms, self.recorder, self.result, echo);

        let settled = self.result.in_place.insert(Settled::default());
        let disarmed = tree.disarm(settled).map_err(|error| {
            Fault::host(format_args!(
                "{error}\nThe room may have left repositories in the tree; look for them before you run git there."
            ))
        });
        let carried = tree.carry_back(site, &self.rooms.tools(), settled).map_err(|error| {
            let kept = self.recorder.path("uncarried-git");
            let rescue = match tree.private_repository(site).map(|private| fs::rename(private, &kept)) {
                Some(Ok(())) => format!(
                    "\nThey are kept in {}. Do not run git there: its settings are the agent's.",
                    kept.display()
                ),
                _ => String::new(),
            };
            let Fault { kind, message } = error.into();
            Fault::new(
                kind,
                format_args!("cannot bring the room's commits to your repository: {message}{rescue}"),
            )
        });
        self.is_worth_keeping = self.keep && self.result.ending.is_some();
        disarmed.and(worked).and(carried)
    }
}
