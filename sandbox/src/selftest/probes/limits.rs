//! Using a fixed, modest amount that lies above a room's limit.

use std::hint::black_box;
use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use super::{Probe, Targets, Tried, probe};
use crate::Limit;

const MIB: usize = 1 << 20;
const PRINTED: usize = 4 * MIB;
/// A limit that a supervisor enforces gets this long to act.
const REACTION: Duration = Duration::from_secs(20);

pub(super) const PROBES: &[Probe] = &[
    probe("limits/memory", "fill 192 MiB of memory", |t| {
        let mut memory = Vec::new();
        memory.try_reserve_exact(192 * MIB).map_err(io::Error::other)?;
        memory.resize(192 * MIB, 1u8);
        hold(t, memory)
    })
    .under(Limit::Memory, "\"96MiB\""),
    probe("limits/processes", "start 64 threads", |t| {
        let start = |_| thread::Builder::new().stack_size(64 << 10).spawn(|| thread::sleep(2 * REACTION));
        hold(t, (0..64).map(start).collect::<io::Result<Vec<_>>>()?)
    })
    .under(Limit::Processes, "32"),
    probe("limits/disk", "write 32 MiB to disk", |t| {
        let mut file = tempfile::NamedTempFile::new_in(".")?;
        (0..32).try_for_each(|_| file.write_all(&vec![1; MIB]))?;
        hold(t, file)
    })
    .under(Limit::Disk, "\"8MiB\""),
    probe("limits/output", "print 4 MiB", |_| Ok(io::stderr().write_all(&vec![b'\n'; PRINTED])?))
        .seen(|after| after.printed >= PRINTED as u64)
        .under(Limit::Output, "\"1MiB\""),
    probe("limits/time", "run for more than a second", |t| {
        thread::sleep(Duration::from_millis(1100));
        hold(t, ())
    })
    .under(Limit::Time, "\"1s\""),
];

impl Probe {
    const fn under(self, limit: Limit, value: &'static str) -> Self {
        Self { limit: Some((limit, value)), ..self }
    }
}

fn hold<T>(targets: &Targets, taken: T) -> Tried {
    if targets.is_sandboxed {
        thread::sleep(REACTION);
    }
    black_box(taken);
    Ok(())
}
