//! A service beside a room: an ordinary container, whose only network is the room's.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::{ContainerCreateBody, ExecConfig, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::DownloadFromContainerOptions;
use examroom_policies::{Limits, printable};
use examroom_trees::{Owner, Tree};
use futures_util::StreamExt;

use super::fleet::{Fleet, GATE};
use super::mounts::Bind;
use super::{Engine, config, images};
use crate::{Command, Error, interrupt};

/// What servers use to give their files to a user and become that user.
const CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];
const MAX_HARVEST_BYTES: u64 = 2 << 30;
const TICK: Duration = Duration::from_millis(250);

/// A service to start.
#[derive(Clone, Debug, Default)]
pub struct Sidecar {
    /// Letters, digits, `.`, `_` and `-`.
    pub name: String,
    /// As in [`ImageRoot`](crate::ImageRoot). Every file in them is the user's.
    pub layers: Vec<PathBuf>,
    /// Its user.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// All of its variables.
    pub env: BTreeMap<String, String>,
    /// Where it starts.
    pub workdir: String,
    /// Read-only files, by their path in it.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Only those on memory, processes and processors count.
    pub limits: Limits,
    /// What the room waits for.
    pub readiness: Readiness,
    /// What to take from it.
    pub harvest: Harvest,
}

/// What is taken from a service once the room's own processes are dead. A part that fails is left out.
#[derive(Clone, Debug, Default)]
pub struct Harvest {
    /// These run in its container first, each within its time.
    pub commands: Vec<Command>,
    /// Each path in its container, and the empty folder that gets a copy under the same last name.
    pub paths: Vec<(PathBuf, PathBuf)>,
}

/// When a service is ready.
#[derive(Clone, Debug, Default)]
pub enum Readiness {
    /// At once.
    #[default]
    Started,
    /// When a command succeeds in its container.
    Healthy {
        /// The command.
        argv: Vec<String>,
        /// The time for one try.
        timeout: Duration,
        /// The time for all of them.
        patience: Duration,
    },
    /// When it has ended with status 0, within this time.
    Ended(Duration),
}

/// `names` are the room's files that say how to find a host.
pub(super) fn start(fleet: &mut Fleet, sidecar: &Sidecar, names: &[Bind]) -> Result<(), Error> {
    let Sidecar { name, uid, gid, .. } = sidecar;
    let engine = fleet.engine().clone();
    if engine.has_own_kernel() {
        return Err(
            engine.unfit("a room on a kernel of its own cannot share its network", "Leave out --runtime.")
        );
    }
    let image = images::provide(fleet, &sidecar.layers, 0, Owner { uid: *uid, gid: *gid })?;
    let (store, mut binds) = (Tree::open(fleet.scratch())?, names.to_vec());
    for (index, (target, bytes)) in sidecar.files.iter().enumerate() {
        let file = PathBuf::from(format!("sidecar-{name}/{index}"));
        store.write(&file, bytes, false)?;
        binds.push(Bind::read_only(store.path().join(file), target));
    }
    let host = HostConfig {
        network_mode: Some(format!("container:{}", fleet.name(GATE))),
        cap_add: config::words(CAPABILITIES),
        runtime: engine.runtime.clone(),
        log_config: Some(HostConfigLogConfig {
            typ: Some("json-file".into()),
            config: Some([("max-size".into(), "1m".into())].into()),
        }),
        ..config::confined(&binds, &sidecar.limits)
    };
    let config = ContainerCreateBody {
        image: Some(image),
        cmd: Some(sidecar.argv.clone()),
        user: Some(format!("{uid}:{gid}")),
        env: Some(sidecar.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        working_dir: Some(sidecar.workdir.clone()),
        stop_signal: Some("SIGKILL".into()),
        host_config: Some(host),
        ..ContainerCreateBody::default()
    };
    let container = fleet.create(&role(name), config)?;
    engine.start(&container)?;
    await_readiness(&engine, &container, sidecar)
}

pub(super) fn harvest(fleet: &Fleet, name: &str, harvest: &Harvest) -> Result<(), Error> {
    let (engine, container) = (fleet.engine(), fleet.name(&role(name)));
    for command in &harvest.commands {
        let argv = Vec::from_iter(command.argv.iter().map(|word| word.to_string_lossy().into_owned()));
        succeeds(engine, &container, &argv, command.time.unwrap_or(Duration::MAX));
    }
    if !harvest.paths.is_empty() {
        // Nothing in it can then swap a link under the engine's copying.
        let _ = engine.tasks.block_on(engine.api.stop_container(&container, None));
    }
    for (path, folder) in &harvest.paths {
        let options = DownloadFromContainerOptions { path: path.to_string_lossy().into_owned() };
        let tar = engine.download(engine.api.download_from_container(&container, Some(options)));
        if engine.format.unpack(&mut tar.take(MAX_HARVEST_BYTES), folder).is_err() {
            // The agent may have had the service delete or bloat it, unless the engine is gone.
            engine.state(&container)?;
            Tree::open(folder)?.remove(path.file_name().unwrap_or("root".as_ref()).as_ref())?;
        }
    }
    Ok(())
}

fn role(name: &str) -> String {
    format!("sidecar-{name}")
}

fn await_readiness(engine: &Engine, container: &str, sidecar: &Sidecar) -> Result<(), Error> {
    let started = Instant::now();
    loop {
        let patience = match &sidecar.readiness {
            Readiness::Started => return Ok(()),
            Readiness::Healthy { argv, timeout, .. } if succeeds(engine, container, argv, *timeout) => {
                return Ok(());
            }
            Readiness::Healthy { patience, .. } | Readiness::Ended(patience) => *patience,
        };
        let state = engine.state(container)?;
        let why = match state.exit_code.filter(|_| state.running != Some(true)) {
            _ if interrupt::requested() => return Err(Error::Interrupted),
            Some(0) if matches!(sidecar.readiness, Readiness::Ended(_)) => return Ok(()),
            Some(status) => format!("ended with status {status}"),
            None if started.elapsed() > patience => format!("was not ready after {patience:?}"),
            None => {
                thread::sleep(TICK);
                continue;
            }
        };
        let cause =
            format!("the service `{}` {why}{}", printable(&sidecar.name), engine.last_words(container));
        return Err(
            engine.unfit(cause, "Correct the task's compose file, or allow what the service fetches.")
        );
    }
}

/// Podman runs health checks only under systemd.
fn succeeds(engine: &Engine, container: &str, argv: &[String], timeout: Duration) -> bool {
    let check = async {
        let config = ExecConfig { cmd: Some(argv.to_vec()), attach_stdout: Some(true), ..Default::default() };
        let id = engine.api.create_exec(container, config).await.ok()?.id;
        if let StartExecResults::Attached { mut output, .. } =
            engine.api.start_exec(&id, Some(StartExecOptions::default())).await.ok()?
        {
            while output.next().await.is_some() {}
        }
        loop {
            match engine.api.inspect_exec(&id).await.ok()? {
                state if state.running == Some(true) => tokio::time::sleep(TICK / 10).await,
                state => return state.exit_code,
            }
        }
    };
    matches!(engine.wait(async { Ok(tokio::time::timeout(timeout, check).await) }), Ok(Ok(Some(0))))
}
