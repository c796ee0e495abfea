//! The files and the API of Konveyor's analyser, of Kai, and of Kai Evaluator.

pub(crate) mod analysis;
pub(crate) mod config;
mod exchanges;
pub(crate) mod log;
mod reply;
mod requests;
pub(crate) mod server;
pub(crate) mod trace;
