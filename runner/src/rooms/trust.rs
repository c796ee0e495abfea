//! Makes the programs in a room trust its proxy's certificate authority.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use examroom_proxy::Authority;
use examroom_sandbox::{ImageFiles, SYSTEM_FOLDERS};

/// Always there, whatever the host's layout.
pub(crate) const BUNDLE: &str = "/run/examroom/ca.pem";
/// For clients that bring roots of their own.
const VARIABLES: [&str; 9] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];
/// For programs that are started with an empty environment.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_JVMS: [&str; 2] = ["/usr/lib/jvm", "/usr/java"];
/// Where a JVM keeps its roots, from its home or from a conda prefix.
const TRUSTSTORES: [&str; 3] =
    ["lib/security/cacerts", "jre/lib/security/cacerts", "lib/jvm/lib/security/cacerts"];
const MAX_CHILDREN: usize = 200;

/// The root stores that a room can see. Each is covered with one that holds only the authority.
///
/// A JVM could be told through `JAVA_TOOL_OPTIONS`, but it would say so on every start, and tests that
/// read a child's standard error would notice.
#[derive(Debug, Clone)]
pub(crate) struct Trust {
    bundles: BTreeSet<PathBuf>,
    truststores: BTreeSet<PathBuf>,
}

impl Trust {
    /// Looks for JVMs in the system's folders, and in each of `places` and the folders directly in it.
    pub(super) fn find<'a>(places: impl Iterator<Item = &'a PathBuf>, grants: &[PathBuf]) -> Self {
        let mut shown: Vec<PathBuf> = grants.iter().filter_map(|grant| grant.canonicalize().ok()).collect();
        shown.extend(SYSTEM_FOLDERS.map(PathBuf::from));
        let visible = |path: PathBuf| {
            let real = path.is_file().then(|| path.canonicalize().ok()).flatten()?;
            shown.iter().any(|folder| real.starts_with(folder)).then_some(real)
        };
        let mut truststores = BTreeSet::new();
        for place in places.map(PathBuf::as_path).chain(SYSTEM_JVMS.map(Path::new)) {
            let children = fs::read_dir(place).into_iter().flatten().flatten().take(MAX_CHILDREN);
            for home in children.map(|entry| entry.path()).chain([place.to_owned()]) {
                for store in TRUSTSTORES.map(|store| home.join(store)) {
                    // A grant that is named through a link is mounted under both names.
                    let granted = grants.iter().any(|grant| store.starts_with(grant));
                    if granted && store.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
                        truststores.insert(store.clone());
                    }
                    truststores.extend(visible(store));
                }
            }
        }
        Self {
            bundles: SYSTEM_BUNDLES.map(PathBuf::from).into_iter().filter_map(visible).collect(),
            truststores,
        }
    }

    /// Looks for JVMs where the system keeps them, under `/opt`, and in `homes`.
    pub(crate) fn in_image<'a>(files: &ImageFiles, homes: impl Iterator<Item = &'a Path>) -> Self {
        let places = SYSTEM_JVMS.iter().chain(&["/opt", "/opt/java"]);
        let homes =
            places.flat_map(|place| files.list(place.as_ref(), MAX_CHILDREN)).chain(homes.map(Into::into));
        let stores = homes.flat_map(|home| TRUSTSTORES.map(|store| home.join(store)));
        let is_there = |path: &PathBuf| files.is_file(path);
        Self {
            bundles: SYSTEM_BUNDLES.map(PathBuf::from).into_iter().filter(is_there).collect(),
            truststores: stores.filter(is_there).collect(),
        }
    }

    pub(crate) fn variables() -> impl Iterator<Item = (String, String)> {
        VARIABLES.into_iter().map(|name| (name.into(), BUNDLE.into()))
    }

    pub(crate) fn files(&self, authority: &Authority) -> BTreeMap<PathBuf, Vec<u8>> {
        let (pem, truststore) = (authority.certificate_pem().as_bytes(), authority.java_truststore());
        let bundles = self.bundles.iter().cloned().chain([BUNDLE.into()]).map(|path| (path, pem.to_vec()));
        bundles.chain(self.truststores.iter().map(|path| (path.clone(), truststore.clone()))).collect()
    }
}
