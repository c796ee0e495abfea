//! Files outside a registry's layout, often on another host. Each must be a URL that its index gave.

use std::net::IpAddr;

use examroom_policies::{Decision, Package, Reason, Registry, RegistryUrl};
use hyper::body::Incoming;
use hyper::http::response::Parts;
use hyper::{Method, Request, StatusCode};

use super::errand::{Errand, Outcome};
use super::indexes;
use super::ledger::Offer;
use super::stop::{ABSENT, Stop};
use crate::entry::Entry;
use crate::failure::Halt;
use crate::http::exchange::{Allowed, Fetched};
use crate::http::forward;
use crate::http::target::Target;
use crate::lock;
use crate::refusal::Refusal;
use crate::room::Room;

/// A provisional grant, if some registry has listed the file or may do so.
pub(super) fn claim<'a>(room: &'a Room, target: &Target, decision: &Decision) -> Option<Decision<'a>> {
    let is_own = matches!(decision, Decision::Deny(denial) if denial.reason == Reason::OwnPackage);
    let is_allowed = matches!(decision, Decision::Allow(_));
    let registry = candidates(room, target, is_allowed).next().filter(|_| !is_own)?;
    let claimed = room.policy.network.decide_listed(registry, &target.request());
    matches!(claimed, Decision::Allow(_)).then_some(claimed)
}

/// Serves a claimed file, or does as the policy would have if no index lists it.
pub(super) async fn fetch(
    room: &Room,
    allowed: &Allowed<'_>,
    entry: &mut Entry,
    request: Request<Incoming>,
) -> Result<(Parts, Fetched), Halt> {
    let (target, decision) = (&allowed.target, room.policy.decide(&allowed.target.request()));
    let registries = Vec::from_iter(candidates(room, target, matches!(decision, Decision::Allow(_))));
    let mut first_stop = None;
    for registry in registries {
        let errand = Errand::new(room, allowed, registry, request.headers());
        match find(&errand, entry).await {
            Ok(Some(offer)) => {
                let outcome = serve(&errand, entry, offer).await;
                return errand.close(entry, outcome).await;
            }
            Ok(None) | Err(Stop::Status(StatusCode::NOT_FOUND | StatusCode::GONE)) => {}
            // Another registry may list it all the same.
            Err(stop) => first_stop = first_stop.or(Some((errand, stop))),
        }
    }
    let stop = match (first_stop, &decision) {
        (Some((errand, stop @ Stop::Halt(Halt::Refused(_)))), _)
        | (Some((errand, stop)), Decision::Allow(_)) => {
            return errand.close(entry, Err(stop)).await;
        }
        (other, _) => other.map(|(_, stop)| stop),
    };
    super::name(&mut entry.record, None);
    match decision {
        Decision::Allow(grant) => {
            entry.record.rule = Some(grant.rule.to_owned());
            forward::fetch(room, &allowed.towards(room, target.clone(), grant, false), entry, request).await
        }
        Decision::Deny(denial) => Err(unconfirmed(denial.into(), stop).into()),
    }
}

/// With no index to bear it out, the policy's refusal stands. A client is to try again after an outage.
fn unconfirmed(refusal: Refusal, stop: Option<Stop>) -> Refusal {
    let Some(stop) = stop else { return refusal };
    let is_final =
        matches!(stop, Stop::Status(it) if it.is_client_error() && it != StatusCode::TOO_MANY_REQUESTS);
    let status = if is_final { refusal.status } else { StatusCode::SERVICE_UNAVAILABLE };
    let why = format!("no index could be read that may list it. {}", stop.into_halt().line());
    Refusal { status, ..refusal.noting(&why) }
}

/// The way to a URL that `registry` gave, if the policy leaves it open.
pub(super) async fn reach<'a>(
    room: &'a Room,
    from: &Allowed<'_>,
    registry: &'a Registry,
    target: Target,
    immutable: bool,
) -> Result<Allowed<'a>, Refusal> {
    let mut grant = match room.policy.network.decide_listed(registry, &target.request()) {
        Decision::Allow(grant) => grant,
        Decision::Deny(denial) => return Err(denial.into()),
    };
    // A company's mirror often answers under several names at one private address.
    let home =
        registry.url.as_ref().filter(|url| url.port() == target.origin.port && registry.upstream.is_none());
    if let Some(url) = home.filter(|_| !grant.named_exactly && !room.offline) {
        addresses(room, url).await.into_iter().for_each(|address| grant.permit_address(address));
    }
    Ok(from.towards(room, target, grant, immutable))
}

/// Those that have listed it come first. What another rule allows is worth a look-up only if it may be withheld.
fn candidates<'a>(room: &'a Room, target: &Target, is_allowed: bool) -> impl Iterator<Item = &'a Registry> {
    let network = &room.policy.network;
    let registries =
        || network.registries.iter().filter(|_| matches!(target.method, Method::GET | Method::HEAD));
    let likely = || registries().filter_map(|it| Some((it, it.likely_package(&target.path)?)));
    let is_in_doubt = !is_allowed
        || likely().any(|(registry, Package { name, version, .. })| {
            network.filter(registry).check(&name, &version.unwrap_or_default(), None).is_err()
        });
    registries()
        .filter(|registry| room.ledger.offer(registry, target).is_some())
        .chain(likely().map(|(registry, _)| registry).filter(move |_| is_in_doubt))
}

/// Reads the index if the room has not, as when it installs from a lock file.
async fn find(errand: &Errand<'_>, entry: &mut Entry) -> Result<Option<Offer>, Stop> {
    let Errand { room, registry, filter, allowed, .. } = errand;
    let offer = || room.ledger.offer(registry, &allowed.target);
    let Some(package) = registry.likely_package(&allowed.target.path).filter(|_| offer().is_none()) else {
        return Ok(offer());
    };
    super::name(&mut entry.record, Some(package.clone()));
    filter.check_name(&package.name, package.version.as_deref().unwrap_or_default())?;
    let listed = indexes::date(errand, &package).await?;
    if let (None, Some(published)) = (offer(), listed) {
        // Another spelling of the URL, or another mirror, must not do better than the listed one.
        filter.check_date(published)?;
    }
    Ok(offer())
}

async fn serve(errand: &Errand<'_>, entry: &mut Entry, Offer { name, file }: Offer) -> Outcome {
    let Errand { room, registry, filter, allowed, .. } = errand;
    let verdict = filter.check(&name, &file.version, file.published);
    entry.record.rule = Some(registry.rule.clone());
    super::name(&mut entry.record, Some(Package { name, version: Some(file.version), immutable: true }));
    verdict?;
    let target = Target::of_url(allowed.target.method.clone(), &file.url).ok_or(ABSENT)?;
    let source = reach(room, allowed, registry, target, true).await.map_err(Halt::from)?;
    errand.pass_from(entry, &source).await
}

/// Where the policy lets the registry's own host be dialled.
async fn addresses(room: &Room, url: &RegistryUrl) -> Vec<IpAddr> {
    if let Some(known) = lock(&room.ledger.addresses).get(url.host()) {
        return known.clone();
    }
    let mut found = room.upstreams.dialler.look_up_briefly(url.host()).await;
    let decision = room.policy.decide_connection(url.host(), url.port());
    found.retain(|address| {
        matches!(&decision, Decision::Allow(grant) if grant.upstream.is_none() && grant.check_address(*address).is_ok())
    });
    lock(&room.ledger.addresses).insert(url.host().clone(), found.clone());
    found
}
