//! Start a room, run commands in it, stop it, freeze its workspace.
//!
//! A [`Site`] holds a room's folders on the host. A [`RoomSpec`] says what the room sees. A back end
//! turns the two into a [`Room`], and stopping that yields the [`Stopped`] value that
//! [`Workspace::freeze`] demands.

mod error;
mod identity;
pub mod interrupt;
pub mod native;
mod room;
mod site;
mod spec;
#[allow(unsafe_code)]
mod sys;
mod workspace;

pub use error::Error;
pub use examroom_trees as trees;
pub use room::{Command, Ending, Input, Limit, Output, Protection, Protections, Room, Stopped, Stream};
pub use site::Site;
pub use spec::{HOME, Mount, RoomSpec, SYSTEM_FOLDERS, SYSTEM_PATH};
pub use workspace::Workspace;
