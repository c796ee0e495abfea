//! The folder of a proxy that runs alone: its audit log, and a seal when it stops.

use std::fs;
use std::path::Path;

use examroom_grader::Fault;
use examroom_policies::Policy;
use examroom_proxy::AuditLog;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::inputs::PolicyRecord;
use super::{Recorder, SealKey, seal};
use crate::Folders;

/// The record of one proxy, from its start to its stop.
pub struct ProxyRecord {
    recorder: Recorder,
    key: SealKey,
    started_at: Timestamp,
    /// Each policy that a client has had.
    policies: Vec<Value>,
}

impl ProxyRecord {
    /// Begins it in `out`, which must be new or empty, or else in the state folder.
    pub fn create(out: Option<&Path>, folders: &Folders) -> Result<Self, Fault> {
        let key = SealKey::open(folders)?;
        let recorder = Recorder::create(&out.map_or_else(|| folders.new_run(), Path::to_owned), folders)?;
        for unused in ["agent", "verifier", "artifacts"] {
            let _ = fs::remove_dir(recorder.path(unused));
        }
        folders.set_latest(recorder.folder.path())?;
        Ok(Self { recorder, key, started_at: Timestamp::now(), policies: Vec::new() })
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        self.recorder.folder.path()
    }

    /// Its log.
    pub fn audit(&self) -> AuditLog {
        self.recorder.audit.clone()
    }

    /// Notes that `client` has this policy from now on.
    pub fn add_policy(&mut self, client: &str, policy: &Policy) {
        let mut record = PolicyRecord::default();
        record.add(policy);
        self.policies.push(json!({ "client": client, "since": Timestamp::now(), "policy": record }));
    }

    /// Seals it, once the proxy has stopped. It is an error if the log lost a record.
    pub fn finish(self) -> Result<(), Fault> {
        let head = self.recorder.audit.finish().map_err(Fault::host)?;
        let claims = json!({
            "examroom": env!("CARGO_PKG_VERSION"),
            "run": { "started_at": self.started_at, "finished_at": Timestamp::now() },
            "clients": self.policies,
        });
        seal::write(self.path(), &self.key, claims, Some(head))
    }
}
