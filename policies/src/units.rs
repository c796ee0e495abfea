//! Sizes and times as people write them.

use std::time::Duration;

/// Far beyond any run, and small enough that adding it to a clock cannot overflow.
const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Why a size or a time is refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UnitError {
    /// It is not a size.
    #[error(
        "expected a size above zero with its unit (B, kB, MB, GB, TB, KiB, MiB, GiB, TiB), such as \"4GiB\""
    )]
    Size,
    /// It is not a time.
    #[error("expected a time above zero and up to 365 days, such as \"90s\", \"30m\" or \"1h30m\"")]
    Time,
}

/// Parses a size such as `4GiB`, `1.5 GB` or `512MB` into bytes. A bare `G` or `M` is ambiguous, and refused.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    let text = text.trim();
    let unit_at = text.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or(UnitError::Size)?;
    let (number, unit) = text.split_at(unit_at);
    let unit: u64 = match unit.trim_start().to_ascii_lowercase().as_str() {
        "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        "tib" => 1 << 40,
        _ => return Err(UnitError::Size),
    };
    let bytes = (number.parse::<f64>().map_err(|_| UnitError::Size)? * unit as f64).round();
    match bytes >= 1.0 && bytes < i64::MAX as f64 {
        true => Ok(bytes as u64),
        false => Err(UnitError::Size),
    }
}

/// Parses a time such as `90s`, `30m` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    // In humantime `M` is a month, which nobody who writes `5M` here means.
    match humantime::parse_duration(&text.to_ascii_lowercase()) {
        Ok(time) if !time.is_zero() && time <= MAX_TIME => Ok(time),
        _ => Err(UnitError::Time),
    }
}
