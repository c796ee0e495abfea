//! The system call filter: an allowlist of numbers, then rules on the arguments of a few calls.
//!
//! It is one program, because only one filter can send notifications to the watcher.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_USER_NOTIF};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, socket};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, apply_filter,
};

use super::bpf::{answer, if_at_least, if_equal, load_word, skip};
use super::{Checks, advice};
use crate::native::channel::Channel;
use crate::native::message::{Fault, FromInit, Step};
use crate::native::plan::{Access, Piece, Plan};
use crate::native::syscalls::{self, AUDIT_ARCH};
use crate::{Waiver, sys};

/// A leaf of the search that leads on to the rules on arguments. No real verdict has this value.
const SEE_ARGUMENTS: u32 = 1;
const OPENS: [&str; 4] = ["open", "creat", "openat", "openat2"];
const RENAMES: [&str; 3] = ["rename", "renameat", "renameat2"];
#[rustfmt::skip]
const PRETENDED: [&str; 12] = [
    "chown", "fchown", "fchownat", "lchown", "capset", "setgroups",
    "setuid", "setreuid", "setresuid", "setgid", "setregid", "setresgid",
];

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// The calls that go to the watcher, or `None` if there is no watcher.
type Watching = Option<Vec<i64>>;

pub(super) fn install(plan: &Plan, channel: &Channel, checks: &mut Checks) -> Result<(), Fault> {
    let watching = (!checks.waives(plan, Waiver::Watcher)).then(|| watched_calls(plan));
    if checks.waives(plan, Waiver::Seccomp) {
        return Ok(());
    }
    let failed = |cause: &dyn std::fmt::Display| {
        Fault::new("install the seccomp filter", cause).fix(advice::SECCOMP).unless(Waiver::Seccomp)
    };
    if plan.has(|piece| matches!(piece, Piece::Bind { access: Access::Shared, .. })) {
        let filter =
            set_id_rules().and_then(|rules| refuse(rules, libc::EPERM)).map_err(|cause| failed(&cause))?;
        apply_filter(&filter).map_err(|cause| failed(&cause))?;
        apply_filter(&without_openat2()).map_err(|cause| failed(&cause))?;
    }
    if plan.shares_pids {
        let filter =
            warden_rules().and_then(|rules| refuse(rules, libc::EPERM)).map_err(|cause| failed(&cause))?;
        apply_filter(&filter).map_err(|cause| failed(&cause))?;
    }
    if plan.image.is_some() && plan.identity.uid == 0 {
        apply_filter(&pretence()).map_err(|cause| failed(&cause))?;
    }
    let program = filter(&watching).map_err(|cause| failed(&cause))?;
    if watching.is_some() {
        let listener: OwnedFd =
            sys::notify::install(&program).map_err(|cause| match cause.raw_os_error() {
                Some(libc::EBUSY) => {
                    Fault::new("watch system calls", cause).fix(advice::WATCHER).unless(Waiver::Watcher)
                }
                _ => failed(&cause),
            })?;
        channel.send(&FromInit::Listening, &[listener]).step("hand over the seccomp listener")?;
    } else {
        apply_filter(&program).map_err(|cause| failed(&cause))?;
    }

    // Without the filter, these fail with ENOENT and with EPERM.
    let by_number = rustix::mount::unmount("", rustix::mount::UnmountFlags::empty()) == Err(Errno::PERM);
    let by_argument =
        socket(AddressFamily::PACKET, SocketType::RAW, None).is_err_and(|error| error == Errno::AFNOSUPPORT);
    let detail = format!(
        "{} calls allowed; a call and an argument off the lists were refused",
        syscalls::allowed().count()
    );
    checks.confirm("seccomp", by_number && by_argument, detail)?;
    watching.map_or(Ok(()), |_| checks.confirm("watcher", true, "it answered the two refused calls"))
}

fn watched_calls(plan: &Plan) -> Vec<i64> {
    let mut names = vec!["execve", "execveat", "connect"];
    if plan.watch_opens {
        names.extend(OPENS);
    }
    if !plan.identity.switched && plan.has(|piece| matches!(piece, Piece::Overlay(_))) {
        names.extend(RENAMES);
    }
    syscalls::numbers(&names).collect()
}

