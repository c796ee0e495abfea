//! The system calls that a room may make.
//!
//! A call on no list fails with ENOSYS. That includes `clone3`, whose flags a filter cannot read, and
//! `io_uring`, whose operations would pass no filter at all.

use libc::*;

#[cfg(target_arch = "x86_64")]
pub(super) const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const AUDIT_ARCH: u32 = 0xc000_00b7;

/// Names and numbers.
type Calls = &'static [(&'static str, c_long)];
/// A folder's descriptor, and the address of a path that is relative to it.
pub(super) type PathArguments = (u64, u64);

macro_rules! calls {
    ($($call:ident),* $(,)?) => { &[$((stringify!($call), $call)),*] };
}

/// An allowed call that the watcher may look at first.
pub(super) enum Watched {
    /// The program, and the address of its arguments.
    Exec(PathArguments, u64),
    Open(PathArguments),
    Connect,
    /// What is about to be moved.
    Rename(Vec<PathArguments>),
}

const ALLOWED: [Calls; 6] = [FILES, MEMORY, PROCESSES, SIGNALS_AND_TIME, COMMUNICATION, OLDER_FORMS];

pub(super) fn allowed() -> impl Iterator<Item = u32> {
    ALLOWED.into_iter().flatten().map(|(_, number)| *number as u32)
}

/// The calls that fail with EPERM, as they would for any user without the privilege.
pub(super) fn refused() -> impl Iterator<Item = u32> {
    PRIVILEGED.iter().map(|(_, number)| *number as u32)
}

pub(super) fn name(number: c_int) -> String {
    let known = ALLOWED
        .into_iter()
        .chain([PRIVILEGED, UNKNOWN])
        .flatten()
        .find(|(_, known)| *known == c_long::from(number));
    known.map_or_else(|| number.to_string(), |(name, _)| name.trim_start_matches("SYS_").into())
}

/// How a call fails when it, or one of its arguments, is refused.
pub(super) fn errno(number: c_int) -> c_int {
    if [SYS_socket, SYS_socketpair].contains(&number.into()) {
        EAFNOSUPPORT
    } else if allowed().chain(refused()).any(|known| known == number as u32) {
        EPERM
    } else {
        ENOSYS
    }
}

/// `None` for every call that must never go on.
pub(super) fn watched(call: &seccomp_data) -> Option<Watched> {
    let ([a, b, c, d, e, _], here) = (call.args, AT_FDCWD as u64);
    let exchanges = e as u32 & RENAME_EXCHANGE != 0;
    Some(match ALLOWED.into_iter().flatten().find(|(_, number)| *number == c_long::from(call.nr))?.0 {
        "SYS_execve" => Watched::Exec((here, a), b),
        "SYS_execveat" => Watched::Exec((a, b), c),
        "SYS_open" | "SYS_creat" => Watched::Open((here, a)),
        "SYS_openat" | "SYS_openat2" => Watched::Open((a, b)),
        "SYS_connect" => Watched::Connect,
        "SYS_rename" => Watched::Rename(vec![(here, a)]),
        "SYS_renameat2" if exchanges => Watched::Rename(vec![(a, b), (c, d)]),
        "SYS_renameat" | "SYS_renameat2" => Watched::Rename(vec![(a, b)]),
        _ => return None,
    })
}

/// The numbers of the allowed calls with these names. Not every architecture has them all.
pub(super) fn numbers(names: &[&str]) -> impl Iterator<Item = c_long> {
    ALLOWED
        .into_iter()
        .flatten()
        .filter(|(name, _)| names.contains(&name.trim_start_matches("SYS_")))
        .map(|(_, number)| *number)
}

/// Calls that look absent, and that are worth a name in the audit log.
const UNKNOWN: Calls = calls![
    SYS_io_uring_setup,
    SYS_io_uring_enter,
    SYS_io_uring_register,
    SYS_memfd_secret,
    SYS_name_to_handle_at,
    SYS_vmsplice
];

