//! Who a room runs as.

use std::fs;

use examroom_trees::Owner;
use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use crate::Error;

/// The start and size of an id range that distributions and systemd leave unassigned.
const SPARE_IDS: (u32, u32) = (0x7000_0000, 0x0ff0_0000);
const NOBODY: u32 = 65534;
/// What the room calls its user when the operator is root. Builds and browsers treat uid 0 differently,
/// and a verdict must not depend on who started it.
const ORDINARY_ID: u32 = 1000;

/// A room's user, on the host and as the room sees it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) host_uid: u32,
    pub(crate) host_gid: u32,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    /// Whether the host ids differ from the operator's, who is then root.
    pub(crate) switched: bool,
}

impl Identity {
    /// An unprivileged operator lends their own ids. Root gives each room ids that nothing else has.
    pub(crate) fn choose(random: u32) -> Result<Self, Error> {
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        if uid != 0 {
            return Ok(Self { host_uid: uid, host_gid: gid, uid, gid, switched: false });
        }
        let read = |path: &str| fs::read_to_string(path).map_err(Error::file("read", path.as_ref()));
        Self::for_root(&read("/proc/self/uid_map")?, &read("/proc/self/gid_map")?, random)
    }

    /// The identity whose files belong to `host_uid`, if this host would still choose it.
    pub(crate) fn again(host_uid: u32) -> Result<Self, Error> {
        Self::choose(host_uid.wrapping_sub(SPARE_IDS.0))
    }

    /// The owner that the room's files need, if it is not the operator.
    pub(crate) fn owner(self) -> Option<Owner> {
        self.switched.then_some(Owner { uid: self.host_uid, gid: self.host_gid })
    }

    fn for_root(uid_map: &str, gid_map: &str, random: u32) -> Result<Self, Error> {
        let on_host =
            |id, switched| Self { host_uid: id, host_gid: id, uid: ORDINARY_ID, gid: ORDINARY_ID, switched };
        let usable = |id: &u32| outer_id(uid_map, *id).is_some() && outer_id(gid_map, *id).is_some();
        // A container usually maps 65,536 ids, and the spare range is not among them.
        if let Some(id) = [SPARE_IDS.0 + random % SPARE_IDS.1, NOBODY].into_iter().find(usable) {
            return Ok(on_host(id, true));
        }
        match outer_id(uid_map, 0) {
            Some(outer) if outer != 0 => Ok(on_host(0, false)),
            _ => Err(Error::Unsealed {
                step: "choose an unprivileged user".into(),
                cause: "this user namespace maps only root".into(),
                fix: Some(
                    "Run examroom as an ordinary user, or in a namespace that also maps id 65534.".into(),
                ),
                waiver: None,
            }),
        }
    }
}

fn outer_id(map: &str, id: u32) -> Option<u64> {
    map.lines().find_map(|line| {
        let mut fields = line.split_whitespace().map(|field| field.parse::<u64>().ok());
        let (inner, outer, count) = (fields.next()??, fields.next()??, fields.next()??);
        (inner..inner + count).contains(&id.into()).then(|| outer + u64::from(id) - inner)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host_uid(map: &str) -> Option<u32> {
        Identity::for_root(map, map, 7).ok().map(|identity| identity.host_uid)
    }

    #[test]
    fn root_never_lends_the_hosts_root() {
        assert_eq!(host_uid("0 0 4294967295"), Some(SPARE_IDS.0 + 7));
        assert_eq!(host_uid("0 1000 1\n1 100000 65536"), Some(NOBODY));
        assert_eq!(host_uid("0 1000 1"), Some(0));
        assert_eq!(host_uid("0 0 1"), None);
    }
}
