//! Where an engine listens.

use std::env;
use std::path::{Path, PathBuf};

use super::EngineKind;

/// The sockets to try, in order. A variable that is set leaves no other choice.
pub(super) fn candidates(kind: EngineKind) -> Result<Vec<PathBuf>, String> {
    let (variable, own, system) = match kind {
        EngineKind::Docker => ("DOCKER_HOST", "docker.sock", "/var/run/docker.sock"),
        EngineKind::Podman => ("CONTAINER_HOST", "podman/podman.sock", "/run/podman/podman.sock"),
    };
    let named = |variable| env::var(variable).ok().filter(|value| !value.is_empty());
    if let Some(address) = named(variable) {
        return local(&address).map(|path| vec![path]).ok_or(format!(
            "{variable} is not a unix:// address. Rooms need an engine on this machine, since it mounts their folders"
        ));
    }
    // Podman's users often point Docker's variable at it.
    let borrowed = named("DOCKER_HOST").and_then(|address| local(&address));
    let own = env::var_os("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join(own));
    Ok([borrowed, own, Some(system.into())].into_iter().flatten().collect())
}

/// How to get an engine to answer.
pub(super) fn advice(kind: EngineKind) -> &'static str {
    match kind {
        EngineKind::Docker => {
            "Start Docker and let this user use its socket, or set DOCKER_HOST. `--backend native` needs no engine."
        }
        EngineKind::Podman => {
            "Start Podman's service (`systemctl --user start podman.socket`, or `podman system service`), or set \
             CONTAINER_HOST. `--backend native` needs no engine."
        }
    }
}

fn local(address: &str) -> Option<PathBuf> {
    address.strip_prefix("unix://").map(PathBuf::from)
}
