//! A task's artifacts: kept in the record with Harbor's manifest, and frozen for the verifier.

mod pick;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_grader::{Artifact, Fault, FaultKind, collect};
use examroom_sandbox::container::Harvest;
use examroom_sandbox::trees::Tree;
use examroom_sandbox::{ImageFiles, Site};
use serde_json::{Value, json};

use self::pick::{Spent, pick};
use super::Exam;
use crate::RunResult;
use crate::images::{Changes, Laid};
use crate::record::Recorder;

/// The files of a stopped room.
pub(super) struct Remains {
    /// Its mounts, by their paths in the room.
    pub(super) folders: Vec<(PathBuf, Tree)>,
    /// Its image, with the frozen work on top, and that work.
    pub(super) root: Option<(ImageFiles, Arc<Laid>)>,
}

struct Gathering<'a> {
    exam: &'a Exam<'a>,
    remains: &'a Remains,
    site: &'a Site,
    recorder: &'a Recorder,
    spent: Spent,
    /// The paths in `artifacts/` that are taken.
    claimed: Vec<PathBuf>,
    /// The copies that go to the verifier, by their paths in its room.
    crossing: BTreeMap<PathBuf, PathBuf>,
}

impl Exam<'_> {
    /// What the task wants from its sidecars, with a folder of `site` for each artifact.
    pub(super) fn harvests(&self, site: &Site) -> Result<BTreeMap<String, Harvest>, Fault> {
        let mut harvests = BTreeMap::<String, Harvest>::new();
        for (name, collect) in self.task.collect.iter().filter_map(|it| Some((it.sidecar()?, it))) {
            harvests.entry(name.into()).or_default().commands.push(collect.command());
        }
        for (number, artifact) in self.task.artifacts.iter().enumerate() {
            if let Some(name) = artifact.sidecar() {
                harvests
                    .entry(name.into())
                    .or_default()
                    .paths
                    .push((artifact.source.clone().into(), harvested(site, number)?));
            }
        }
        Ok(harvests)
    }

    /// Nothing that the room left can make this fail.
    pub(super) fn keep_artifacts(
        &self,
        remains: &Remains,
        site: &Site,
        recorder: &Recorder,
        result: &mut RunResult,
    ) -> Result<(), Fault> {
        let (claimed, spent, crossing) = (vec![Artifact::MANIFEST.into()], Spent::default(), BTreeMap::new());
        let mut gathering = Gathering { exam: self, remains, site, recorder, spent, claimed, crossing };
        let entries = self.task.artifacts.iter().enumerate().map(|(number, it)| gathering.add(number, it));
        let manifest: Vec<_> = entries.collect::<Result<_, _>>()?;
        recorder.write_json(&format!("artifacts/{}", Artifact::MANIFEST), &manifest)?;
        if self.task.separate.is_some() || !gathering.crossing.is_empty() {
            let layer = site.folder("crossing")?;
            result.artifacts_sha256 =
                Some(recorder.write_artifacts(|out| Changes::of_files(&gathering.crossing, &layer, out))?);
        }
        Ok(())
    }
}

