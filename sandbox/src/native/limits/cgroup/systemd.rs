//! Gets a cgroup from systemd, which allows writes only to those that it has delegated.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, process, thread};

use rustix::fs::getxattr;
use rustix::process::geteuid;

/// `PATH` may lead into a workspace.
const BUSCTL: [&str; 3] = ["/usr/bin/busctl", "/bin/busctl", "/run/current-system/sw/bin/busctl"];
const MANAGER: [&str; 3] =
    ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"];
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether this cgroup is systemd's to write. Since version 251, it marks those that it has delegated.
pub(super) fn manages(folder: &Path) -> bool {
    let is_marked = |folder: &Path| {
        let mut names = ["user.delegate", "trusted.delegate"].into_iter();
        names.any(|name| getxattr(folder, name, &mut [0; 8]).is_ok())
    };
    let is_unit = |folder: &&Path| {
        folder.extension().is_some_and(|kind| ["scope", "service", "slice"].iter().any(|unit| kind == *unit))
    };
    Path::new("/run/systemd/system").exists()
        && folder.ancestors().find(is_unit).is_some_and(|unit| !is_marked(unit))
}

/// Has systemd move this process from `from` into a delegated scope of its own, which systemd removes once
/// it is empty. `own_cgroup` says where the process is. The error is advice.
pub(super) fn new_scope(from: &Path, own_cgroup: impl Fn() -> Option<PathBuf>) -> Result<PathBuf, String> {
    // Leaving a service would hide examroom from `systemctl stop`, and leaving a limit would lift it.
    if from.extension().is_none_or(|kind| kind != "scope") || would_lift_a_limit(from) {
        return Err("Set `Delegate=yes` on the systemd unit that runs examroom.".into());
    }
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let name = format!("examroom-{}-{:x}.scope", process::id(), since_1970.as_millis());
    let advice = |cause: &str| {
        format!(
            "systemd gave examroom no scope ({cause}). Log in with a user manager and its bus \
             (the packages libpam-systemd and dbus-user-session), or run examroom as root."
        )
    };
    request(&name).map_err(|cause| advice(&cause))?;
    // The reply says only that the job is queued.
    let asked = Instant::now();
    while asked.elapsed() < PATIENCE {
        if let Some(folder) = own_cgroup().filter(|folder| folder.ends_with(&name)) {
            return Ok(folder);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Err(advice("it did not start"))
}

/// A user's new scope stays under `user.slice`, `user-ID.slice` and `user@ID.service`. Root's does not.
fn would_lift_a_limit(from: &Path) -> bool {
    let stays = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        !geteuid().is_root() && folder != from && name.starts_with("user")
    };
    let left = from.ancestors().take_while(|folder| !stays(folder));
    let mut files =
        left.flat_map(|folder| ["memory.max", "memory.high", "cpu.max"].map(|file| folder.join(file)));
    files.any(|file| fs::read(file).is_ok_and(|limit| !limit.starts_with(b"max")))
}

fn request(name: &str) -> Result<(), String> {
    let program = BUSCTL.iter().find(|path| Path::new(path).exists()).ok_or("busctl is not installed")?;
    let (user, mut busctl) = (geteuid(), Command::new(program));
    if env::var_os("XDG_RUNTIME_DIR").is_none() {
        busctl.env("XDG_RUNTIME_DIR", format!("/run/user/{}", user.as_raw()));
    }
    let reply = busctl
        .arg(if user.is_root() { "--system" } else { "--user" })
        .arg(format!("--timeout={}", PATIENCE.as_secs()))
        .arg("call")
        .args(MANAGER)
        .args(["StartTransientUnit", "ssa(sv)a(sa(sv))", name, "fail", "3"])
        .args(["PIDs", "au", "1", &process::id().to_string()])
        .args(["Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0"])
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| cause.to_string())?;
    reply.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&reply.stderr).trim().into())
}
