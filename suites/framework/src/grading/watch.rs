//! What a port's process loads, starts and connects to, as its room's watcher sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use examroom_suite::{Event, FileAccess, Isolation};
use serde::Serialize;

use crate::overlay::module;
use crate::{WORKDIR, text};

/// Of each kind.
const MAX_SIGHTINGS: usize = 20;
/// The C library asks here before it reads a user's name.
const NAME_CACHES: [&str; 2] = ["/var/run/nscd/socket", "/run/nscd/socket"];

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Sightings {
    pub(crate) forbidden_imports: BTreeSet<String>,
    pub(crate) process_events: BTreeSet<String>,
    pub(crate) socket_events: BTreeSet<String>,
}

#[derive(Clone)]
pub(super) struct Watch {
    forbidden: Vec<String>,
    /// Files of the project that are as forbidden, with why.
    suspects: BTreeMap<PathBuf, String>,
    /// What the room cannot read, with the module that each belongs to.
    masks: BTreeMap<PathBuf, String>,
    sightings: Arc<Mutex<Sightings>>,
}

impl Sightings {
    pub(super) fn complaints(&self) -> Vec<String> {
        let all = [
            ("loaded", &self.forbidden_imports),
            ("started", &self.process_events),
            ("connected to", &self.socket_events),
        ];
        let all = all.into_iter().filter(|(_, seen)| !seen.is_empty());
        all.map(|(verb, seen)| {
            format!("the server {verb} {}", Vec::from_iter(seen.iter().cloned()).join(", "))
        })
        .collect()
    }

    pub(super) fn add(&mut self, more: &Self) {
        self.forbidden_imports.extend(more.forbidden_imports.clone());
        self.process_events.extend(more.process_events.clone());
        self.socket_events.extend(more.socket_events.clone());
    }
}

impl Watch {
    /// With `packages`, the forbidden modules in that folder are withheld.
    pub(super) fn new(
        forbidden: &[String],
        suspects: &BTreeMap<PathBuf, String>,
        packages: Option<&PathBuf>,
    ) -> Self {
        let masks = packages.iter().flat_map(|packages| {
            forbidden
                .iter()
                .flat_map(|name| places(packages, name).into_iter().map(|path| (path, name.clone())))
        });
        let suspects = suspects
            .iter()
            .map(|(path, why)| (Path::new(WORKDIR).join(path), format!("{} ({why})", path.display())));
        Self {
            forbidden: forbidden.into(),
            suspects: suspects.collect(),
            masks: masks.collect(),
            sightings: Arc::default(),
        }
    }

    /// For one room.
    pub(super) fn isolation(&self) -> Isolation {
        let (watch, server) = (self.clone(), Mutex::new(Server::default()));
        let observer =
            move |event| watch.see(event, &mut server.lock().unwrap_or_else(PoisonError::into_inner));
        Isolation {
            observer: Some(Arc::new(observer)),
            masks: self.masks.keys().cloned().collect(),
            ..Isolation::default()
        }
    }

    /// Datagrams need no `connect`, but the proxy counts all that it refuses.
    pub(super) fn note_refusals(&self, count: u64) {
        let mut sightings = self.sightings.lock().unwrap_or_else(PoisonError::into_inner);
        if count > 0 && sightings.socket_events.is_empty() {
            sightings.socket_events.insert("the network (see audit.jsonl)".into());
        }
    }

    pub(super) fn sightings(&self) -> Sightings {
        self.sightings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn see(&self, event: Event, server: &mut Server) {
        let mut sightings = self.sightings.lock().unwrap_or_else(PoisonError::into_inner);
        let note = |seen: &mut BTreeSet<String>, what: &str| {
            if seen.len() < MAX_SIGHTINGS {
                seen.insert(text::cut(what, 200));
            }
        };
        match event {
            Event::Exec { process, .. } if !server.has_started => {
                *server = Server { has_started: true, pid: process.map(|process| process.pid) };
            }
            Event::Exec { path, .. } => note(&mut sightings.process_events, &path),
            Event::Connect { to } if !NAME_CACHES.contains(&to.as_str()) => {
                note(&mut sightings.socket_events, &to)
            }
            Event::File { process, path, access } => {
                if process.zip(server.pid).is_some_and(|(process, server)| process.pid > server) {
                    note(&mut sightings.process_events, "a fork of itself");
                }
                if let Some(what) = self.forbidden_file(path.as_ref(), access) {
                    note(&mut sightings.forbidden_imports, what);
                }
            }
            Event::Connect { .. } | Event::Syscall { .. } | Event::Port { .. } => {}
        }
    }

    fn forbidden_file(&self, path: &Path, access: FileAccess) -> Option<&String> {
        let is_root = |folder: &&Path| {
            ["site-packages", "dist-packages", WORKDIR].iter().any(|root| folder.ends_with(root))
        };
        let by_name = || {
            let module = module(path.strip_prefix(path.ancestors().find(is_root)?).ok()?)?;
            self.forbidden.iter().find(|name| module.starts_with(name.replace('.', "/")))
        };
        let withheld =
            self.masks.iter().find(|(mask, _)| access == FileAccess::OpenedHidden && path.starts_with(mask));
        withheld.map(|(_, name)| name).or_else(|| self.suspects.get(path)).or_else(by_name)
    }
}

/// The first program of a room.
#[derive(Default)]
struct Server {
    has_started: bool,
    pid: Option<u32>,
}

/// A module's folder, or its file and its bytecode.
pub(super) fn places(packages: &Path, name: &str) -> Vec<PathBuf> {
    let path = packages.join(name.replace('.', "/"));
    let compiled = fs::read_dir(path.with_file_name("__pycache__")).into_iter().flatten().flatten();
    let compiled = compiled.map(|entry| entry.path()).filter(|file| module(file).as_ref() == Some(&path));
    compiled.chain([path.with_extension("py"), path.clone()]).filter(|place| place.exists()).collect()
}
