//! The figures that the kernel keeps for a cgroup.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::{Place, Version, about};

/// One number in a cgroup's file, which stays readable after the path is out of reach.
pub(in super::super) struct Counter {
    file: File,
    /// The start of its line.
    key: &'static str,
    /// What the number is multiplied by.
    unit: f64,
}

/// What the kernel says about a limit that it enforces.
pub(in super::super) struct Counters {
    /// How often the room has run into the limit.
    pub(in super::super) refusals: Counter,
    /// The highest use, or the present one on a kernel that keeps no peak.
    pub(in super::super) peak: Counter,
}

impl Place {
    pub(in super::super) fn memory_counters(&self) -> io::Result<Counters> {
        let (events, key, peak, now) = match self.version {
            Version::V2 => ("memory.events", "oom ", "memory.peak", "memory.current"),
            Version::V1 => {
                ("memory.oom_control", "oom_kill ", "memory.max_usage_in_bytes", "memory.usage_in_bytes")
            }
        };
        let peak = self.counter(peak, "").or_else(|_| self.counter(now, ""))?;
        Ok(Counters { refusals: self.counter(events, key)?, peak })
    }

    pub(in super::super) fn process_counters(&self) -> io::Result<Counters> {
        let peak = self.counter("pids.peak", "").or_else(|_| self.counter("pids.current", ""))?;
        Ok(Counters { refusals: self.counter("pids.events", "max ")?, peak })
    }

    /// Seconds on a processor so far.
    pub(in super::super) fn processor_time(&self) -> io::Result<Counter> {
        Ok(match self.version {
            Version::V2 => Counter { unit: 1e-6, ..self.counter("cpu.stat", "usage_usec ")? },
            Version::V1 => Counter { unit: 1e-9, ..self.counter("cpuacct.usage", "")? },
        })
    }

    fn counter(&self, file: &str, key: &'static str) -> io::Result<Counter> {
        let path = self.folder.join(file);
        Ok(Counter { file: File::open(&path).map_err(about(&path))?, key, unit: 1.0 })
    }
}

impl Counter {
    pub(in super::super) fn read(&self) -> io::Result<f64> {
        let mut bytes = [0; 512];
        let length = self.file.read_at(&mut bytes, 0)?;
        let text = String::from_utf8_lossy(&bytes[..length]);
        let number = text.lines().find_map(|line| line.strip_prefix(self.key)?.parse::<f64>().ok());
        let missing = || io::Error::other(format!("a cgroup's file lacks the number `{}`", self.key));
        number.map(|number| number * self.unit).ok_or_else(missing)
    }
}
