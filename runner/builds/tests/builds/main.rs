//! Builds with a real image cache, and a workshop that only records its commands.

// Clippy's exemption for tests does not reach their helpers.
#![allow(clippy::unwrap_used)]

mod archives;
mod bench;
mod caching;
mod copying;
mod hostile;
mod instructions;
mod refusals;
