//! Ending an agent whose budget is spent, and which does not stop by itself.

use std::io;
use std::time::{Duration, Instant};

use examroom_proxy::Caller;
use examroom_sandbox::{Limit, Output, Stream};

/// The time that it has to finish what it was doing, once it has been refused.
const GRACE: Duration = Duration::from_secs(10);

/// A command's output, which also watches the gateway.
pub(super) struct Budgeted<'a> {
    output: &'a mut dyn Output,
    gateway: Caller,
    spent_at: Option<Instant>,
}

impl<'a> Budgeted<'a> {
    pub(super) fn new(output: &'a mut dyn Output, gateway: Caller) -> Self {
        Self { output, gateway, spent_at: None }
    }
}

impl Output for Budgeted<'_> {
    fn receive(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.output.receive(stream, bytes)
    }

    fn resized(&mut self, rows: u16, columns: u16) -> io::Result<()> {
        self.output.resized(rows, columns)
    }

    fn limit_reached(&mut self) -> Option<Limit> {
        self.spent_at = self.spent_at.or_else(|| self.gateway.is_spent().then(Instant::now));
        self.spent_at.filter(|since| since.elapsed() >= GRACE).map(|_| Limit::Budget)
    }
}
