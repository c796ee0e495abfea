//! Where `COPY` and `ADD` put their sources.

use std::path::{Path, PathBuf};

use crate::archive::{self, Unpacking};
use crate::chmod::Chmod;
use crate::draft::{Data, Draft, Entry};
use crate::error::printable;
use crate::files::{Files, Kind, Node};
use crate::sources::{Budget, Source};
use crate::{Error, paths};

/// A `COPY` or an `ADD`, with its variables expanded.
#[derive(Debug)]
pub(crate) struct Copying {
    pub(crate) patterns: Vec<String>,
    /// Names and texts.
    pub(crate) documents: Vec<(String, String)>,
    pub(crate) destination: PathBuf,
    /// Whether the destination was written as a folder.
    pub(crate) into_folder: bool,
    pub(crate) chmod: Chmod,
    pub(crate) unpacks: bool,
}

impl Copying {
    pub(crate) fn place<'a>(
        &'a self,
        files: &'a Files,
        sources: &'a [Source],
        budget: &Budget,
        draft: &mut Draft<'a>,
        note: &dyn Fn(&str),
    ) -> Result<(), Error> {
        let left_out =
            |path: &Path| note(&printable(&format!("Left out {}: it is a special file", path.display())));
        let to = draft.resolve(&self.destination)?;
        let is_one_of_many = sources.len() + self.documents.len() > 1;
        let file_path = |draft: &Draft, name: &Path| match draft.kind(&to)? {
            kind if self.into_folder || kind == Some(Kind::Folder) => Ok(to.join(name)),
            _ if is_one_of_many => {
                Err(Error::Content("with several sources, end the destination with /".into()))
            }
            _ => Ok::<_, Error>(to.clone()),
        };
        let copied = |path: PathBuf, node: &'a Node| Entry {
            kind: node.kind.clone(),
            mode: self.chmod.apply(node.mode, node.kind == Kind::Folder),
            modified: node.modified,
            data: Data::Copied(files, path, node),
        };
        for Source { name, path, node, contents } in sources {
            match node.kind {
                Kind::Folder if draft.kind(&to)?.is_some() => drop(draft.make_folders(&to)?),
                Kind::Folder => {
                    draft.place(&to, Entry::folder(self.chmod.apply(0o755, true), node.modified))?
                }
                Kind::File { .. } => {
                    let unpacking =
                        Unpacking { name, to: &to, chmod: &self.chmod, budget, left_out: &left_out };
                    let unpack =
                        |file: &_| archive::open(file).map(|tar| unpacking.unpack(tar, draft)).transpose();
                    if !self.unpacks || files.read(path, node, unpack)?.is_none() {
                        draft.place(&file_path(draft, name)?, copied(path.clone(), node))?;
                    }
                }
                Kind::Link(_) | Kind::Special => left_out(path),
            }
            for (inner, node) in contents {
                match node.kind {
                    Kind::Special => left_out(&path.join(inner)),
                    _ => draft.place(&to.join(inner), copied(path.join(inner), node))?,
                }
            }
        }
        for (name, text) in &self.documents {
            let (kind, data) = (Kind::File { size: text.len() as u64 }, Data::Bytes(text.as_bytes()));
            let entry = Entry { kind, mode: self.chmod.apply(0o644, false), modified: 0, data };
            draft.place(&file_path(draft, &paths::clean(Path::new(name)))?, entry)?;
        }
        Ok(())
    }
}
