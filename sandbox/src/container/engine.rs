//! A connection to Docker or Podman, and the calls that rooms make on it.

use std::fmt::{self, Display};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::ContainerState;
use bollard::query_parameters::LogsOptions;
use bollard::{API_DEFAULT_VERSION, Docker};
use bytes::Bytes;
use examroom_policies::printable;
use futures_util::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::mounts::Mounts;
use super::{LayerFormat, fleet, sockets};
use crate::native::message::Fault;
use crate::{Error, RoomSpec, Waiver, interrupt, sys};

/// How long a reply may take to begin. A large image is unpacked in that time.
const PATIENCE_SECONDS: u64 = 900;
/// For the greeting, and for what a run can do without.
pub(super) const SHORT_PATIENCE: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(100);
/// These run a container's programs on the host's kernel. Any other is taken to bring its own.
const PLAIN_RUNTIMES: [&str; 4] = ["runc", "crun", "youki", "io.containerd.runc.v2"];
const SHOWN_LOG_LINES: &str = "10";

/// A container engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineKind {
    /// Docker.
    Docker,
    /// Podman, through its service.
    Podman,
}

impl EngineKind {
    /// Its name in `--backend` and in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }
}

/// An engine that has answered.
#[derive(Clone)]
pub struct Engine {
    pub(super) api: Docker,
    pub(super) tasks: Arc<Runtime>,
    pub(super) format: &'static dyn LayerFormat,
    kind: EngineKind,
    version: String,
    socket: PathBuf,
    is_rootless: bool,
    default_runtime: String,
    /// The operator's choice.
    pub(super) runtime: Option<String>,
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

impl Engine {
    /// Finds the engine, and removes the containers of this user's runs that were killed.
    pub fn connect(
        kind: EngineKind,
        runtime: Option<&str>,
        format: &'static dyn LayerFormat,
    ) -> Result<Self, Error> {
        let refuse = |cause| Error::Engine { engine: kind.name(), cause, fix: sockets::advice(kind).into() };
        let tasks = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let tasks = Arc::new(tasks.map_err(Error::Lost)?);
        let mut causes = Vec::new();
        for socket in sockets::candidates(kind).map_err(refuse)? {
            let greeting = Self::greet(&socket, &tasks, runtime, format);
            match tasks.block_on(async { timeout(SHORT_PATIENCE, greeting).await }) {
                Ok(Ok((engine, _))) if kind == EngineKind::Podman && engine.kind != kind => {
                    causes.push(format!("{}: this is Docker", socket.display()))
                }
                Ok(Ok((engine, flaw))) => {
                    flaw.map_or(Ok(()), Err)?;
                    return fleet::sweep(&engine).map(|()| engine);
                }
                Ok(Err(cause)) => causes.push(format!("{}: {}", socket.display(), explain(&cause))),
                Err(_) => causes.push(format!("{}: no answer in {SHORT_PATIENCE:?}", socket.display())),
            }
        }
        Err(refuse(format!("it does not answer: {}", causes.join("; "))))
    }

    /// Also returns what makes it unfit.
    async fn greet(
        socket: &Path,
        tasks: &Arc<Runtime>,
        runtime: Option<&str>,
        format: &'static dyn LayerFormat,
    ) -> Result<(Self, Option<Error>), ApiError> {
        let api =
            Docker::connect_with_unix(&socket.to_string_lossy(), PATIENCE_SECONDS, API_DEFAULT_VERSION)?;
        let (version, info) = tokio::try_join!(api.version(), api.info())?;
        let is_podman = version.components.iter().flatten().any(|part| part.name.starts_with("Podman"));
        let has = |option: &str| info.security_options.iter().flatten().any(|it| it.starts_with(option));
        let engine = Self {
            api,
            tasks: Arc::clone(tasks),
            format,
            kind: if is_podman { EngineKind::Podman } else { EngineKind::Docker },
            version: version.version.unwrap_or_default(),
            socket: socket.into(),
            // Older Podmans do not say.
            is_rootless: has("name=rootless") || (is_podman && !is_served_by_root(socket)),
            default_runtime: info.default_runtime.clone().unwrap_or_default(),
            runtime: runtime.map(Into::into),
        };
        let mut known = Vec::from_iter(info.runtimes.iter().flatten().map(|(name, _)| name.as_str()));
        known.sort_unstable();
        let flaw = match runtime.filter(|name| *name != engine.default_runtime) {
            _ if has("name=userns") => Some(engine.unfit(
                "it shifts every container's users (userns-remap), so a room could not use its own folders",
                "Use a rootless engine, or `--backend native`.",
            )),
            Some(name) if is_podman => Some(engine.unfit(
                format_args!("its service has one runtime for all containers, and that is not `{name}`"),
                "Use `--backend docker` for another runtime.",
            )),
            // Docker also takes the name of a shim of containerd's.
            Some(name) if !known.contains(&name) && !name.contains('.') => Some(engine.unfit(
                format_args!("it has no runtime `{name}`, only {}", known.join(", ")),
                "Add it to `runtimes` in the engine's daemon.json.",
            )),
            _ => None,
        };
        Ok((engine, flaw))
    }

