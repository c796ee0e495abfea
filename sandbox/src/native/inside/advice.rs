//! What an operator can do about a host that refuses a step.

use std::fs;

pub(super) const LANDLOCK: &str = "examroom needs Linux 5.19 or later with Landlock on: build with \
    CONFIG_SECURITY_LANDLOCK and add `landlock` to the `lsm=` boot parameter.";
pub(super) const SECCOMP: &str = "examroom needs a kernel built with CONFIG_SECCOMP_FILTER, and an outer \
    sandbox that lets it install a filter.";
pub(super) const WATCHER: &str = "A process can have one seccomp listener, and examroom's parent already holds it. \
    WSL 2 does so with mirrored networking: set `networkingMode=nat` in .wslconfig. Rooms do not nest.";
pub(super) const OVERLAY: &str = "This file system cannot carry an overlay. Pass `--workspace-mode copy`.";
pub(super) const NFTABLES: &str = "examroom captures the room's network with nftables. As root, run \
    `modprobe -a nf_tables nft_chain_nat nft_redir`.";
pub(super) const PROC: &str = "The kernel mounts a new /proc only where the outer one is wholly visible, and \
    container engines cover parts of it. Start the container with `--security-opt systempaths=unconfined` \
    (Docker) or `--security-opt unmask=/proc/*` (Podman).";
pub(super) const ROOT_WITHOUT_ADMIN: &str = "As root, examroom needs CAP_SYS_ADMIN to prepare the room's \
    folders. Grant it, or run examroom as an ordinary user.";

/// Why namespaces cannot be made or used here, judged from the host's settings.
pub(super) fn namespaces() -> &'static str {
    namespaces_given(|name| Some(fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().to_owned()))
}

fn namespaces_given(sysctl: impl Fn(&str) -> Option<String>) -> &'static str {
    let is = |name, value| sysctl(name).as_deref() == Some(value);
    if is("user/max_user_namespaces", "0") {
        "User namespaces are switched off. As root, run `sysctl user.max_user_namespaces=15000`."
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are switched off for ordinary users. As root, run \
         `sysctl kernel.unprivileged_userns_clone=1`."
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces on this host. Load a profile for the examroom binary that has \
         the rule `userns,`, or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0` as root."
    } else {
        "examroom needs user namespaces. In a container, the engine's seccomp and AppArmor profiles must allow \
         them (`--security-opt seccomp=unconfined --security-opt apparmor=unconfined`). Rooms do not nest."
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_that_blocks_namespaces_is_named() {
        for (name, value) in [
            ("user/max_user_namespaces", "0"),
            ("kernel/unprivileged_userns_clone", "0"),
            ("kernel/apparmor_restrict_unprivileged_userns", "1"),
        ] {
            let advice = namespaces_given(|asked| (asked == name).then(|| value.to_owned()));
            assert!(advice.contains(&name.replace('/', ".")), "{advice}");
        }
        assert!(namespaces_given(|_| None).contains("container"));
    }
}
