//! End-to-end tests of the real binary. `tests/run` installs the programs that they need.

// Clippy's exemption for tests does not reach their helpers.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod kit;

mod demo;
