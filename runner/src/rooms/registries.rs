//! Points registry rules at what the operator's package managers use, and finds a task's own packages.

use std::path::Path;

use examroom_grader::Fault;
use examroom_policies::{OwnPackage, Policy, Registry, RegistryKind, RegistryUrl};
use examroom_registries::{BUILD_FILE_BYTES, Project, is_build_folder};
use examroom_sandbox::trees::{Kind, Tree};

use super::clients::Clients;
use super::discovery::Discovery;

/// The most files and folders in which build files are looked for.
const MAX_ENTRIES: usize = 2_000_000;
const ON_LOOPBACK: &str = "is on loopback, and a room has its own. Put a made-up host in `url`, and the real \
                           address in `upstream`";

/// Fills in the rules that have no URL, and returns the settings that lead a room's clients to them all.
///
/// The operator's own settings stay outside, since they may hold passwords.
pub(super) fn configure(
    policy: &mut Policy,
    discovery: &Discovery,
    note: &dyn Fn(&str),
) -> Result<Clients, Fault> {
    let mut clients = Clients::default();
    let rules = &mut policy.network.registries;
    for kind in RegistryKind::ALL {
        let of_kind = || rules.iter().filter(|rule| rule.kind == kind);
        let written = Vec::from_iter(of_kind().filter_map(|rule| rule.url.clone()));
        let open = Vec::from_iter(of_kind().filter(|rule| rule.url.is_none()));
        let mut configured = Vec::new();
        if let Some(rule) = open.iter().min_by_key(|rule| is_optional(rule)) {
            let found = discovery.registries(kind).and_then(|urls| {
                // Pointed there, a client would lose the hosts that allow rules give it.
                match is_optional(rule) && urls.iter().any(|url| url.host().is_loopback()) {
                    true => Err(format!("the configured {kind} registry {ON_LOOPBACK}")),
                    false => Ok(urls),
                }
            });
            match found {
                Ok(urls) => configured = urls,
                Err(why) if !is_optional(rule) => return Err(Fault::input(advice(rule, &why))),
                Err(why) if written.is_empty() => {
                    note(&format!("Going on with no registry. {}", advice(rule, &why)))
                }
                Err(_) => {}
            }
        }
        fill(rules, kind, &configured);
        clients.add(kind, &written, &configured, discovery);
    }
    for rule in rules.iter_mut().filter(|rule| rule.kind == RegistryKind::Go) {
        rule.checksums.clone_from(&clients.go_checksums);
    }
    for rule in rules.iter().filter(|rule| rule.url.as_ref().is_some_and(|url| url.host().is_loopback())) {
        note(&format!("{}: the {} registry {ON_LOOPBACK}", rule.rule, rule.kind));
    }
    Ok(clients)
}

/// What the project in `tree` publishes.
pub(crate) fn own_packages(tree: &Path) -> Result<Vec<OwnPackage>, Fault> {
    let tree = Tree::open_as_is(tree)?;
    let entries = tree.list(&is_build_folder, MAX_ENTRIES)?;
    let files =
        Vec::from_iter(entries.into_iter().filter(|entry| entry.kind == Kind::File).map(|entry| entry.path));
    let read = |path: &Path| {
        let bytes = tree.read_prefix(path, BUILD_FILE_BYTES).ok()??;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    };
    Ok(examroom_registries::own_packages(&Project { files: &files, read: &read }))
}

fn advice(rule: &Registry, why: &str) -> String {
    format!("{}: {why}. Give the {} registry as `url` in a registry rule.", rule.rule, rule.kind)
}

/// A language's preset is of use for its toolchain alone. Without its registry, less is reachable, never more.
fn is_optional(rule: &Registry) -> bool {
    use RegistryKind::{Cargo, Go, Npm, Pypi};
    rule.is_preset && matches!(rule.kind, Pypi | Npm | Cargo | Go)
}

/// Makes each rule with no URL one rule for each of `urls`.
fn fill(rules: &mut Vec<Registry>, kind: RegistryKind, urls: &[RegistryUrl]) {
    for rule in std::mem::take(rules) {
        if rule.kind != kind || rule.url.is_some() || urls.is_empty() {
            rules.push(rule);
            continue;
        }
        for url in urls {
            let mut copy = rule.clone();
            copy.url = Some(url.clone());
            rules.push(copy);
        }
    }
}
