//! A policy's `[[network.registry]]` tables.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use toml::{Spanned, Value};

use super::{Document, Origin};
use crate::registry::{PackagePattern, UrlSource};
use crate::{Error, Registry, RegistryKind, RegistryUrl, Upstream, schema};

impl Document<'_> {
    pub(super) fn registry(&self, table: &Spanned<schema::Registry>) -> Result<Registry, Error> {
        let raw = table.get_ref();
        let kind = *raw.kind.get_ref();
        if let (RegistryKind::Apt, Some(as_of)) = (kind, &raw.as_of) {
            let problem = "an apt index is signed and has no dates, so it cannot be filtered: remove `as_of`, and give \
                           a dated snapshot of the archive as `url`";
            return Err(self.invalid(as_of.span(), problem));
        }
        Ok(Registry {
            kind,
            url: self.optional(&raw.url, |url| RegistryUrl::parse(url))?,
            rule: self.label(table.span()),
            upstream: self.optional(&raw.upstream, |upstream| Upstream::parse(upstream))?,
            is_preset: matches!(self.origin, Origin::Preset),
            checksums: None,
            quota: self.quota(&raw.quota, Some(table.span()))?,
            as_of: self.optional(&raw.as_of, |value| {
                moment(value)
                    .ok_or("expected a date or a time, such as \"2024-03-01\" or \"2024-03-01T12:00:00Z\"")
            })?,
            denied: self.each(&raw.deny_packages, |package| PackagePattern::parse(kind, package))?.into(),
            own: [].into(),
            grants: true,
            source: if raw.url.is_some() { UrlSource::Written } else { UrlSource::Configured },
        })
    }
}

/// A date means the end of that day. With no offset, the zone is UTC.
fn moment(value: &Value) -> Option<Timestamp> {
    let written = value.as_datetime().copied().or_else(|| value.as_str()?.trim().parse().ok())?;
    let text = written.to_string();
    match (written.time, written.offset) {
        (_, Some(_)) => text.parse().ok(),
        (Some(_), None) => Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok(),
        (None, None) => Offset::UTC.to_timestamp(text.parse::<Date>().ok()?.to_datetime(Time::MAX)).ok(),
    }
}
