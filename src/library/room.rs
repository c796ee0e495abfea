use std::ffi::OsString;
use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_runner::{Harness, Options, Outcome};
use examroom_sandbox::{Command, Stream, interrupt};

use crate::{Error, Policy, Run};

const MAX_CAPTURED_BYTES: usize = 16 << 20;

/// Starts rooms under one policy. Each command gets a fresh one.
#[derive(Clone, Debug)]
pub struct Room {
    policy: Policy,
    options: Options,
}

impl Room {
    /// The administrator's system policy caps `policy`, as on the command line.
    pub fn new(policy: Policy) -> Self {
        Self { policy, options: Options::default() }
    }

    /// Keeps records, caches and the signing key in `folder`, instead of the user's state and cache folders.
    #[must_use]
    pub fn data_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.data_folder = Some(folder.into());
        self
    }

    /// Runs a program with no input, on a private copy of `workspace`, and freezes its work.
    ///
    /// It installs no signal handler. The room dies with this process.
    pub fn run(
        &self,
        workspace: impl AsRef<Path>,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Run, Error> {
        let command = Command::new(argv);
        if command.argv.is_empty() {
            return Err(Error::input("there is no program to run; give at least its name"));
        }
        interrupt::leave_to_caller();
        let harness = Harness::with_policy(self.policy.0.clone(), self.options.clone(), &[], |_| ());
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let mut capture = |stream, bytes: &[u8]| {
            let kept: &mut Vec<u8> = if stream == Stream::Out { &mut stdout } else { &mut stderr };
            kept.extend(&bytes[..bytes.len().min(MAX_CAPTURED_BYTES - kept.len())]);
            Ok(())
        };
        let ran = harness.and_then(|harness| {
            examroom_runner::run(&harness, workspace.as_ref(), None, command, &mut capture)
        });
        let (folder, result) = ran.map_err(Error)?;
        match result.outcome {
            Outcome::Error { reason, detail } => Err(Error(Fault::new(reason, detail))),
            _ => Ok(Run { folder, result, stdout, stderr }),
        }
    }
}
