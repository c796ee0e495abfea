//! An open connection to an origin, in either version of HTTP.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use examroom_policies::Grant;
use hyper::body::{Body, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;

use super::dial::{Dialled, Path};
use super::driver::Driver;
use super::{Route, Wish};
use crate::client::Client;
use crate::error::describe;
use crate::failure::{Fault, Halt};
use crate::http::{MAX_BUFFER, MAX_HEAD, Upload};
use crate::room::Room;

/// A connection is ready moments after its reply ends, unless its upload is still running.
const READY_TIMEOUT: Duration = Duration::from_millis(50);
/// What an origin may send ahead of the room's reading, on one stream.
const STREAM_WINDOW: u32 = 1 << 20;
/// The connection's window holds all of theirs, so that streams which nobody reads hold up no other.
const MAX_STREAMS: u32 = 32;

pub(crate) struct Link {
    sender: Sender,
    /// Each holder of an HTTP/2 link has a count in this, so it also tells how many streams are open.
    about: Arc<About>,
}

enum Sender {
    Http1(http1::SendRequest<Upload>, Driver),
    Http2(http2::SendRequest<Upload>),
}

struct About {
    route: Route,
    path: Path,
    wish: Wish,
    /// As many as the origin takes at once, up to our own limit. More would wait for one to end.
    max_streams: Arc<AtomicUsize>,
}

impl Link {
    pub(super) async fn open(room: &Room, route: &Route, wish: Wish, dialled: Dialled) -> Result<Link, Halt> {
        let failed = |error| Halt::failed(Fault::Connect, describe(&error));
        let Dialled { stream, path, is_http2 } = dialled;
        let max_streams = Arc::new(AtomicUsize::new(MAX_STREAMS as usize));
        let sender = if is_http2 {
            let mut builder = http2::Builder::new(room.executor());
            builder
                .max_header_list_size(MAX_HEAD as u32)
                .max_send_buf_size(MAX_BUFFER)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS);
            let (sender, mut connection) =
                Box::pin(builder.handshake(TokioIo::new(stream))).await.map_err(failed)?;
            let limit = max_streams.clone();
            room.spawn_until_stopping(std::future::poll_fn(move |cx| {
                limit.store(connection.current_max_send_streams().min(MAX_STREAMS as usize), Relaxed);
                Pin::new(&mut connection).poll(cx)
            }));
            Sender::Http2(sender)
        } else {
            let (sender, driver) = Driver::start(stream).await.map_err(failed)?;
            Sender::Http1(sender, driver)
        };
        Ok(Link { sender, about: Arc::new(About { route: route.clone(), path, wish, max_streams }) })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.about.path
    }

    /// Whether it speaks HTTP/2, and so takes many requests at once.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    /// Waits for the head of the reply.
    pub(crate) async fn send(
        &mut self,
        room: &Room,
        request: Request<Upload>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        match &mut self.sender {
            Sender::Http1(sender, driver) => {
                if !request.body().is_end_stream() {
                    driver.detach(room);
                }
                driver.run(sender.try_send_request(request)).await
            }
            Sender::Http2(sender) => sender.try_send_request(request).await,
        }
    }

    /// Polls the body of this link's reply, which makes no progress otherwise.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context,
        mut body: impl FnMut(&mut Context) -> Poll<T>,
    ) -> Poll<T> {
        match &mut self.sender {
            Sender::Http1(_, driver) => driver.poll(cx, body),
            Sender::Http2(_) => body(cx),
        }
    }

    /// The bare stream, after the origin has switched protocols.
    pub(crate) async fn into_stream(self) -> Result<Client, Halt> {
        let Sender::Http1(_sender, driver) = self.sender else {
            return Err(Halt::failed(Fault::Origin, "HTTP/2 cannot switch protocols"));
        };
        driver.into_stream().await.map_err(|error| Halt::failed(Fault::Origin, error.to_string()))
    }

    pub(super) fn fits(&self, route: &Route, grant: &Grant, wish: Wish) -> bool {
        let About { route: own, path, wish: opened_for, .. } = &*self.about;
        let suits = match &self.sender {
            Sender::Http1(..) => wish == Wish::Http1 || (wish, *opened_for) == (Wish::Http2, Wish::Http2),
            Sender::Http2(_) => {
                let has_room = self.streams() < self.about.max_streams.load(Relaxed);
                has_room && (wish == Wish::Http2 || wish == *opened_for)
            }
        };
        suits && own == route && path.addresses.iter().all(|address| grant.check_address(*address).is_ok())
    }

    pub(super) fn share(&self) -> Option<Link> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Link { sender: Sender::Http2(sender.clone()), about: self.about.clone() })
    }

    pub(super) fn is_same(&self, other: &Link) -> bool {
        Arc::ptr_eq(&self.about, &other.about)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.streams() > 0
    }

    pub(super) fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender, _) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }

    pub(super) async fn is_ready(&mut self) -> bool {
        let Sender::Http1(sender, driver) = &mut self.sender else { return !self.is_closed() };
        driver.turn();
        sender.is_ready()
            || matches!(tokio::time::timeout(READY_TIMEOUT, driver.run(sender.ready())).await, Ok(Ok(())))
    }

    /// How many requests hold it besides the pool.
    fn streams(&self) -> usize {
        Arc::strong_count(&self.about) - 1
    }
}
