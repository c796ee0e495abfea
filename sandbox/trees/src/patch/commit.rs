//! Carrying out a plan so that it can be undone.
//!
//! New contents are first written under temporary names, near where they will go. Then old entries are
//! renamed aside and new ones into place. Nothing is deleted until all of that has worked.

use std::hash::{BuildHasher, RandomState};

use rustix::fs::{AtFlags, Mode};

use super::BlobMode;
use super::plan::{Outcome, Plan};
use crate::cursor::{Cursor, Folder, Reached};
use crate::remove::remove;
use crate::{Error, Kind, names};

pub(super) fn commit(plan: &Plan, cursor: &mut Cursor) -> Result<(), Error> {
    let nonce = RandomState::new().hash_one(());
    let mut transaction = Transaction { cursor, nonce, steps: Vec::new(), set_aside: Vec::new() };
    let unfinished = |state| move |cause| Error::Unfinished { state, cause: Box::new(cause) };
    if let Err(error) = transaction.run(plan) {
        transaction.undo().map_err(unfinished("the patch failed and could not be fully undone"))?;
        return Err(error);
    }
    transaction.clean_up(plan).map_err(unfinished("the patch is applied, but old files were left behind"))
}

struct Transaction<'a> {
    cursor: &'a mut Cursor,
    nonce: u64,
    steps: Vec<Step>,
    set_aside: Vec<Vec<u8>>,
}

enum Step {
    /// A staged entry, or the outermost of a chain of new folders.
    Made(Vec<u8>),
    Moved {
        from: Vec<u8>,
        to: Vec<u8>,
    },
}

impl Transaction<'_> {
    fn run(&mut self, plan: &Plan) -> Result<(), Error> {
        let mut staged = Vec::new();
        for (path, outcome) in &plan.outcomes {
            if let Some(outcome) = outcome {
                staged.push((self.stage(path, outcome)?, path));
            }
        }
        for path in plan.outcomes.keys() {
            // What was in a displaced folder has gone with it, since a folder sorts before its contents.
            let Some(meta) = self.cursor.look_up(path)? else { continue };
            if meta.kind != Kind::Folder || plan.displaced.contains(path) {
                let aside = names::join(names::split(path).0, &self.temporary_name());
                self.rename(path, &aside)?;
                self.steps.push(Step::Moved { from: path.clone(), to: aside.clone() });
                self.set_aside.push(aside);
            }
        }
        for (temporary, path) in staged {
            self.make_parents(path)?;
            self.rename(&temporary, path)?;
            self.steps.push(Step::Moved { from: temporary, to: path.clone() });
        }
        Ok(())
    }

    /// Writes `outcome` in the innermost folder that exists on the way to `path`, and says where.
    fn stage(&mut self, path: &[u8], outcome: &Outcome) -> Result<Vec<u8>, Error> {
        self.cursor.go_to(names::split(path).0)?;
        let (folder, name) = (self.cursor.folder(), self.temporary_name());
        let temporary = names::join(folder.path, &name);
        self.steps.push(Step::Made(temporary.clone()));
        write(folder, &name, outcome).map_err(|error| match error {
            // The temporary name would mean nothing to the user.
            Error::Io { action, cause, .. } => {
                Error::io(action, &folder.root.join(names::as_path(path)), cause)
            }
            other => other,
        })?;
        Ok(temporary)
    }

    fn make_parents(&mut self, path: &[u8]) -> Result<(), Error> {
        let parent = names::split(path).0;
        if self.cursor.go_to(parent)? != Reached::Absent {
            return Ok(());
        }
        let missing = names::below(self.cursor.path(), parent).unwrap_or_default();
        for (depth, name) in missing.split(|&byte| byte == b'/').enumerate() {
            let folder = self.cursor.folder();
            folder.make_folder(name, 0o777)?;
            if depth == 0 {
                self.steps.push(Step::Made(names::join(folder.path, name)));
            }
            folder.adopt(name)?;
            self.cursor.enter(name)?;
        }
        Ok(())
    }

    fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<(), Error> {
        let ((from_folder, from_name), (to_folder, to_name)) = (names::split(from), names::split(to));
        let source = self.cursor.reach(from_folder)?.handle.clone();
        let target = self.cursor.reach(to_folder)?;
        rustix::fs::renameat(source, from_name, target.handle, to_name)
            .map_err(|cause| target.fail("move a file to", to_name, cause))
    }

    fn remove(&mut self, path: &[u8]) -> Result<(), Error> {
        let (folder, name) = names::split(path);
        remove(self.cursor.reach(folder)?, name)
    }

    /// Undoes as much as it can, and returns the first failure.
    fn undo(&mut self) -> Result<(), Error> {
        let mut result = Ok(());
        while let Some(step) = self.steps.pop() {
            result = result.and(match step {
                Step::Made(path) => self.remove(&path),
                Step::Moved { from, to } => self.rename(&to, &from),
            });
        }
        result
    }

    /// Deletes what was set aside and, as git does, the folders that this leaves empty.
    fn clean_up(&mut self, plan: &Plan) -> Result<(), Error> {
        for path in std::mem::take(&mut self.set_aside) {
            self.remove(&path)?;
        }
        for (path, _) in plan.outcomes.iter().filter(|(_, outcome)| outcome.is_none()) {
            for (parent, name) in names::ancestors(path).rev().map(names::split) {
                if self.cursor.go_to(parent)? != Reached::Folder
                    || rustix::fs::unlinkat(self.cursor.folder().handle, name, AtFlags::REMOVEDIR).is_err()
                {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Unguessable, so the tree and the patch cannot hold it already.
    fn temporary_name(&self) -> Vec<u8> {
        format!(".examroom-{:016x}-{}", self.nonce, self.steps.len()).into_bytes()
    }
}

fn write(folder: Folder<'_>, name: &[u8], Outcome { version, origin }: &Outcome) -> Result<(), Error> {
    let executable = version.mode == BlobMode::Executable;
    match origin {
        _ if version.mode == BlobMode::Link => folder.make_link(name, &version.contents)?,
        None => drop(folder.write_new(name, &version.contents, if executable { 0o777 } else { 0o666 })?),
        Some(origin) => {
            let mode = match origin.mode & 0o777 {
                mode if executable == origin.executable() => mode,
                mode if executable => mode | 0o100 | (mode & 0o044) >> 2,
                mode => mode & 0o666,
            };
            let file = folder.write_new(name, &version.contents, 0o600)?;
            rustix::fs::fchmod(file, Mode::from_raw_mode(mode))
                .map_err(|cause| folder.fail("set the mode of", name, cause))?;
        }
    }
    match origin {
        Some(origin) if rustix::process::geteuid().is_root() => folder.give(name, origin.owner),
        _ => folder.adopt(name),
    }
}
