//! Finds presets and files, and follows `extends`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::unknown;
use crate::file::{Document, Origin};
use crate::{Error, Policy, printable};

const PRESETS: [(&str, &str); 2] =
    [("java", include_str!("../presets/java.toml")), ("offline", include_str!("../presets/offline.toml"))];

const MAX_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 64;

/// Merges documents in order, each after those that it extends. A file counts once, where it first appears.
#[derive(Default)]
pub(crate) struct Loader {
    policy: Policy,
    seen: HashSet<PathBuf>,
    /// The files whose `extends` are being followed.
    open: Vec<PathBuf>,
}

impl Loader {
    pub(crate) fn add_source(&mut self, source: &str) -> Result<(), Error> {
        match preset(source) {
            Some(text) => self.add_preset(source, text),
            None => {
                self.add_file(source, Path::new(source), &|problem| Error::Source(printable(&problem).into()))
            }
        }
    }

    pub(crate) fn add_text(&mut self, name: &str, text: &str) -> Result<(), Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::Source(printable(&too_large(name)).into()));
        }
        self.add(&Document { name, text, origin: Origin::Text })
    }

    pub(crate) fn finish(self) -> Result<Policy, Error> {
        self.policy.check_ports()?;
        Ok(self.policy)
    }

    fn add(&mut self, document: &Document) -> Result<(), Error> {
        let (extends, mut own) = document.read()?;
        for entry in &extends {
            let source = entry.get_ref();
            let blame = |problem| document.invalid(entry.span(), problem);
            match (preset(source), document.origin) {
                (Some(text), _) => self.add_preset(source, text)?,
                (None, Origin::File { .. }) => {
                    self.add_file(source, &document.host_path(source).map_err(blame)?, &blame)?;
                }
                (None, _) if is_bare(source) => return Err(blame(unknown_preset(source))),
                (None, _) => return Err(blame("this policy can extend only presets, not files".into())),
            }
        }
        if let Origin::Preset = document.origin {
            own.presets.insert(document.name.to_owned());
            own.preset_toolchains =
                own.toolchains.iter().map(|name| (name.clone(), document.name.into())).collect();
        }
        self.policy.merge(own);
        Ok(())
    }

    fn add_preset(&mut self, name: &str, text: &str) -> Result<(), Error> {
        self.add(&Document { name: &format!("preset {name}"), text, origin: Origin::Preset })
    }

    /// `blame` ties a problem with the file as a whole to the place that named it.
    fn add_file(&mut self, source: &str, path: &Path, blame: &dyn Fn(String) -> Error) -> Result<(), Error> {
        let name = path.to_string_lossy();
        if is_bare(source) && !path.is_file() {
            return Err(blame(unknown_preset(source)));
        }
        let real = fs::canonicalize(path).map_err(|error| blame(unreadable(&name, &error)))?;
        if self.open.contains(&real) {
            return Err(blame(format!("`extends` forms a cycle: {name} already leads to this file")));
        }
        if !self.seen.insert(real.clone()) {
            return Ok(());
        }
        if self.open.len() >= MAX_DEPTH || self.seen.len() > MAX_FILES {
            return Err(blame(format!("a policy has at most {MAX_FILES} files, nested {MAX_DEPTH} deep")));
        }
        let text = read_text(&name, &real).map_err(blame)?;
        let folder = real.parent().unwrap_or(&real);
        self.open.push(real.clone());
        self.add(&Document { name: &name, text: &text, origin: Origin::File { folder } })?;
        self.open.pop();
        Ok(())
    }
}

fn read_text(name: &str, path: &Path) -> Result<String, String> {
    // Opening a named pipe would wait for ever.
    if !path.is_file() {
        return Err(format!("the policy {name} is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(name, &error))?;
    if bytes.len() > MAX_BYTES {
        return Err(too_large(name));
    }
    // UTF-16 with no byte-order mark is valid UTF-8, but full of NULs.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| format!("the policy {name} is not UTF-8 text: save it as UTF-8"))
}

fn preset(name: &str) -> Option<&'static str> {
    PRESETS.iter().find(|(own, _)| *own == name).map(|(_, text)| *text)
}

/// Whether a source looks like a preset's name rather than a path.
fn is_bare(source: &str) -> bool {
    !source.contains(['/', '.'])
}

fn unknown_preset(name: &str) -> String {
    unknown("preset", name, &PRESETS.map(|(name, _)| name))
}

fn unreadable(name: &str, error: &io::Error) -> String {
    format!("cannot read the policy {name}: {error}")
}

fn too_large(name: &str) -> String {
    format!("the policy {name} is larger than {} KiB", MAX_BYTES / 1024)
}
