//! Who can have written a reply decides its name in the store, and whether it is kept at all.

use examroom_policies::{Registry, RegistryKind};

use crate::Store;
use crate::http::exchange::Allowed;
use crate::room::Room;
use crate::store::{Key, Stored};

/// The names that a room may know a file by.
#[derive(Clone)]
pub(super) struct Keys {
    direct: Key,
    /// With a parent proxy that the policy lets answer in the origin's place.
    through_parent: Option<Key>,
}

impl Keys {
    pub(super) fn of(room: &Room, Allowed { target, route, .. }: &Allowed) -> Keys {
        let query = target.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
        let url = format!("{}://{}{}{query}", target.scheme(), target.origin, target.path.as_str());
        let network = &room.policy.network;
        // `bypass` changes nothing, since a redirect may lead to a host that it does not name.
        let parent = network.proxy.as_ref().filter(|_| !target.tls || !network.ca_files.is_empty());
        let upstream = parent.map(|parent| format!("{} through {}", route.via, parent.address));
        Keys {
            through_parent: upstream.map(|upstream| Key { url: url.clone(), upstream }),
            direct: Key { url, upstream: route.via.to_string() },
        }
    }

    /// What this room's download is kept under.
    pub(super) fn own(&self) -> &Key {
        self.through_parent.as_ref().unwrap_or(&self.direct)
    }

    /// The origin's own reply is good for any room.
    pub(super) fn find_in(&self, store: &Store) -> Option<Stored> {
        self.through_parent.iter().chain([&self.direct]).find_map(|key| store.find(key))
    }
}

/// Why a download that began with `first` may not be kept, once it has passed through `hop`.
pub(super) fn objection(room: &Room, first: &Allowed, hop: &Allowed) -> Option<&'static str> {
    // What a credential led to is as private as what it fetched, and its URL may be signed.
    if hop.mask.is_some() || first.grant.registry.is_some_and(|registry| is_private(room, registry)) {
        return Some("it takes a credential to get it");
    }
    let is_diverted = ![&hop.route.origin, &first.route.via].contains(&&hop.route.via);
    is_diverted.then_some("it redirects to a host that the policy gives another `upstream`")
}

fn is_private(room: &Room, registry: &Registry) -> bool {
    registry.url.as_ref().is_some_and(|url| {
        let has_token = registry.kind == RegistryKind::Conda && url.prefix().starts_with("/t/");
        has_token || room.policy.network.injects_at(url.host())
    })
}
