//! Maven and Go: a list of versions has no dates, so each release is asked for its own.

use examroom_policies::RegistryKind;
use examroom_registries::{Error, go, maven};
use futures_util::{StreamExt, stream};
use hyper::Method;
use hyper::header::{HeaderMap, LAST_MODIFIED};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use super::errand::Errand;
use super::origin::Ask;
use super::stop::{ABSENT, Stop};
use crate::http::target::Target;

/// The most releases that one list may have looked up, and how many at a time.
const MAX_LOOK_UPS: usize = 5000;
const AT_ONCE: usize = 8;

/// The versions that the room may see, in their order.
pub(super) async fn keep(
    errand: &Errand<'_>,
    name: &str,
    mut versions: Vec<String>,
) -> Result<Vec<String>, Stop> {
    let (filter, listed) = (&errand.filter, versions.len());
    versions.retain(|version| filter.check_name(name, version).is_ok());
    if filter.is_dated() && versions.len() > MAX_LOOK_UPS {
        return Err(Error::TooLarge(MAX_LOOK_UPS, "versions to date").into());
    }
    let mut dates = Vec::new();
    if filter.is_dated() {
        let look_ups = Vec::from_iter(versions.iter().map(|version| published(errand, name, version)));
        let mut answers = stream::iter(look_ups).buffered(AT_ONCE);
        while let Some(answer) = answers.next().await {
            // Any other failure would make the client settle for an older version without a word.
            dates.push(answer.or_else(|stop| if stop.is_absence() { Ok(None) } else { Err(stop) })?);
        }
    }
    let has_dates = dates.is_empty() || dates.iter().any(Option::is_some);
    let mut dates = dates.into_iter();
    versions.retain(|_| filter.check_date(dates.next().flatten()).is_ok());
    errand.withhold(listed - versions.len(), has_dates)?;
    Ok(versions)
}

/// The date of a release that never changes.
pub(super) async fn published(
    errand: &Errand<'_>,
    name: &str,
    version: &str,
) -> Result<Option<Timestamp>, Stop> {
    let (ledger, registry) = (&errand.room.ledger, errand.registry);
    if let Some(known) = ledger.date(registry, name, version) {
        return Ok(known);
    }
    // A list may hold a slip such as `${revision}`, which is no path of the registry's.
    let is_release = |path: &String| {
        let target = Target::of_url(Method::GET, &errand.url(path));
        target.and_then(|it| registry.package(&it.path)).is_some_and(|it| it.immutable)
    };
    let path = registry.kind.date_path(name, version).filter(is_release).ok_or(ABSENT)?;
    let date = match registry.kind {
        RegistryKind::Go => errand.read(&path, go::MAX_BYTES, go::Info::parse).await?.time,
        _ => last_modified(&errand.look_up(&path, Ask::for_proxy("*/*"), maven::MAX_BYTES).await?.headers),
    };
    let mut batch = ledger.batch(registry);
    batch.add_date(name, version, date);
    ledger.enter(batch);
    Ok(date)
}

pub(super) fn last_modified(headers: &HeaderMap) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(headers.get(LAST_MODIFIED)?.as_bytes()).ok()
}
