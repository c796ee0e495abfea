//! Rooms in which packages are installed, or a vendor's program logs in. No task or workspace comes near them.

use std::path::Path;
use std::sync::Arc;

use examroom_adapters::Launch;
use examroom_grader::{Fault, Layout, Rooms};
use examroom_policies::Policy;
use examroom_proxy::AuditLog;
use examroom_sandbox::trees::Tree;
use examroom_sandbox::{Command, Ending, HOME, Output, Site};

use crate::Harness;
use crate::rooms::{ProxiedRooms, Role, Setting};

/// One command in a room of its own.
pub(crate) struct Errand<'a> {
    pub(crate) harness: &'a Harness,
    pub(crate) policy: Policy,
    pub(crate) site: &'a Site,
    pub(crate) layout: Layout,
    /// Where the audit log goes.
    pub(crate) audit: &'a Path,
}

impl Errand<'_> {
    pub(crate) fn run(self, command: &Command, output: &mut dyn Output) -> Result<Ending, Fault> {
        let Self { harness, .. } = self;
        let setting = Arc::new(Setting::resolve(self.policy, harness)?);
        let plain =
            ProxiedRooms::plain(harness, setting, &AuditLog::create(self.audit).map_err(Fault::host)?);
        let rooms = ProxiedRooms { role: Role::Agent, store: harness.store.clone(), ..plain };
        let layout = Layout { workdir: HOME.into(), ..self.layout };
        Ok(rooms.visit(self.site, layout, command, output)?.ending)
    }
}

/// Puts a launch's files in the room's home, and returns its command.
pub(super) fn set_out(launch: &Launch, site: &Site) -> Result<Command, Fault> {
    let home = Tree::open(&site.home()?)?;
    for (path, text) in &launch.files {
        home.write(path, text.as_bytes(), text.starts_with("#!"))?;
    }
    Ok(Command { env: launch.env.clone(), feed: launch.stdin.clone().into(), ..Command::new(&launch.argv) })
}
