//! A body's SHA-256. It costs more than both TLS layers, so a long download gets a second thread for it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Once};

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::lock;

/// A body is hashed on the spot up to this length.
const SHORT: u64 = 4 << 20;
/// The helper is woken for this much, and the download waits for it beyond the second.
const BATCH: usize = 512 * 1024;
const MAX_QUEUED: usize = 2 << 20;
/// Downloads that have a helper at one time, in the whole process.
static HELPERS: Semaphore = Semaphore::const_new(4);

#[derive(Default)]
pub(super) struct Hasher {
    pub(super) bytes: u64,
    /// The state, until a helper shares it.
    own: Sha256,
    shared: Option<(Arc<Shared>, SemaphorePermit<'static>)>,
}

struct Shared {
    /// Held while a piece is taken from the queue, so that pieces are hashed in order whoever takes them.
    hash: Mutex<Sha256>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    pieces: VecDeque<Bytes>,
    bytes: usize,
    is_helped: bool,
}

impl Hasher {
    pub(super) fn update(&mut self, piece: &Bytes) {
        self.bytes += piece.len() as u64;
        if self.shared.is_none() && self.bytes > SHORT && piece.len() >= BATCH / 16 {
            let share = |permit| {
                (Arc::new(Shared { hash: self.own.clone().into(), queue: Mutex::default() }), permit)
            };
            self.shared = HELPERS.try_acquire().ok().map(share);
            keep_freed_memory();
        }
        let Some((shared, _)) = &self.shared else { return self.own.update(piece) };
        let mut queue = lock(&shared.queue);
        queue.pieces.push_back(piece.clone());
        queue.bytes += piece.len();
        // A small piece may keep a whole buffer alive, so their number counts too.
        let load = queue.bytes.max(queue.pieces.len() * BATCH / 16);
        let wakes = load >= BATCH && !std::mem::replace(&mut queue.is_helped, true);
        drop(queue);
        if wakes {
            let shared = shared.clone();
            tokio::task::spawn_blocking(move || while shared.hash_next(true) {});
        } else if load > MAX_QUEUED {
            shared.hash_next(false);
        }
    }

    pub(super) fn finish(&mut self) -> [u8; 32] {
        let Some((shared, _)) = self.shared.take() else { return self.own.finalize_reset().into() };
        while shared.hash_next(false) {}
        lock(&shared.hash).finalize_reset().into()
    }
}

impl Shared {
    /// False if the queue is empty, which is the end of a helper's turn.
    fn hash_next(&self, is_helper: bool) -> bool {
        let mut hash = lock(&self.hash);
        let mut queue = lock(&self.queue);
        let Some(piece) = queue.pieces.pop_front() else {
            queue.is_helped &= !is_helper;
            return false;
        };
        queue.bytes -= piece.len();
        drop(queue);
        hash.update(&piece);
        true
    }
}

/// glibc would hand the queue's buffers back to the kernel each time it drains, and fault them in again.
/// Freeing one large block raises its threshold for that: see `M_MMAP_THRESHOLD` in mallopt(3).
fn keep_freed_memory() {
    static DONE: Once = Once::new();
    DONE.call_once(|| drop(std::hint::black_box(Vec::<u8>::with_capacity(2 * MAX_QUEUED))));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_hash_is_the_same_with_a_helper() {
        let body = Bytes::from_iter((0..3_000_000u32).flat_map(u32::to_le_bytes));
        let (mut hasher, mut rest) = (Hasher::default(), body.clone());
        for size in [100_000, 7, 40_000, 1].into_iter().cycle() {
            hasher.update(&rest.split_to(size.min(rest.len())));
            if rest.is_empty() {
                break;
            }
        }
        assert!(hasher.shared.is_some());
        assert_eq!(hasher.finish()[..], Sha256::digest(&body)[..]);
    }
}