impl Gathering<'_> {
    /// Returns its entry in the manifest.
    fn add(&mut self, number: usize, artifact: &Artifact) -> Result<Value, Fault> {
        let (source, destination) = (self.exam.task.workdir.join(&artifact.source), artifact.destination());
        let folder = self.site.folder(&format!("artifact-{number}"))?;
        let copy = folder.join(destination.file_name().unwrap_or("root".as_ref()));
        let place = match artifact.sidecar() {
            Some(_) => {
                Some(Tree::open(&harvested(self.site, number)?)?).zip(source.file_name().map(PathBuf::from))
            }
            None => self.remains.locate(&source),
        };
        let problem = match &place {
            Some((tree, path)) => self.pick(tree, path, artifact, &copy)?,
            None => None,
        };
        let found = copy.symlink_metadata().ok().filter(|_| problem.is_none());
        let is_folder = found.as_ref().map_or(source.extension().is_none(), fs::Metadata::is_dir);
        let is_empty = fs::read_dir(&copy).is_ok_and(|mut entries| entries.next().is_none());

        let overlaps = |other: &PathBuf| other.starts_with(&destination) || destination.starts_with(other);
        // A `.git` would make the record a repository whose settings the agent chose.
        let is_free = !self.claimed.iter().any(overlaps)
            && !destination.iter().any(|it| it.eq_ignore_ascii_case(".git"));
        let kept = self.recorder.path("artifacts").join(&destination);
        if is_free {
            self.claimed.push(destination.clone());
            match (&found, &place) {
                // It says what it left out, also of a folder that is too large to pick.
                (_, Some((tree, _))) if artifact.is_published() && artifact.exclude.is_empty() => {
                    collect(tree.path(), &kept)?
                }
                (Some(_), _) if is_folder => collect(&copy, &kept)?,
                (Some(_), _) => collect(&folder, kept.parent().unwrap_or(&kept))?,
                (None, _) => {}
            }
        }
        let status = match found {
            _ if !is_free => "skipped",
            None => "failed",
            Some(_) if is_empty && artifact.is_published() => "empty",
            Some(_) => "ok",
        };
        if found.is_some() && !(is_empty && artifact.is_published()) {
            self.send(artifact, &source, copy);
        }
        Ok(json!({
            "source": artifact.source,
            "destination": Path::new("artifacts").join(destination),
            "type": if is_folder { "directory" } else { "file" },
            "status": status,
            "service": artifact.service,
            "exclude": if is_folder { &artifact.exclude[..] } else { &[] },
            "detail": problem,
        }))
    }

    /// Returns what is wrong with the artifact, if anything is.
    fn pick(
        &mut self,
        tree: &Tree,
        path: &Path,
        artifact: &Artifact,
        to: &Path,
    ) -> Result<Option<String>, Fault> {
        let mut spent = self.spent;
        match pick(tree, path, &artifact.exclude, to, &mut spent) {
            Ok(()) => self.spent = spent,
            Err(fault) if fault.kind == FaultKind::BadInput => {
                Tree::open(to.parent().unwrap_or(to))?.remove(to.file_name().unwrap_or_default().as_ref())?;
                return Ok(Some(fault.message));
            }
            Err(fault) => return Err(fault),
        }
        Ok(None)
    }

    /// Every artifact goes to a verifier of its own. One that has the frozen work lacks only `/logs/artifacts`.
    fn send(&mut self, artifact: &Artifact, source: &Path, copy: PathBuf) {
        let Exam { task, grading_setting, changes_image, .. } = self.exam;
        let is_needed = task.separate.is_some() || (*changes_image && artifact.is_published());
        let Some(image) = grading_setting.image.as_ref().filter(|_| is_needed) else { return };
        // A folder in a layer would hide a link that the verifier's image has on the way.
        let real = source.ancestors().skip(1).filter(|_| !source.starts_with("/logs")).find_map(|above| {
            Some(image.machine.files.real_path(above)?.join(source.strip_prefix(above).ok()?))
        });
        self.crossing.entry(real.unwrap_or(source.into())).or_insert(copy);
    }
}

impl Remains {
    fn locate(&self, path: &Path) -> Option<(Tree, PathBuf)> {
        let mounted = |(at, tree): &(PathBuf, Tree)| Some((tree.clone(), path.strip_prefix(at).ok()?.into()));
        self.folders.iter().find_map(mounted).or_else(|| {
            let (root, _) = self.root.as_ref()?;
            let real =
                root.real_path(path).filter(|real| real.parent().is_some() && path.parent().is_some())?;
            Some((root.tree(), real.strip_prefix("/").ok()?.into()))
        })
    }
}

fn harvested(site: &Site, number: usize) -> Result<PathBuf, Fault> {
    Ok(site.folder(&format!("harvest-{number}"))?)
}
