//! Asks the operator's package managers for their settings. The store remembers the answers, since the machine
//! beyond an air gap may have other settings or none, and stored files are found by their URLs.

use examroom_policies::{RegistryKind, RegistryUrl};
use examroom_toolchains::{GoChecksums, Toolchain, Toolchains};

use crate::{Folders, Harness};

pub(super) struct Discovery<'a> {
    pub(super) source: Toolchains,
    pub(super) toolchains: &'a [Toolchain],
    /// With none, nothing is remembered.
    harness: Option<&'a Harness>,
}

impl<'a> Discovery<'a> {
    pub(super) fn new(folders: &Folders, toolchains: &'a [Toolchain], harness: Option<&'a Harness>) -> Self {
        Self { source: Toolchains::new(folders.toolchains(), true), toolchains, harness }
    }

    pub(super) fn registries(&self, kind: RegistryKind) -> Result<Vec<RegistryUrl>, String> {
        let parse = |urls: Vec<String>| -> Result<Vec<_>, String> {
            let urls: Result<_, _> = urls.iter().map(|url| RegistryUrl::parse(url)).collect();
            urls.map_err(|error| format!("the configured {kind} registry cannot be used: {error}"))
        };
        // Only a URL that parses is remembered, and that holds no password.
        parse(self.lines(&format!("registry/{kind}"), |chosen| {
            Ok(parse(self.source.registries(kind, chosen)?)?.iter().map(ToString::to_string).collect())
        })?)
    }

    pub(super) fn go_checksums(&self) -> Option<GoChecksums> {
        let lines = self.lines("go-checksums", |chosen| {
            let GoChecksums { database, except } = self.source.go_checksums(chosen).ok_or("")?;
            Ok([database].into_iter().chain(except).collect())
        });
        let mut lines = lines.ok()?.into_iter();
        Some(GoChecksums { database: lines.next()?, except: lines.next() })
    }

    fn lines(
        &self,
        name: &str,
        ask: impl Fn(&[Toolchain]) -> Result<Vec<String>, String>,
    ) -> Result<Vec<String>, String> {
        let Some(harness) = self.harness else { return ask(self.toolchains) };
        if harness.options.offline {
            let known = harness.store.note(name).map(|text| text.lines().map(Into::into).collect());
            return known.map_or_else(|| ask(self.toolchains), Ok);
        }
        // A mirror may be set in the host's own installation, of which a stored toolchain knows nothing.
        let hosts = harness.gathers_toolchains.then(|| ask(&[]).ok()).flatten();
        let lines = hosts.map_or_else(|| ask(self.toolchains), Ok)?;
        if !lines.iter().any(|line| has_login(line)) {
            // The store itself tells a prefetch what it could not keep.
            let _ = harness.store.set_note(name, &lines.join("\n"));
        }
        Ok(lines)
    }
}

/// A user name before the host, or conda's `/t/TOKEN` after it.
fn has_login(text: &str) -> bool {
    let mut urls = text.split("://").skip(1).map(|rest| rest.split_once('/').unwrap_or((rest, "")));
    urls.any(|(authority, path)| authority.contains('@') || path.starts_with("t/"))
}
