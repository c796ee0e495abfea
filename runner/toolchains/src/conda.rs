//! Solves and installs conda-forge packages with rattler.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{Override, VirtualPackageOverrides, VirtualPackages};
use reqwest::Client;
use serde::Deserialize;
use url::Url;

use crate::error::Failure;
use crate::{Error, Search};

const CHANNEL: &str = "conda-forge";
const ALIAS_VARIABLE: &str = "CONDA_CHANNEL_ALIAS";
/// Under the home folder, with the one that conda ranks highest first.
pub(crate) const CONDARC_FILES: [&str; 3] = [".condarc", ".conda/.condarc", ".config/conda/.condarc"];
const SOLVE_TIMEOUT: Duration = Duration::from_secs(300);

/// One package to install, with its dependencies.
pub(crate) struct Order {
    spec: MatchSpec,
    name: String,
    without: Option<&'static str>,
}

impl Order {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let refuse = |problem: &str| Error::Spec { spec: text.into(), problem: problem.into() };
        if text.contains(char::is_control) {
            return Err(refuse("it has a control character"));
        }
        let spec = MatchSpec::from_str(text, ParseStrictness::Lenient).map_err(|e| refuse(&e.to_string()))?;
        if spec.channel.is_some() || spec.url.is_some() {
            return Err(refuse("it cannot name a channel, a URL or a file"));
        }
        let name = spec.name.as_exact().ok_or_else(|| refuse("it must name one package"))?;
        Ok(Self { name: name.as_normalized().into(), spec, without: None })
    }

    /// Leaves out the dependencies whose names begin with this, and all that only they need.
    pub(crate) fn without(self, dependency: &'static str) -> Self {
        Self { without: Some(dependency), ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The packages that it comes to. `scratch` takes the channel's index.
    pub(crate) async fn solve(
        &self,
        channel: &Channel,
        client: &Client,
        scratch: &Path,
        progress: &dyn Fn(&str),
    ) -> Result<Vec<RepoDataRecord>, Failure> {
        let gateway = Gateway::builder()
            .with_client(client.clone())
            .with_cache_dir(scratch.join("index"))
            .with_package_cache(package_cache(scratch))
            .finish();
        let records = self.choose(&gateway, channel).await?;
        let bytes: u64 = records.iter().filter_map(|record| record.package_record.size).sum();
        let plural = if records.len() == 1 { "" } else { "s" };
        progress(&format!(
            "Downloading {} package{plural} ({} MB)",
            records.len(),
            bytes.div_ceil(1_000_000)
        ));
        Ok(records)
    }

    async fn choose(&self, gateway: &Gateway, channel: &Channel) -> Result<Vec<RepoDataRecord>, Failure> {
        let platform = Subdir::current().ok_or("conda has no packages for this kind of machine")?;
        let mut query = gateway
            .query([channel.clone()], [platform, Subdir::NoArch], [self.spec.clone()])
            .channel_relations_max_depth(0)
            .recursive(true);
        if let Some(unwanted) = self.without {
            query = query.with_record_patch(move |record| {
                let mut record = record.clone();
                record.package_record.depends.retain(|spec| !spec.starts_with(unwanted));
                Some(record)
            });
        }
        let available = query.await?;

        // A room has no GPU, and probing for one would load its driver.
        let mut overrides = VirtualPackageOverrides::default();
        let absent = || Some(Override::String(String::new()));
        (overrides.cuda, overrides.cuda_arch) = (absent(), absent());
        (overrides.amdgpu, overrides.amdgpu_arch) = (absent(), absent());
        let task = SolverTask {
            specs: vec![self.spec.clone()],
            virtual_packages: VirtualPackages::detect(&overrides, None)?
                .into_generic_virtual_packages()
                .collect(),
            timeout: Some(SOLVE_TIMEOUT),
            ..SolverTask::from_iter(&available.repodata)
        };
        Ok(resolvo::Solver.solve(task)?.records)
    }
}

/// Installs packages into `prefix`, and runs none of their scripts.
pub(crate) async fn link(
    packages: Vec<RepoDataRecord>,
    client: Client,
    prefix: &Path,
    scratch: &Path,
) -> Result<(), Failure> {
    Installer::new()
        .with_download_client(client)
        .with_package_cache(package_cache(scratch))
        .with_execute_link_scripts(false)
        .install(prefix, packages)
        .await?;
    Ok(())
}

fn package_cache(scratch: &Path) -> PackageCache {
    PackageCache::new(scratch.join("packages"))
}

/// conda-forge, under the operator's channel alias or else under rattler's default one.
pub(crate) fn channel(search: &Search) -> Result<Channel, Error> {
    let (place, alias) = match configured_alias(search)? {
        Some(configured) => configured,
        None => {
            ("the default".into(), ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias.into())
        }
    };
    match Url::parse(&format!("{}/{CHANNEL}/", alias.trim().trim_end_matches('/'))) {
        Ok(url) if matches!(url.scheme(), "https" | "http" | "file") => Ok(Channel::from_url(url)),
        _ => Err(Error::ChannelAlias { place, problem: "it must be an https, http or file URL".into() }),
    }
}

#[derive(Deserialize)]
struct Condarc {
    channel_alias: Option<String>,
}

/// Where the alias is set, and its value.
fn configured_alias(search: &Search) -> Result<Option<(String, String)>, Error> {
    if let Some(alias) = search.variable(ALIAS_VARIABLE) {
        return Ok(Some((ALIAS_VARIABLE.into(), alias.into())));
    }
    let in_home = search.path("HOME").into_iter().flat_map(|home| CONDARC_FILES.map(|file| home.join(file)));
    for file in search.path("CONDARC").map(PathBuf::from).into_iter().chain(in_home) {
        let place = file.display().to_string();
        let broken = |problem: String| Error::ChannelAlias { place: place.clone(), problem };
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other.map_err(|error| broken(error.to_string()))?,
        };
        let condarc: Option<Condarc> = serde_yaml::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| broken(error.to_string()))?;
        if let Some(alias) = condarc.and_then(|condarc| condarc.channel_alias) {
            return Ok(Some((place, alias)));
        }
    }
    Ok(None)
}
