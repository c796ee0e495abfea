//! Tests of the public interface, on real files and against real git. They pass as root and as any user.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test helpers fail by panicking")]

mod apply;
mod copy;
mod freeze;
mod hostile;
mod overlay;
mod parse;
mod properties;
mod support;
mod tree;
