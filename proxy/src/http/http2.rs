//! The HTTP/2 server that a room talks to. Each stream is judged as a request of its own.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hyper::rt::Executor;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::census::Census;
use super::{MAX_BUFFER, MAX_HEAD, MAX_STREAMS, exchange};
use crate::client::Client;
use crate::connection::Connection;
use crate::error::describe;
use crate::refusal::{Cause, Refusal};
use crate::{Kind, Record};

/// What a client may send ahead on one stream. It is on this machine, so little is enough.
const STREAM_WINDOW: u32 = 128 * 1024;

/// Runs each stream as a task. While one runs, it holds a count in the `Arc`.
#[derive(Clone)]
struct Streams(Arc<Connection>);

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let held = self.0.clone();
        self.0.room.spawn(async move {
            stream.await;
            drop(held);
        });
    }
}

/// Serves streams until the connection ends or has long had none.
pub(crate) async fn serve(connection: &Connection, client: Client) {
    let (shared, served) = (Arc::new(connection.clone()), AtomicU64::new(0));
    let service = service_fn(|request| {
        served.fetch_add(1, Relaxed);
        let connection = shared.clone();
        // hyper polls this at least once, even if the stream is already reset.
        async move { exchange::start(&connection, request).await.map(|(response, _)| response) }
    });
    let mut census = Census::new(client);
    let mut server = Builder::new(Streams(shared.clone()))
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD as u32)
        .max_send_buf_size(MAX_BUFFER)
        .initial_stream_window_size(STREAM_WINDOW)
        // So that uploads which wait for their origins cannot hold up the others.
        .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS)
        .serve_connection(TokioIo::new(&mut census), service);

    let at_rest = Arc::strong_count(&shared);
    let (mut seen, mut was_quiet, mut is_closing) = (0, true, false);
    let error = loop {
        if let Ok(outcome) = tokio::time::timeout(connection.room.client_timeout, &mut server).await {
            break outcome.err();
        }
        let is_quiet = Arc::strong_count(&shared) == at_rest;
        let had_none = std::mem::replace(&mut seen, served.load(Relaxed)) == seen;
        if std::mem::replace(&mut was_quiet, is_quiet) && is_quiet && had_none {
            if std::mem::replace(&mut is_closing, true) {
                break None;
            }
            Pin::new(&mut server).graceful_shutdown();
        }
    };
    drop(server);
    log_unserved(connection, census.streams, served.into_inner(), error);
    if !connection.gone.is_cancelled() {
        census.client.close("").await;
    }
    connection.gone.cancel();
}

fn log_unserved(connection: &Connection, opened: u64, served: u64, error: Option<hyper::Error>) {
    let cause =
        error.as_ref().and_then(|error| std::error::Error::source(error)?.downcast_ref::<h2::Error>());
    let is_malformed =
        cause.is_some_and(|cause| cause.is_library() && cause.reason() != Some(h2::Reason::NO_ERROR));
    let lost = opened.saturating_sub(served);
    if lost == 0 && !is_malformed {
        return (served == 0).then(|| connection.log_unused()).unwrap_or_default();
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
