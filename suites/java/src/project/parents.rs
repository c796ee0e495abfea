//! Parent poms from the registries, each asked for once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use examroom_suite::{Downloader, Fault};

use super::xml::Element;
use crate::registry;

pub(crate) struct Parents<'a> {
    downloader: &'a dyn Downloader,
    known: Mutex<HashMap<String, Option<Arc<Element>>>>,
}

impl<'a> Parents<'a> {
    pub(crate) fn new(downloader: &'a dyn Downloader) -> Self {
        Self { downloader, known: Mutex::default() }
    }

    /// A snapshot is gone once it is released, so its release stands for it.
    pub(super) fn get(
        &self,
        group: &str,
        artifact: &str,
        version: &str,
    ) -> Result<Option<Arc<Element>>, Fault> {
        let version = version.trim_end_matches("-SNAPSHOT").trim_end_matches(".BUILD");
        let Some(path) = registry::path(group, artifact, version, ".pom") else { return Ok(None) };
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pom) = known().get(&path) {
            return Ok(pom.clone());
        }
        let pom =
            registry::get(self.downloader, &path)?.ok().and_then(|it| Element::parse(&it).ok()).map(Arc::new);
        known().insert(path, pom.clone());
        Ok(pom)
    }
}
