//! Copy, compare, patch and remove file trees that may be hostile.
//!
//! The path that names a tree is the caller's, and is resolved as usual. Everything under it is reached
//! through directory handles, one name at a time, so no link is followed. Nothing here runs git, opens a
//! special file or recurses. `docs/freezing.md` states the formats and limits.

#![forbid(unsafe_code)]

mod commit;
mod copy;
mod cursor;
mod error;
mod freeze;
mod limits;
mod meta;
mod names;
mod overlay;
mod patch;
mod remove;
mod repositories;
mod tree;
mod visit;

pub use commit::commit_tree;
pub use copy::{CopyOptions, Snapshot, copy_tree};
pub use error::Error;
pub use freeze::{FreezeOptions, Frozen, LeftOut, Tracked, WhyLeftOut, freeze, freeze_trees};
pub use limits::{FreezeLimits, Limit};
pub use meta::{Kind, Owner};
pub use names::shown;
pub use overlay::{Marks, Overlay};
pub use patch::{ChangeKind, Patch};
pub use remove::{remove_small_tree, remove_tree};
pub use repositories::{Disarmed, Repositories};
pub use tree::{Entry, Tree};
pub use visit::Visited;
