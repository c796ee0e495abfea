//! Running an HTTP/1 connection inside the task that waits for it.
//!
//! hyper leaves a connection to a task of its own. Then each request crosses between two tasks several
//! times, and a reply's head and body reach the room in separate writes. Here the waiting task does both.

use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;

use crate::client::Client;
use crate::http::{MAX_BUFFER, MAX_HEAD, Upload};
use crate::lock;
use crate::room::Room;

/// How often the connection and its user take turns before other tasks get one.
const TURNS: usize = 4;

pub(super) struct Driver {
    /// None once it has ended, or has a task of its own.
    connection: Option<Box<Connection<TokioIo<Client>, Upload>>>,
    /// What is left when it has ended, which is of use after an upgrade.
    stream: Option<Client>,
    bell: Arc<Bell>,
    waker: Waker,
}

/// Wakes the waiting task, unless that is what rings it: a task that wakes itself also wakes a thread.
#[derive(Default)]
struct Bell(Mutex<Ringing>);

#[derive(Default)]
struct Ringing {
    rung: bool,
    /// None while the task is running, or wants nothing.
    task: Option<Waker>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let Ringing { task, .. } = std::mem::replace(&mut *lock(&self.0), Ringing { rung: true, task: None });
        task.into_iter().for_each(Waker::wake);
    }
}

impl Driver {
    pub(super) async fn start(stream: Client) -> hyper::Result<(SendRequest<Upload>, Driver)> {
        let mut builder = Builder::new();
        builder.max_header_size(MAX_HEAD).max_buf_size(MAX_BUFFER);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        let bell = Arc::new(Bell::default());
        let waker = Waker::from(bell.clone());
        Ok((sender, Driver { connection: Some(Box::new(connection)), stream: None, bell, waker }))
    }

    /// Polls something that only the connection's progress can bring about.
    pub(super) fn poll<T>(
        &mut self,
        cx: &mut Context,
        mut wanted: impl FnMut(&mut Context) -> Poll<T>,
    ) -> Poll<T> {
        if self.connection.is_none() {
            return wanted(cx);
        }
        *lock(&self.bell.0) = Ringing::default();
        let mut polled = wanted(&mut Context::from_waker(&self.waker));
        for _ in 0..TURNS {
            if polled.is_ready() {
                return polled;
            }
            self.turn();
            polled = wanted(&mut Context::from_waker(&self.waker));
            let mut ringing = lock(&self.bell.0);
            if polled.is_pending() && !std::mem::take(&mut ringing.rung) {
                ringing.task = Some(cx.waker().clone());
                return polled;
            }
        }
        if polled.is_pending() {
            cx.waker().wake_by_ref();
        }
        polled
    }

    pub(super) async fn run<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        std::future::poll_fn(|cx| self.poll(cx, |cx| future.as_mut().poll(cx))).await
    }

    /// Lets the connection do what it can, such as notice that the origin has closed it.
    pub(super) fn turn(&mut self) {
        let cx = &mut Context::from_waker(&self.waker);
        // Its errors also reach the request or the body that they concern.
        if let Some(ended) =
            self.connection.take_if(|connection| connection.poll_without_shutdown(cx).is_ready())
        {
            let parts = ended.into_parts();
            self.stream.insert(parts.io.into_inner()).put_back(&parts.read_buf);
        }
    }

    /// Gives the connection a task of its own, so that an upload goes on whether or not the reply is read.
    pub(super) fn detach(&mut self, room: &Room) {
        if let Some(connection) = self.connection.take() {
            room.spawn_until_stopping(connection);
        }
    }

    /// The stream after a 101, or a 200 to CONNECT, with what was read beyond that.
    pub(super) async fn into_stream(self) -> io::Result<Client> {
        let Some(connection) = self.connection else {
            return self.stream.ok_or_else(|| io::Error::other("the connection cannot be upgraded"));
        };
        let parts = connection.without_shutdown().await.map_err(io::Error::other)?;
        let mut stream = parts.io.into_inner();
        stream.put_back(&parts.read_buf);
        Ok(stream)
    }
}
