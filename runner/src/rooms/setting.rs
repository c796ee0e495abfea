//! A policy made concrete on this host: toolchains found, registry URLs known, variables read.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_grader::{Fault, FaultKind, Python};
use examroom_policies::{Ceiling, Filesystem, OwnPackage, Policy};
use examroom_sandbox::{HOME, SYSTEM_PATH, Waiver};
use examroom_toolchains::Toolchain;
use sha2::{Digest, Sha256};

use super::discovery::Discovery;
use super::registries;
use super::terms::Terms;
use super::trust::Trust;
use crate::images::{Laid, Machine, Tenancy};
use crate::{Folders, Harness, Options};

#[derive(Debug, Clone)]
pub(crate) struct Setting {
    pub(crate) policy: Policy,
    pub(crate) toolchains: Vec<Toolchain>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) grants: Vec<PathBuf>,
    /// Files to put in each room's home.
    pub(super) home_files: Vec<(PathBuf, String)>,
    pub(super) trust: Trust,
    /// The rooms' root, if not the host's.
    pub(crate) image: Option<Tenancy>,
    pub(crate) terms: Terms,
}

impl Setting {
    pub(crate) fn resolve(policy: Policy, harness: &Harness) -> Result<Self, Fault> {
        Self::new(policy, harness, true)
    }

    /// One that is of use only [`Setting::on`] an image, which brings its own toolchains.
    pub(crate) fn for_images(mut policy: Policy, harness: &Harness) -> Result<Self, Fault> {
        policy.toolchains.clear();
        Self::new(policy, harness, false)
    }

    pub(crate) fn on(&self, image: Tenancy) -> Self {
        Self {
            env: image.env().into_iter().chain(self.env.clone()).collect(),
            image: Some(image),
            ..self.clone()
        }
    }

    fn new(mut policy: Policy, harness: &Harness, has_host_root: bool) -> Result<Self, Fault> {
        let toolchains = harness.toolchains()?.resolve(&policy.toolchains, &harness.note);
        let toolchains = toolchains.map_err(|error| Fault::new(FaultKind::Toolchain, error))?;
        let discovery = Discovery::new(&harness.folders, &toolchains, Some(harness));
        let clients = registries::configure(&mut policy, &discovery, &harness.note)?;
        let clients = if has_host_root { clients } else { clients.for_images() };
        if let Some(ceiling) = &harness.ceiling {
            ceiling.apply(&mut policy).map_err(Fault::input)?;
        }
        let blind = Waiver::blinding(&harness.options.without);
        if let (true, Some(waiver)) = (policy.audit.opens, blind) {
            return Err(Fault::input(format_args!(
                "opens cannot be logged with `--without {waiver}`; leave out one of the two"
            )));
        }

        let Filesystem { read, write, sockets, devices, .. } = &policy.filesystem;
        let mut grants = read.clone();
        if let Some(missing) =
            [read, write, sockets, devices].into_iter().flatten().find(|path| !path.exists())
        {
            let missing = missing.display();
            return Err(Fault::input(format_args!(
                "the policy grants {missing}, which does not exist; correct or remove it"
            )));
        }
        grants.extend(toolchains.iter().flat_map(|toolchain| toolchain.grants.clone()));

        let path =
            toolchains.iter().map(|toolchain| toolchain.bin.to_string_lossy()).chain([SYSTEM_PATH.into()]);
        let path = path.chain(clients.path.iter().map(Into::into));
        let mut env: BTreeMap<_, _> = Trust::variables().chain(clients.env).collect();
        env.extend(has_host_root.then(|| ("PATH".into(), path.collect::<Vec<_>>().join(":"))));
        env.extend(toolchains.iter().flat_map(|toolchain| toolchain.env.clone()));
        let passed = |name: &String| Some((name.clone(), without_secrets(env::var(name).ok()?, &policy)));
        env.extend(policy.environment.pass.iter().filter_map(passed));
        // Clients refuse to start with no key. This comes after `pass`, which must not hand over the real one.
        env.extend(policy.network.secrets().map(|name| (name.into(), placeholder(name))));
        env.extend(policy.network.models.first().map(|rule| ("EXAMROOM_MODEL_URL".into(), rule.room_url())));
        env.extend(policy.environment.set.clone());

        let homes = toolchains.iter().map(|toolchain| &toolchain.home);
        let trust = Trust::find(grants.iter().chain(homes), &grants);
        Ok(Self {
            policy,
            toolchains,
            env,
            grants,
            home_files: clients.files,
            trust,
            image: None,
            terms: Terms::default(),
        })
    }

