//! An image made ready for rooms, and what each of them gets in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_grader::Fault;
use examroom_images::Image;
use examroom_proxy::Authority;
use examroom_sandbox::{Command, ImageFiles, ImageRoot, SYSTEM_PATH, Seed};

use super::user::User;
use super::{Laid, Neighbour, fault};
use crate::Harness;
use crate::rooms::{BUNDLE, Trust};

const MAX_DATABASE_BYTES: u64 = 4 << 20;
const APT_PARTS: &str = "/etc/apt/apt.conf.d";
const TRUSTSTORE: &str = "/run/examroom/cacerts";
/// Debian's and Alpine's scripts add what is here when they make the system's bundle and Java's anew.
const LOCAL_ROOT: &str = "/usr/local/share/ca-certificates/examroom.crt";

/// An image, and its files.
#[derive(Debug)]
pub(crate) struct Machine {
    pub(crate) image: Image,
    pub(crate) files: ImageFiles,
    trust: Trust,
    /// What its compose file adds: variables, and services.
    variables: BTreeMap<String, String>,
    pub(crate) neighbours: Vec<Neighbour>,
}

/// A machine as some rooms have it.
#[derive(Clone, Debug)]
pub(crate) struct Tenancy {
    pub(crate) machine: Arc<Machine>,
    user: User,
    /// Frozen work on top of the image.
    pub(crate) laid: Option<Arc<Laid>>,
    /// Whether the image's entry point is started, as under Harbor.
    pub(crate) has_services: bool,
}

impl Machine {
    pub(crate) fn open(harness: &Harness, image: Image) -> Result<Arc<Self>, Fault> {
        Self::composed(harness, image, BTreeMap::new(), Vec::new())
    }

    pub(super) fn composed(
        harness: &Harness,
        image: Image,
        variables: BTreeMap<String, String>,
        neighbours: Vec<Neighbour>,
    ) -> Result<Arc<Self>, Fault> {
        let files = ImageFiles::open(harness.scratch()?, &layers(&image))?;
        let java_home = image.config.env.iter().filter(|(name, _)| name == "JAVA_HOME");
        let trust = Trust::in_image(&files, java_home.map(|(_, home)| home.as_ref()));
        Ok(Arc::new(Self { image, files, trust, variables, neighbours }))
    }

    /// The image's own working directory.
    pub(crate) fn workdir(&self) -> PathBuf {
        Path::new("/").join(self.image.config.workdir.as_deref().unwrap_or_default())
    }

    /// The way to the files in `workdir`, unless that is the whole image.
    pub(crate) fn project(&self, workdir: &Path) -> Option<PathBuf> {
        self.files.real_path(workdir)?.parent()?;
        self.files.host_path(workdir).filter(|path| path.is_dir())
    }

    /// For `user`, or else the image's own.
    pub(crate) fn tenancy(self: &Arc<Self>, user: Option<&str>) -> Result<Tenancy, Fault> {
        let read = |path: &str| {
            String::from_utf8_lossy(&self.files.read(path.as_ref(), MAX_DATABASE_BYTES).unwrap_or_default())
                .into_owned()
        };
        let wanted = user.or(self.image.config.user.as_deref()).unwrap_or_default();
        let user = User::find(wanted, &read("/etc/passwd"), &read("/etc/group")).map_err(fault)?;
        Ok(Tenancy { machine: Arc::clone(self), user, laid: None, has_services: false })
    }
}

impl Tenancy {
    /// The image's variables, and those that follow from the user.
    pub(crate) fn env(&self) -> BTreeMap<String, String> {
        let User { name, home, .. } = &self.user;
        // For a JVM that is installed in the room, and so has roots of its own.
        let java = format!("-Djavax.net.ssl.trustStore={TRUSTSTORE}");
        let defaults = [
            ("PATH", SYSTEM_PATH),
            ("HOME", &home.to_string_lossy()),
            ("USER", name),
            ("LOGNAME", name),
            ("MAVEN_OPTS", &java),
            ("GRADLE_OPTS", &java),
        ];
        let defaults = defaults.map(|(name, value)| (name.into(), value.into()));
        defaults
            .into_iter()
            .chain(self.machine.image.config.env.clone())
            .chain(self.machine.variables.clone())
            .collect()
    }

    /// The room's root, and the files to mount in it. `home_files` yield to the image's own.
    pub(crate) fn root(
        &self,
        authority: &Authority,
        home: &Path,
        home_files: &[(PathBuf, String)],
    ) -> (ImageRoot, BTreeMap<PathBuf, Vec<u8>>) {
        let Machine { image, files, trust, .. } = &*self.machine;
        let mut stores = trust.files(authority);
        let mut mounted = BTreeMap::from_iter(stores.remove_entry(Path::new(BUNDLE)));
        mounted.insert(TRUSTSTORE.into(), authority.java_truststore());
        stores.insert(LOCAL_ROOT.into(), authority.certificate_pem().into());
        if files.mode(APT_PARTS.as_ref()).is_some() {
            // apt checks that it has become another user, and the room has only one.
            let settings = format!(
                "APT::Sandbox::User \"root\";\nAcquire::https::CAInfo \"{BUNDLE}\";\nAcquire::EnableSrvRecords \"false\";\n"
            );
            stores.insert(Path::new(APT_PARTS).join("00examroom"), settings.into());
        }
        let stores = stores.into_iter().map(|(path, bytes)| Seed { path, bytes, replaces: true });
        let settings = home_files.iter().map(|(path, text)| Seed {
            path: home.join(path),
            bytes: text.clone().into(),
            replaces: false,
        });
        let mut layers = layers(image);
        layers.extend(self.laid.iter().flat_map(|laid| laid.folders()));
        let seeds = stores.chain(settings).collect();
        let (passing, keeps_changes) = (layers.len() - image.layers.len(), self.has_services);
        (ImageRoot { layers, passing, keeps_changes, uid: self.user.uid, gid: self.user.gid, seeds }, mounted)
    }

    /// Starts the entry point in the background, with the arguments that Harbor gives it, and waits for it to settle.
    pub(crate) fn services(&self) -> Option<Command> {
        let entrypoint = &self.machine.image.config.entrypoint;
        let start = ["/bin/sh", "-c", include_str!("entry-point.sh"), "sh"].into_iter();
        let words = start.chain(entrypoint.iter().map(String::as_str)).chain(["sh", "-c", "sleep infinity"]);
        (self.has_services && !entrypoint.is_empty()).then(|| Command::new(words))
    }
}

pub(crate) fn layers(image: &Image) -> Vec<PathBuf> {
    image.layers.iter().map(|layer| layer.folder.clone()).collect()
}
