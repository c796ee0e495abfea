//! Giving up root, capabilities and the ways to regain them.

use std::fs;

use caps::CapSet;
use rustix::process::{Gid, Uid, getgroups};
use rustix::thread::{set_no_new_privs, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::Checks;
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
pub(super) fn forbid_user_namespaces(checks: &mut Checks) -> Result<(), Fault> {
    const LIMIT: &str = "/proc/sys/user/max_user_namespaces";
    fs::write(LIMIT, "0").step("forbid nested user namespaces")?;
    let limit = fs::read_to_string(LIMIT).step("forbid nested user namespaces")?;
    checks.confirm("no_nested_user_namespaces", limit.trim() == "0", "user.max_user_namespaces is 0")
}

pub(super) fn drop_all(identity: Identity, checks: &mut Checks) -> Result<(), Fault> {
    set_no_new_privs(true).step("set no_new_privs")?;
    // Emptying the bounding set takes a capability, so it goes first. The crate drops only those that it
    // knows by name; the check below would catch a newer one.
    for set in [CapSet::Bounding, CapSet::Ambient, CapSet::Inheritable, CapSet::Permitted] {
        caps::clear(None, set).step("drop capabilities")?;
    }

    let status = Status::read()?;
    let empty = |name: &&str| status.field(name).is_some_and(|bits| bits.bytes().all(|digit| digit == b'0'));
    let none = ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"].iter().all(empty);
    checks.confirm("no_capabilities", none, "all five capability sets are empty")?;
    checks.confirm("no_new_privileges", status.field("NoNewPrivs") == Some("1"), "NoNewPrivs is 1")?;

    let map = fs::read_to_string("/proc/self/uid_map").step("read uid_map")?;
    let expected = [identity.uid, identity.host_uid, 1].map(|number| number.to_string());
    let detail = format!("uid {} in the room, {} outside", identity.uid, identity.host_uid);
    checks.confirm("unprivileged_user", map.split_whitespace().eq(expected.iter()), detail)
}

/// This process's `/proc/self/status`.
pub(super) struct Status(String);

impl Status {
    pub(super) fn read() -> Result<Self, Fault> {
        fs::read_to_string("/proc/self/status").map(Self).step("read /proc/self/status")
    }

    pub(super) fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }
}