fn filter(watching: &Watching) -> Result<BpfProgram, BackendError> {
    let refusal = |errno: i32| {
        if watching.is_some() { SECCOMP_RET_USER_NOTIF } else { SECCOMP_RET_ERRNO | errno as u32 }
    };
    let argument_rules =
        [(namespace_and_terminal_rules()?, libc::EPERM), (socket_rules()?, libc::EAFNOSUPPORT)];

    let mut verdicts: BTreeMap<_, _> =
        syscalls::allowed().map(|number| (number, SECCOMP_RET_ALLOW)).collect();
    verdicts.extend(syscalls::refused().map(|number| (number, refusal(libc::EPERM))));
    verdicts.extend(watching.iter().flatten().map(|number| (*number as u32, SECCOMP_RET_USER_NOTIF)));
    verdicts.extend(
        argument_rules
            .iter()
            .flat_map(|(rules, _)| rules.keys())
            .map(|number| (*number as u32, SEE_ARGUMENTS)),
    );
    // Every new thread tries this and falls back to `clone`, which is no news.
    verdicts.insert(libc::SYS_clone3 as u32, SECCOMP_RET_ERRNO | libc::ENOSYS as u32);

    // A call that is on no list looks like one that the kernel lacks, so that libraries fall back.
    let mut program = allowlist(&verdicts, refusal(libc::ENOSYS));
    let mut passed = SEE_ARGUMENTS;
    for (rules, errno) in argument_rules {
        let length = program.len();
        for (at, instruction) in
            program.iter_mut().enumerate().filter(|(_, instruction)| **instruction == answer(passed))
        {
            *instruction = skip((length - at - 1) as u32);
        }
        // Each set of rules hands what it does not refuse to the next.
        passed += 1;
        program.extend(refuse(rules, errno)?.into_iter().map(|instruction| match instruction {
            refused if refused == answer(SECCOMP_RET_ERRNO | errno as u32) => answer(refusal(errno)),
            allowed if allowed == answer(SECCOMP_RET_ALLOW) => answer(passed),
            other => other,
        }));
    }
    program
        .iter_mut()
        .filter(|instruction| **instruction == answer(passed))
        .for_each(|last| *last = answer(SECCOMP_RET_ALLOW));
    Ok(program)
}

/// A set-id file among the host's own would run as its owner for whoever found it.
fn set_id_rules() -> Result<Rules, BackendError> {
    let mode_arguments =
        [(1, &["chmod", "fchmod", "creat", "mknod"][..]), (2, &["fchmodat", "fchmodat2", "mknodat"])];
    let has = |argument, bits: i32| (argument, MaskedEq(bits as u64), bits);
    let mut rules = Rules::new();
    for bit in [libc::S_ISUID as i32, (libc::S_ISGID | libc::S_IXGRP) as i32] {
        for (argument, names) in mode_arguments {
            for number in syscalls::numbers(names) {
                rules.entry(number).or_default().push(rule(&[has(argument, bit)])?);
            }
        }
        // An open's mode is garbage unless it creates a file.
        for (name, flags) in [("open", 1), ("openat", 2)] {
            for (number, creates) in syscalls::numbers(&[name])
                .flat_map(|number| [(number, libc::O_CREAT), (number, libc::O_TMPFILE)])
            {
                rules.entry(number).or_default().push(rule(&[has(flags, creates), has(flags + 1, bit)])?);
            }
        }
    }
    Ok(rules)
}

/// The warden has the room's user, and later rooms would inherit its limits and its priority.
fn warden_rules() -> Result<Rules, BackendError> {
    let mut rules = Rules::from([(libc::SYS_prlimit64, vec![rule(&[(0, Ne, 0)])?])]);
    for number in
        syscalls::numbers(&["sched_setaffinity", "sched_setscheduler", "sched_setattr", "sched_setparam"])
    {
        rules.insert(number, vec![rule(&[(0, Eq, 1)])?]);
    }
    // Their first argument tells a process from a group or a user.
    for (number, process) in [(libc::SYS_setpriority, 0), (libc::SYS_ioprio_set, 1)] {
        rules.insert(number, vec![rule(&[(0, Ne, process)])?, rule(&[(1, Eq, 1)])?]);
    }
    Ok(rules)
}

/// Has root's calls to change an owner or a user do nothing, and succeed: the room has only one user.
fn pretence() -> BpfProgram {
    let verdicts = syscalls::numbers(&PRETENDED).map(|number| (number as u32, SECCOMP_RET_ERRNO));
    allowlist(&verdicts.collect(), SECCOMP_RET_ALLOW)
}

