//! The operator's choices, and the things that all of a command's rooms share.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use examroom_grader::{Fault, FaultKind};
use examroom_images::Images;
use examroom_policies::{Ceiling, ModelKey, Network, Policy};
use examroom_proxy::GatewayConfig;
use examroom_sandbox::container::{Engine, EngineKind};
use examroom_sandbox::workspace::Choice;
use examroom_sandbox::{Site, Waiver, interrupt};
use examroom_store::{Access, Store};
use examroom_suite::Suite;
use examroom_toolchains::Toolchains;

use crate::images::{EngineImages, OciLayers};
use crate::model::Roster;
use crate::rooms::Setting;
use crate::trials::Projects;
use crate::{Consent, Folders, SealKey};

/// The flags of every command that starts a room.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Preset names and policy files, in order.
    pub policies: Vec<String>,
    /// `--allow` rules.
    pub allow: Vec<String>,
    /// The package store, if not the default one.
    pub store: Option<PathBuf>,
    /// A folder for records and caches, in place of the user's.
    pub data_folder: Option<PathBuf>,
    /// Whether to use the store alone.
    pub offline: bool,
    /// The engine that makes rooms, unless they are native.
    pub engine: Option<EngineKind>,
    /// The folder of a pod's wardens, who then make the rooms.
    pub wardens: Option<PathBuf>,
    /// Whether no agent starts here, so that its keys need not be set.
    pub lacks_keys: bool,
    /// Its runtime, if not its default.
    pub runtime: Option<String>,
    /// Whose programs rooms see.
    pub rootfs: Rootfs,
    /// Whether to log every open, whatever the policy says.
    pub watch_opens: bool,
    /// The protections that the operator gives up.
    pub without: BTreeSet<Waiver>,
    /// Whether workspaces are copies or overlays.
    pub workspace_mode: Choice,
    /// What tasks may have beyond the policy.
    pub consent: Consent,
}

/// The root of the rooms in which an agent works and is graded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Rootfs {
    /// The image of a task that describes one and is of no suite, and otherwise the host's.
    #[default]
    Usual,
    /// The host's.
    Host,
    /// The task's own image.
    Described,
    /// This image, under a workspace.
    Image(String),
}

/// A suite's policy, and whether the rooms are on images.
type SettingKey = (Option<String>, bool);

/// Starts rooms under the operator's policy.
pub struct Harness {
    pub(crate) folders: Folders,
    pub(crate) options: Options,
    pub(crate) policy: Policy,
    /// The administrator's cap on it, which each [`Setting`] is held to.
    pub(crate) ceiling: Option<Ceiling>,
    pub(crate) engine: Option<Engine>,
    /// Opened before any room starts, so that no run ends with nothing to seal it.
    pub(crate) key: SealKey,
    /// As an agent sees it.
    pub(crate) store: Store,
    /// The budget, prices and credential that each room's model gateway starts with.
    pub(crate) gateway: GatewayConfig,
    /// As a room with a solution in it does.
    pub(crate) reference_store: Store,
    /// Who gives an opinion of each patch.
    pub(crate) council: Option<Roster>,
    /// Who reviews the work of each trial, whatever its suite.
    pub(crate) reviewers: Option<Roster>,
    /// Whether grading measures a suite's other scores.
    pub(crate) wants_scores: bool,
    /// Whether toolchains are put in the store.
    pub(crate) gathers_toolchains: bool,
    /// Whether images that are pulled are put in the store.
    pub(crate) gathers_images: bool,
    pub(crate) suites: &'static [&'static dyn Suite],
    pub(crate) note: fn(&str),
    pub(crate) projects: Projects,
    store_path: PathBuf,
    images: Images,
    settings: Mutex<HashMap<SettingKey, Arc<Setting>>>,
    noted: Mutex<BTreeSet<String>>,
}

