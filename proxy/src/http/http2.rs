//! The HTTP/2 server that a room talks to. Each stream is judged as a request of its own.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hyper::rt::Executor;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio_util::task::TaskTracker;

use super::answer::Declined;
use super::census::Census;
use super::{MAX_BUFFER, MAX_HEAD, MAX_STREAMS, exchange};
use crate::client::Client;
use crate::connection::Connection;
use crate::error::describe;
use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::{Kind, Record};

/// What a client may send ahead on one stream. It is on this machine, so little is enough.
const STREAM_WINDOW: u32 = 128 * 1024;

/// Runs each stream of a connection as a task.
#[derive(Clone)]
struct Streams {
    room: Arc<Room>,
    open: TaskTracker,
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        // A refusal too takes memory until it is read. Dropping the stream resets it, and the census logs it.
        let Ok(slot) = self.room.streams.clone().try_acquire_owned() else { return };
        let held = (self.open.token(), slot);
        self.room.spawn(async move {
            stream.await;
            drop(held);
        });
    }
}

/// Serves streams until the connection ends or has long had none.
pub(crate) async fn serve(connection: &Connection, client: Client) {
    let (shared, served) = (Arc::new(connection.clone()), Arc::new(AtomicU64::new(0)));
    let service = service_fn(|request| {
        let (connection, served) = (shared.clone(), served.clone());
        // hyper polls this at least once, even if the stream is already reset.
        async move {
            served.fetch_add(1, Relaxed);
            let (response, _) =
                exchange::start(&connection, request).await.or(Err(h2::Reason::INTERNAL_ERROR))?;
            match response.extensions().get() {
                Some(Declined) => Err(h2::Error::from(h2::Reason::REFUSED_STREAM)),
                None => Ok(response),
            }
        }
    });
    let (mut census, open) = (Census::new(client), TaskTracker::new());
    let mut server = Builder::new(Streams { room: connection.room.clone(), open: open.clone() })
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD as u32)
        .max_send_buf_size(MAX_BUFFER)
        .initial_stream_window_size(STREAM_WINDOW)
        // So that uploads which wait for their origins cannot hold up the others.
        .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS)
        .serve_connection(TokioIo::new(&mut census), service);

    let (mut seen, mut was_quiet, mut is_closing) = (0, true, false);
    let error = loop {
        if let Ok(outcome) = tokio::time::timeout(connection.room.client_timeout, &mut server).await {
            break outcome.err();
        }
        let is_quiet = open.is_empty();
        let had_none = std::mem::replace(&mut seen, served.load(Relaxed)) == seen;
        if std::mem::replace(&mut was_quiet, is_quiet) && is_quiet && had_none {
            if std::mem::replace(&mut is_closing, true) {
                break None;
            }
            Pin::new(&mut server).graceful_shutdown();
        }
    };
    drop(server);
    let opened = census.streams;
    if !connection.gone.is_cancelled() {
        census.client.close("").await;
    }
    connection.gone.cancel();
    // A stream counts as served once its task has begun.
    open.close();
    open.wait().await;
    log_unserved(connection, opened, served.load(Relaxed), error);
}

fn log_unserved(connection: &Connection, opened: u64, served: u64, error: Option<hyper::Error>) {
    let cause =
        error.as_ref().and_then(|error| std::error::Error::source(error)?.downcast_ref::<h2::Error>());
    let is_malformed =
        cause.is_some_and(|cause| cause.is_library() && cause.reason() != Some(h2::Reason::NO_ERROR));
    let lost = opened.saturating_sub(served);
    if lost == 0 && !is_malformed {
        if served == 0 {
            connection.log_unused();
        }
        return;
    }
    let why = match error.filter(|_| is_malformed) {
        Some(error) => describe(&error),
        None => "malformed, oversized, unfinished, or beyond the limit on streams".to_owned(),
    };
    let record = Record {
        protocol: Some("h2".to_owned()),
        unseen: vec!["request".to_owned()],
        count: Some(lost).filter(|lost| *lost > 1),
        ..connection.record(Kind::Http, connection.scheme())
    };
    connection.room.journal.refuse(record, &Refusal::new(Cause::BadRequest, why));
}
