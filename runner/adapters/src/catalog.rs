//! Where manifests come from: a path, the user's folder, or the binary. Never from a workspace.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use examroom_policies::printable;

use crate::check::is_name;
use crate::{Error, Manifest};

const MAX_BYTES: u64 = 1 << 20;
const EXTENSION: &str = ".toml";

/// The manifests that can be chosen by name. The user's replace the binary's.
#[derive(Clone, Debug)]
pub struct Catalog {
    built_in: &'static [(&'static str, &'static str)],
    folder: Option<PathBuf>,
}

impl Catalog {
    /// `built_in` has names and texts.
    pub fn new(built_in: &'static [(&'static str, &'static str)]) -> Self {
        let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let settings = absolute("XDG_CONFIG_HOME").or_else(|| Some(absolute("HOME")?.join(".config")));
        Self { built_in, folder: settings.map(|settings| settings.join("examroom/agents")) }
    }

    /// The names, sorted.
    pub fn names(&self) -> BTreeSet<String> {
        let entries = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let own =
            entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(EXTENSION)?.into()));
        own.chain(self.built_in.iter().map(|(name, _)| name.to_string()))
            .filter(|name| is_name(name))
            .collect()
    }

    /// The manifest with this name, or at this path.
    pub fn find(&self, wanted: &str) -> Result<Manifest, Error> {
        if wanted.contains('/') || wanted.ends_with(EXTENSION) {
            return read(Path::new(wanted));
        }
        let own = self.folder.as_ref().map(|folder| folder.join(format!("{wanted}{EXTENSION}")));
        if let Some(path) = own.filter(|path| path.symlink_metadata().is_ok()) {
            let manifest = read(&path)?;
            return match manifest.name == wanted {
                true => Ok(manifest),
                false => Err(Error(format!(
                    "{}: `name` is {:?}; make it the file's name",
                    manifest.source, manifest.name
                ))),
            };
        }
        match self.built_in.iter().find(|(name, _)| *name == wanted) {
            Some((name, text)) => Manifest::parse(&format!("built-in {name}"), text),
            None => Err(Error(format!(
                "there is no adapter `{}`; choose from {}, or give a manifest's path. `eval` also has the agents \
                 native, command, oracle and nop",
                printable(wanted),
                Vec::from_iter(self.names()).join(", ")
            ))),
        }
    }

    /// The manifests that have a subscription, with its name. A broken one has none.
    pub fn subscriptions(&self) -> Vec<(String, Manifest)> {
        let manifests = self.names().into_iter().filter_map(|name| self.find(&name).ok());
        let mut found: Vec<_> =
            manifests.filter_map(|manifest| Some((manifest.subscription.clone()?.name, manifest))).collect();
        found.sort_by(|(one, _), (other, _)| one.cmp(other));
        found.dedup_by(|(one, _), (other, _)| one == other);
        found
    }
}

fn read(path: &Path) -> Result<Manifest, Error> {
    let source = printable(&path.to_string_lossy()).into_owned();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error(format!("cannot read the manifest {source}: {cause}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error(format!("{source}: a manifest may have at most 1 MiB")));
    }
    let text =
        String::from_utf8(bytes).map_err(|_| Error(format!("{source}: save the manifest as UTF-8")))?;
    // The programs' files and scripts that it holds need Unix line ends.
    Manifest::parse(&source, &text.replace("\r\n", "\n"))
}
