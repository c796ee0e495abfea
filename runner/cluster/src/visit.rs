//! One job, from its ticket to its record.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::{MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_runner::{Performed, RunFolder};
use examroom_sandbox::trees::remove_tree;
use examroom_suite::{check_all_done, given};
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::{Api, Trouble};
use crate::job::HARNESS;
use crate::parcel::{self, Errand};
use crate::worker::Status;
use crate::{Cluster, placement};

const VERSION: u32 = 1;
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(5)];
/// How long the cluster may fail to answer. It gives up a dead node's pods sooner.
const PATIENCE: Duration = Duration::from_secs(600);
/// How long a pod that has ended may still count against a quota.
const QUOTA_LAG: Duration = Duration::from_secs(30);
const STUCK: [&str; 5] = [
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];

/// Names a run's job. It is on disk before the job is made, and until that is deleted.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    version: u32,
    namespace: String,
    job: String,
    purpose: String,
}

/// This process's pods. While it has any, a quota only makes the others wait.
#[derive(Default)]
pub(crate) struct Presence {
    pods: usize,
    last_end: Option<Instant>,
}

pub(crate) struct Visit<'a> {
    cluster: &'a Cluster,
    errand: &'a Errand,
    folder: &'a RunFolder,
    ticket: Ticket,
    is_new: bool,
    has_pod: bool,
    has_noted: bool,
    was_refused: bool,
}

/// Takes a record that has come back.
type Keep<'a> = &'a mut dyn FnMut(&Path) -> Result<(), Fault>;

impl Ticket {
    pub(crate) fn read(folder: &RunFolder) -> Result<Option<Self>, Fault> {
        folder.job_path().exists().then(|| given::read_json(&folder.job_path())).transpose()
    }

    fn issue(api: &Api, purpose: &str, folder: &RunFolder) -> Result<Self, Fault> {
        let job = format!("examroom-{purpose}-{:.20}", uuid::Uuid::new_v4().simple().to_string());
        let ticket =
            Self { version: VERSION, namespace: api.namespace.clone(), job, purpose: purpose.into() };
        given::replace_json(&folder.job_path(), &ticket).map(|()| ticket)
    }

    /// Whatever its pod holds is given up.
    pub(crate) fn cancel(&self, api: &Api, folder: &RunFolder) -> Result<(), Trouble> {
        if let Some(pod) = api.pod_of(&self.job)?.filter(is_running) {
            // The pod may end before the command does.
            let _ = api.ask(&pod.metadata.name.unwrap_or_default(), &["release"], None);
        }
        api.delete(&self.job)?;
        // A coordinator that was killed as it fetched the record has left half of it.
        let _ = remove_tree(&incoming(folder));
        Ok(fs::remove_file(folder.job_path()).map_err(Fault::file("remove", &folder.job_path()))?)
    }
}

impl<'a> Visit<'a> {
    /// Goes on with the job that the folder has for this errand, if it has one.
    pub(crate) fn new(
        cluster: &'a Cluster,
        errand: &'a Errand,
        folder: &'a RunFolder,
    ) -> Result<Self, Fault> {
        let (api, purpose) = (&cluster.api, errand.purpose());
        let (ticket, is_new) = match Ticket::read(folder)? {
            Some(Ticket { namespace, .. }) if namespace != api.namespace => {
                let why = format_args!("its job is in the namespace {namespace}; pass that as --namespace");
                return Err(given::bad(folder.path(), why));
            }
            Some(ticket) if ticket.purpose == purpose => (ticket, false),
            earlier => {
                earlier
                    .iter()
                    .try_for_each(|it| it.cancel(api, folder))
                    .map_err(|trouble| api.fault(trouble))?;
                (Ticket::issue(api, purpose, folder)?, true)
            }
        };
        Ok(Self {
            cluster,
            errand,
            folder,
            ticket,
            is_new,
            has_pod: false,
            has_noted: false,
            was_refused: false,
        })
    }

