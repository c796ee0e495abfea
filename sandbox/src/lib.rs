//! Start a room, run commands in it, stop it, freeze its workspace.
//!
//! A [`Site`] holds a room's folders on the host. A [`RoomSpec`] says what the room sees. A back end
//! turns the two into a [`Room`], and stopping that yields the [`Stopped`] value that
//! [`Workspace::freeze`] demands.

pub mod container;
mod error;
mod event;
mod identity;
mod image;
pub mod interrupt;
pub mod native;
mod paths;
pub mod pod;
mod room;
#[doc(hidden)]
pub mod selftest;
mod site;
mod spec;
#[allow(unsafe_code)]
mod sys;
mod waiver;
pub mod workspace;

pub use error::Error;
pub use event::{Event, FileAccess, Observer, Process};
pub use examroom_trees as trees;
pub use image::{ImageFiles, ImageRoot, RootChanges, Seed};
pub use room::{
    Command, Ending, Input, Limit, Live, Output, Protection, Protections, Room, Stopped, Stream, Usage,
};
pub use site::{Shelf, Site};
pub use spec::{HOME, Layers, Mount, RoomSpec, SYSTEM_FOLDERS, SYSTEM_PATH};
pub use waiver::Waiver;
pub use workspace::Workspace;
