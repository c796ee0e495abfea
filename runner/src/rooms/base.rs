//! Gives a task's workspace its one commit.

use std::path::Path;
use std::time::Duration;

use examroom_grader::{Fault, FaultKind};
use examroom_policies::{Limits, printable};
use examroom_sandbox::native::NativeRoom;
use examroom_sandbox::trees::CopyOptions;
use examroom_sandbox::{Command, Ending, Mount, Room, RoomSpec, Waiver};
use examroom_suite::Base;

use crate::Harness;

/// The attributes keep git from converting anything, so that a file is the same bytes to git and to the
/// freeze. The threshold streams all files into one pack, which is quicker to copy than loose objects.
const SCRIPT: &str = r"set -e
git -c init.defaultBranch=main init -q --template=
mkdir -p .git/info
echo '* -text -ident -filter -working-tree-encoding' > .git/info/attributes
printf '[user]\n\tname = examroom\n\temail = examroom@localhost\n' >> .git/config
git -c core.bigFileThreshold=1 add --all --force
git -c gc.auto=0 -c maintenance.auto=false commit -q --allow-empty -m 'Initial state'
";
/// With a fixed date, the commit's id depends on the files alone.
const VARIABLES: [(&str, &str); 3] = [
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_AUTHOR_DATE", "2000-01-01T00:00:00Z"),
    ("GIT_COMMITTER_DATE", "2000-01-01T00:00:00Z"),
];
const TIME_LIMIT: Duration = Duration::from_secs(1800);
const MAX_COMPLAINT_BYTES: usize = 2000;

/// Copies `tree` without any `.git`, and commits it. The tree may be hostile, so git runs in a room, which
/// has no proxy.
pub(crate) fn commit_base(harness: &Harness, tree: Option<&Path>) -> Result<Base, Fault> {
    let site = harness.scratch()?;
    let path = match tree {
        Some(tree) => site.copy(tree, "base", CopyOptions { skip_git: true, ..CopyOptions::default() })?.0,
        None => site.folder("base")?,
    };
    let spec = RoomSpec {
        workdir: "/base".into(),
        mounts: vec![Mount { source: path.clone(), target: "/base".into(), writable: true }],
        env: VARIABLES.map(|(name, value)| (name.into(), value.into())).into(),
        limits: Limits { time: Some(TIME_LIMIT), ..Limits::default() },
        // There is no agent here to watch.
        waived: harness.options.without.iter().copied().chain([Waiver::Watcher]).collect(),
        ..RoomSpec::default()
    };
    let mut room: Box<dyn Room> = Box::new(NativeRoom::start(&spec, &site)?.0);
    let mut complaint = Vec::new();
    let ending = room.run(&Command::shell(SCRIPT), &mut |_, bytes: &[u8]| {
        complaint.extend(bytes.iter().take(MAX_COMPLAINT_BYTES - complaint.len()));
        Ok(())
    })?;
    room.stop()?;
    match ending {
        Ending::Exited { code: 0 } => Ok(Base { path, site }),
        Ending::Exited { code: 127 } => {
            Err(Fault::new(FaultKind::Toolchain, "a task's workspace needs git; install it in /usr/bin"))
        }
        Ending::Interrupted => Err(Fault::new(FaultKind::Interrupted, "interrupted")),
        _ => Err(Fault::host(format_args!(
            "cannot commit the task's workspace: git {ending}: {}",
            printable(String::from_utf8_lossy(&complaint).trim())
        ))),
    }
}
