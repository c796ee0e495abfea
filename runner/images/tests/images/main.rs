//! Tests of layers, archives and the images' folder. Pulls are tested end to end.

// Clippy's exemption for tests does not reach their helpers.
#![allow(clippy::panic, clippy::unwrap_used)]

mod archives;
mod keeping;
mod packing;
mod support;
mod unpacking;
