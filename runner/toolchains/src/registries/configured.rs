//! The registries that the operator's variables and files name. In each list, an earlier place wins.

use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use serde::Deserialize;

use crate::files::{text, value};
use crate::{Search, Toolchain, conda};

/// Cargo's name for its default registry.
const CRATES: &str = "crates-io";
const MAX_REPLACEMENTS: usize = 8;

#[derive(Deserialize)]
struct Condarc {
    channels: Option<Vec<String>>,
}

impl Search {
    pub(super) fn python_index(&self, python: Option<&Toolchain>) -> Result<Option<String>, String> {
        let variables = ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"];
        if let Some(url) = variables.iter().find_map(|name| self.variable(name)) {
            return Ok(Some(url.into()));
        }
        let pip = [
            self.path("PIP_CONFIG_FILE").map(PathBuf::from),
            python.map(|python| python.home.join("pip.conf")),
            self.config_file("pip/pip.conf"),
            self.home_file(".pip/pip.conf"),
            Some("/etc/pip.conf".into()),
            Some("/etc/xdg/pip/pip.conf".into()),
        ];
        let uv = [self.config_file("uv/uv.toml"), Some("/etc/uv/uv.toml".into())];
        let from_pip = pip.iter().flatten().map(|file| pip_index(file));
        from_pip.chain(uv.iter().flatten().map(|file| uv_index(file))).find_map(Result::transpose).transpose()
    }

    pub(super) fn npm_registry(&self, node: Option<&Toolchain>) -> Option<String> {
        let named = |lower: &str| self.variable(lower).or_else(|| self.variable(&lower.to_uppercase()));
        let absolute = |name| named(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let files = [
            absolute("npm_config_userconfig").or_else(|| self.home_file(".npmrc")),
            absolute("npm_config_globalconfig").or_else(|| Some(node?.home.join("etc/npmrc"))),
            Some("/etc/npmrc".into()),
        ];
        let in_file = |file: &PathBuf| {
            let text = text(file)?;
            let mut settings = text.lines().filter_map(|line| line.split_once('='));
            let (_, url) = settings.rfind(|(key, _)| key.trim() == "registry")?;
            Some(self.expand(url.split_whitespace().next()?.trim_matches(['"', '\''])))
        };
        named("npm_config_registry").map(Into::into).or_else(|| files.iter().flatten().find_map(in_file))
    }

    /// The sparse index that replaces Cargo's default registry.
    pub(super) fn cargo_index(&self) -> Result<Option<String>, String> {
        let files =
            self.folder("CARGO_HOME", ".cargo").map(|home| [home.join("config"), home.join("config.toml")]);
        let config =
            files.iter().flatten().find_map(|file| table(file).transpose()).transpose()?.unwrap_or_default();
        let setting = |table: &str, name: &str, key: &str| config.get(table)?.get(name)?.get(key)?.as_str();
        let chain = std::iter::successors(Some(CRATES), |name| setting("source", name, "replace-with"));
        let Some(name) = chain.take(MAX_REPLACEMENTS).last().filter(|name| *name != CRATES) else {
            return Ok(None);
        };
        let variable = format!("CARGO_REGISTRIES_{}_INDEX", name.to_uppercase().replace('-', "_"));
        let index = setting("source", name, "registry").or(self.variable(&variable)).or(setting(
            "registries",
            name,
            "index",
        ));
        let url = index.and_then(|index| index.strip_prefix("sparse+"));
        url.map(|url| Some(url.into()))
            .ok_or_else(|| format!("Cargo's source {name:?} is not a sparse registry"))
    }

    pub(super) fn go_setting(&self, name: &str) -> Option<String> {
        let stored = || {
            let file = self.path("GOENV").map(PathBuf::from).or_else(|| self.config_file("go/env"))?;
            value(&text(&file)?, &format!("{name}=")).filter(|value| !value.is_empty())
        };
        self.variable(name).map(Into::into).or_else(stored)
    }

    /// Those that are listed, without `defaults`, which only conda itself can spell out. Else conda-forge.
    pub(super) fn conda_channels(&self) -> Result<Vec<String>, String> {
        let forge = conda::channel(self).map_err(|error| error.to_string())?.base_url.url().clone();
        let in_home = [".mambarc"].iter().chain(&conda::CONDARC_FILES).map(|file| self.home_file(file));
        let mut files = [self.path("CONDARC").map(PathBuf::from)].into_iter().chain(in_home).flatten();
        let listed = files.find_map(|file| serde_yaml::from_str::<Condarc>(&text(&file)?).ok()?.channels);
        let names = listed
            .iter()
            .flatten()
            .filter(|name| !["defaults", "nodefaults", "local"].contains(&name.as_str()));
        let urls = names.map(|name| forge.join("..").and_then(|alias| alias.join(name)).map(String::from));
        let urls: Vec<_> =
            urls.collect::<Result<_, _>>().map_err(|error| format!("a conda channel is no URL: {error}"))?;
        Ok(if urls.is_empty() { vec![forge.to_string()] } else { urls })
    }

    fn home_file(&self, below: &str) -> Option<PathBuf> {
        Some(self.path("HOME")?.join(below))
    }

    fn config_file(&self, below: &str) -> Option<PathBuf> {
        Some(self.folder("XDG_CONFIG_HOME", ".config")?.join(below))
    }

    /// Replaces each `${NAME}` that is set.
    fn expand(&self, text: &str) -> String {
        let variables = self.variables.iter();
        variables
            .fold(text.into(), |text: String, (name, value)| text.replace(&format!("${{{name}}}"), value))
    }
}

fn pip_index(file: &Path) -> Result<Option<String>, String> {
    let Some(text) = text(file) else { return Ok(None) };
    let mut ini = Ini::new();
    ini.set_multiline(true);
    ini.set_inline_comment_symbols(Some(&[]));
    ini.read(text).map_err(|_| format!("{} is not an INI file", file.display()))?;
    let places = [
        ("install", "index-url"),
        ("install", "index_url"),
        ("global", "index-url"),
        ("global", "index_url"),
    ];
    Ok(places.iter().find_map(|(section, key)| ini.get(section, key)).map(|url| url.trim().to_owned()))
}

fn uv_index(file: &Path) -> Result<Option<String>, String> {
    let config = table(file)?.unwrap_or_default();
    let indexes = config.get("index").and_then(toml::Value::as_array).into_iter().flatten();
    let mut defaults =
        indexes.filter(|index| index.get("default").and_then(toml::Value::as_bool) == Some(true));
    let url = defaults.find_map(|index| index.get("url")).or(config.get("index-url"));
    Ok(url.or_else(|| config.get("pip")?.get("index-url")).and_then(toml::Value::as_str).map(Into::into))
}

fn table(file: &Path) -> Result<Option<toml::Table>, String> {
    text(file).map(|text| text.parse().map_err(|_| format!("{} is not TOML", file.display()))).transpose()
}
