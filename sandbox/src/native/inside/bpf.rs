//! Classic BPF instructions, for the seccomp and socket filters.

use libc::{BPF_ABS, BPF_B, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use seccompiler::sock_filter;

pub(super) fn load_word(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

pub(super) fn load_byte(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_B | BPF_ABS, offset)
}

/// Skips `then` instructions if the loaded value equals `value`, and `otherwise` if not.
pub(super) fn if_equal(value: u32, then: u8, otherwise: u8) -> sock_filter {
    sock_filter { jt: then, jf: otherwise, ..statement(BPF_JMP | BPF_JEQ | BPF_K, value) }
}

/// Like [`if_equal`], for a loaded value of at least `value`.
pub(super) fn if_at_least(value: u32, then: u8, otherwise: u8) -> sock_filter {
    sock_filter { jt: then, jf: otherwise, ..statement(BPF_JMP | BPF_JGE | BPF_K, value) }
}

pub(super) fn skip(count: u32) -> sock_filter {
    statement(BPF_JMP | BPF_JA, count)
}

pub(super) fn answer(value: u32) -> sock_filter {
    statement(BPF_RET | BPF_K, value)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
