//! What a run leaves on disk.

mod find;
mod folder;
mod inputs;
pub(crate) mod live;
mod reports;
mod result;
mod seal;
mod service;
mod spending;
mod steps;
mod trajectory;
mod transfer;

pub use folder::RunFolder;
pub(crate) use folder::{CHANGED_PATHS, Handin, Recorder};
pub(crate) use reports::write_verdict;
pub(crate) use result::{AgentConfig, Span};
pub use result::{Outcome, RunResult};
pub(crate) use seal::sha256;
pub use seal::{Bulk, PublicKey, SealKey, Verification};
pub use service::ProxyRecord;
pub use spending::Times;
pub(crate) use trajectory::{TRAJECTORY, trajectory};
pub use transfer::SecretSearch;
