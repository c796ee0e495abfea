//! A Go module proxy, and the checksum database behind it. A release's date is its commit's.

use examroom_policies::{Package, RegistryKind, Resource};
use examroom_registries::go::{Info, MAX_BYTES, versions};

use super::errand::{Errand, Outcome};
use super::origin::Ask;
use super::stop::ABSENT;
use super::{dates, listed};
use crate::entry::Entry;
use crate::failure::Halt;
use crate::http::target::Target;

const JSON: &str = "application/json";

pub(super) async fn serve(errand: &Errand<'_>, entry: &mut Entry, resource: Resource) -> Outcome {
    let is_dated = errand.filter.is_dated();
    match resource {
        Resource::Index { package, part } if errand.filter.narrows(&package.name) => {
            list(errand, &package.name, part.is_some()).await
        }
        Resource::Index { .. } => errand.pass(entry, false).await,
        // A branch or a commit.
        Resource::File(Package { name, immutable: false, .. }) if is_dated => {
            let info = errand.read(errand.asked(), MAX_BYTES, Info::parse).await?;
            errand.filter.check(&name, &info.version, info.time)?;
            errand.say(JSON, &info.write()).await
        }
        Resource::File(Package { name, version, immutable }) => {
            if let Some(version) = version.filter(|_| is_dated) {
                errand.filter.check_date(dates::published(errand, &name, &version).await?)?;
            }
            pass(errand, entry, immutable).await
        }
        Resource::Shared { immutable } => pass(errand, entry, immutable).await,
    }
}

async fn list(errand: &Errand<'_>, name: &str, wants_latest: bool) -> Outcome {
    let listed = errand.read(&RegistryKind::Go.index_path(name), MAX_BYTES, versions).await?;
    let kept = dates::keep(errand, name, listed).await?;
    if !wants_latest {
        let lines: String = kept.iter().flat_map(|version| [version, "\n"]).collect();
        return errand.say("text/plain; charset=utf-8", lines.as_bytes()).await;
    }
    // A module with no release has only its newest commit to offer.
    let newest = kept.last().and_then(|version| RegistryKind::Go.date_path(name, version));
    let info = errand.read(newest.as_deref().unwrap_or(errand.asked()), MAX_BYTES, Info::parse).await?;
    errand.filter.check(name, &info.version, info.time).map_err(|_| ABSENT)?;
    errand.say(JSON, &info.write()).await
}

/// Where the module proxy does not mirror the checksum database, Go would go to it directly. This goes for it.
async fn pass(errand: &Errand<'_>, entry: &mut Entry, immutable: bool) -> Outcome {
    let database = errand.registry.checksums.as_ref().and_then(|(name, url)| {
        Some((name, url, errand.asked().strip_prefix("sumdb/")?.strip_prefix(name)?.strip_prefix('/')?))
    });
    let Some((name, url, below)) = database else { return errand.pass(entry, immutable).await };
    match errand.look_up(&format!("sumdb/{name}/supported"), Ask::for_proxy("*/*"), MAX_BYTES).await {
        Ok(_) => errand.pass(entry, immutable).await,
        Err(stop) if !stop.is_absence() => Err(stop),
        Err(_) if below == "supported" => errand.say("text/plain", b"").await,
        Err(_) => {
            let target = Target::of_url(errand.allowed.target.method.clone(), &format!("{url}/{below}"));
            let source =
                listed::reach(errand.room, errand.allowed, errand.registry, target.ok_or(ABSENT)?, immutable);
            errand.pass_from(entry, &source.await.map_err(Halt::from)?).await
        }
    }
}