impl Harness {
    /// Reads the policy. `note` tells the operator of slow steps.
    pub fn new(
        options: Options,
        suites: &'static [&'static dyn Suite],
        note: fn(&str),
    ) -> Result<Self, Fault> {
        let policy = Policy::load(&options.policies, &options.allow).map_err(Fault::input)?;
        Self::with_policy(policy, options, suites, note)
    }

    /// Takes a policy that is already read, in place of those that `options` names.
    pub fn with_policy(
        mut policy: Policy,
        mut options: Options,
        suites: &'static [&'static dyn Suite],
        note: fn(&str),
    ) -> Result<Self, Fault> {
        policy.check_supported().map_err(Fault::input)?;
        policy.audit.opens |= options.watch_opens;
        let ceiling = Ceiling::system().map_err(Fault::input)?;
        ceiling.iter().try_for_each(|ceiling| check_waivers(ceiling, &options.without))?;
        let engine = connect(&mut options)?;
        if options.wardens.is_some() {
            options.workspace_mode = Choice::Copy;
        }
        let mut agreed = Policy::default();
        agreed.environment.pass.clone_from(&options.consent.variables);
        ceiling.iter().try_for_each(|ceiling| ceiling.apply(&mut agreed)).map_err(Fault::input)?;
        let folders = options.data_folder.as_deref().map_or_else(Folders::find, Folders::within)?;
        // A room covers only the folders that exist when it starts.
        folders.shelf().create()?;
        fs::create_dir_all(folders.images()).map_err(Fault::file("make", &folders.images()))?;
        let store_path = options.store.clone().unwrap_or_else(|| folders.store());
        if options.offline && options.store.is_some() && !store_path.exists() {
            note(&format!("there is no store in {}, so every package will be a miss", store_path.display()));
        }
        let store = Store::open(&store_path).map_err(Fault::host)?;
        let store_path = store_path.canonicalize().unwrap_or(store_path);
        let mut images = Images::new(folders.images(), options.offline).with_interrupt(interrupt::flag());
        if let Some(engine) = &engine {
            images = images.with_elsewhere(Arc::new(EngineImages(engine.clone())));
        }
        Ok(Self {
            key: SealKey::open(&folders)?,
            images,
            engine,
            folders,
            options,
            policy,
            ceiling,
            reference_store: store.with_access(Access::Reference),
            council: None,
            reviewers: None,
            wants_scores: true,
            gathers_toolchains: false,
            gathers_images: false,
            store,
            gateway: GatewayConfig::default(),
            suites,
            note,
            projects: Projects::default(),
            store_path,
            settings: Mutex::default(),
            noted: Mutex::default(),
        })
    }

    /// From here on, grading measures only what decides the reward.
    pub fn measure_reward_only(&mut self) {
        self.wants_scores = false;
    }

    /// The operator's folders.
    pub fn folders(&self) -> &Folders {
        &self.folders
    }

    /// The files that its policy is made of, or names as answers or authorities.
    pub fn policy_files(&self) -> Vec<PathBuf> {
        let policy = &self.policy;
        let sources = policy.sources().iter().map(|source| PathBuf::from(&source.name));
        let named = policy.leak.answers.iter().chain(&policy.network.ca_files).cloned();
        sources.chain(named).filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// A private folder that is removed when dropped.
    pub fn scratch(&self) -> Result<Site, Fault> {
        let is_shared = self.engine.is_some() || self.options.wardens.is_some();
        let create = if is_shared { Site::for_containers } else { Site::create };
        Ok(create(&self.folders.rooms())?)
    }

    /// Finds or installs toolchains, by the way that the operator's and the system's policies allow.
    pub fn toolchains(&self) -> Result<Toolchains, Fault> {
        let source = Toolchains::new(self.folders.toolchains(), self.options.offline);
        Ok(source.with_network(&self.route()?).with_store(self.store.clone(), self.gathers_toolchains))
    }

    /// Finds or pulls images, by the same way.
    pub fn images(&self) -> Result<Images, Fault> {
        Ok(self
            .images
            .clone()
            .with_network(&self.route()?)
            .with_store(self.store.clone(), self.gathers_images))
    }

    fn route(&self) -> Result<Network, Fault> {
        let mut route = Policy::default();
        route.network.proxy.clone_from(&self.policy.network.proxy);
        route.network.ca_files.clone_from(&self.policy.network.ca_files);
        self.ceiling.iter().try_for_each(|ceiling| ceiling.apply(&mut route)).map_err(Fault::input)?;
        Ok(route.network)
    }

    /// The operator's policy, with a suite's after it, made ready for use.
    pub(crate) fn setting(&self, suite_policy: Option<String>) -> Result<Arc<Setting>, Fault> {
        self.setting_for(suite_policy, false)
    }

    /// The same, for rooms on the host's root or on images.
    pub(crate) fn setting_for(
        &self,
        suite_policy: Option<String>,
        images: bool,
    ) -> Result<Arc<Setting>, Fault> {
        let mut settings = self.settings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(setting) = settings.get(&(suite_policy.clone(), images)) {
            return Ok(Arc::clone(setting));
        }
        let mut policy = self.policy.clone();
        if let Some(text) = &suite_policy {
            policy.merge(Policy::parse("suite policy", text).map_err(Fault::input)?);
        }
        let setting = Arc::new(if images {
            Setting::for_images(policy, self)
        } else {
            Setting::resolve(policy, self)
        }?);
        settings.insert((suite_policy, images), Arc::clone(&setting));
        Ok(setting)
    }

    /// Refuses a missing key, and a model that `policy` excludes or that has no price.
    pub(crate) fn check_gateway(&self, policy: &Policy) -> Result<(), Fault> {
        self.check_other_gateway(&self.gateway, policy)
    }

    pub(crate) fn check_other_gateway(&self, gateway: &GatewayConfig, policy: &Policy) -> Result<(), Fault> {
        if !self.options.lacks_keys {
            return gateway.check(policy).map_err(Fault::input);
        }
        let mut keyless = Policy::default();
        keyless.network.models.clone_from(&policy.network.models);
        keyless.network.models.iter_mut().for_each(|rule| rule.key = ModelKey::None);
        gateway.check(&keyless).map_err(Fault::input)
    }

    /// Tells the operator, unless they have been told the same.
    pub(crate) fn note_once(&self, message: &str) {
        if self.noted.lock().unwrap_or_else(PoisonError::into_inner).insert(message.into()) {
            (self.note)(message);
        }
    }

    /// examroom's own folders, which every workspace and grant must hide.
    pub(crate) fn secret(&self) -> Vec<PathBuf> {
        let mut folders = self.folders.secret();
        folders.push(self.store_path.clone());
        folders.extend(self.engine.as_ref().map(|engine| engine.socket().into()));
        folders
    }
}

