//! Has a Kubernetes cluster perform trials. See `docs/kubernetes.md`.
//!
//! Each half of a trial is a `job`, whose `worker` waits for a `parcel` and holds the record until that is fetched.
//! A `visit` follows one job through the `api`. Its ticket beside the run's folder lets a later process go on.

#![forbid(unsafe_code)]

mod api;
mod job;
mod parcel;
mod visit;
pub mod worker;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use examroom_grader::Fault;
use examroom_runner::{Executor, Folders, Half, Order, Performed, Recipe, RunFolder, SealKey};

use self::api::Api;
pub use self::job::Settings;
use self::parcel::Errand;
use self::visit::{Presence, Visit};

/// How often a pod may be lost before its agent starts.
const MAX_LOSSES: usize = 10;

/// A namespace of a cluster.
pub struct Cluster {
    api: Api,
    settings: Settings,
    key: SealKey,
    presence: Mutex<Presence>,
    note: fn(&str),
}

impl Cluster {
    /// Finds it as `kubectl` would, and checks that it answers.
    pub fn connect(settings: Settings, note: fn(&str)) -> Result<Self, Fault> {
        settings.check()?;
        let (api, key) = (Api::connect(settings.namespace.as_deref())?, SealKey::open(&Folders::find()?)?);
        Ok(Self { api, settings, key, presence: Mutex::default(), note })
    }

    /// Runs `examroom selftest` in a pod. Returns what it printed on both streams, and its status.
    pub fn selftest(&self, recipe: Recipe) -> Result<worker::Printed, Fault> {
        examroom_sandbox::interrupt::watch().map_err(Fault::host)?;
        let scratch = tempfile::tempdir().map_err(Fault::host)?;
        let folder = RunFolder::at(scratch.path().join("selftest"));
        let mut printed = None;
        let mut read = |incoming: &Path| {
            examroom_suite::given::read_json(&incoming.join(worker::PRINTED)).map(|it| printed = Some(it))
        };
        let errand = Errand::Selftest(recipe);
        let performed = Visit::new(self, &errand, &folder)?.follow(&mut read);
        self.tidy(&folder);
        match (performed?, printed) {
            (_, Some(printed)) => Ok(printed),
            (Performed::Lost(why), None) => Err(Fault::host(why)),
            (Performed::Done, None) => Err(Fault::host("the pod said nothing")),
        }
    }
}

impl Executor for Cluster {
    fn perform(&self, order: &Order, folder: &RunFolder) -> Result<Performed, Fault> {
        if order.half == Half::Generate
            && order.recipe.words.iter().any(|word| word == "--billing-mode=subscription")
        {
            return Err(Fault::input(
                "a subscription's login stays on this machine; leave out --executor, or use a key",
            ));
        }
        let (errand, mut losses) = (Errand::Trial(order.clone()), 0);
        loop {
            let mut keep =
                |incoming: &Path| folder.take_over(incoming, &parcel::mirror().to_string_lossy(), &self.key);
            match Visit::new(self, &errand, folder)?.follow(&mut keep)? {
                Performed::Lost(why) if order.half == Half::Grade || has_begun(folder) => {
                    return Ok(Performed::Lost(why));
                }
                Performed::Lost(why) if losses == MAX_LOSSES => return Err(Fault::host(why)),
                Performed::Lost(why) => (self.note)(&format!("starting another pod, after: {why}")),
                Performed::Done => return Ok(Performed::Done),
            }
            losses += 1;
        }
    }

    fn tidy(&self, folder: &RunFolder) {
        if let Ok(Some(ticket)) = visit::Ticket::read(folder) {
            // It may have been fetched just before the kill.
            if !folder.result_path().exists() || folder.seal(&self.key).is_ok() {
                let _ = ticket.cancel(&self.api, folder);
            }
        }
    }
}

/// The file that says which pod an agent was started in. From then on the attempt counts as paid for.
fn placement(folder: &RunFolder) -> PathBuf {
    folder.path().join("pod.json")
}

fn has_begun(folder: &RunFolder) -> bool {
    fs::exists(placement(folder)).unwrap_or(true)
}