/// Its mode lies in memory, where a filter cannot read it.
fn without_openat2() -> BpfProgram {
    vec![
        load_word(0),
        if_equal(libc::SYS_openat2 as u32, 0, 1),
        answer(SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        answer(SECCOMP_RET_ALLOW),
    ]
}

fn namespace_and_terminal_rules() -> Result<Rules, BackendError> {
    let namespaces = [
        libc::CLONE_NEWUSER,
        libc::CLONE_NEWNS,
        libc::CLONE_NEWPID,
        libc::CLONE_NEWNET,
        libc::CLONE_NEWIPC,
        libc::CLONE_NEWUTS,
        libc::CLONE_NEWCGROUP,
    ];
    let clone = namespaces.into_iter().map(|flag| rule(&[(0, MaskedEq(flag as u64), flag)]));
    // Both put input into a terminal.
    let ioctl = [libc::TIOCSTI, libc::TIOCLINUX].into_iter().map(|request| rule(&[(1, Eq, request as i32)]));
    Ok([
        (libc::SYS_clone, clone.collect::<Result<_, _>>()?),
        (libc::SYS_ioctl, ioctl.collect::<Result<_, _>>()?),
    ]
    .into())
}

/// Some families, such as VSOCK, know no namespace, and rare protocols are where kernel bugs are found.
fn socket_rules() -> Result<Rules, BackendError> {
    let other_family =
        [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| (0, Ne, family));
    let mut socket =
        vec![rule(&other_family)?, rule(&[(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)])?];
    for family in [libc::AF_INET, libc::AF_INET6] {
        socket.push(rule(&[
            (0, Eq, family),
            (2, Ne, 0),
            (2, Ne, libc::IPPROTO_TCP),
            (2, Ne, libc::IPPROTO_UDP),
        ])?);
        // Protocol 0 picks SCTP or DCCP for the types from 4 up.
        socket.push(rule(&[(0, Eq, family), (1, MaskedEq(4), 4)])?);
    }
    Ok([(libc::SYS_socket, socket), (libc::SYS_socketpair, vec![rule(&[(0, Ne, libc::AF_UNIX)])?])].into())
}

/// The kernel reads these arguments as 32 bits, so only those are compared.
fn rule(conditions: &[(u8, SeccompCmpOp, i32)]) -> Result<SeccompRule, BackendError> {
    let conditions = conditions.iter().map(|(argument, operator, value)| {
        SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, operator.clone(), u64::from(*value as u32))
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

fn refuse(rules: Rules, errno: i32) -> Result<BpfProgram, BackendError> {
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?
        .try_into()
}

/// A binary search over ranges of call numbers. One comparison per call, as seccompiler would lay it
/// out, takes the kernel 5 ms to load. x32 calls fall in the last range, which is unknown.
fn allowlist(verdicts: &BTreeMap<u32, u32>, unknown: u32) -> BpfProgram {
    let past_the_last = verdicts.keys().next_back().map_or(0, |last| last + 1);
    let mut ranges: Vec<_> =
        (0..=past_the_last).map(|number| (number, *verdicts.get(&number).unwrap_or(&unknown))).collect();
    ranges.dedup_by_key(|(_, verdict)| *verdict);

    // struct seccomp_data starts with the call's number and the architecture.
    let mut program =
        vec![load_word(4), if_equal(AUDIT_ARCH, 1, 0), answer(SECCOMP_RET_KILL_PROCESS), load_word(0)];
    program.extend(search(&ranges));
    program
}

/// `ranges` holds the first number and the verdict of each range.
fn search(ranges: &[(u32, u32)]) -> BpfProgram {
    let (low, high) = match ranges {
        [] => return vec![answer(SECCOMP_RET_KILL_PROCESS)],
        [(_, verdict)] => return vec![answer(*verdict)],
        _ => ranges.split_at(ranges.len() / 2),
    };
    let below = search(low);
    let mut program = match u8::try_from(below.len()) {
        Ok(length) => vec![if_at_least(high[0].0, length, 0)],
        Err(_) => vec![if_at_least(high[0].0, 0, 1), skip(below.len() as u32)],
    };
    program.extend(below);
    program.extend(search(high));
    program
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn errno(number: i32) -> u32 {
        SECCOMP_RET_ERRNO | number as u32
    }

    fn evaluate(program: &BpfProgram, architecture: u32, number: u32, arguments: [u32; 4]) -> u32 {
        let (mut at, mut value) = (0, 0);
        loop {
            let op = &program[at];
            at += 1;
            let jump = |taken: bool| usize::from(if taken { op.jt } else { op.jf });
            match op.code {
                code if code == load_word(0).code && op.k >= 16 => {
                    value = arguments[(op.k as usize - 16) / 8]
                }
                code if code == load_word(0).code => value = if op.k == 0 { number } else { architecture },
                code if code == if_equal(0, 0, 0).code => at += jump(value == op.k),
                code if code == if_at_least(0, 0, 0).code => at += jump(value >= op.k),
                code if code == skip(0).code => at += op.k as usize,
                code if u32::from(code) == libc::BPF_ALU | libc::BPF_AND => value &= op.k,
                code if code == answer(0).code => return op.k,
                code => panic!("unknown instruction {code}"),
            }
        }
    }

    #[test]
    fn the_compiled_filter_matches_its_lists() {
        let (plain, watched) = (filter(&None).unwrap(), filter(&Some(Vec::new())).unwrap());
        let (x32, harmless) = (0x4000_0000, [libc::AF_UNIX as u32, 1, 0, 0]);
        for number in (0..1024).chain(x32..x32 + 1024).chain([u32::MAX]) {
            let allowed = syscalls::allowed().any(|known| known == number);
            assert!(
                !(allowed && syscalls::refused().any(|known| known == number)),
                "call {number} is on both lists"
            );
            let refusal = errno(syscalls::errno(number as i32));
            let noticed =
                if i64::from(number) == libc::SYS_clone3 { refusal } else { SECCOMP_RET_USER_NOTIF };
            let verdicts = [&plain, &watched].map(|program| evaluate(program, AUDIT_ARCH, number, harmless));
            assert_eq!(
                verdicts,
                if allowed { [SECCOMP_RET_ALLOW; 2] } else { [refusal, noticed] },
                "call {number}"
            );
        }
        assert_eq!(evaluate(&plain, AUDIT_ARCH ^ 1, 0, harmless), SECCOMP_RET_KILL_PROCESS);
    }

    #[test]
    fn arguments_decide_and_the_watcher_cannot_overrule_them() {
        let (plain, watched) = (filter(&None).unwrap(), filter(&Some(Vec::new())).unwrap());
        for (number, allowed, refused) in [
            (libc::SYS_clone, [libc::SIGCHLD, 0, 0], [libc::SIGCHLD | libc::CLONE_NEWUSER, 0, 0]),
            (libc::SYS_ioctl, [0, libc::TCGETS as i32, 0], [0, libc::TIOCSTI as i32, 0]),
            (libc::SYS_socket, [libc::AF_INET6, libc::SOCK_DGRAM, 0], [libc::AF_VSOCK, libc::SOCK_STREAM, 0]),
            (
                libc::SYS_socket,
                [libc::AF_INET, libc::SOCK_STREAM, 6],
                [libc::AF_INET, libc::SOCK_SEQPACKET, 0],
            ),
            (libc::SYS_socket, [libc::AF_NETLINK, libc::SOCK_RAW, 0], [libc::AF_NETLINK, libc::SOCK_RAW, 12]),
            (libc::SYS_socketpair, [libc::AF_UNIX, 1, 0], [libc::AF_TIPC, 1, 0]),
        ] {
            let verdict = |program, [a, b, c]: [i32; 3]| {
                evaluate(program, AUDIT_ARCH, number as u32, [a, b, c, 0].map(|n| n as u32))
            };
            assert_eq!([verdict(&plain, allowed), verdict(&watched, allowed)], [SECCOMP_RET_ALLOW; 2]);
            assert_eq!(verdict(&plain, refused), errno(syscalls::errno(number as i32)));
            assert_eq!(verdict(&watched, refused), SECCOMP_RET_USER_NOTIF);
            let call = libc::seccomp_data {
                nr: number as i32,
                arch: AUDIT_ARCH,
                instruction_pointer: 0,
                args: [0; 6],
            };
            assert!(syscalls::watched(&call).is_none());
        }
    }
}
