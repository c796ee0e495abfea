//! The interface that every back end offers.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::container::Sidecar;
use crate::{Error, Observer, RootChanges};

/// A running room. Dropping it kills everything inside.
pub trait Room: Send {
    /// Runs one command to its end. Processes that it leaves behind live until the room stops.
    fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Error>;

    /// Sends what the room does from now on to `observer`.
    fn observe(&self, observer: Observer);

    /// Starts a service in the room's network, and waits until it is healthy. It ends with the room.
    fn add_sidecar(&mut self, sidecar: &Sidecar) -> Result<(), Error>;

    /// A way to read its workspace while it runs.
    fn live(&self) -> Live;

    /// Kills every process in the room and returns once all are gone.
    fn stop(self: Box<Self>) -> Result<Stopped, Error>;
}

/// A program to start in the room's working directory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    /// The program, looked up on the room's `PATH`, and its arguments.
    pub argv: Vec<OsString>,
    /// Variables on top of the room's own.
    pub env: BTreeMap<String, String>,
    /// Where its standard input comes from.
    pub input: Input,
    /// Bytes that it reads before that input.
    #[serde(skip)]
    pub feed: Vec<u8>,
    /// After this long its process group is killed, and the room lives on.
    pub time: Option<Duration>,
}

impl Command {
    /// A command with no input and no variables of its own.
    pub fn new<S: Into<OsString>>(argv: impl IntoIterator<Item = S>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A script for the room's `sh`.
    pub fn shell(script: &str) -> Self {
        Self::new(["/bin/sh", "-c", script])
    }
}

/// The source of a command's standard input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    /// End of file at once.
    #[default]
    Empty,
    /// This process's standard input, copied through a pipe: the room never holds a host descriptor.
    Relayed,
    /// A terminal of the room's own, for all three streams, joined to this process's terminal,
    /// on which the room draws the output itself.
    Terminal,
    /// End of file at once, and a terminal of the room's own for both outputs, at which no one sits.
    Unattended,
}

/// One of a command's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

/// Receives what a command prints.
pub trait Output {
    /// Takes the next bytes. `BrokenPipe` closes that stream for the command; any other error ends the run.
    fn receive(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()>;

    /// The command's terminal has this size from now on.
    fn resized(&mut self, _rows: u16, _columns: u16) -> io::Result<()> {
        Ok(())
    }

    /// Asked several times a second. A limit that only the caller can see ends the room.
    fn limit_reached(&mut self) -> Option<Limit> {
        None
    }
}

impl<F: FnMut(Stream, &[u8]) -> io::Result<()>> Output for F {
    fn receive(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self(stream, bytes)
    }
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Ending {
    /// It exited by itself.
    Exited {
        /// Its exit status.
        code: i32,
    },
    /// A signal killed it.
    Signalled {
        /// The signal's number.
        signal: i32,
    },
    /// It could not be started.
    NotStarted {
        /// Whether the program does not exist, as opposed to not being runnable.
        missing: bool,
        /// What the kernel answered.
        cause: String,
    },
    /// The room reached a limit and was ended.
    Limit {
        /// Which one.
        limit: Limit,
    },
    /// examroom was told to stop.
    Interrupted,
}

impl Ending {
    /// Whether the command exited with status 0.
    pub fn success(&self) -> bool {
        *self == Self::Exited { code: 0 }
    }

    /// The status that a shell would report, with 124 for a time-out as in `timeout`.
    pub fn status(&self) -> u8 {
        match self {
            Self::Exited { code } => *code as u8,
            Self::Signalled { signal } => (*signal as u8).wrapping_add(128),
            Self::NotStarted { missing: true, .. } => 127,
            Self::NotStarted { missing: false, .. } => 126,
            Self::Limit { limit: Limit::Time } => 124,
            Self::Limit { .. } => 137,
            Self::Interrupted => crate::interrupt::STATUS,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited { code } => write!(f, "exited with status {code}"),
            Self::Signalled { signal } => write!(f, "was killed by signal {signal}"),
            Self::NotStarted { cause, .. } => write!(f, "could not be started: {cause}"),
            Self::Limit { limit } => write!(f, "reached the {} limit", limit.name()),
            Self::Interrupted => f.write_str("was interrupted"),
        }
    }
}

/// A limit that can end a room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// Wall-clock time.
    Time,
    /// Bytes printed.
    Output,
    /// Memory.
    Memory,
    /// Processes and threads.
    Processes,
    /// Processors. It slows a room down and never ends one.
    Cpus,
    /// Bytes on disk.
    Disk,
    /// What its calls to a model may spend.
    Budget,
}

impl Limit {
    /// Its name in records, and its key in a policy's `[limits]` table if it has one.
    pub fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Output => "output",
            Self::Memory => "memory",
            Self::Processes => "processes",
            Self::Cpus => "cpus",
            Self::Disk => "disk",
            Self::Budget => "budget",
        }
    }
}

/// What was read back from a room's protections, by name.
pub type Protections = BTreeMap<String, Protection>;

/// One protection, as observed from inside the room before any command ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection {
    /// Whether it is in force.
    pub enforced: bool,
    /// The observation.
    pub detail: String,
}

/// A hold on a running room's workspace, if that is an overlay. Other threads may use it.
#[derive(Clone, Debug)]
pub struct Live(pub(crate) Option<Arc<OwnedFd>>);

/// Proof that all of a room's processes are dead, with what is known about the room.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stopped {
    /// The back end's name.
    pub backend: String,
    /// The protections that were in force.
    pub protections: Protections,
    /// The limit that ended the room, if one did.
    pub limit_reached: Option<Limit>,
    /// Each limit that was set, and how near the room came to it.
    pub limits: BTreeMap<Limit, Usage>,
    /// The workspace as the room saw it, if that was an overlay.
    #[serde(skip)]
    pub(crate) merged: Option<Arc<OwnedFd>>,
    /// What it did to its root, if that was an image. It lasts as long as the room's site.
    #[serde(skip)]
    pub changes: Option<RootChanges>,
}

impl Stopped {
    /// The same record, without its hold on the workspace's mount.
    pub fn released(self) -> Self {
        Self { merged: None, ..self }
    }
}

/// One limit and its use: seconds for time, bytes for sizes, and counts otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The limit.
    pub limit: f64,
    /// What enforced it.
    pub mechanism: String,
    /// The most that was seen in use.
    pub peak: Option<f64>,
}