    /// What answered, which may be Podman in Docker's place.
    pub fn kind(&self) -> EngineKind {
        self.kind
    }

    /// Whoever can use this is root, or at least the operator.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Whether rooms run on a kernel that is not the host's, as under gVisor or Kata.
    pub fn has_own_kernel(&self) -> bool {
        !is_plain(self.runtime.as_ref().unwrap_or(&self.default_runtime))
    }

    /// Its name, version and runtime.
    pub fn describe(&self) -> String {
        let runtime = self.runtime.as_ref().unwrap_or(&self.default_runtime);
        let rootless = if self.is_rootless { ", rootless" } else { "" };
        printable(&format!("{} {}{rootless}, with {runtime}", self.kind.name(), self.version)).into_owned()
    }

    pub(super) fn is_rootless(&self) -> bool {
        self.is_rootless
    }

    /// The gate hands over sockets, so it must be on the host's kernel.
    pub(super) fn gate_runtime(&self) -> Option<String> {
        (!is_plain(&self.default_runtime)).then(|| "runc".into())
    }

    /// Refuses what a runtime with its own kernel cannot give a room.
    pub(super) fn check_support(&self, spec: &RoomSpec, mounts: &Mounts) -> Result<(), Error> {
        let is_waived = !spec.is_watched() && spec.waived.contains(&Waiver::Landlock);
        let has_ports = !spec.ports.host.is_empty() || !spec.ports.publish.is_empty();
        let lacks = [
            (!is_waived, "apply Landlock and watch system calls", "Pass `--without landlock,watcher`."),
            (spec.limits.processes.is_some(), "limit processes", "Remove `processes` from [limits]."),
            (spec.limits.disk.is_some(), "limit the disk", "Remove `disk` from [limits]."),
            (has_ports, "relay ports", "Remove [ports] from the policy."),
            (
                !spec.sockets.is_empty() || !spec.devices.is_empty(),
                "share sockets or devices",
                "Remove those grants.",
            ),
            (
                !mounts.grafts.is_empty(),
                "lend root's files to the room",
                "Run examroom as their owner, or grant only what all may read.",
            ),
        ];
        match lacks.into_iter().find(|(is_needed, ..)| *is_needed && self.has_own_kernel()) {
            Some((_, step, fix)) => {
                Err(Fault::new(step, "the runtime has a kernel of its own").fix(fix).into())
            }
            None => Ok(()),
        }
    }

