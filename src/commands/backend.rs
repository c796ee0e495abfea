//! The flags that choose what makes a room.

use clap::{Args, ValueEnum};
use examroom_sandbox::container::EngineKind;

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub(crate) struct BackendFlags {
    /// What makes the room [default: native]
    #[arg(long, value_enum, global = true, conflicts_with_all = ["runner", "container_engine"])]
    backend: Option<Backend>,
    /// The engine's runtime, such as runsc (gVisor) or Kata's
    #[arg(long, value_name = "NAME", global = true)]
    pub(super) runtime: Option<String>,
    /// Another way to say --backend
    #[arg(long, value_enum, global = true, hide_short_help = true)]
    runner: Option<Runner>,
    /// The engine of `--runner docker`, which this implies
    #[arg(long, value_enum, value_name = "ENGINE", global = true, hide_short_help = true)]
    container_engine: Option<ContainerEngine>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Backend {
    Native,
    Docker,
    Podman,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Runner {
    Local,
    Docker,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ContainerEngine {
    Docker,
    Podman,
}

impl BackendFlags {
    /// `None` for native rooms.
    pub(super) fn engine(&self) -> Option<EngineKind> {
        match (self.backend, self.runner, self.container_engine) {
            (Some(Backend::Native), ..) | (_, Some(Runner::Local), _) | (None, None, None) => None,
            (Some(Backend::Podman), ..) | (.., Some(ContainerEngine::Podman)) => Some(EngineKind::Podman),
            _ => Some(EngineKind::Docker),
        }
    }
}
