//! The logins that Podman and Docker keep.

use std::fs::File;
use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError as Failure, DockerCredential, get_credential_from_reader};
use examroom_toolchains::Search;
use oci_spec::distribution::Reference;

use crate::Error;

const DOCKER_FILE: &str = "config.json";
/// How a helper says that it has nothing for a registry.
const HELPER_HAS_NONE: &str = "credentials not found";

pub(super) struct Login {
    pub(super) credential: DockerCredential,
    pub(super) file: PathBuf,
}

/// The first login that a file has for the image.
pub(super) fn find(search: &Search, reference: &Reference) -> Result<Option<Login>, Error> {
    for file in files(search).into_iter().filter(|file| file.is_file()) {
        let unusable = |why: &dyn std::fmt::Display| Error::Settings {
            why: format!("cannot use the credentials in {}: {why}", file.display()),
        };
        for key in keys(reference, !file.ends_with(DOCKER_FILE)) {
            match get_credential_from_reader(File::open(&file).map_err(|cause| unusable(&cause))?, &key) {
                Ok(credential) if !is_blank(&credential) => return Ok(Some(Login { credential, file })),
                Ok(_) | Err(Failure::NoCredentialConfigured) => {}
                Err(Failure::HelperFailure { stdout, .. }) if stdout.contains(HELPER_HAS_NONE) => {}
                // What it printed could hold a secret.
                Err(Failure::HelperFailure { helper, .. }) => {
                    return Err(unusable(&format!("{helper} failed")));
                }
                Err(Failure::HelperCommunicationError) => {
                    return Err(unusable(&"its credential helper cannot be started; is it on PATH?"));
                }
                Err(Failure::ConfigReadError) => return Err(unusable(&"it is not in Docker's format")),
                Err(other) => return Err(unusable(&other)),
            }
        }
    }
    Ok(None)
}

/// In Podman's order. A relative path would point into the current folder, which may be a workspace.
fn files(search: &Search) -> Vec<PathBuf> {
    let path =
        |variable: &str| search.variables.get(variable).map(PathBuf::from).filter(|it| it.is_absolute());
    let or_in_home = |variable, name| path(variable).or_else(|| Some(path("HOME")?.join(name)));
    let podman = |folder: PathBuf| folder.join("containers/auth.json");
    let without_session =
        || Some(format!("/run/containers/{}/auth.json", rustix::process::getuid().as_raw()).into());
    let files = [
        path("REGISTRY_AUTH_FILE"),
        path("XDG_RUNTIME_DIR").map(podman).or_else(without_session),
        or_in_home("XDG_CONFIG_HOME", ".config").map(podman),
        or_in_home("DOCKER_CONFIG", ".docker").map(|folder| folder.join(DOCKER_FILE)),
    ];
    files.into_iter().flatten().collect()
}

/// Podman also keeps logins for a repository, and for a namespace above it.
fn keys(reference: &Reference, with_paths: bool) -> Vec<String> {
    let repository = format!("{}/{}/", reference.registry(), reference.repository());
    let mut keys =
        Vec::from_iter(repository.rmatch_indices('/').map(|(slash, _)| repository[..slash].to_owned()));
    keys.retain(|key| with_paths || !key.contains('/'));
    if reference.resolve_registry() != reference.registry() {
        // Docker keeps the default registry's login under the address of its first API.
        keys.push(format!("https://{}/v1/", reference.resolve_registry()));
    }
    keys
}

fn is_blank(credential: &DockerCredential) -> bool {
    let (DockerCredential::IdentityToken(secret) | DockerCredential::UsernamePassword(_, secret)) =
        credential;
    secret.is_empty()
}
