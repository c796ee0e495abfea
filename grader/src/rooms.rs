//! The rooms that the runner lends to the grader, each with a proxy of its own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use examroom_sandbox::container::Harvest;
use examroom_sandbox::workspace::{Setup, View};
use examroom_sandbox::{Command, Ending, Mount, Output, Site, Stopped};

use crate::{Downloader, Fault, Isolation, Python, PythonWish};

/// A source of fresh rooms that share one policy.
pub trait Rooms: Sync {
    /// Finds a Python environment to grant these rooms, or installs it.
    fn python(&self, wish: &PythonWish) -> Result<Python, Fault>;

    /// Finds a toolchain such as `jdk-17` to grant one of these rooms, or installs it.
    fn program(&self, toolchain: &str) -> Result<Program, Fault>;

    /// A folder for what was measured in rooms with the same policy, toolchains, root and user. It outlasts the
    /// command, is hidden from rooms, and may not exist yet.
    fn memory(&self) -> PathBuf;

    /// A new place for a room's folders.
    fn site(&self) -> Result<Site, Fault>;

    /// How to make a workspace for one of these rooms.
    fn setup(&self) -> Setup;

    /// Downloads from the registries that these rooms have.
    fn downloader(&self) -> Result<Box<dyn Downloader + '_>, Fault>;

    /// Starts a room, runs one command in it, and stops it.
    fn visit(
        &self,
        site: &Site,
        layout: Layout,
        command: &Command,
        output: &mut dyn Output,
    ) -> Result<Visit, Fault>;
}

/// An installed toolchain. Its paths are the same on the host and in a room.
#[derive(Clone, Debug)]
pub struct Program {
    /// The folder of its executables.
    pub bin: PathBuf,
    /// What a room must be granted to run them.
    pub grants: Vec<PathBuf>,
}

/// What one room gets beyond its policy.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Where the command starts.
    pub workdir: PathBuf,
    /// Folders of the site.
    pub mounts: Vec<Mount>,
    /// Host folders to show read-only, under their own names.
    pub grants: Vec<PathBuf>,
    /// Read-only files, by their path in the room.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// A workspace, at the working directory.
    pub view: View,
    /// The room's time limit.
    pub time: Option<Duration>,
    /// Time on top of any limit, for a task's own commands before and after the work.
    pub overtime: Duration,
    /// What to take from its sidecars, by their names.
    pub harvests: BTreeMap<String, Harvest>,
    /// What cuts it off from the policy's network.
    pub isolation: Option<Isolation>,
}

/// What happened in a room that is now stopped.
#[derive(Clone, Debug)]
pub struct Visit {
    /// How the command ended.
    pub ending: Ending,
    /// The room.
    pub room: Stopped,
    /// What its proxy could not or would not fetch.
    pub trouble: NetworkTrouble,
}

/// The requests of a room that went unanswered.
#[derive(Clone, Debug, Default)]
pub struct NetworkTrouble {
    /// How many the policy refused.
    pub refused: u64,
    /// The first failure to reach an allowed registry.
    pub registry_unreachable: Option<String>,
    /// How many a registry answered with a server error.
    pub registry_errors: u64,
}

impl NetworkTrouble {
    /// What went wrong with a registry, if that may pass.
    pub fn outage(&self) -> Option<String> {
        let failed = (self.registry_errors > 0).then(|| "a registry failed to answer; try again".into());
        self.registry_unreachable.clone().or(failed)
    }
}
