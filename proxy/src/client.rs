//! Streams: the room's end of a connection, and the origin's.

use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::Sleep;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// How long a client may go on sending after its last answer.
const LINGER: Duration = Duration::from_secs(2);

/// What TLS reads at a time, and what is read for it once it has filled that.
const TLS_READ: usize = 4096;
const READ_AHEAD: usize = 128 * 1024;

/// A byte stream in both directions, with or without TLS.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A stream onto which bytes can be put back.
pub(crate) struct Client {
    unread: Bytes,
    /// None if it never reads ahead. Else whether the last read suggests that more is waiting.
    is_busy: Option<bool>,
    stream: Box<dyn Stream>,
}

impl Client {
    pub(crate) fn new(stream: impl Stream + 'static) -> Client {
        Client { unread: Bytes::new(), is_busy: None, stream: Box::new(stream) }
    }

    /// For use under TLS, whose small reads would cost a system call each. An idle stream holds no buffer.
    pub(crate) fn reading_ahead(self) -> Client {
        Client { is_busy: Some(false), ..self }
    }

    /// Makes `bytes` the next to be read.
    pub(crate) fn put_back(&mut self, bytes: &[u8]) {
        self.unread = [bytes, &self.unread].concat().into();
    }

    /// Says a last word and closes.
    ///
    /// Closing a socket with unread input resets it, and the reset can destroy a refusal that the
    /// client has not read yet. So the input is drained first, for a while.
    pub(crate) async fn close(mut self, last_word: &str) {
        let closing = async {
            self.write_all(last_word.as_bytes()).await?;
            self.shutdown().await?;
            let mut discarded = vec![0; 16 * 1024];
            while self.read(&mut discarded).await? > 0 {}
            io::Result::Ok(())
        };
        // The attempt is already logged, whether or not the client stays to listen.
        let _ = tokio::time::timeout(LINGER, closing).await;
    }
}

impl AsyncRead for Client {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buf: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.unread.is_empty() && self.is_busy == Some(true) {
            let mut ahead = Vec::with_capacity(READ_AHEAD);
            let read = std::pin::pin!(self.stream.read_buf(&mut ahead)).poll(cx);
            self.is_busy = Some(ahead.len() >= TLS_READ);
            ready!(read)?;
            self.unread = ahead.into();
        } else if self.unread.is_empty() {
            let before = buf.filled().len();
            ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
            self.is_busy = self.is_busy.map(|_| buf.filled().len() - before >= TLS_READ);
            return Poll::Ready(Ok(()));
        }
        let length = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread[..length]);
        self.unread.advance(length);
        if self.unread.is_empty() {
            self.unread = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Client {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bufs: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// A socket that stops waiting once its client is gone or the proxy is stopping.
///
/// From then on, reads give what is queued and then the end, and writes are discarded. So the
/// ordinary code runs over whatever a dead room left behind, and logs it, without delay.
pub(crate) struct Socket<S> {
    stream: S,
    gone: CancellationToken,
    when_gone: Pin<Box<WaitForCancellationFutureOwned>>,
    patience: Duration,
    /// Runs while a write waits for the client to read.
    stall: Option<Pin<Box<Sleep>>>,
}

impl<S> Socket<S> {
    /// `gone` is cancelled by the first write that fails, or that waits for longer than `patience`.
    pub(crate) fn new(stream: S, gone: CancellationToken, patience: Duration) -> Socket<S> {
        Socket { stream, when_gone: Box::pin(gone.clone().cancelled_owned()), gone, patience, stall: None }
    }

    fn is_gone(&mut self, cx: &mut Context) -> bool {
        self.when_gone.as_mut().poll(cx).is_ready()
    }
}

impl<S: Stream + AsFd> AsyncRead for Socket<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buf: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(cx, buf);
        if read.is_ready() || !self.is_gone(cx) {
            return read;
        }
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        budget.made_progress();
        // The runtime may not have heard of the last bytes yet, so ask the kernel.
        let length = rustix::io::read(&self.stream, buf.initialize_unfilled()).unwrap_or(0);
        buf.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl<S: Stream> AsyncWrite for Socket<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bufs: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if !self.gone.is_cancelled() {
            match Pin::new(&mut self.stream).poll_write_vectored(cx, bufs) {
                Poll::Ready(Err(_)) => self.gone.cancel(),
                Poll::Pending if self.is_gone(cx) => {}
                Poll::Pending => {
                    let patience = self.patience;
                    ready!(
                        self.stall
                            .get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)))
                            .as_mut()
                            .poll(cx)
                    );
                    self.gone.cancel();
                }
                written => {
                    self.stall = None;
                    return written;
                }
            }
        }
        Poll::Ready(Ok(bufs.iter().map(|buf| buf.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
