//! The system call filters: an allowlist of numbers, and rules on the arguments of a few calls.

use std::collections::BTreeMap;
use std::error::Error;

use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, socket};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, apply_filter,
};

use super::bpf::{answer, if_at_least, if_equal, load_word, skip};
use super::privileges::Status;
use super::syscalls::{self, AUDIT_ARCH};
use super::{Checks, advice};
use crate::native::message::Fault;

/// A call that is on neither list looks like one that the kernel lacks, so that libraries fall back.
const UNKNOWN: u32 = SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
const REFUSED: u32 = SECCOMP_RET_ERRNO | libc::EPERM as u32;

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

pub(super) fn install(checks: &mut Checks) -> Result<(), Fault> {
    apply().map_err(|cause| Fault::new("install the seccomp filters", cause).fix(advice::SECCOMP))?;

    // Without the filters, these fail with EINVAL or EFAULT, and with EPERM.
    let by_number = rustix::mount::unmount("", rustix::mount::UnmountFlags::empty()) == Err(Errno::PERM);
    let by_argument =
        socket(AddressFamily::PACKET, SocketType::RAW, None).is_err_and(|error| error == Errno::AFNOSUPPORT);
    let filtering = Status::read()?.field("Seccomp") == Some("2");
    let detail = format!(
        "{} calls allowed; a call and an argument off the lists were refused",
        syscalls::allowed().count()
    );
    checks.confirm("seccomp", filtering && by_number && by_argument, detail)
}

fn apply() -> Result<(), Box<dyn Error>> {
    apply_filter(&refuse(namespace_and_terminal_rules()?, libc::EPERM)?)?;
    apply_filter(&refuse(socket_rules()?, libc::EAFNOSUPPORT)?)?;
    Ok(apply_filter(&allowlist())?)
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
fn allowlist() -> BpfProgram {
    let mut verdicts = BTreeMap::new();
    verdicts.extend(syscalls::allowed().map(|number| (number, SECCOMP_RET_ALLOW)));
    verdicts.extend(syscalls::refused().map(|number| (number, REFUSED)));
    let past_the_last = verdicts.keys().next_back().map_or(0, |last| last + 1);
    let mut ranges: Vec<_> =
        (0..=past_the_last).map(|number| (number, *verdicts.get(&number).unwrap_or(&UNKNOWN))).collect();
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
        [] => return vec![answer(UNKNOWN)],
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

    fn evaluate(program: &BpfProgram, architecture: u32, number: u32) -> u32 {
        let (mut at, mut value) = (0, 0);
        loop {
            let op = &program[at];
            at += 1;
            let jump = |taken: bool| usize::from(if taken { op.jt } else { op.jf });
            match op.code {
                code if code == load_word(0).code => value = if op.k == 0 { number } else { architecture },
                code if code == if_equal(0, 0, 0).code => at += jump(value == op.k),
                code if code == if_at_least(0, 0, 0).code => at += jump(value >= op.k),
                code if code == skip(0).code => at += op.k as usize,
                _ => return op.k,
            }
        }
    }

    #[test]
    fn the_compiled_allowlist_matches_its_source() {
        let program = allowlist();
        let x32 = 0x4000_0000;
        for number in (0..1024).chain(x32..x32 + 1024).chain([u32::MAX]) {
            let expected =
                match (syscalls::allowed().any(|n| n == number), syscalls::refused().any(|n| n == number)) {
                    (true, false) => SECCOMP_RET_ALLOW,
                    (false, true) => REFUSED,
                    (false, false) => UNKNOWN,
                    (true, true) => panic!("call {number} is on both lists"),
                };
            assert_eq!(evaluate(&program, AUDIT_ARCH, number), expected, "call {number}");
        }
        assert_eq!(evaluate(&program, AUDIT_ARCH ^ 1, 0), SECCOMP_RET_KILL_PROCESS);
    }
}
