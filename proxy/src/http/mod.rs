//! HTTP between a room and its origins.
//!
//! `server` speaks HTTP/1 to the room. The rest works on one request, whatever carried it: `target`
//! parses it once, `exchange` judges and forwards it, `headers` and `registry` decide what passes,
//! `body` streams the reply, and `entry` sees that it is logged however it ends.

mod body;
mod entry;
mod exchange;
mod headers;
mod registry;
mod server;
mod target;

pub(crate) use body::Upload;
pub(crate) use entry::{Failure, Fault};
pub(crate) use server::serve;
pub(crate) use target::mismatch;

/// The most bytes in the head of a request or a response.
pub(crate) const MAX_HEAD: usize = 64 * 1024;
