//! Writes tasks that share their workspaces, and counts what became of each.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use examroom_suite::trees::Patch;
use examroom_suite::{Draft, Fault, FaultKind, Host, Template, check_all_done, given, printable};
use sha2::{Digest, Sha256};

use crate::manifest::{Manifest, Params};
use crate::plan;
use crate::scene::hidden_path;
use crate::stages::Needs;

const MAX_FOLDER_BYTES: usize = 120;
const TEMPLATES: [Template; 2] = [
    ("task.toml", include_str!("../../templates/task.toml")),
    ("tests/test.sh", include_str!("../../templates/test.sh")),
];
const SOLVE: [Template; 1] = [("solution/solve.sh", include_str!("../../templates/solve.sh"))];

/// One task, as its benchmark gives it.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) instructions: String,
    pub(super) params: Params,
    /// The name that [`Draft::share`] gave.
    pub(super) workspace: String,
    pub(super) solution: Option<Patch>,
    pub(super) hidden: Vec<(PathBuf, Vec<u8>)>,
    /// What the operator should know of it, the same for all of which it is true.
    pub(super) remarks: Vec<&'static str>,
}

pub(super) struct Writer<'a> {
    manifest: &'a Manifest,
    pub(super) out: &'a Path,
    pub(super) host: &'a dyn Host,
    folders: BTreeSet<String>,
    written: usize,
    kept: usize,
    skipped: usize,
    remarks: BTreeMap<&'static str, usize>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(manifest: &'a Manifest, out: &'a Path, host: &'a dyn Host) -> Self {
        Self {
            manifest,
            out,
            host,
            folders: BTreeSet::new(),
            written: 0,
            kept: 0,
            skipped: 0,
            remarks: BTreeMap::new(),
        }
    }

    pub(super) fn skip(&mut self, what: &str, why: impl Display) {
        self.skipped += 1;
        self.host.note(&printable(&format!("skipped {what:.200}: {why}")));
    }

    /// Writes a task unless it is there already. Trouble that is this task's alone is named and counted.
    pub(super) fn add(
        &mut self,
        key: &str,
        entry: impl FnOnce() -> Result<Entry, Fault>,
    ) -> Result<(), Fault> {
        check_all_done()?;
        let folder = folder_name(key);
        if !self.folders.insert(folder.clone()) {
            self.skip(key, format_args!("an earlier task has the same folder, {folder}"));
        } else if self.out.join(&folder).join(plan::FILE).exists() {
            self.kept += 1;
        } else {
            match entry().and_then(|entry| self.write(key, &folder, entry)) {
                Ok(()) => self.written += 1,
                Err(fault) if matches!(fault.kind, FaultKind::BadInput | FaultKind::RegistryUnavailable) => {
                    self.skip(key, fault);
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    fn write(&mut self, key: &str, folder: &str, entry: Entry) -> Result<(), Fault> {
        let (manifest, mut needs) = (self.manifest, Needs::default());
        let plan = manifest.plan(key, &entry.params).map_err(Fault::input)?;
        plan.steps().map_err(Fault::input)?.iter().for_each(|step| step.preset.ask(&mut needs));
        let prompt = manifest.prompt(&entry.instructions, &entry.params).map_err(Fault::input)?;
        let hidden = BTreeMap::from_iter(entry.hidden.iter().map(|(name, bytes)| (hidden_path(name), bytes)));
        if let Some(name) = needs.files.iter().find(|name| !hidden.contains_key(&hidden_path(name))) {
            return Err(Fault::input(format_args!("a stage needs {name:?}, which is not among its `files`")));
        }
        if hidden.len() < entry.hidden.len() {
            return Err(Fault::input("two of its `files` have the same last name; rename one"));
        }

        let out = self.out.join(folder);
        Draft::check(&out)?;
        let draft = Draft::on_shared(&out, &entry.workspace)?;
        let metadata =
            BTreeMap::from([("task_key", toml::Value::from(key)), ("facets", plan.facets.clone().into())]);
        let values = [
            ("benchmark", manifest.name.clone()),
            ("folder", folder.into()),
            ("suite", crate::NAME.into()),
            ("metadata", metadata.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()),
            ("agent_seconds", manifest.agent_seconds.to_string()),
            ("verifier_seconds", needs.seconds.max(60).to_string()),
            ("memory_mb", manifest.memory_mb.to_string()),
        ];
        draft.fill(&TEMPLATES, &values)?;
        let write = |path: &Path, bytes: &[u8]| draft.tree().write(path, bytes, false);
        write("instruction.md".as_ref(), prompt.as_bytes())?;
        write(plan::FILE.as_ref(), given::json(&plan)?.as_bytes())?;
        hidden.iter().try_for_each(|(path, bytes)| write(path, bytes))?;
        if let Some(solution) = &entry.solution {
            write("solution/fix.patch".as_ref(), solution.as_bytes())?;
            draft.fill(&SOLVE, &[])?;
        }
        draft.finish()?;
        for remark in entry.remarks.into_iter().chain(needs.warnings) {
            self.host.note(&printable(&format!("{key}: {remark}")));
            *self.remarks.entry(remark).or_default() += 1;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<(), Fault> {
        let Self { written, kept, skipped, .. } = self;
        let (tasks, out) = (examroom_suite::count(written as u64, "task"), self.out.display());
        given::say(format_args!("{tasks} written to {out}, {kept} there already, {skipped} skipped"))?;
        self.remarks
            .iter()
            .try_for_each(|(remark, count)| given::say(format_args!("in {count}, {remark}")))?;
        match (written + kept, skipped) {
            (0, 0) => Err(Fault::input("there is no task to import; check the source, and any --projects")),
            (0, _) => Err(Fault::input("no task could be imported; the reasons are above")),
            _ => Ok(()),
        }
    }
}

/// `project/id#mode` becomes `project__id__mode`.
fn folder_name(key: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let name = key.replace(['/', '#'], "__").replace(|c| !is_plain(c), "-").replace("..", "--");
    match name.trim_start_matches(['.', '-', '_']) {
        name if (1..=MAX_FOLDER_BYTES).contains(&name.len()) => name.into(),
        name => format!("{name:.100}{}", hex::encode(&Sha256::digest(key)[..8])),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_key_makes_one_plain_name() {
        assert_eq!(super::folder_name("flask/add-log#lazy"), "flask__add-log__lazy");
        assert_eq!(super::folder_name("../../etc/\u{1b}é"), "etc__--");
        let [long, other] = ["a", "b"].map(|end| super::folder_name(&("x".repeat(300) + end)));
        assert!(long != other && long.len() < 120 && super::folder_name("..").len() == 16);
    }
}
