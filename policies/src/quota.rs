//! How much a rule, or a whole room, may use.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

const PERIODS: [(&str, u64); 3] = [("s", 1), ("m", 60), ("h", 3600)];

/// A rule's `quota`, or `[network.quota]`. `None` means no such limit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// The label of the rule or table that it is written in.
    pub rule: String,
    /// Requests and tunnels in all.
    pub requests: Option<u64>,
    /// How fast requests and tunnels may start.
    pub rate: Option<Rate>,
    /// Bytes sent: URLs, headers and bodies.
    pub bytes_up: Option<u64>,
    /// Bytes of bodies received.
    pub bytes_down: Option<u64>,
    /// Requests and tunnels that are open at one time.
    pub connections: Option<u64>,
}

/// A number of starts in a period, written `10/s`, `600/m` or `1000/h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    /// How many. It is also the largest burst.
    pub count: u32,
    /// In how long.
    pub period: Duration,
}

impl Quota {
    /// Each limit of this quota, or else that of `earlier`.
    pub(crate) fn or(self, earlier: &Self) -> Self {
        Self {
            rule: self.rule,
            requests: self.requests.or(earlier.requests),
            rate: self.rate.or(earlier.rate),
            bytes_up: self.bytes_up.or(earlier.bytes_up),
            bytes_down: self.bytes_down.or(earlier.bytes_down),
            connections: self.connections.or(earlier.connections),
        }
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(count, unit): (&str, &str)| {
            let (_, seconds) = PERIODS.iter().find(|(name, _)| *name == unit)?;
            let count = count.parse().ok().filter(|count| *count > 0)?;
            Some(Self { count, period: Duration::from_secs(*seconds) })
        };
        text.split_once('/')
            .and_then(parse)
            .ok_or("expected a rate such as \"10/s\", \"600/m\" or \"1000/h\"")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match PERIODS.iter().find(|(_, seconds)| Duration::from_secs(*seconds) == self.period) {
            Some((unit, _)) => write!(f, "{}/{unit}", self.count),
            None => write!(f, "{}/{:?}", self.count, self.period),
        }
    }
}
