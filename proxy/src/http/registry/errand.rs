//! One request of a room's to a registry: what the proxy looks up for it, and how it is answered.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, Read, Seek, Write};
use std::sync::{Arc, Mutex};

use examroom_policies::{Decision, Denial, Filter, Reason, Registry, RegistryKind, Resource};
use examroom_registries::Error;
use flate2::read::MultiGzDecoder;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::response::Parts;
use hyper::{Method, Response, StatusCode};
use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::origin::Ask;
use super::stop::{ABSENT, Stop};
use super::supply;
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::http::body::Content;
use crate::http::exchange::{Allowed, Fetched};
use crate::http::hasher::Hasher;
use crate::http::source::Source;
use crate::http::target::Target;
use crate::lock;
use crate::room::Room;

/// Documents that the whole process has in memory at one time.
static PARSERS: Semaphore = Semaphore::const_new(2);

pub(super) type Outcome = Result<(Parts, Content), Stop>;

pub(super) struct Errand<'a> {
    pub(super) room: &'a Room,
    pub(super) allowed: &'a Allowed<'a>,
    pub(super) registry: &'a Registry,
    pub(super) filter: Arc<Filter>,
    pub(super) from_room: &'a HeaderMap,
    notes: Mutex<Notes>,
    /// Bounds the room's temporary files, from the first look-up until the answer is sent.
    place: tokio::sync::Mutex<Option<OwnedSemaphorePermit>>,
}

#[derive(Default)]
struct Notes {
    look_ups: usize,
    stored: usize,
    withheld: usize,
    unseen: Vec<String>,
}

/// A registry's whole reply.
pub(super) struct Document {
    pub(super) file: File,
    pub(super) headers: HeaderMap,
    limit: u64,
}

impl<'a> Errand<'a> {
    pub(super) fn new(
        room: &'a Room,
        allowed: &'a Allowed,
        registry: &'a Registry,
        from_room: &'a HeaderMap,
    ) -> Self {
        let filter = Arc::new(room.policy.network.filter(registry));
        Errand { room, allowed, registry, filter, from_room, notes: Mutex::default(), place: None.into() }
    }

    /// The room's path, below the registry's URL.
    pub(super) fn asked(&self) -> &str {
        let prefix = self.registry.url.as_ref().map_or(0, |url| url.prefix().len());
        self.allowed.target.path.as_str().get(prefix + 1..).unwrap_or_default()
    }

    pub(super) fn url(&self, below: &str) -> String {
        self.registry.url.as_ref().map(|url| format!("{url}/{below}")).unwrap_or_default()
    }

    /// Serves the file that the room asked for, as it is.
    pub(super) async fn pass(&self, entry: &mut Entry, immutable: bool) -> Outcome {
        let target = Target { query: None, ..self.allowed.target.clone() };
        self.pass_from(entry, &self.allowed.towards(self.room, target, self.allowed.grant.clone(), immutable))
            .await
    }

    pub(super) async fn pass_from(&self, entry: &mut Entry, source: &Allowed<'_>) -> Outcome {
        self.place.lock().await.take();
        let ask = Ask::for_room(self.from_room, self.registry.kind != RegistryKind::Maven);
        Ok(supply::obtain(self.room, source, entry, &ask).await?)
    }

    /// Gets a document for the proxy itself, under the room's policy.
    pub(super) async fn look_up(&self, below: &str, ask: Ask, limit: u64) -> Result<Document, Stop> {
        let target = Target::of_url(Method::GET, &self.url(below)).ok_or(ABSENT)?;
        let grant = match self.room.policy.decide(&target.request()) {
            Decision::Allow(grant) => grant,
            Decision::Deny(denial) => return Err(denial.into()),
        };
        let package = self.registry.resource(&target.path).and_then(Resource::into_package);
        let source =
            self.allowed.towards(self.room, target, grant, package.as_ref().is_some_and(|it| it.immutable));
        self.take_place().await;
        let mut entry = Entry::unlogged(self.allowed.account.room().clone());
        super::name(&mut entry.record, package);
        let read = async {
            let (head, content) = supply::obtain(self.room, &source, &mut entry, &ask).await?;
            match head.status {
                StatusCode::OK => {
                    Ok(Document { file: self.drain(content, limit).await?, headers: head.headers, limit })
                }
                status if status.is_client_error() || status.is_server_error() => Err(Stop::Status(status)),
                status => Err(Halt::failed(Fault::Origin, format!("the registry answered {status}")).into()),
            }
        };
        let document = read.await;
        if let Err(Stop::Halt(halt)) = &document {
            entry.note(halt);
        }
        let notes = &mut *lock(&self.notes);
        notes.look_ups += 1;
        notes.stored += usize::from(entry.record.cached);
        notes.unseen.append(&mut entry.record.unseen);
        document
    }

