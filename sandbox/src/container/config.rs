//! What an engine is asked for.

use std::path::Path;

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HostConfig, HostConfigLogConfig, Mount, MountType,
};
use examroom_policies::Limits;

use super::entrance::Entrance;
use super::mounts::{Bind, Mounts};
use super::{Engine, EngineKind};
use crate::native::HOSTNAME;
use crate::native::plan::{Access, Plan};

const PERIOD_MICROS: i64 = 100_000;
/// Engines give 64 MiB, which is too little for a browser. A limit on memory covers it.
const SHARED_MEMORY_BYTES: i64 = 8 << 30;

pub(super) fn gate(engine: &Engine, image: &str, door: &Entrance) -> ContainerCreateBody {
    // The far end of a link needs a namespace.
    let linking = engine.has_own_kernel().then_some("SYS_ADMIN");
    let mut sysctls = vec![("net.ipv4.ip_unprivileged_port_start".into(), "0".into())];
    if Path::new("/proc/sys/net/ipv6").exists() {
        sysctls.push(("net.ipv6.conf.lo.disable_ipv6".into(), "0".into()));
    }
    let host = HostConfig {
        network_mode: Some("none".into()),
        cap_add: words(["NET_ADMIN", "NET_RAW"].into_iter().chain(linking)),
        sysctls: Some(sysctls.into_iter().collect()),
        readonly_rootfs: Some(true),
        runtime: engine.gate_runtime(),
        ..confined(&door.binds, &Limits::default())
    };
    ContainerCreateBody { hostname: Some(HOSTNAME.into()), ..entered(image, door, host) }
}

pub(super) fn room(
    engine: &Engine,
    image: &str,
    gate: &str,
    door: &Entrance,
    plan: &Plan,
    mounts: &Mounts,
    limits: &Limits,
) -> ContainerCreateBody {
    let (user, switches) = (plan.in_engine().owner(), plan.image.is_some() && !engine.is_rootless());
    // Init gives these up before it is ready. An engine leaves the top of an image to root, and the kernel
    // wants the last from whoever maps root into a user namespace.
    let capabilities =
        [("CHOWN", switches), ("SETUID", switches), ("SETGID", switches), ("SETFCAP", engine.is_rootless())];
    let mut host = HostConfig {
        network_mode: Some(format!("container:{gate}")),
        cap_add: words(capabilities.into_iter().filter_map(|(name, is_needed)| is_needed.then_some(name))),
        readonly_rootfs: Some(plan.image.is_none()),
        runtime: engine.runtime.clone(),
        ..confined(&[&mounts.binds[..], &door.binds].concat(), limits)
    };
    // Init installs a stricter filter, whose refusals the engine's would keep from the watcher.
    host.security_opt.get_or_insert_default().push("seccomp=unconfined".into());
    let relays = Some(engine.has_own_kernel());
    if engine.has_own_kernel() {
        host.log_config = Some(HostConfigLogConfig { typ: Some("none".into()), config: None });
    }
    ContainerCreateBody {
        user: Some(if switches { "0:0".into() } else { format!("{}:{}", user.uid, user.gid) }),
        // Docker takes the gate's.
        hostname: (engine.kind() == EngineKind::Podman).then(|| HOSTNAME.into()),
        open_stdin: relays,
        stdin_once: relays,
        attach_stdin: relays,
        attach_stdout: relays,
        ..entered(image, door, host)
    }
}

/// No capabilities, no way to gain any, these mounts and these limits.
pub(super) fn confined(binds: &[Bind], limits: &Limits) -> HostConfig {
    let text = |path: &Path| Some(path.to_string_lossy().into_owned());
    let mount = |bind: &Bind| Mount {
        typ: Some(MountType::BIND),
        source: text(&bind.source),
        target: text(&bind.target),
        read_only: Some(!matches!(bind.access, Access::Private | Access::Shared)),
        ..Mount::default()
    };
    let device = |bind: &Bind| DeviceMapping {
        path_on_host: text(&bind.source),
        path_in_container: text(&bind.target),
        cgroup_permissions: Some("rw".into()),
    };
    let (devices, folders): (Vec<_>, Vec<_>) = binds.iter().partition(|bind| bind.access == Access::Device);
    let memory = limits.memory.map(|bytes| i64::try_from(bytes).unwrap_or(i64::MAX));
    HostConfig {
        mounts: Some(folders.into_iter().map(mount).collect()),
        devices: Some(devices.into_iter().map(device).collect()),
        cap_drop: words(["ALL"]),
        // SELinux would refuse the host's files unless they were relabelled.
        security_opt: words(["no-new-privileges", "label=disable"]),
        ipc_mode: Some("private".into()),
        init: Some(false),
        shm_size: Some(SHARED_MEMORY_BYTES),
        memory,
        memory_swap: memory,
        // Init is not the policy's to pay for.
        pids_limit: Some(limits.processes.map_or(-1, |count| (i64::from(count) + 1).min(1 << 22))),
        cpu_period: limits.cpus.map(|_| PERIOD_MICROS),
        cpu_quota: limits.cpus.map(|cpus| (cpus.min(65536.0) * PERIOD_MICROS as f64).round() as i64),
        ..HostConfig::default()
    }
}

pub(super) fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<Vec<String>> {
    Some(words.into_iter().map(Into::into).collect())
}

fn entered(image: &str, door: &Entrance, host: HostConfig) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image.into()),
        cmd: Some(door.command.clone()),
        working_dir: Some("/".into()),
        stop_signal: Some("SIGKILL".into()),
        host_config: Some(host),
        ..ContainerCreateBody::default()
    }
}
