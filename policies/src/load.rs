//! Finds presets and files, and follows `extends`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::ceiling::System;
use crate::error::unknown;
use crate::file::{Document, Origin};
use crate::ownership::Administrator;
use crate::policy::add_new;
use crate::{Error, Policy, printable};

const PRESETS: [(&str, &str); 8] = [
    ("apt", include_str!("../presets/apt.toml")),
    ("conda", include_str!("../presets/conda.toml")),
    ("go", include_str!("../presets/go.toml")),
    ("java", include_str!("../presets/java.toml")),
    ("node", include_str!("../presets/node.toml")),
    ("offline", include_str!("../presets/offline.toml")),
    ("python", include_str!("../presets/python.toml")),
    ("rust", include_str!("../presets/rust.toml")),
];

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
    /// For a system policy, who must own its files.
    administrator: Option<Administrator>,
    system: System,
    /// Every toolchain that was named: in a system policy, one JDK does not replace another.
    toolchains: Vec<String>,
}

impl Loader {
    pub(crate) fn of_ceiling(administrator: Administrator) -> Self {
        Self { administrator: Some(administrator), ..Self::default() }
    }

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
        self.add(name, text, Origin::Text)
    }

    pub(crate) fn finish(self) -> Result<Policy, Error> {
        self.policy.check_ports()?;
        Ok(self.policy)
    }

    pub(crate) fn finish_ceiling(self) -> (Policy, System) {
        (Policy { toolchains: self.toolchains, ..self.policy }, self.system)
    }

    fn add(&mut self, name: &str, text: &str, origin: Origin) -> Result<(), Error> {
        let document = Document { name, text, origin, ceiling: self.administrator.is_some() };
        let (extends, mut own, system) = document.read()?;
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
        self.system.forbids_in_place |= system.forbids_in_place;
        add_new(&mut self.system.without, system.without);
        add_new(&mut self.toolchains, own.toolchains.iter().cloned());
        own.sources.add(name, text);
        self.policy.merge(own);
        Ok(())
    }

    fn add_preset(&mut self, name: &str, text: &str) -> Result<(), Error> {
        self.add(&format!("preset {name}"), text, Origin::Preset)
    }

    /// `blame` ties a problem with the file as a whole to the place that named it.
    fn add_file(&mut self, source: &str, path: &Path, blame: &dyn Fn(String) -> Error) -> Result<(), Error> {
        let name = path.to_string_lossy();
        if is_bare(source) && !path.is_file() {
            return Err(blame(unknown_preset(source)));
        }
        if let Some(administrator) = &self.administrator {
            let refuse = |error| blame(format!("cannot use the system policy {name}: {error}"));
            administrator.vouch_for(path).map_err(refuse)?;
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
        self.add(&name, &text, Origin::File { folder })?;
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
