//! Several jobs at a time.

use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};
use std::thread;

use examroom_grader::{Fault, FaultKind};
use examroom_sandbox::interrupt;

/// Performs each job, which gets its number, and returns the results in the jobs' order. An interrupt
/// leaves out those that have not begun.
pub fn in_parallel<J: Send, R: Send>(
    jobs: Vec<J>,
    concurrency: NonZeroUsize,
    perform: impl Fn(usize, J) -> R + Sync,
) -> Vec<R> {
    let workers = concurrency.get().min(jobs.len());
    let (queue, results) = (Mutex::new(jobs.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next =
        || queue.lock().unwrap_or_else(PoisonError::into_inner).next().filter(|_| !interrupt::requested());
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| {
                while let Some((number, job)) = next() {
                    let result = perform(number, job);
                    results.lock().unwrap_or_else(PoisonError::into_inner).push((number, result));
                }
            });
        }
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Fails if jobs may have been left out.
pub fn check_all_done() -> Result<(), Fault> {
    match interrupt::requested() {
        true => Err(Fault::new(FaultKind::Interrupted, "interrupted")),
        false => Ok(()),
    }
}
