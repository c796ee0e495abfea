//! Where a registry keeps what it knows of a package.

use super::RegistryKind;

impl RegistryKind {
    /// Where the list of a package's releases is, below the registry's URL. apt and conda have none.
    pub fn index_path(self, name: &str) -> String {
        match self {
            Self::Maven => format!("{}/maven-metadata.xml", maven_folder(name)),
            Self::Pypi => format!("{}/", self.normalise(name)),
            Self::Npm => name.replacen('/', "%2F", 1),
            Self::Cargo => format!("{}/{name}", crate_prefix(name)).to_ascii_lowercase(),
            Self::Go => format!("{}/@v/list", go_escape(name)),
            Self::Apt | Self::Conda => String::new(),
        }
    }

    /// The file that has a release's date, for a protocol whose lists have none.
    pub fn date_path(self, name: &str, version: &str) -> Option<String> {
        match self {
            Self::Maven => {
                let artifact = name.split_once(':')?.1;
                Some(format!("{}/{version}/{artifact}-{version}.pom", maven_folder(name)))
            }
            Self::Go => Some(format!("{}/@v/{}.info", go_escape(name), go_escape(version))),
            _ => None,
        }
    }
}

pub(super) fn maven_folder(name: &str) -> String {
    let (group, artifact) = name.split_once(':').unwrap_or((name, ""));
    format!("{}/{artifact}", group.replace('.', "/"))
}

/// The folders of a crate in Cargo's index, such as `se/rd`.
pub fn crate_prefix(name: &str) -> String {
    let part = |range| name.get(range).unwrap_or_default();
    match name.len() {
        ..=2 => name.len().to_string(),
        3 => format!("3/{}", part(0..1)),
        _ => format!("{}/{}", part(0..2), part(2..4)),
    }
}

fn go_escape(text: &str) -> String {
    let escape = |c: char| match c.is_ascii_uppercase() {
        true => format!("%21{}", c.to_ascii_lowercase()),
        false => c.to_string(),
    };
    text.chars().map(escape).collect()
}
