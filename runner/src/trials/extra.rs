//! A package that `store prefetch` adds, and how its own client downloads it.

use std::fmt;
use std::str::FromStr;

use examroom_policies::{Policy, RegistryKind};
use examroom_sandbox::Command;

struct Client {
    kind: RegistryKind,
    toolchains: &'static [&'static str],
    /// It gets the package as `$1`.
    script: &'static str,
}

const CLIENTS: [Client; 5] = [
    Client {
        kind: RegistryKind::Maven,
        toolchains: &["jdk", "maven"],
        script: r#"mvn --batch-mode --no-transfer-progress dependency:get "-Dartifact=$1""#,
    },
    Client {
        kind: RegistryKind::Pypi,
        toolchains: &["python"],
        script: r#"python3 -m pip install --ignore-installed --target packages "$1""#,
    },
    Client {
        kind: RegistryKind::Npm,
        toolchains: &["node"],
        script: r#"npm install --ignore-scripts --no-audit --no-fund "$1""#,
    },
    Client {
        kind: RegistryKind::Cargo,
        toolchains: &["rust"],
        script: r#"cargo init --name examroom-prefetch --vcs none && cargo add "$1" && cargo fetch"#,
    },
    Client {
        kind: RegistryKind::Go,
        toolchains: &["go"],
        script: r#"go mod init prefetch.test && go get "$1""#,
    },
];

/// `KIND:PACKAGE`, with the package as that registry's client spells it.
#[derive(Clone)]
pub struct Extra {
    client: &'static Client,
    package: String,
}

impl Extra {
    /// What its room needs beyond the operator's policy.
    pub(super) fn policy(&self, operators: &Policy) -> String {
        let Client { kind, toolchains, .. } = self.client;
        let has_rule = operators.network.registries.iter().any(|registry| registry.kind == *kind);
        let is_chosen = |name: &str| operators.toolchains.iter().any(|own| own.starts_with(name));
        let toolchains = Vec::from_iter(toolchains.iter().filter(|name| !is_chosen(name)));
        let rule =
            if has_rule { String::new() } else { format!("[[network.registry]]\nkind = \"{kind}\"\n") };
        format!("version = 1\ntoolchains = {toolchains:?}\n{rule}")
    }

    pub(super) fn command(&self) -> Command {
        Command::new(["sh", "-c", self.client.script, "sh", &self.package])
    }
}

impl FromStr for Extra {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, package) = text.split_once(':').unwrap_or((text, ""));
        match CLIENTS.iter().find(|client| client.kind.as_str() == kind) {
            Some(client) if !package.is_empty() && !package.starts_with('-') => {
                Ok(Self { client, package: package.into() })
            }
            _ => Err("write maven:GROUP:ARTIFACT:VERSION, pypi:NAME==VERSION, npm:NAME@VERSION, \
                      cargo:NAME@VERSION or go:MODULE@VERSION; for another client, use --command"
                .into()),
        }
    }
}

impl fmt::Display for Extra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.client.kind, self.package)
    }
}

impl fmt::Debug for Extra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
