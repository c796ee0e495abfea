//! Requests under a registry rule: little goes up, and what comes down is kept, and filtered.
//!
//! | Module | Job |
//! |---|---|
//! | `errand`, `stop` | One request's look-ups and answers. |
//! | `maven`, `go`, `conda`, `indexes`, `dates` | What each protocol needs of them. |
//! | `listed`, `ledger` | Files outside a registry's layout, and what its indexes said of them. |
//! | `supply`, `provenance`, `origin` | The raw bytes, from the store or the origin. |

mod conda;
mod dates;
mod errand;
mod go;
mod indexes;
mod ledger;
mod listed;
mod maven;
mod origin;
mod provenance;
mod stop;
mod supply;

use examroom_policies::{Decision, Package, Registry, RegistryKind, Resource};
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderMap};
use hyper::http::response::Parts;

use self::errand::{Errand, Outcome};
pub(crate) use self::ledger::Ledger;
use super::exchange::{Allowed, Fetched};
use super::target::Target;
use crate::Record;
use crate::entry::Entry;
use crate::failure::Halt;
use crate::room::Room;

/// The policy's decision. A file that an index may have listed gets that registry's grant, which [`fetch`]
/// honours only once the index bears it out.
pub(super) fn decide<'a>(
    room: &'a Room,
    target: &Target,
    headers: &HeaderMap,
    record: &mut Record,
) -> Decision<'a> {
    let (network, path) = (&room.policy.network, &target.path);
    let decision = room.policy.decide(&target.request());
    let deciding = match &decision {
        Decision::Allow(grant) => grant.registry,
        Decision::Deny(denial) => network.registries.iter().find(|it| denial.rule.as_ref() == Some(&it.rule)),
    };
    let resource = deciding.and_then(|registry| resource(registry, target));
    let is_in_layout = resource.is_some();
    let package = resource.and_then(Resource::into_package);
    name(record, package.or_else(|| deciding?.likely_package(path)));
    if !is_in_layout {
        return listed::claim(room, target, &decision).unwrap_or(decision);
    }
    let has_login =
        matches!(decision, Decision::Allow(_)) && headers.contains_key(AUTHORIZATION) && !room.offline;
    let with_login =
        deciding.filter(|_| has_login).and_then(|it| network.grant_for_login(it, &target.request()));
    with_login.map_or(decision, Decision::Allow)
}

/// Serves a request under a registry rule.
pub(super) async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    registry: &Registry,
    entry: &mut Entry,
    request: Request<Incoming>,
) -> Result<(Parts, Fetched), Halt> {
    let resource = resource(registry, &allowed.target);
    if resource.is_none() && registry.kind != RegistryKind::Maven {
        return Box::pin(listed::fetch(room, allowed, entry, request)).await;
    }
    let errand = Errand::new(room, allowed, registry, request.headers());
    let outcome = match resource {
        Some(resource) => Box::pin(serve(&errand, entry, resource)).await,
        None => errand.pass(entry, false).await,
    };
    errand.close(entry, outcome).await
}

async fn serve(errand: &Errand<'_>, entry: &mut Entry, resource: Resource) -> Outcome {
    match (errand.registry.kind, resource) {
        (RegistryKind::Maven, resource) => maven::serve(errand, entry, resource).await,
        (RegistryKind::Go, resource) => go::serve(errand, entry, resource).await,
        (RegistryKind::Conda, resource) => conda::serve(errand, entry, resource).await,
        (RegistryKind::Cargo, Resource::Shared { .. }) => indexes::cargo_config(errand).await,
        (_, Resource::Shared { immutable }) => errand.pass(entry, immutable).await,
        (_, Resource::Index { package, part }) => indexes::serve(errand, &package.name, part).await,
        (_, Resource::File(package)) => {
            if errand.filter.is_dated() {
                errand.check_listed_date(indexes::date(errand, &package).await?)?;
            }
            errand.pass(entry, package.immutable).await
        }
    }
}

fn resource(registry: &Registry, target: &Target) -> Option<Resource> {
    registry.is_origin_of(&target.request()).then(|| registry.resource(&target.path))?
}

fn name(record: &mut Record, package: Option<Package>) {
    (record.package, record.package_version) = package.map_or((None, None), |it| (Some(it.name), it.version));
}
