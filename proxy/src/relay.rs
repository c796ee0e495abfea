//! Passing bytes both ways, unread, for a tunnel or a WebSocket.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::client::Client;
use crate::entry::Entry;
use crate::failure::{Fault, Halt};
use crate::quota::Account;
use crate::secret::WebSocketFrames;

/// A relay that carries nothing for this long, or at most twice that, is closed.
const IDLE_TIME: Duration = Duration::from_secs(3600);
/// Most relays are quiet, so a buffer starts small and grows only while it is filled.
const SMALL_BUFFER: usize = 4096;
const LARGE_BUFFER: usize = 64 * 1024;

/// An origin's end of a relay.
pub(crate) struct Relay {
    pub(crate) origin: Client,
    pub(crate) account: std::sync::Arc<Account>,
    /// Reads what the origin sends, if that may hold a secret.
    pub(crate) frames: Option<WebSocketFrames>,
}

impl Relay {
    /// Runs until both sides have closed, one fails, or `gone` is cancelled.
    pub(crate) async fn run(self, client: Client, mut entry: Entry, gone: &CancellationToken) {
        let Relay { origin, account, mut frames } = self;
        let (mut from_client, mut to_client) = tokio::io::split(client);
        let (mut from_origin, mut to_origin) = tokio::io::split(origin);
        let [active, client_closed, origin_closed] = [false; 3].map(AtomicBool::new);
        let received = entry.record.bytes.insert(0);

        let up = async {
            let mut buffer = Vec::new();
            // A client that resets has left for good. Many do so at an ordinary end, so it is no failure.
            while read(&mut from_client, &mut buffer).await.inspect_err(|_| gone.cancel()).unwrap_or(false)
                && !gone.is_cancelled()
            {
                active.store(true, Relaxed);
                account.send(buffer.len() as u64)?;
                // The origin may have had its last word, which the other half is still to pass on.
                if write(&mut to_origin, &buffer).await.is_err() {
                    return Ok(());
                }
            }
            client_closed.store(true, Relaxed);
            if !origin_closed.load(Relaxed) {
                let _ = to_origin.shutdown().await;
            }
            Ok::<_, Halt>(())
        };
        let down = async {
            let mut buffer = Vec::new();
            while read(&mut from_origin, &mut buffer).await.or_else(|error| {
                match client_closed.load(Relaxed) {
                    true => Ok(false),
                    false => Err(Halt::failed(Fault::Origin, error.to_string())),
                }
            })? {
                active.store(true, Relaxed);
                let unreadable =
                    || Halt::failed(Fault::Unscreenable, "the origin sent a frame that cannot be read");
                let screened = frames.as_mut().map(|frames| frames.push(&buffer).ok_or_else(unreadable));
                let screened = screened.transpose()?;
                let bytes = screened.as_ref().unwrap_or(&buffer);
                account.receive(bytes.len() as u64)?;
                *received += bytes.len() as u64;
                entry.watch.iter_mut().for_each(|watch| watch.feed(bytes));
                if write(&mut to_client, bytes).await.is_err() {
                    break;
                }
            }
            origin_closed.store(true, Relaxed);
            let _ = to_client.shutdown().await;
            Ok(())
        };
        let idle = async {
            loop {
                tokio::time::sleep(IDLE_TIME).await;
                if !active.swap(false, Relaxed) {
                    return Halt::failed(Fault::Timeout, "nothing was sent either way for an hour");
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = async { tokio::try_join!(up, down) } => outcome.map(drop),
            // With no messages to go by, this is as good an end as any.
            () = gone.cancelled() => Ok(()),
            halt = idle => Err(halt),
        };
        entry.record.add_masked(frames.map_or(0, |frames| frames.found()));
        if let Err(halt) = outcome {
            entry.note(&halt);
        }
        entry.complete();
    }
}

/// Replaces what `buffer` holds. False at the end of the stream.
async fn read(from: &mut (impl AsyncRead + Unpin), buffer: &mut Vec<u8>) -> std::io::Result<bool> {
    let wanted = if buffer.len() < SMALL_BUFFER { SMALL_BUFFER } else { LARGE_BUFFER };
    buffer.clear();
    if buffer.capacity() != wanted {
        *buffer = Vec::with_capacity(wanted);
    }
    match from.read_buf(buffer).await {
        // Many peers close TLS without saying so.
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        read => Ok(read? > 0),
    }
}

async fn write(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> std::io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}
