//! Which registries the operator's package managers use. No workspace is read.

mod configured;
mod defaults;

use examroom_policies::RegistryKind;

use crate::{Toolchain, Toolchains};

/// What the operator's Go verifies modules against.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GoChecksums {
    /// `GOSUMDB`.
    pub database: String,
    /// `GONOSUMDB`: the modules that it does not have.
    pub except: Option<String>,
}

impl Toolchains {
    /// The URLs in the package manager's configuration, or else its default. A tool that is not among `chosen` is
    /// looked for on the host and in the cache. The error may not quote a URL, which can hold a password.
    pub fn registries(&self, kind: RegistryKind, chosen: &[Toolchain]) -> Result<Vec<String>, String> {
        let search = &self.search;
        let configured = match kind {
            RegistryKind::Maven => {
                // The operator's own comes first, since a mirror may be set in its installation.
                let maven = self.tool("maven", chosen).or_else(|| self.tool("maven-3.9", chosen));
                let maven = maven.ok_or("there is no Maven to ask for its repository")?;
                return Ok(vec![search.maven_repository(&maven).map_err(|error| error.to_string())?]);
            }
            RegistryKind::Apt => return defaults::apt_archives(search),
            RegistryKind::Conda => return search.conda_channels(),
            RegistryKind::Pypi => search.python_index(self.tool("python", chosen).as_ref())?,
            RegistryKind::Npm => search.npm_registry(self.tool("node", chosen).as_ref()),
            RegistryKind::Cargo => search.cargo_index()?,
            RegistryKind::Go => search.go_setting("GOPROXY"),
        };
        let url = configured.map_or_else(|| self.default_registry(kind, chosen), Ok)?;
        if kind != RegistryKind::Go {
            return Ok(vec![url]);
        }
        let proxy = url.split([',', '|']).map(str::trim).find(|entry| entry.starts_with("http"));
        Ok(vec![proxy.ok_or("GOPROXY names no https or http proxy")?.to_owned()])
    }

    /// `None` if there is no Go to ask.
    pub fn go_checksums(&self, chosen: &[Toolchain]) -> Option<GoChecksums> {
        let setting = |name| self.search.go_setting(name);
        let database = setting("GOSUMDB").or_else(|| self.go_default("GOSUMDB", chosen))?;
        Some(GoChecksums { database, except: setting("GONOSUMDB").or_else(|| setting("GOPRIVATE")) })
    }

    fn tool(&self, name: &str, chosen: &[Toolchain]) -> Option<Toolchain> {
        let installed = || {
            let source = Toolchains::new(self.cache.clone(), true).with_search(self.search.clone());
            source.find_or_install(name, &|_| ()).ok()
        };
        chosen.iter().find(|toolchain| toolchain.name == name).cloned().or_else(installed)
    }
}