    /// Works on a document away from the proxy's threads.
    pub(super) async fn digest<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Filter) -> Result<T, Stop> + Send + 'static,
    ) -> Result<T, Stop> {
        let (turn, filter) = (PARSERS.acquire().await, self.filter.clone());
        let done = tokio::task::spawn_blocking(move || (work(&filter), drop(turn)).0).await;
        done.map_err(|_| Halt::cut_off(self.room))?
    }

    /// Looks up a small document, and reads it.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        below: &str,
        limit: u64,
        parse: fn(&[u8]) -> Result<T, Error>,
    ) -> Result<T, Stop> {
        let document = self.look_up(below, Ask::for_proxy("*/*"), limit).await?;
        self.digest(move |_| Ok(parse(&document.bytes()?)?)).await
    }

    /// Notes what a filter left out. An index with no date at all is refused, so that the client says why.
    pub(super) fn withhold(&self, entries: usize, has_dates: bool) -> Result<(), Stop> {
        lock(&self.notes).withheld += entries;
        if entries > 0 && !has_dates { Ok(self.filter.check_date(None)?) } else { Ok(()) }
    }

    /// Judges a file by the date that its index gave, if that listed it at all.
    pub(super) fn check_listed_date(&self, listed: Option<Option<Timestamp>>) -> Result<(), Stop> {
        Ok(self.filter.check_date(listed.ok_or_else(|| self.unlisted())?)?)
    }

    pub(super) fn unlisted(&self) -> Denial {
        Denial { reason: Reason::Unlisted, rule: Some(self.registry.rule.clone()) }
    }

    /// Answers with a short document of the proxy's own.
    pub(super) async fn say(&self, media_type: &'static str, body: &[u8]) -> Outcome {
        self.send(media_type, spool(body)?).await
    }

    pub(super) async fn send(&self, media_type: &'static str, mut file: File) -> Outcome {
        let bytes = file.metadata()?.len();
        file.rewind()?;
        let (mut head, ()) = Response::new(()).into_parts();
        head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        head.headers.insert(header::CONTENT_LENGTH, bytes.into());
        head.headers.insert(header::VARY, HeaderValue::from_static("accept"));
        let source = Source::written(file, bytes, self.place.lock().await.take());
        Ok((
            head,
            Content { source, screen: None, tap: None, has_body: self.allowed.target.method == Method::GET },
        ))
    }

    /// Puts in the record what was done for the request.
    pub(super) async fn close(self, entry: &mut Entry, outcome: Outcome) -> Result<(Parts, Fetched), Halt> {
        let outcome = match outcome {
            Err(Stop::Status(status)) => self.say("text/plain", b"").await.map(|(mut head, content)| {
                head.status = status;
                (head, content)
            }),
            other => other,
        };
        let Notes { look_ups, stored, withheld, mut unseen } = std::mem::take(&mut *lock(&self.notes));
        let (record, is_file) = (&mut entry.record, entry.blames_registry);
        record.cached |= !is_file && look_ups > 0 && stored == look_ups;
        record.injected = self.allowed.grant.inject.map(|inject| inject.from_env.clone());
        record.unseen.append(&mut unseen);
        record.unseen.dedup();
        record.detail = (withheld > 0).then(|| format!("withheld {withheld} of the index's entries"));
        outcome.map(|(head, content)| (head, Fetched::Content(content))).map_err(Stop::into_halt)
    }

    async fn take_place(&self) {
        let mut place = self.place.lock().await;
        if place.is_none() {
            *place = self.room.ledger.places.clone().acquire_owned().await.ok();
        }
    }

    async fn drain(&self, mut content: Content, limit: u64) -> Result<File, Stop> {
        let (mut file, mut hash) = (tempfile::tempfile()?, Hasher::default());
        loop {
            if hash.bytes.saturating_add(content.left().unwrap_or(0)) > limit {
                return Err(Error::TooLarge(limit as usize, "bytes").into());
            }
            if content.left() == Some(0) {
                break;
            }
            let next =
                tokio::time::timeout(self.room.origin_timeout, poll_fn(|cx| content.poll_frame(cx))).await;
            let next = next.map_err(|_| Halt::failed(Fault::Timeout, "the origin stalled in the body"))?;
            let Some(Ok(data)) = next.transpose()?.map(|frame| frame.into_data()) else { break };
            file.write_all(&data)?;
            hash.update(&data);
        }
        // Stopping closes the origin's connection, which must not pass for the body's end.
        if self.room.stopping.is_cancelled() {
            return Err(Halt::cut_off(self.room).into());
        }
        content.source.finish(self.room, &hash.finish());
        file.rewind()?;
        Ok(file)
    }
}

impl Document {
    /// Its text, to which the limit applies too.
    pub(super) fn bytes(self) -> Result<Vec<u8>, Error> {
        let is_packed = self.headers.get(header::CONTENT_ENCODING).is_some_and(|coding| coding == "gzip");
        let text: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(self.file)) } else { Box::new(self.file) };
        let mut bytes = Vec::new();
        match text.take(self.limit + 1).read_to_end(&mut bytes) {
            Ok(length) if length as u64 > self.limit => Err(Error::TooLarge(self.limit as usize, "bytes")),
            Ok(_) => Ok(bytes),
            Err(error) => Err(Error::Malformed(error.to_string())),
        }
    }
}

pub(super) fn spool(body: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(body).map(|()| file)
}
