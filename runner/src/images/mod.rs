//! Rooms on images: where an image comes from, what examroom adds to it, and what a room changed in it.

mod changes;
mod compose;
mod edits;
mod engine;
mod handover;
mod machine;
mod source;
mod suspects;
mod user;
mod workshop;

use examroom_grader::{Fault, FaultKind};

pub(crate) use self::changes::{Changes, Laid};
pub(crate) use self::compose::Neighbour;
pub(crate) use self::engine::{EngineImages, OciLayers};
pub(crate) use self::machine::{Machine, Tenancy, layers};
pub(crate) use self::source::Source;
pub use self::suspects::Untrusted;

fn fault(error: impl std::fmt::Display) -> Fault {
    match examroom_sandbox::interrupt::requested() {
        true => Fault::new(FaultKind::Interrupted, "interrupted"),
        false => Fault::new(FaultKind::Image, error),
    }
}
