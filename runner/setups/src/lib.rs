//! What an agent may be lent besides its model.
//!
//! A [`Setup`] gives it an [`Aid`], which runs outside the room and counts its own use. The native agent
//! calls an aid as a tool, and any other agent through the [`Desk`]. A [`Treatment`] gives it a helper
//! tool and skills.

#![forbid(unsafe_code)]

mod aid;
mod check;
mod desk;
mod fifo;
mod lsp;
mod setup;
mod treatment;

pub use aid::{Aid, AidTool};
pub use check::{CheckAttempt, CheckKind, SelfCheck, SelfCheckRecord};
pub use desk::Desk;
pub use lsp::{Files, Language, LanguageServer, ServerRecord, Wiring};
pub use setup::{Setup, SetupRecord};
pub use treatment::{Helper, Preparation, Treatment, TreatmentRecord};
