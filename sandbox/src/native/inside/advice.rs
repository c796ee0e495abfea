//! What an operator can do about a host that refuses a step.

use std::fs;

pub(super) const LANDLOCK: &str = "examroom needs Linux 5.19 or later with Landlock on: build with \
    CONFIG_SECURITY_LANDLOCK and add `landlock` to the `lsm=` boot parameter.";
pub(super) const SECCOMP: &str = "examroom needs Linux 5.19 or later with CONFIG_SECCOMP_FILTER, and an outer \
    sandbox that lets it install a filter.";
pub(super) const WATCHER: &str = "A process can have one seccomp listener, and examroom's parent already holds it. \
    WSL 2 does so with mirrored networking: set `networkingMode=nat` in .wslconfig, and run \
    `wsl --shutdown`. Rooms do not nest.";
pub(super) const OVERLAY: &str = "This file system cannot carry an overlay. Pass `--workspace-mode copy`.";
pub(super) const IMAGE: &str = "An image is an overlay on folders in examroom's cache. Set XDG_CACHE_HOME to a \
    folder on ext4, xfs or btrfs.";
pub(super) const NFTABLES: &str = "examroom captures the room's network with nftables. As root, run \
    `modprobe -a nf_tables nft_chain_nat nft_redir`.";
pub(super) const PROC: &str = "The kernel mounts a new /proc only where the outer one is wholly visible, and \
    container engines cover parts of it. Start the container with `--security-opt systempaths=unconfined` \
    (Docker) or `--security-opt unmask=/proc/*` (Podman).";
pub(super) const ROOT_WITHOUT_ADMIN: &str = "As root, examroom needs CAP_SYS_ADMIN to prepare the room's \
    folders. Grant it, or run examroom as an ordinary user (in a container: `--cap-add SYS_ADMIN`, or \
    `--user`).";

const APPARMOR: &str = "AppArmor restricts user namespaces on this host, as Ubuntu 24.04 does \
    (kernel.apparmor_restrict_unprivileged_userns). Allow them for this one binary:\n  \
    examroom doctor --apparmor-profile | sudo tee /etc/apparmor.d/examroom\n  \
    sudo apparmor_parser -r /etc/apparmor.d/examroom";
const CONTAINER: &str = "Something around examroom refuses user namespaces. In a container, the engine's seccomp \
    and AppArmor profiles must allow them (`--security-opt seccomp=unconfined --security-opt \
    apparmor=unconfined`). Rooms do not nest.";
const NONE_LEFT: &str = "This user may make no more namespaces. Run fewer rooms at once or, as root, raise the \
    limits that `sysctl user` lists, such as with `sysctl user.max_user_namespaces=15000`.";
const NOT_BUILT: &str = "examroom needs a kernel built with user, PID, network, IPC, UTS and cgroup namespaces \
    (CONFIG_USER_NS and its kin).";

/// Why namespaces fail here. `errno` is the answer to creating them; `None` if it was using them that failed.
pub(super) fn namespaces(errno: Option<i32>) -> &'static str {
    namespaces_given(errno, |name| {
        Some(fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().to_owned())
    })
}

fn namespaces_given(errno: Option<i32>, sysctl: impl Fn(&str) -> Option<String>) -> &'static str {
    let is = |name, value| sysctl(name).as_deref() == Some(value);
    match errno {
        Some(libc::ENOSPC) if is("user/max_user_namespaces", "0") => {
            "User namespaces are switched off. As root, run `sysctl user.max_user_namespaces=15000`."
        }
        Some(libc::ENOSPC) => NONE_LEFT,
        Some(libc::EINVAL) => NOT_BUILT,
        Some(libc::EPERM) if is("kernel/unprivileged_userns_clone", "0") => {
            "User namespaces are switched off for ordinary users. As root, run \
             `sysctl kernel.unprivileged_userns_clone=1`."
        }
        // A container on such a host sees this setting too, but its filter answers EPERM.
        None | Some(libc::EACCES) if is("kernel/apparmor_restrict_unprivileged_userns", "1") => APPARMOR,
        _ => CONTAINER,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_that_blocks_namespaces_is_named() {
        for (errno, name, value) in [
            (Some(libc::ENOSPC), "user/max_user_namespaces", "0"),
            (Some(libc::EPERM), "kernel/unprivileged_userns_clone", "0"),
            (Some(libc::EACCES), "kernel/apparmor_restrict_unprivileged_userns", "1"),
            (None, "kernel/apparmor_restrict_unprivileged_userns", "1"),
        ] {
            let advice = namespaces_given(errno, |asked| (asked == name).then(|| value.to_owned()));
            assert!(advice.contains(&name.replace('/', ".")), "{advice}");
        }
        assert_eq!(namespaces_given(None, |_| None), CONTAINER);
    }

    #[test]
    fn a_container_on_a_host_with_apparmor_is_not_offered_the_profile() {
        assert_eq!(namespaces_given(Some(libc::EPERM), |_| Some("1".into())), CONTAINER);
    }
}