/// Files and folders. Landlock and the mounts decide which.
#[rustfmt::skip]
const FILES: Calls = calls![
    SYS_chdir, SYS_close, SYS_close_range, SYS_copy_file_range, SYS_dup, SYS_dup3, SYS_faccessat,
    SYS_faccessat2, SYS_fadvise64, SYS_fallocate, SYS_fchdir, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2,
    SYS_fchown, SYS_fchownat, SYS_fcntl, SYS_fdatasync, SYS_fgetxattr, SYS_flistxattr, SYS_flock,
    SYS_fremovexattr, SYS_fsetxattr, SYS_fstat, SYS_fstatfs, SYS_fsync, SYS_ftruncate, SYS_getcwd,
    SYS_getdents64, SYS_getxattr, SYS_inotify_add_watch, SYS_inotify_init1, SYS_inotify_rm_watch,
    SYS_io_cancel, SYS_io_destroy, SYS_io_getevents, SYS_io_setup, SYS_io_submit, SYS_ioctl, SYS_lgetxattr,
    SYS_linkat, SYS_listxattr, SYS_llistxattr, SYS_lremovexattr, SYS_lseek, SYS_lsetxattr, SYS_mkdirat,
    SYS_mknodat, SYS_newfstatat, SYS_openat, SYS_openat2, SYS_pipe2, SYS_pread64, SYS_preadv, SYS_preadv2,
    SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_read, SYS_readahead, SYS_readlinkat, SYS_readv,
    SYS_removexattr, SYS_renameat2, SYS_sendfile, SYS_setxattr, SYS_splice, SYS_statfs, SYS_statx,
    SYS_symlinkat, SYS_sync, SYS_syncfs, SYS_tee, SYS_truncate, SYS_umask, SYS_unlinkat, SYS_utimensat,
    SYS_write, SYS_writev,
];

/// Memory. JVMs and databases ask for NUMA placement.
#[rustfmt::skip]
const MEMORY: Calls = calls![
    SYS_brk, SYS_get_mempolicy, SYS_madvise, SYS_mbind, SYS_membarrier, SYS_memfd_create, SYS_mincore,
    SYS_mlock, SYS_mlock2, SYS_mlockall, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_mseal, SYS_msync,
    SYS_munlock, SYS_munlockall, SYS_munmap, SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect,
    SYS_set_mempolicy,
];

/// Processes and threads. Debuggers and sanitisers trace their own children, and some programs confine
/// themselves further.
#[rustfmt::skip]
const PROCESSES: Calls = calls![
    SYS_capget, SYS_capset, SYS_clone, SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_futex,
    SYS_futex_waitv, SYS_get_robust_list, SYS_getcpu, SYS_getegid, SYS_geteuid, SYS_getgid, SYS_getgroups,
    SYS_getpgid, SYS_getpid, SYS_getppid, SYS_getpriority, SYS_getrandom, SYS_getresgid, SYS_getresuid,
    SYS_getrusage, SYS_getsid, SYS_gettid, SYS_getuid, SYS_ioprio_get, SYS_ioprio_set, SYS_landlock_add_rule,
    SYS_landlock_create_ruleset, SYS_landlock_restrict_self, SYS_personality, SYS_pidfd_open, SYS_prctl,
    SYS_prlimit64, SYS_process_vm_readv, SYS_process_vm_writev, SYS_ptrace, SYS_rseq,
    SYS_sched_get_priority_max, SYS_sched_get_priority_min, SYS_sched_getaffinity, SYS_sched_getattr,
    SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_rr_get_interval, SYS_sched_setaffinity,
    SYS_sched_setattr, SYS_sched_setparam, SYS_sched_setscheduler, SYS_sched_yield, SYS_seccomp,
    SYS_set_robust_list, SYS_set_tid_address, SYS_setfsgid, SYS_setfsuid, SYS_setgid, SYS_setgroups,
    SYS_setpgid, SYS_setpriority, SYS_setregid, SYS_setresgid, SYS_setresuid, SYS_setreuid, SYS_setsid,
    SYS_setuid, SYS_sysinfo, SYS_times, SYS_uname, SYS_wait4, SYS_waitid,
];

