//! What finished runs come to, for people and for other machines. See `docs/reports.md`.
//!
//! A [`Board`] reads the trials, and each format draws it. Nothing here calls a model or starts a room.

#![forbid(unsafe_code)]

mod archive;
pub mod attempt;
mod board;
mod chart;
mod page;
mod sheet;

pub use archive::{Imported, export_zip, import_zip};
pub use board::Board;
