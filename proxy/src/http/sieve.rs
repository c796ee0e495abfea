//! Holding a reply back until all of it has been scanned for the answer.

use std::future::poll_fn;
use std::io::{self, Read, Seek, Write};

use examroom_leaks::{Coding, Finding, Unread};
use hyper::body::Frame;
use hyper::header::{self, HeaderMap};
use hyper::http::response::Parts;
use hyper::{Method, StatusCode};
use sha2::{Digest, Sha256};
use tempfile::SpooledTempFile;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::body::Content;
use super::exchange::{Allowed, Fetched};
use super::source::Source;
use super::{headers, screen};
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::leak::{Guard, MAX_HELD, uninspectable};
use crate::room::Room;

const CHUNK: u64 = 256 * 1024;
/// Scans that run at one time, in the whole process. This bounds their memory.
static SCANS: Semaphore = Semaphore::const_new(4);
/// How the paths end at which model APIs run a model, and the types of their replies.
const INFERENCE_PATHS: [&str; 9] = [
    "/chat/completions",
    "/converse",
    "/converse-stream",
    "/invoke",
    "/invoke-with-response-stream",
    "/responses",
    "/v1/messages",
    ":generateContent",
    ":streamGenerateContent",
];
const INFERENCE_TYPES: [&[u8]; 3] = [b"application/json", b"application/vnd.amazon.eventstream", EVENTS];
const EVENTS: &[u8] = b"text/event-stream";

/// Refuses a request whose reply could not be scanned, and makes any other ask for the whole object.
pub(super) fn prepare(
    guard: &Guard,
    allowed: &Allowed,
    entry: &mut Entry,
    request: &mut HeaderMap,
) -> Result<(), Halt> {
    screen::prepare(request);
    match allowed.is_websocket() {
        true => Ok(guard.pass_unread(&allowed.grant, entry, "it is a WebSocket")?),
        false => Ok(guard.check_open(&allowed.grant)?),
    }
}

/// The same reply, if it is free of the answer, whether it came from the origin or the store.
pub(super) async fn sift(
    room: &Room,
    guard: &Guard,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    (mut head, fetched): (Parts, Fetched),
) -> Result<(Parts, Fetched), Halt> {
    head.headers.remove(header::ACCEPT_RANGES);
    let mut content = match fetched {
        Fetched::Content(content) if content.left() != Some(0) => content,
        other => return Ok((head, other)),
    };
    // An honest model may write the answer, so its reply is not even watched.
    if !guard.refuses_all_unread && is_inference(allowed, &head) {
        entry.record.detail = Some("not scanned: it is a model's reply".into());
        entry.unseen("content");
        return Ok((head, Fetched::Content(content)));
    }
    let coding = match coding(guard, &head, &content) {
        Ok(coding) => coding,
        Err(why) => {
            guard.pass_unread(&allowed.grant, entry, why)?;
            entry.unseen("content");
            return Ok((head, Fetched::Content(content)));
        }
    };
    let (held, sha256) = hold(room, guard, allowed, &mut content).await?;
    let (held, finding) = scan(guard, held, sha256, coding).await.map_err(unheld)?;
    match finding {
        Finding::Hit(hit) => return Err(guard.withhold(&allowed.grant, entry, &hit, sha256).into()),
        // Guesses that were sent together must not all get their answers.
        Finding::Clean => guard.check_open(&allowed.grant)?,
        // Many packages have such members, for their own tests.
        Finding::Unread(why @ (Unread::Format(_) | Unread::TooLarge))
            if entry.record.package.is_some() && !guard.refuses_all_unread =>
        {
            guard.check_open(&allowed.grant)?;
            entry.record.detail = Some(format!("not all of it was scanned: {why}"));
            entry.unseen("content");
        }
        Finding::Unread(why) => {
            guard.pass_unread(&allowed.grant, entry, why)?;
            entry.unseen("content");
        }
    }
    entry.record.add_masked(content.screen.map_or(0, |screen| screen.found()));
    content.source.finish(room, &sha256);
    let source = Source::Held(Box::new(held));
    Ok((head, Fetched::Content(Content { source, screen: None, tap: None, has_body: true })))
}

/// Whether it is the reply of a model that an allow rule reaches, in place of the gateway.
fn is_inference(Allowed { target, .. }: &Allowed, head: &Parts) -> bool {
    target.method == Method::POST
        && INFERENCE_PATHS.iter().any(|ending| target.path.as_str().ends_with(ending))
        && INFERENCE_TYPES.iter().any(|kind| has_type(head, kind))
}

