//! The C-style quoting of names in patch headers.

use super::reader::number;

const ESCAPES: [(u8, u8); 9] = [
    (0x07, b'a'),
    (0x08, b'b'),
    (b'\t', b't'),
    (b'\n', b'n'),
    (0x0b, b'v'),
    (0x0c, b'f'),
    (b'\r', b'r'),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

/// `prefix` and `path`, quoted if need be. Unlike git this quotes spaces, since git misreads some of its
/// own headers that have them.
pub(super) fn quote(prefix: &str, path: &[u8]) -> String {
    let mut text = prefix.to_owned();
    for &byte in path {
        match ESCAPES.iter().find(|(raw, _)| *raw == byte) {
            Some(&(_, letter)) => text.extend(['\\', letter.into()]),
            None if byte == b' ' || byte.is_ascii_graphic() => text.push(byte.into()),
            None => text.push_str(&format!("\\{byte:03o}")),
        }
    }
    if text.contains([' ', '\\']) { format!("\"{text}\"") } else { text }
}

/// The quoted name that starts `text`, and what follows it.
pub(super) fn unquote(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut rest = text.strip_prefix(b"\"")?;
    let mut name = Vec::new();
    loop {
        match *rest.split_off_first()? {
            b'"' => return Some((name, rest)),
            b'\\' if rest.first()?.is_ascii_digit() => {
                name.push(number(rest.split_off(..3)?, 8)?.try_into().ok()?)
            }
            b'\\' => {
                let letter = *rest.split_off_first()?;
                name.push(ESCAPES.iter().find(|(_, other)| *other == letter)?.0);
            }
            byte => name.push(byte),
        }
    }
}