/// The typed reason for an image that cannot be had.
pub fn image_fault(error: examroom_images::Error) -> Fault {
    use examroom_images::Error::{Interrupted, NotStored, Unavailable};
    let kind = match error.root() {
        Interrupted => FaultKind::Interrupted,
        NotStored | Unavailable { .. } => FaultKind::RegistryUnavailable,
        _ if error.blames_input() => FaultKind::BadInput,
        _ => FaultKind::Host,
    };
    Fault::new(kind, error)
}

/// The engine that `options` name, whose containers get copies for workspaces.
fn connect(options: &mut Options) -> Result<Option<Engine>, Fault> {
    let Some(kind) = options.engine else {
        return options
            .runtime
            .as_ref()
            .map_or(Ok(None), |_| Err(Fault::input("--runtime needs `--backend docker`")));
    };
    if std::mem::replace(&mut options.workspace_mode, Choice::Copy) == Choice::Overlay {
        return Err(Fault::input("a container cannot have an overlay; leave out `--workspace-mode overlay`"));
    }
    Ok(Some(Engine::connect(kind, options.runtime.as_deref(), &OciLayers)?))
}

fn check_waivers(ceiling: &Ceiling, without: &BTreeSet<Waiver>) -> Result<(), Fault> {
    let implied = Waiver::blinding(without).map(|_| &Waiver::Watcher);
    match without.iter().chain(implied).find(|waiver| !ceiling.allows_without(waiver.name())) {
        Some(waiver) => Err(Fault::input(format_args!(
            "the system policy {} does not permit running without `{waiver}`: leave that out, or ask an \
             administrator to permit it",
            ceiling.name()
        ))),
        None => Ok(()),
    }
}