    /// After a fault, a job that may have been paid for is left for a later run.
    pub(crate) fn follow(mut self, keep: Keep) -> Result<Performed, Fault> {
        let (api, mut pause, mut last_answer) = (&self.cluster.api, PAUSES[0], Instant::now());
        let performed = loop {
            let trouble = match check_all_done().map_err(Trouble::from).and_then(|()| self.advance(keep)) {
                Ok(Some(performed)) => break Ok(performed),
                Ok(None) => None,
                Err(Trouble::Quota(_)) if self.may_come_free() => self.start_over().err(),
                Err(trouble) => Some(trouble),
            };
            match trouble {
                None => last_answer = Instant::now(),
                Some(Trouble::Passing(_)) if last_answer.elapsed() < PATIENCE => {}
                Some(trouble) if self.errand.purpose() == "agent" && crate::has_begun(self.folder) => {
                    let (fault, Ticket { namespace, job, .. }) = (api.fault(trouble), &self.ticket);
                    (self.cluster.note)(&format!(
                        "{job} goes on, for a later run; or: kubectl -n {namespace} delete job {job}"
                    ));
                    return Err(fault);
                }
                Some(trouble) => break Err(api.fault(trouble)),
            }
            thread::sleep(pause);
            pause = pause.mul_f32(1.1).min(PAUSES[1]);
        };
        let cancelled = self.ticket.cancel(api, self.folder);
        match performed {
            // With its ticket left, the same job would be followed again.
            Ok(Performed::Lost(why)) => cancelled.map(|()| Performed::Lost(why)).map_err(|it| api.fault(it)),
            other => other,
        }
    }

    /// `None` while there is more to wait for.
    fn advance(&mut self, keep: Keep) -> Result<Option<Performed>, Trouble> {
        let Cluster { api, settings, .. } = self.cluster;
        let (name, purpose) = (self.ticket.job.clone(), self.errand.purpose());
        let lost = |why: &str| {
            Ok(Some(Performed::Lost(printable(&format!("the pod of {name} was lost: {why}")).into())))
        };
        if self.is_new {
            let secrets = if purpose == "grader" { &settings.grader_secrets } else { &settings.secrets };
            api.create(&settings.job(&name, purpose, secrets)?)?;
            self.is_new = false;
        }
        let Some(pod) = api.pod_of(&name)? else {
            let has_ended = |job: k8s_openapi::api::batch::v1::Job| {
                job.status.is_some_and(|status| status.failed.or(status.succeeded).is_some())
            };
            return match api.job(&name)?.is_none_or(has_ended) {
                true => lost("it was deleted"),
                false => api.refusal_of(&name)?.map_or(Ok(None), |why| Err(Trouble::of_refusal(why))),
            };
        };
        if !std::mem::replace(&mut self.has_pod, true) {
            self.presence().pods += 1;
        }
        if let Some(why) = self.ending(&pod)? {
            return lost(&why);
        }
        if !is_running(&pod) {
            return Ok(None);
        }
        let name = pod.metadata.name.as_deref().unwrap_or_default();
        loop {
            let said = match api.ask(name, &["status"], None) {
                Err(Trouble::Passing(_)) if is_evicted(&pod) => return lost("its node is gone"),
                other => other?,
            };
            match serde_json::from_reader(BufReader::new(said))
                .map_err(|it| Trouble::Passing(it.to_string()))?
            {
                Status::Waiting => self.deliver(name, &pod)?,
                Status::Working => return Ok(None),
                Status::Done => return self.collect(name, keep).map(|()| Some(Performed::Done)),
                Status::Refused { kind, why, has_begun } => {
                    if !has_begun {
                        let _ = fs::remove_file(placement(self.folder));
                    }
                    self.ticket.cancel(api, self.folder)?;
                    return Err(Fault::new(kind, format_args!("in the pod {name}: {why}")).into());
                }
            }
        }
    }

    fn deliver(&self, name: &str, pod: &Pod) -> Result<(), Trouble> {
        let parcel = self.errand.pack(self.folder)?;
        let bytes = parcel.metadata().map_err(Fault::host)?.len().to_string();
        if self.errand.purpose() == "agent" {
            let harness = statuses(pod).find(|status| status.name == HARNESS);
            let about = json!({
                "version": VERSION,
                "namespace": self.ticket.namespace,
                "pod": name,
                "node": pod.spec.as_ref().map(|spec| &spec.node_name),
                "image": harness.map(|status| &status.image_id),
            });
            given::replace_json(&placement(self.folder), &about)?;
        }
        self.cluster.api.ask(name, &["deliver", &bytes], Some(parcel)).map(drop)
    }

