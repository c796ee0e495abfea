//! The flags that send trials to a cluster, and the command that runs in its pods.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use examroom_cluster::{Cluster, Settings, worker};
use examroom_grader::Fault;

use super::{DONE, recipe};
use crate::cli::RoomFlags;
use crate::terminal::note;

#[derive(Args, Debug)]
#[command(next_help_heading = "On a cluster", about = None, long_about = None)]
pub(crate) struct ExecutorFlags {
    /// Where it runs. A cluster is found as kubectl finds it
    #[arg(long, value_enum, default_value = "local")]
    executor: Kind,
    /// The pods' image, which has this examroom on its PATH
    #[arg(long, value_name = "IMAGE", required_if_eq("executor", "kubernetes"))]
    pod_image: Option<String>,
    /// The namespace [default: the context's]
    #[arg(long, value_name = "NAME", requires = "pod_image")]
    namespace: Option<String>,
    /// A Secret whose keys are variables of each agent's proxy, and never of the agent. Repeat for more
    #[arg(long, value_name = "NAME", requires = "pod_image")]
    secret: Vec<String>,
    /// The same for each grader's proxy, for a registry's login or a judge's key
    #[arg(long, value_name = "NAME", requires = "pod_image")]
    grader_secret: Vec<String>,
    /// The processors that a pod requests for its rooms
    #[arg(long, value_name = "QUANTITY", default_value = "1", requires = "pod_image")]
    pod_cpu: String,
    /// The memory that it requests for them
    #[arg(long, value_name = "QUANTITY", default_value = "2Gi", requires = "pod_image")]
    pod_memory: String,
    /// How many rooms it can have at a time
    #[arg(long, value_name = "N", default_value = "4", requires = "pod_image")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=32))]
    pod_rooms: u8,
    /// A file of additions to each pod, such as a node selector or a volume
    #[arg(long, value_name = "FILE", requires = "pod_image")]
    pod_additions: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Kind {
    Local,
    Kubernetes,
}

#[derive(Subcommand)]
pub(crate) enum PodAction {
    Work,
    Warden { name: String },
    Status,
    Deliver { bytes: u64 },
    Collect,
    Release,
}

impl ExecutorFlags {
    pub(super) fn is_local(&self) -> bool {
        self.executor == Kind::Local
    }

    /// `None` for this machine.
    pub(super) fn connect(&self, room: &RoomFlags) -> Result<Option<Cluster>, Fault> {
        let image = match (&self.pod_image, self.is_local()) {
            (None, _) => return Ok(None),
            (Some(_), true) => return Err(Fault::input("--pod-image goes with `--executor kubernetes`")),
            (Some(image), false) => image.clone(),
        };
        if room.backend.engine().is_some() {
            return Err(Fault::input("a pod makes its own rooms; leave out --backend"));
        }
        if room.offline && room.store.is_none() {
            return Err(Fault::input(
                "a pod's store is empty; with --offline, name one to send with --store",
            ));
        }
        let settings = Settings {
            namespace: self.namespace.clone(),
            image,
            secrets: self.secret.clone(),
            grader_secrets: self.grader_secret.clone(),
            cpu: self.pod_cpu.clone(),
            memory: self.pod_memory.clone(),
            rooms: self.pod_rooms,
            additions: self.pod_additions.clone(),
        };
        Cluster::connect(settings, note).map(Some)
    }
}

pub(super) fn pod(action: &PodAction) -> Result<u8, Fault> {
    let done = match action {
        PodAction::Work => worker::work(&recipe::crew),
        PodAction::Warden { name } => {
            examroom_sandbox::pod::serve(&worker::wardens(), name).map_err(Into::into)
        }
        PodAction::Status => worker::status(),
        PodAction::Deliver { bytes } => worker::deliver(*bytes),
        PodAction::Collect => worker::collect(),
        PodAction::Release => worker::release(),
    };
    done.map(|()| DONE)
}