    /// Waits for a call. `action` goes after "cannot".
    pub(super) fn call<T>(
        &self,
        action: &str,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, Error> {
        self.wait(call).map_err(|cause| self.failed(action, &cause))
    }

    /// Once examroom is told to stop, an engine that hangs is not waited for.
    pub(super) fn wait<T>(&self, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        self.tasks.block_on(async {
            let mut call = pin!(call);
            while !interrupt::requested() {
                if let Ok(reply) = timeout(TICK, &mut call).await {
                    return reply;
                }
            }
            timeout(SHORT_PATIENCE, call).await.unwrap_or(Err(ApiError::RequestTimeoutError))
        })
    }

    /// Like [`Engine::call`], with `None` if there is no such thing.
    pub(super) fn find<T>(
        &self,
        action: &str,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<Option<T>, Error> {
        match self.wait(call) {
            Err(cause) if status_of(&cause) == Some(404) => Ok(None),
            other => other.map(Some).map_err(|cause| self.failed(action, &cause)),
        }
    }

    pub(super) fn start(&self, container: &str) -> Result<(), Error> {
        self.call("start a container", self.api.start_container(container, None))
    }

    pub(super) fn state(&self, container: &str) -> Result<ContainerState, Error> {
        let found =
            self.call("inspect a container", leniently(self.api.inspect_container(container, None)))?;
        Ok(found.state.unwrap_or_default())
    }

    /// The end of what a container printed, safe to show.
    pub(super) fn last_words(&self, container: &str) -> String {
        let options =
            LogsOptions { stdout: true, stderr: true, tail: SHOWN_LOG_LINES.into(), ..Default::default() };
        let logs = self.api.logs(container, Some(options)).map(|chunk| chunk.map(|chunk| chunk.into_bytes()));
        let mut bytes = Vec::new();
        let _ = self.download(logs).take(4096).read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).lines().map(|line| format!("\n{}", printable(line))).collect()
    }

    pub(super) fn download<'a>(
        &'a self,
        body: impl Stream<Item = Result<Bytes, ApiError>> + 'a,
    ) -> impl Read + 'a {
        Download { tasks: &self.tasks, body: Box::pin(body), unread: Bytes::new() }
    }

    pub(super) fn failed(&self, action: &str, cause: &ApiError) -> Error {
        let cause_text = format!("cannot {action}: {}", explain(cause));
        match cause {
            ApiError::DockerResponseServerError { .. } | ApiError::DockerStreamError { .. } => {
                self.unfit(cause_text, "")
            }
            _ => self.lost(cause_text),
        }
    }

    pub(super) fn lost(&self, cause: impl Display) -> Error {
        self.unfit(cause, "Check that the engine is running, and run again.")
    }

    pub(super) fn unfit(&self, cause: impl Display, fix: &str) -> Error {
        Error::Engine { engine: self.kind.name(), cause: cause.to_string(), fix: fix.into() }
    }
}

struct Download<'a> {
    tasks: &'a Runtime,
    body: Pin<Box<dyn Stream<Item = Result<Bytes, ApiError>> + 'a>>,
    unread: Bytes,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(chunk) = self.tasks.block_on(self.body.next()) else { return Ok(0) };
            self.unread = chunk.map_err(|cause| io::Error::other(explain(&cause)))?;
        }
        let taken = self.unread.split_to(self.unread.len().min(buffer.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}

/// Podman has states of a container that Docker's API lacks.
pub(super) async fn leniently<T: DeserializeOwned>(
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    match call.await {
        Err(ApiError::JsonDataError { contents, .. }) => {
            let states = [
                ("stopped", "exited"),
                ("configured", "created"),
                ("initialized", "created"),
                ("unknown", ""),
            ];
            let rename =
                |text: String, (own, usual)| text.replace(&format!(":\"{own}\""), &format!(":\"{usual}\""));
            Ok(serde_json::from_str(&states.into_iter().fold(contents, rename))?)
        }
        other => other,
    }
}

pub(super) fn status_of(error: &ApiError) -> Option<u16> {
    match error {
        ApiError::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

fn is_served_by_root(socket: &Path) -> bool {
    UnixStream::connect(socket).is_ok_and(|stream| sys::peer(&stream).uid == 0)
}

fn is_plain(runtime: &str) -> bool {
    runtime.is_empty() || PLAIN_RUNTIMES.contains(&runtime.rsplit('/').next().unwrap_or_default())
}

/// The deepest cause. An engine repeats names that a task chose.
pub(super) fn explain(error: &ApiError) -> String {
    let text = match error {
        ApiError::DockerResponseServerError { message, .. } => message.clone(),
        ApiError::DockerStreamError { error } => error.clone(),
        ApiError::SocketNotFoundError(_) => "there is no such socket".into(),
        _ => {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
    };
    printable(text.trim()).into_owned()
}