fn has_type(head: &Parts, kind: &[u8]) -> bool {
    head.headers.get(header::CONTENT_TYPE).is_some_and(|given| given.as_bytes().starts_with(kind))
}

/// The error says why the reply cannot be scanned first.
fn coding(guard: &Guard, head: &Parts, content: &Content) -> Result<Coding, &'static str> {
    // Events can be held until their stream ends, which is slow but better than a refusal.
    if headers::is_grpc(&head.headers) || (guard.passes_unread && has_type(head, EVENTS)) {
        return Err("it is a stream");
    }
    if head.status == StatusCode::PARTIAL_CONTENT {
        return Err("it is a part of a file");
    }
    if content.left().is_some_and(|bytes| bytes > MAX_HELD as u64) {
        return Err("it is larger than 4 GiB");
    }
    let codings = headers::items(&head.headers, header::CONTENT_ENCODING).map(<[u8]>::to_ascii_lowercase);
    let mut codings = codings.filter(|coding| !matches!(&coding[..], b"" | b"identity"));
    let is_evident = |coding: Vec<u8>| matches!(&coding[..], b"gzip" | b"x-gzip" | b"zstd");
    let outermost = codings.next_back();
    match (outermost, codings.all(is_evident)) {
        (Some(coding), true) if coding == b"br" => Ok(Coding::Brotli),
        (Some(coding), true) if coding == b"deflate" => Ok(Coding::Deflate),
        (coding, true) if coding.clone().is_none_or(is_evident) => Ok(Coding::Evident),
        _ => Err("its content coding is unknown"),
    }
}

/// Reads all of `content`, and returns it with its SHA-256.
async fn hold(
    room: &Room,
    guard: &Guard,
    allowed: &Allowed<'_>,
    content: &mut Content,
) -> Result<(Held, [u8; 32]), Halt> {
    let (mut held, mut hash) = (Held { spool: guard.scanner.spool(), left: 0, space: None }, Sha256::new());
    while content.left() != Some(0) {
        allowed.account.expect(held.left.saturating_add(content.left().unwrap_or(0)))?;
        let next = tokio::time::timeout(room.origin_timeout, poll_fn(|cx| content.poll_frame(cx))).await;
        let next = next.map_err(|_| Halt::failed(Fault::Timeout, "the origin stalled in the body"))?;
        let Some(Ok(data)) = next.transpose()?.map(Frame::into_data) else { break };
        let space = guard.space.clone().try_acquire_many_owned(data.len() as u32);
        held.grow(space.map_err(|_| uninspectable(&allowed.grant, "4 GiB of replies are held already"))?);
        held.spool.write_all(&data).map_err(unheld)?;
        hash.update(&data);
    }
    // Stopping closes the origin's connection, which must not pass for the body's end.
    match room.stopping.is_cancelled() {
        true => Err(Halt::cut_off(room)),
        false => Ok((held, hash.finalize().into())),
    }
}

async fn scan(
    guard: &Guard,
    mut held: Held,
    sha256: [u8; 32],
    coding: Coding,
) -> io::Result<(Held, Finding)> {
    let (turn, scanner) = (SCANS.acquire().await, guard.scanner.clone());
    let scanning = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let finding = scanner.download(&mut held.spool, sha256, coding)?;
        held.spool.rewind().map(|()| (held, finding))
    });
    scanning.await?
}

fn unheld(error: io::Error) -> Halt {
    Halt::failed(Fault::Store, format!("the reply cannot be held for inspection: {error}"))
}

/// A whole body, in memory or in a file with no name.
pub(super) struct Held {
    spool: SpooledTempFile,
    pub(super) left: u64,
    space: Option<OwnedSemaphorePermit>,
}

impl Held {
    /// The file was just written, so this does not wait for a disk.
    pub(super) fn next_frame(&mut self) -> Option<Result<Frame<bytes::Bytes>, Halt>> {
        let mut chunk = vec![0; Some(CHUNK.min(self.left)).filter(|bytes| *bytes > 0)? as usize];
        self.left -= chunk.len() as u64;
        Some(self.spool.read_exact(&mut chunk).map(|()| Frame::data(chunk.into())).map_err(unheld))
    }

    fn grow(&mut self, space: OwnedSemaphorePermit) {
        self.left += space.num_permits() as u64;
        match &mut self.space {
            Some(own) => own.merge(space),
            None => self.space = Some(space),
        }
    }
}