    fn collect(&self, pod: &str, keep: Keep) -> Result<(), Trouble> {
        let tar: File = self.cluster.api.ask(pod, &["collect"], None)?;
        let incoming = incoming(self.folder);
        remove_tree(&incoming).map_err(Fault::from)?;
        let kept = parcel::unpack(BufReader::new(tar), &incoming, false).and_then(|()| keep(&incoming));
        let _ = remove_tree(&incoming);
        Ok(kept?)
    }

    /// Why the pod is over, if it is. It is an error if no pod could start.
    fn ending(&mut self, pod: &Pod) -> Result<Option<String>, Fault> {
        let text = |parts: [&Option<String>; 2]| {
            Vec::from_iter(parts.into_iter().flatten().map(|it| it.trim())).join(": ")
        };
        let unfit = |why: String| Fault::host(format_args!("a pod cannot start: {}", printable(&why)));
        for state in statuses(pod).filter_map(|status| status.state.as_ref()) {
            if let Some(it) =
                state.waiting.as_ref().filter(|it| it.reason.as_deref().is_some_and(|it| STUCK.contains(&it)))
            {
                return Err(unfit(text([&it.reason, &it.message])));
            }
            if let Some(it) =
                state.terminated.as_ref().filter(|it| it.reason.as_deref() == Some("StartError"))
            {
                return Err(unfit(format!(
                    "{}; --pod-image needs examroom on its PATH",
                    text([&it.reason, &it.message])
                )));
            }
        }
        let wardens = statuses(pod)
            .filter(|it| it.name != HARNESS)
            .filter_map(|it| it.state.as_ref()?.terminated.as_ref());
        if let Some(warden) = wardens.into_iter().find(|warden| warden.exit_code == 1) {
            return Err(unfit(text([&warden.reason, &warden.message])));
        }
        let Some(status) = &pod.status else { return Ok(None) };
        let unplaced =
            status.conditions.iter().flatten().find(|it| it.reason.as_deref() == Some("Unschedulable"));
        if let Some(why) = unplaced
            .and_then(|it| it.message.as_ref())
            .filter(|_| !std::mem::replace(&mut self.has_noted, true))
        {
            (self.cluster.note)(&format!("{} waits for a node: {why}", self.ticket.job));
        }

        let ended = statuses(pod)
            .filter(|it| it.name == HARNESS)
            .find_map(|it| it.state.as_ref()?.terminated.as_ref());
        Ok(match (ended, status.phase.as_deref()) {
            (Some(it), _) => Some(text([&it.reason, &it.message])),
            (_, Some("Failed" | "Succeeded")) => Some(text([&status.reason, &status.message])),
            _ => (is_evicted(pod) && !is_running(pod)).then(|| "its node is gone".into()),
        })
    }

    /// A first refusal can come before the pod that fills the quota has been seen.
    fn may_come_free(&self) -> bool {
        let presence = self.presence();
        !self.was_refused
            || presence.pods > 0
            || presence.last_end.is_some_and(|end| end.elapsed() < QUOTA_LAG)
    }

    /// The job's own retries would come ever more slowly.
    fn start_over(&mut self) -> Result<(), Trouble> {
        let api = &self.cluster.api;
        self.ticket.cancel(api, self.folder)?;
        (self.ticket, self.is_new) = (Ticket::issue(api, self.errand.purpose(), self.folder)?, true);
        self.was_refused = true;
        thread::sleep(PAUSES[1]);
        Ok(())
    }

    fn presence(&self) -> MutexGuard<'a, Presence> {
        self.cluster.presence.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        if self.has_pod {
            let mut presence = self.presence();
            (presence.pods, presence.last_end) = (presence.pods - 1, Some(Instant::now()));
        }
    }
}

/// Where a record is unpacked, before it is moved in.
fn incoming(folder: &RunFolder) -> PathBuf {
    folder.path().with_added_extension("incoming")
}

fn statuses(pod: &Pod) -> impl Iterator<Item = &k8s_openapi::api::core::v1::ContainerStatus> {
    pod.status.iter().flat_map(|status| &status.container_statuses).flatten()
}

fn is_evicted(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.reason.as_deref() == Some("DeletionByTaintManager"))
}

fn is_running(pod: &Pod) -> bool {
    statuses(pod)
        .any(|it| it.name == HARNESS && it.state.as_ref().is_some_and(|state| state.running.is_some()))
}