    /// The same, with an environment first on `PATH`.
    pub(crate) fn with_python(mut self: Arc<Self>, python: Python) -> Arc<Self> {
        let setting = Arc::make_mut(&mut self);
        setting
            .env
            .entry("PATH".into())
            .and_modify(|path| *path = format!("{}:{path}", python.bin.display()));
        setting.grants.extend(python.grants);
        self
    }

    /// A hash of all in it that could change how a build comes out.
    pub(crate) fn identity(&self, harness: &Harness) -> String {
        let sources = Vec::from_iter(self.policy.sources().iter().map(|source| &source.text));
        let image = self.image.as_ref().map(|image| &image.machine.image.id);
        let Options { allow, store, offline, engine, runtime, without, .. } = &harness.options;
        let rooms = (&self.toolchains, &self.env, image, &self.terms.limits, rustix::process::geteuid());
        let all =
            (env!("CARGO_PKG_VERSION"), sources, rooms, (allow, store, offline, engine, runtime, without));
        hex::encode(&Sha256::digest(format!("{all:?}"))[..16])
    }

    pub(crate) fn under(&self, terms: Terms) -> Arc<Self> {
        Arc::new(Self { terms, ..self.clone() })
    }

    pub(crate) fn machine(&self) -> Result<&Arc<Machine>, Fault> {
        Ok(&self.image.as_ref().ok_or_else(|| Fault::host("the task's image is not ready"))?.machine)
    }

    /// The same with frozen work on top of its image.
    pub(crate) fn with_work(&self, laid: &Arc<Laid>) -> Arc<Self> {
        let image = self.image.clone().map(|mut image| {
            image.laid = Some(Arc::clone(laid));
            image
        });
        Arc::new(Self { image, ..self.clone() })
    }

    /// A value of the host's, as a room may have it.
    pub(crate) fn without_secrets(&self, value: String) -> String {
        without_secrets(value, &self.policy)
    }

    /// The home folder, as a room sees it.
    pub(crate) fn home(&self) -> &Path {
        self.env.get("HOME").filter(|_| self.image.is_some()).map_or(HOME, String::as_str).as_ref()
    }

    /// The same, for a task on the project in `tree`: that project's later releases are withheld.
    pub(crate) fn for_project(self: Arc<Self>, tree: Option<&Path>) -> Result<Arc<Self>, Fault> {
        Ok(self.withholding(&tree.map(registries::own_packages).transpose()?.unwrap_or_default()))
    }

    pub(crate) fn withholding(mut self: Arc<Self>, packages: &[OwnPackage]) -> Arc<Self> {
        Arc::make_mut(&mut self).policy.network.withhold(packages);
        self
    }
}

/// `policy` as a room's proxy would get it: with its registries' URLs, and under the system policy. Nothing is
/// installed.
pub fn complete_policy(mut policy: Policy, folders: &Folders) -> Result<Policy, Fault> {
    registries::configure(&mut policy, &Discovery::new(folders, &[], None), &|_| ())?;
    if let Some(ceiling) = Ceiling::system().map_err(Fault::input)? {
        ceiling.apply(&mut policy).map_err(Fault::input)?;
    }
    Ok(policy)
}

fn placeholder(variable: &str) -> String {
    format!("examroom-placeholder-{variable}")
}

/// Operators keep one key under several names. A short one is a dummy, and may be any word.
fn without_secrets(value: String, policy: &Policy) -> String {
    policy.network.secrets().fold(value, |value, name| match env::var(name).unwrap_or_default().trim() {
        secret if secret.len() >= 8 => value.replace(secret, &placeholder(name)),
        _ => value,
    })
}
