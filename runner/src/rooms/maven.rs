//! Points a `maven` registry rule, and the room's Maven, at the repository that the operator's Maven uses.

use std::path::PathBuf;

use examroom_grader::Fault;
use examroom_policies::{Policy, RegistryKind, RegistryUrl};
use examroom_toolchains::{Toolchain, Toolchains, maven_repository};

use crate::Folders;

/// Fills in the rules that have no URL, and returns the settings file for the room's home.
///
/// The operator's own settings stay outside, since they may hold passwords. With no such rule, the first
/// rule's repository stands in for `central`, which would be refused.
pub(super) fn configure(
    policy: &mut Policy,
    toolchains: &[Toolchain],
    folders: &Folders,
) -> Result<Option<(PathBuf, String)>, Fault> {
    let (mut configured, mut named) = (None, None);
    for registry in
        policy.network.registries.iter_mut().filter(|registry| registry.kind == RegistryKind::Maven)
    {
        if registry.url.is_some() {
            named = named.or_else(|| registry.url.clone());
            continue;
        }
        if configured.is_none() {
            configured = Some(ask_maven(toolchains, folders).map_err(|why| {
                Fault::input(format_args!(
                    "{}: {why}\nGive the repository as `url` in the registry rule.",
                    registry.rule
                ))
            })?);
        }
        registry.url.clone_from(&configured);
    }
    Ok(configured.or(named).map(|url| (".m2/settings.xml".into(), settings(&url))))
}

fn ask_maven(toolchains: &[Toolchain], folders: &Folders) -> Result<RegistryUrl, String> {
    let installed = || Toolchains::new(folders.toolchains(), true).find_or_install("maven", &|_| ());
    let maven =
        toolchains.iter().find(|toolchain| toolchain.name == "maven").cloned().or_else(|| installed().ok());
    let url = maven_repository(&maven.ok_or("there is no Maven to ask for its repository")?)
        .map_err(|error| error.to_string())?;
    RegistryUrl::parse(&url)
        .map_err(|error| format!("the repository that Maven is configured for cannot be used: {error}"))
}

fn settings(url: &RegistryUrl) -> String {
    let url = url.to_string().replace('&', "&amp;").replace('<', "&lt;");
    format!(
        "<settings>\n  <mirrors>\n    <mirror>\n      <id>central</id>\n      <mirrorOf>central</mirrorOf>\n      \
         <url>{url}</url>\n    </mirror>\n  </mirrors>\n</settings>\n"
    )
}
