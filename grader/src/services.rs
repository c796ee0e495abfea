//! What trusted grading code can ask of the world, outside any room.

use crate::{Council, Fault};

/// Downloads through a proxy, under the same policy, store and audit log as a room.
pub trait Downloader: Sync {
    /// The URLs of the policy's registries of one kind, such as `maven`.
    fn registries(&self, kind: &str) -> Vec<String>;

    /// A file of at most 64 MiB. The inner error says why it is not to be had; a fault may pass.
    fn get(&self, url: &str) -> Result<Result<Vec<u8>, String>, Fault>;

    /// Sends JSON once, and waits up to 10 minutes for such a file. The inner error says why none came.
    fn post(&self, url: &str, json: Vec<u8>) -> Result<Result<Vec<u8>, String>, Fault>;
}

/// What the operator wants measured beside the reward. None of it may change the reward.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// Whether to measure the judge's other scores.
    pub scores: bool,
    /// Who is to give an opinion of the patch.
    pub council: Option<&'a dyn Council>,
}
