//! Manifests that say how to install and start an agent's command-line program.
//!
//! A [`Catalog`] finds a [`Manifest`], which turns a [`Situation`] into a [`Launch`]. Nothing here starts a
//! program.

#![forbid(unsafe_code)]

mod catalog;
mod check;
mod install;
mod launch;
mod manifest;
mod mcp;
mod subscription;
mod template;

pub use catalog::Catalog;
pub use install::{Install, PREFIX};
pub use launch::{Launch, Situation};
pub use manifest::Manifest;
pub use subscription::{Login, Step, Subscription};

/// What is wrong with a manifest or with its use, and the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
