//! Tells an object's format by its first bytes, never by its name.

use flate2::{Decompress, FlushDecompress};

/// The bytes that are looked at.
pub(super) const HEAD: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// Anything else, which is read as text.
    Plain,
    Gzip,
    Zlib,
    Bzip2,
    Xz,
    Zstd,
    Brotli,
    RawDeflate,
    Tar,
    Zip,
    /// A script, which a zip archive may follow, as in an executable jar.
    Script,
    Ar,
    GitPack,
    /// A reply of git's HTTP protocol, with a pack in it.
    GitReply,
    GitBundle,
    /// A loose object, once it is inflated, with a header of this length.
    GitBlob(usize),
    Closed(&'static str),
}

const MAGIC: [(&[u8], Format); 21] = [
    (b"\x1f\x8b\x08", Format::Gzip),
    (b"\xfd7zXZ\0", Format::Xz),
    (b"\x28\xb5\x2f\xfd", Format::Zstd),
    (b"\x50\x2a\x4d\x18", Format::Zstd),
    (b"PK\x03\x04", Format::Zip),
    (b"JM\x01\0PK\x03\x04", Format::Zip),
    (b"#!", Format::Script),
    (b"!<arch>\ndebian-binary", Format::Ar),
    (b"PACK\0\0\0\x02", Format::GitPack),
    (b"# v2 git bundle\n", Format::GitBundle),
    (b"# v3 git bundle\n", Format::GitBundle),
    (b"7z\xbc\xaf\x27\x1c", Format::Closed("a 7z archive")),
    (b"Rar!\x1a\x07", Format::Closed("a RAR archive")),
    (b"\xed\xab\xee\xdb", Format::Closed("an RPM package")),
    (b"\x04\x22\x4d\x18", Format::Closed("LZ4 data")),
    (b"LZIP\x01", Format::Closed("lzip data")),
    (b"MSCF\0\0\0\0", Format::Closed("a cabinet")),
    (b"PAR1\x15", Format::Closed("a Parquet table")),
    (b"hsqs", Format::Closed("a SquashFS image")),
    (b"\x1f\x9d\x90", Format::Closed("data packed by `compress`")),
    (b"\x5d\0\0\x80\0", Format::Closed("LZMA data")),
];
/// How the first line of a reply to a fetch, or to `git archive --remote`, can start.
const GIT_REPLIES: [&[u8]; 8] = [
    b"NAK",
    b"ACK",
    b"acknowledgments",
    b"packfile",
    b"shallow ",
    b"shallow-info",
    b"unshallow ",
    b"wanted-refs",
];

pub(super) fn of(head: &[u8]) -> Format {
    let at = |start: usize, magic: &[u8]| head.get(start..).is_some_and(|rest| rest.starts_with(magic));
    // A tar starts with a member's name, which could look like any other format.
    if at(257, b"ustar\0") || at(257, b"ustar  \0") {
        return Format::Tar;
    }
    match MAGIC.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some((_, format)) => *format,
        None if at(0, b"BZh") && at(4, b"1AY&SY") => Format::Bzip2,
        None if is_zlib(head) => Format::Zlib,
        None if is_git_reply(head) => Format::GitReply,
        None => blob_header(head).map_or(Format::Plain, Format::GitBlob),
    }
}

/// Two bytes of text can look like its header, so the start must inflate too.
fn is_zlib(head: &[u8]) -> bool {
    let [first, second, ..] = *head else { return false };
    first & 0x8f == 8
        && u16::from_be_bytes([first, second]).is_multiple_of(31)
        && !head.is_ascii()
        && Decompress::new(true).decompress(head, &mut [0; 4096], FlushDecompress::None).is_ok()
}

fn is_git_reply(head: &[u8]) -> bool {
    let Some((length, line)) = head.strip_prefix(b"0000").unwrap_or(head).split_at_checked(4) else {
        return false;
    };
    let line = line.strip_prefix(b"\x01").unwrap_or(line);
    length.iter().all(u8::is_ascii_hexdigit) && GIT_REPLIES.iter().any(|start| line.starts_with(start))
}

fn blob_header(head: &[u8]) -> Option<usize> {
    let digits = head.strip_prefix(b"blob ")?.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (head.get(5 + digits) == Some(&0)).then_some(6 + digits)
}
