//! What a run starts: the operator's command, or an adapter's program.

use std::path::Path;

use examroom_grader::{Fault, Layout};
use examroom_sandbox::{Command, Site};

use crate::adapters::Seat;
use crate::record::AgentConfig;
use crate::rooms::Setting;
use crate::{Adapter, Harness};

/// A command alone stands for itself.
#[derive(Clone, Debug)]
pub struct Program<'a> {
    /// With an adapter, its words go after the adapter's own.
    pub command: Command,
    /// The agent to start for the user.
    pub adapter: Option<&'a Adapter>,
}

impl From<Command> for Program<'_> {
    fn from(command: Command) -> Self {
        Self { command, adapter: None }
    }
}

impl Program<'_> {
    pub(super) fn config(&self) -> AgentConfig {
        let words: Vec<_> = self.command.argv.iter().map(|word| word.to_string_lossy()).collect();
        let command =
            || AgentConfig { name: "command".into(), kwargs: [("command".into(), words.join(" "))].into() };
        self.adapter.map_or_else(command, Adapter::config)
    }

    /// Does all that can be refused before there is a record. Returns what the room needs beyond its policy.
    pub(super) fn prepare(
        &self,
        harness: &Harness,
        setting: &Setting,
    ) -> Result<(Layout, Option<Seat>), Fault> {
        let mut layout = Layout::default();
        let Some(adapter) = self.adapter else { return Ok((layout, None)) };
        harness.check_gateway(&setting.policy)?;
        adapter.add_to(harness, setting, &mut layout.mounts, &mut layout.grants)?;
        layout.time = adapter.wish.time;
        Ok((layout, adapter.take_seat(harness, None)?))
    }

    pub(super) fn command(
        self,
        harness: &Harness,
        setting: &Setting,
        site: &Site,
        tree: &Path,
    ) -> Result<Command, Fault> {
        let Some(adapter) = self.adapter else { return Ok(self.command) };
        let (own, given) = (adapter.command(harness, setting, site, tree, None)?, self.command);
        let (argv, env) = ([own.argv, given.argv].concat(), given.env.into_iter().chain(own.env).collect());
        Ok(Command { argv, env, ..given })
    }
}