/// Signals, clocks and waiting.
#[rustfmt::skip]
const SIGNALS_AND_TIME: Calls = calls![
    SYS_clock_getres, SYS_clock_gettime, SYS_clock_nanosleep, SYS_epoll_create1, SYS_epoll_ctl,
    SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2, SYS_getitimer, SYS_gettimeofday, SYS_kill, SYS_nanosleep,
    SYS_pidfd_send_signal, SYS_ppoll, SYS_pselect6, SYS_restart_syscall, SYS_rt_sigaction, SYS_rt_sigpending,
    SYS_rt_sigprocmask, SYS_rt_sigqueueinfo, SYS_rt_sigreturn, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
    SYS_rt_tgsigqueueinfo, SYS_setitimer, SYS_sigaltstack, SYS_signalfd4, SYS_tgkill, SYS_timer_create,
    SYS_timer_delete, SYS_timer_getoverrun, SYS_timer_gettime, SYS_timer_settime, SYS_timerfd_create,
    SYS_timerfd_gettime, SYS_timerfd_settime, SYS_tkill,
];

/// Sockets and System V and POSIX IPC, all within the room's namespaces.
#[rustfmt::skip]
const COMMUNICATION: Calls = calls![
    SYS_accept, SYS_accept4, SYS_bind, SYS_connect, SYS_getpeername, SYS_getsockname, SYS_getsockopt,
    SYS_listen, SYS_mq_getsetattr, SYS_mq_notify, SYS_mq_open, SYS_mq_timedreceive, SYS_mq_timedsend,
    SYS_mq_unlink, SYS_msgctl, SYS_msgget, SYS_msgrcv, SYS_msgsnd, SYS_recvfrom, SYS_recvmmsg, SYS_recvmsg,
    SYS_semctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_sendmmsg, SYS_sendmsg, SYS_sendto, SYS_setsockopt,
    SYS_shmat, SYS_shmctl, SYS_shmdt, SYS_shmget, SYS_shutdown, SYS_socket, SYS_socketpair,
];

/// Calls that change the machine, leave the room, or open wide parts of the kernel.
#[rustfmt::skip]
const PRIVILEGED: Calls = calls![
    SYS_acct, SYS_add_key, SYS_adjtimex, SYS_bpf, SYS_chroot, SYS_clock_adjtime, SYS_clock_settime,
    SYS_delete_module, SYS_fanotify_init, SYS_fanotify_mark, SYS_finit_module, SYS_fsconfig, SYS_fsmount,
    SYS_fsopen, SYS_fspick, SYS_init_module, SYS_kcmp, SYS_kexec_file_load, SYS_kexec_load, SYS_keyctl,
    SYS_migrate_pages, SYS_mount, SYS_mount_setattr, SYS_move_mount, SYS_move_pages, SYS_open_by_handle_at,
    SYS_open_tree, SYS_perf_event_open, SYS_pidfd_getfd, SYS_pivot_root, SYS_process_madvise, SYS_quotactl,
    SYS_quotactl_fd, SYS_reboot, SYS_request_key, SYS_setdomainname, SYS_sethostname, SYS_setns,
    SYS_settimeofday, SYS_swapoff, SYS_swapon, SYS_syslog, SYS_umount2, SYS_unshare, SYS_userfaultfd,
    SYS_vhangup,
];

/// Older forms of the allowed calls.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER_FORMS: Calls = calls![
    SYS_access, SYS_alarm, SYS_arch_prctl, SYS_chmod, SYS_chown, SYS_creat, SYS_dup2, SYS_epoll_create,
    SYS_epoll_wait, SYS_eventfd, SYS_fork, SYS_futimesat, SYS_getdents, SYS_getpgrp, SYS_getrlimit,
    SYS_inotify_init, SYS_lchown, SYS_link, SYS_lstat, SYS_mkdir, SYS_mknod, SYS_open, SYS_pause, SYS_pipe,
    SYS_poll, SYS_readlink, SYS_rename, SYS_renameat, SYS_rmdir, SYS_select, SYS_setrlimit, SYS_signalfd,
    SYS_stat, SYS_symlink, SYS_sync_file_range, SYS_time, SYS_unlink, SYS_utime, SYS_utimes, SYS_vfork,
];
/// The libc crate does not name these here.
#[cfg(target_arch = "aarch64")]
const OLDER_FORMS: Calls =
    &[("SYS_renameat", 38), ("SYS_sync_file_range", 84), ("SYS_getrlimit", 163), ("SYS_setrlimit", 164)];
