//! Giving up root, capabilities and the ways to regain them.

use rustix::process::{Gid, Uid, getgroups};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capability_is_in_bounding_set as is_in_bounding_set, no_new_privs,
    remove_capability_from_bounding_set, set_capabilities, set_no_new_privs, set_thread_groups,
    set_thread_res_gid, set_thread_res_uid,
};

use super::Checks;
use super::proc::Proc;
use crate::identity::Identity;
use crate::native::message::{Fault, Step};

pub(super) const NO_NESTING: &str = "no_nested_user_namespaces";

/// Becomes the room's host user. With one thread, the per-thread calls change the whole process.
pub(super) fn leave_root(identity: Identity) -> Result<(), Fault> {
    let (uid, gid) = (Uid::from_raw(identity.host_uid), Gid::from_raw(identity.host_gid));
    if !getgroups().step("list groups")?.is_empty() {
        set_thread_groups(&[]).step("leave root's groups")?;
    }
    set_thread_res_gid(gid, gid, gid).step("switch to the room's group")?;
    set_thread_res_uid(uid, uid, uid).step("switch to the room's user")
}

/// A nested user namespace would hand out capabilities again. The limit is the room's own, not the host's.
pub(super) fn forbid_user_namespaces(proc: &Proc, checks: &mut Checks) -> Result<(), Fault> {
    if !proc.set("user/max_user_namespaces", "0")? {
        checks.note_absent(NO_NESTING, "with no /proc of its own, only seccomp refuses them".into());
        return Ok(());
    }
    checks.confirm(
        NO_NESTING,
        proc.read("sys/user/max_user_namespaces")?.trim() == "0",
        "user.max_user_namespaces is 0",
    )
}

/// `identity` is the map of its user namespace, if it has one.
pub(super) fn drop_all(identity: Option<Identity>, proc: &Proc, checks: &mut Checks) -> Result<(), Fault> {
    set_no_new_privs(true).step("set no_new_privs")?;
    // Emptying the bounding set takes a capability, so it goes first. The ambient set follows the others.
    let each = (0..64).map(|number| CapabilitySet::from_bits_retain(1 << number));
    for (capability, _) in
        each.map_while(|it| Some((it, is_in_bounding_set(it).ok()?))).filter(|(_, is_in)| *is_in)
    {
        remove_capability_from_bounding_set(capability).step("drop capabilities")?;
    }
    drop_capabilities().step("drop capabilities")?;

    let status = proc.read("self/status")?;
    let sets = Vec::from_iter(status.lines().filter_map(|line| line.strip_prefix("Cap")?.split_once(':')));
    // gVisor has no ambient set.
    let none = sets.len() >= 4 && sets.iter().all(|(_, bits)| bits.trim().bytes().all(|digit| digit == b'0'));
    checks.confirm("no_capabilities", none, "every capability set is empty")?;
    checks.confirm("no_new_privileges", no_new_privs() == Ok(true), "NoNewPrivs is 1")?;

    let Some(identity) = identity else { return Ok(()) };
    let map = proc.read("self/uid_map")?;
    let expected = [identity.uid, identity.host_uid, 1].map(|number| number.to_string());
    let detail = format!("uid {} in the room, {} outside", identity.uid, identity.host_uid);
    checks.confirm("unprivileged_user", map.split_whitespace().eq(expected.iter()), detail)
}

pub(super) fn drop_capabilities() -> rustix::io::Result<()> {
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
}
