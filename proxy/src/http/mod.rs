//! HTTP between a room and its origins.
//!
//! `http1` and `http2` talk to the room. The rest works on one request, whatever carried it, in this order:
//!
//! | Module | Step |
//! |---|---|
//! | `target` | Parses it once. |
//! | `exchange` | Judges it. |
//! | `forward`, `registry`, `model` | Get the reply from the origin or the store, as the kind of rule has it. |
//! | `outgoing` | Builds and sends the origin's request, with what `headers` and `registry` let pass. |
//! | `source`, `screen`, `body` | Read the reply, take secrets out of it, count it and pass it on. |
//! | `sieve` | Holds it back until it is scanned, if the room has an answer to be kept from. |
//! | `answer` | Says why, if any step halts. |

mod answer;
mod body;
mod census;
mod exchange;
mod forward;
mod hasher;
mod headers;
mod http1;
mod http2;
mod model;
mod outgoing;
mod registry;
mod screen;
mod sieve;
mod source;
mod target;
mod upload;

use std::task::Poll;

pub(crate) use http1::serve as serve_http1;
pub(crate) use http2::serve as serve_http2;
pub use model::{Call, CallError, Caller};
pub(crate) use registry::Ledger;
pub(crate) use target::mismatch;
pub(crate) use upload::Upload;

/// The most bytes in the head of a request or a response.
pub(crate) const MAX_HEAD: usize = 64 * 1024;
/// The most bytes of a body that wait in one of hyper's buffers.
pub(crate) const MAX_BUFFER: usize = 128 * 1024;
/// Requests that one HTTP/2 connection carries at a time.
const MAX_STREAMS: u32 = 100;

type Polled = Poll<Option<Result<hyper::body::Frame<bytes::Bytes>, crate::failure::Halt>>>;
