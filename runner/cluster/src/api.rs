//! The few calls to the cluster's API.

use std::fs::File;
use std::io::Seek;
use std::time::Duration;

use examroom_grader::{Fault, FaultKind};
use examroom_policies::printable;
use examroom_sandbox::interrupt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{AttachParams, DeleteParams, ListParams, PostParams};
use kube::{Client, Config};
use tokio::io::AsyncReadExt;
use tokio::runtime::Runtime;

use crate::job::HARNESS;

const CALL: Duration = Duration::from_secs(60);
const TRANSFER: Duration = Duration::from_hours(1);
const TICK: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 64 << 10;
const MAX_COMPLAINT_BYTES: u64 = 2000;

pub(crate) struct Api {
    jobs: kube::Api<Job>,
    pods: kube::Api<Pod>,
    events: kube::Api<Event>,
    pub(crate) namespace: String,
    server: String,
    runtime: Runtime,
}

/// Why a call failed.
#[derive(Debug)]
pub(crate) enum Trouble {
    /// It may work later.
    Passing(String),
    /// A quota has no room for it.
    Quota(String),
    Lasting(Fault),
}

impl Api {
    pub(crate) fn connect(namespace: Option<&str>) -> Result<Self, Fault> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(Fault::host)?;
        let unfound = |error: &dyn std::error::Error| {
            Fault::input(format_args!("cannot find a cluster: {}; set KUBECONFIG", explain(error)))
        };
        let mut config = runtime.block_on(Config::infer()).map_err(|error| unfound(&error))?;
        config.connect_timeout = Some(Duration::from_secs(10));
        let server = config.cluster_url.to_string();
        let namespace = namespace.map_or(config.default_namespace.clone(), Into::into);
        let client = runtime.block_on(async { Client::try_from(config) }).map_err(|error| unfound(&error))?;
        let api = Self {
            jobs: kube::Api::namespaced(client.clone(), &namespace),
            pods: kube::Api::namespaced(client.clone(), &namespace),
            events: kube::Api::namespaced(client, &namespace),
            namespace,
            server,
            runtime,
        };
        api.pod_of("none").map_err(|trouble| api.fault(trouble))?;
        Ok(api)
    }

    pub(crate) fn fault(&self, trouble: Trouble) -> Fault {
        let Self { server, namespace, .. } = self;
        match trouble {
            Trouble::Lasting(fault) => fault,
            Trouble::Passing(why) => Fault::host(format_args!("cannot reach the cluster at {server}: {why}")),
            Trouble::Quota(why) => Fault::host(format_args!(
                "the quota of the namespace {namespace} refuses a pod: {why}. Raise it, or lower --pod-cpu and --pod-memory"
            )),
        }
    }

    /// One that exists already is ours.
    pub(crate) fn create(&self, job: &Job) -> Result<(), Trouble> {
        self.call(CALL, async { forgive(self.jobs.create(&PostParams::default(), job).await, 409) })
    }

    pub(crate) fn delete(&self, job: &str) -> Result<(), Trouble> {
        self.call(CALL, async { forgive(self.jobs.delete(job, &DeleteParams::background()).await, 404) })
    }

    pub(crate) fn job(&self, name: &str) -> Result<Option<Job>, Trouble> {
        self.call(CALL, async { Ok(self.jobs.get_opt(name).await?) })
    }

    /// The first, which is the only one that is ever given a parcel.
    pub(crate) fn pod_of(&self, job: &str) -> Result<Option<Pod>, Trouble> {
        let wanted = ListParams::default().labels(&format!("batch.kubernetes.io/job-name={job}"));
        let pods = self.call(CALL, async { Ok(self.pods.list(&wanted).await?) })?;
        Ok(pods.into_iter().min_by_key(|pod| pod.metadata.creation_timestamp.clone()))
    }

    /// Why the job's pod could not be made, if that was tried.
    pub(crate) fn refusal_of(&self, job: &str) -> Result<Option<String>, Trouble> {
        let wanted = ListParams::default().fields(&format!("involvedObject.name={job},reason=FailedCreate"));
        let events = self.call(CALL, async { Ok(self.events.list(&wanted).await?) })?;
        Ok(events.into_iter().find_map(|event| event.message).map(|why| printable(&why).into()))
    }

    /// Runs `examroom pod WORDS` in the harness's container, and returns what it printed.
    pub(crate) fn ask(&self, pod: &str, words: &[&str], input: Option<File>) -> Result<File, Trouble> {
        let time = if input.is_some() || words == ["collect"] { TRANSFER } else { CALL };
        let streams = AttachParams::default().container(HARNESS).stdin(input.is_some());
        let streams = streams.max_stdin_buf_size(BUFFER_BYTES).max_stdout_buf_size(BUFFER_BYTES);
        let unwritable = |error| Trouble::Lasting(Fault::file("write in", &std::env::temp_dir())(error));
        let mut printed = tempfile::tempfile().map_err(unwritable)?;
        let mut sink = tokio::fs::File::from_std(printed.try_clone().map_err(unwritable)?);
        let exchange = async {
            let command = ["examroom", "pod"].iter().chain(words).copied();
            let mut process = match self.pods.exec(pod, Vec::from_iter(command), &streams).await {
                // It has just ended.
                Err(kube::Error::Api(status)) if [400, 404].contains(&status.code) => {
                    Err(Trouble::Passing(printable(&status.message).into()))
                }
                other => other.map_err(Trouble::from),
            }?;
            let (mut stdin, status) = (process.stdin(), process.take_status());
            let (Some(mut stdout), Some(stderr), Some(status)) = (process.stdout(), process.stderr(), status)
            else {
                return Err(Trouble::Passing("the command has no streams".into()));
            };
            let send = async {
                if let Some((input, stdin)) = input.zip(stdin.as_mut()) {
                    let _ = tokio::io::copy(&mut tokio::fs::File::from_std(input), stdin).await;
                }
                std::future::pending().await
            };
            let (mut complaint, mut stderr) = (Vec::new(), stderr.take(MAX_COMPLAINT_BYTES));
            let hear = async {
                tokio::join!(
                    tokio::io::copy(&mut stdout, &mut sink),
                    stderr.read_to_end(&mut complaint),
                    status
                )
            };
            let (copied, _, status) = tokio::select! { heard = hear => heard, never = send => never };
            copied.map_err(unwritable)?;
            match status.map(|status| (status.status, status.message)) {
                Some((Some(status), _)) if status == "Success" => Ok(()),
                other => {
                    let why = other.and_then(|(_, message)| message).unwrap_or("the connection broke".into());
                    Err(Trouble::Passing(
                        printable(&format!("{why} {}", String::from_utf8_lossy(&complaint))).into(),
                    ))
                }
            }
        };
        let interrupted = async {
            while words == ["release"] || !interrupt::requested() {
                tokio::time::sleep(TICK).await;
            }
            Err(Fault::new(FaultKind::Interrupted, "interrupted").into())
        };
        self.call(time, async {
            tokio::select! { done = exchange => done, stopped = interrupted => stopped }
        })?;
        printed.rewind().map_err(unwritable).map(|()| printed)
    }

    fn call<T>(&self, time: Duration, call: impl Future<Output = Result<T, Trouble>>) -> Result<T, Trouble> {
        let called = self.runtime.block_on(async { tokio::time::timeout(time, call).await });
        called.unwrap_or(Err(Trouble::Passing("it did not answer".into())))
    }
}

impl Trouble {
    pub(crate) fn of_refusal(why: String) -> Self {
        match why.contains("quota") {
            true => Self::Quota(why),
            false => {
                Self::Lasting(Fault::host(format_args!("the cluster refuses: {why}; see docs/kubernetes.md")))
            }
        }
    }
}

impl From<kube::Error> for Trouble {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if [400, 401, 403, 404, 422].contains(&status.code) => {
                Self::of_refusal(printable(&status.message).into())
            }
            other => Self::Passing(explain(&other)),
        }
    }
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        Self::Lasting(fault)
    }
}

fn forgive<T>(called: Result<T, kube::Error>, code: u16) -> Result<(), Trouble> {
    match called {
        Err(kube::Error::Api(status)) if status.code == code => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

/// Its deepest cause.
fn explain(error: &dyn std::error::Error) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    printable(&deepest.to_string()).into()
}
