//! Giving up root, capabilities and the ways to regain them.

use caps::CapSet;
use rustix::process::{Gid, Uid, getgroups};
use rustix::thread::{set_no_new_privs, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::Checks;
use super::proc::Proc;
use crate::identity::Identity;
use crate::native::message::{Fault, Step};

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
    const NAME: &str = "no_nested_user_namespaces";
    if !proc.set("user/max_user_namespaces", "0")? {
        checks.note_absent(NAME, "with no /proc, only seccomp refuses them".into());
        return Ok(());
    }
    checks.confirm(
        NAME,
        proc.read("sys/user/max_user_namespaces")?.trim() == "0",
        "user.max_user_namespaces is 0",
    )
}

pub(super) fn drop_all(identity: Identity, proc: &Proc, checks: &mut Checks) -> Result<(), Fault> {
    set_no_new_privs(true).step("set no_new_privs")?;
    // Emptying the bounding set takes a capability, so it goes first. The crate drops only those that it
    // knows by name; the check below would catch a newer one.
    for set in [CapSet::Bounding, CapSet::Ambient, CapSet::Inheritable, CapSet::Permitted] {
        caps::clear(None, set).step("drop capabilities")?;
    }

    let status = proc.read("self/status")?;
    let field =
        |name: &str| status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()));
    let empty = |name: &&str| field(name).is_some_and(|bits| bits.bytes().all(|digit| digit == b'0'));
    let none = ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"].iter().all(empty);
    checks.confirm("no_capabilities", none, "all five capability sets are empty")?;
    checks.confirm("no_new_privileges", field("NoNewPrivs") == Some("1"), "NoNewPrivs is 1")?;

    let map = proc.read("self/uid_map")?;
    let expected = [identity.uid, identity.host_uid, 1].map(|number| number.to_string());
    let detail = format!("uid {} in the room, {} outside", identity.uid, identity.host_uid);
    checks.confirm("unprivileged_user", map.split_whitespace().eq(expected.iter()), detail)
}
