//! Writes a task's folder, whole or not at all.

use std::fs;
use std::path::{Path, PathBuf};

use examroom_grader::SharedWorkspace;

use super::Revisions;
use crate::trees::{CopyOptions, Tree, copy_tree, remove_tree};
use crate::{Fault, Task};

/// A file's path in the task, and its text, in which `{{key}}` stands for a value. Scripts become executable.
pub type Template = (&'static str, &'static str);

/// A task's folder under another name, which is removed unless it is finished.
#[derive(Debug)]
pub struct Draft {
    tree: Tree,
    /// Its name to be, unless it has that already.
    out: Option<PathBuf>,
    origin: Vec<(&'static str, String)>,
}

impl Draft {
    /// Refuses a folder that is in use, so that no work is done for it.
    pub fn check(out: &Path) -> Result<(), Fault> {
        if out.symlink_metadata().is_ok() && !fs::read_dir(out).is_ok_and(|mut it| it.next().is_none()) {
            let out = out.display();
            return Err(Fault::input(format_args!("{out} is not an empty folder; choose another --out")));
        }
        Ok(())
    }

    /// Starts the folder that will be `out`, with nothing in it.
    pub fn blank(out: &Path) -> Result<Self, Fault> {
        let out = std::path::absolute(out).map_err(Fault::file("create", out))?;
        let name = out.file_name().unwrap_or_default().display();
        let path = out.with_file_name(format!(".examroom-task-{}-{name:.100}", std::process::id()));
        fs::create_dir_all(&path).map_err(Fault::file("create", &path))?;
        let draft = Self { tree: Tree::open(&path)?, out: Some(out), origin: Vec::new() };
        draft.tree.write(Task::NOT_READY.as_ref(), b"", false)?;
        Ok(draft)
    }

    /// Starts the task that will be `out`, with the base as its workspace.
    pub fn begin(out: &Path, revisions: &Revisions) -> Result<Self, Fault> {
        let mut draft = Self::blank(out)?;
        draft.origin = origin(revisions);
        let environment = draft.tree.path().join("environment");
        fs::create_dir_all(&environment).map_err(Fault::file("create", &environment))?;
        let options = CopyOptions { skip_git: true, ..CopyOptions::default() };
        copy_tree(&revisions.base, &environment.join("workspace"), &options)?;
        Ok(draft)
    }

    /// Copies `tree` for the tasks in the folder `tasks` to share, unless they have it, and returns its name.
    pub fn share(tasks: &Path, project: &str, tree: &Path) -> Result<String, Fault> {
        let project = project.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let name = format!("{project:.60}-{:.16}", SharedWorkspace::hash(tree)?);
        let place = SharedWorkspace::place(tasks, name.as_ref());
        if !place.exists() {
            let draft = Self::blank(&place)?;
            copy_tree(tree, draft.tree.path(), &CopyOptions { skip_git: true, ..CopyOptions::default() })?;
            draft.finish()?;
        }
        Ok(name)
    }

    /// Starts the task that will be `out`, with a [shared](Self::share) workspace.
    pub fn on_shared(out: &Path, workspace: &str) -> Result<Self, Fault> {
        let draft = Self::blank(out)?;
        draft.tree.symlink("environment/workspace".as_ref(), &SharedWorkspace::link(workspace.as_ref()))?;
        Ok(draft)
    }

    /// Goes on with a task that was finished earlier. What is written then stays at once.
    pub fn reopen(task: &Path, revisions: &Revisions) -> Result<Self, Fault> {
        Ok(Self { tree: Tree::open(task)?, out: None, origin: origin(revisions) })
    }

    /// Its files.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Writes templates. Beside `values` they may use `name`, `base_commit`, `golden_commit` and its `short_commit`.
    pub fn fill(&self, templates: &[Template], values: &[(&str, String)]) -> Result<(), Fault> {
        let values = [&self.origin, values].concat();
        templates.iter().try_for_each(|(path, template)| {
            Ok(self.tree.write(path.as_ref(), expand(template, &values).as_bytes(), path.ends_with(".sh"))?)
        })
    }

    /// Gives it its name, and lets it be found among its folder's tasks.
    pub fn finish(self) -> Result<(), Fault> {
        self.tree.remove(Task::NOT_READY.as_ref())?;
        self.rename()
    }

    /// Gives it its name, but keeps it from being found until it is [reopened](Self::reopen) and finished.
    pub fn put_aside(self, why: &str) -> Result<(), Fault> {
        self.tree.write(Task::NOT_READY.as_ref(), format!("{why}\n").as_bytes(), false)?;
        self.rename()
    }

    fn rename(&self) -> Result<(), Fault> {
        self.out
            .iter()
            .try_for_each(|out| fs::rename(self.tree.path(), out).map_err(Fault::file("create", out)))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.out.is_some() {
            let _ = remove_tree(self.tree.path());
        }
    }
}

fn origin(revisions: &Revisions) -> Vec<(&'static str, String)> {
    vec![
        ("name", revisions.name.clone()),
        ("base_commit", revisions.base_commit.clone()),
        ("golden_commit", revisions.golden_commit.clone()),
        ("short_commit", revisions.golden_commit.chars().take(7).collect()),
    ]
}

/// In one pass, since a value may look like a key.
fn expand(template: &str, values: &[(&str, String)]) -> String {
    let mut pieces = template.split("{{");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let known = |(key, value): &(&str, String)| {
            Some(format!("{value}{}", piece.strip_prefix(key)?.strip_prefix("}}")?))
        };
        text + &values.iter().find_map(known).unwrap_or_else(|| format!("{{{{{piece}"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_and_unknown_keys_stay_as_they_are() {
        let values = [("a", "{{b}}".to_owned()), ("b", "x".to_owned())];
        assert_eq!(super::expand("{{a}} {{b}} {{c}} {{", &values), "{{b}} x {{c}} {{");
    }
}
