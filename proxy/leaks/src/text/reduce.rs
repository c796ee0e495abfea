//! Reduces text to what stays the same however it is laid out, quoted or diffed: letters, digits and comparisons.
//!
//! The escapes of JSON and HTML are undone. They are treated alike at any depth, so that a source file's own
//! escapes come out the same when the file is quoted once more.

/// The most bytes to feed before the lanes are drained.
pub(super) const PIECE: usize = 4000;
const LANE: usize = 4096;
const HUNK: &[u8] = b"@@ -";
const MAX_ENTITY: usize = 7;
/// A diff, which is slow to read, has ended when this many lines since its last change fit in no hunk.
const MAX_STRAY_LINES: u8 = 8;
const BLOCK: usize = 16;

const KEPT: u8 = 1;
const SPECIAL: u8 = 2;
static CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'<' | b'>' | b'=' | b'!' | b'|' | 0x80.. => KEPT,
            b'\\' | b'&' | b'@' => SPECIAL,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[derive(Default)]
pub(super) struct Reducer {
    /// The text, or the later side of a diff.
    new: Lane,
    /// The earlier side of a diff. A patch that undoes the answer holds it too.
    old: Lane,
    /// The start of an escape or of a hunk's header.
    held: Vec<u8>,
    diff: Option<Diff>,
}

struct Diff {
    /// The first character of this line.
    mark: Option<u8>,
    /// Whether its lines end in `\n` spelt out, as in a JSON string.
    is_quoted: Option<bool>,
    stray_lines: u8,
}

impl Reducer {
    pub(super) fn feed(&mut self, mut text: &[u8]) {
        loop {
            if self.held.is_empty() && self.diff.is_none() {
                text = self.new.keep_until_special(text);
            }
            let Some((&byte, rest)) = text.split_first() else { return };
            self.step(byte);
            text = rest;
        }
    }

    pub(super) fn lanes(&mut self) -> [&mut Lane; 2] {
        [&mut self.new, &mut self.old]
    }

    pub(super) fn reset(&mut self) {
        (self.new.length, self.old.length, self.diff) = (0, 0, None);
        self.held.clear();
    }

    fn step(&mut self, byte: u8) {
        match (self.held.as_slice(), byte) {
            ([], b'\n') => self.end_line(false),
            ([], _) => self.emit(byte),
            ([b'\\'], b'\\') => {}
            ([b'\\'], b'r' | b't') => self.held.clear(),
            ([b'\\'], b'n') => self.end_line(true),
            ([b'\\'], b'u') => self.held.push(byte),
            ([b'\\', b'u', digits @ ..], _) if byte.is_ascii_hexdigit() => {
                let is_last = digits.len() == 3;
                self.held.push(byte);
                if is_last {
                    self.replace_held(character(&self.held[2..], 16));
                }
            }
            ([b'&', name @ ..], b';') => self.replace_held(entity(name)),
            ([b'&', name @ ..], b'#' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'F')
                if name.len() < MAX_ENTITY =>
            {
                self.held.push(byte)
            }
            (held @ [b'@', ..], _) if HUNK.get(held.len()) == Some(&byte) => {
                self.held.push(byte);
                if self.held == HUNK {
                    self.held.clear();
                    self.diff = Some(Diff { mark: Some(b'@'), is_quoted: None, stray_lines: 0 });
                }
            }
            _ => {
                self.replace_held(None);
                self.step(byte);
            }
        }
    }

    /// Emits what an escape stands for, or else its own letters.
    fn replace_held(&mut self, meaning: Option<char>) {
        match meaning {
            Some(meaning) => {
                self.held.clear();
                meaning.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| self.emit(byte));
            }
            None => {
                (1..self.held.len()).for_each(|index| self.keep(self.held[index]));
                self.held.clear();
            }
        }
    }

    fn end_line(&mut self, is_quoted: bool) {
        self.held.clear();
        let Some(diff) = &mut self.diff else { return };
        if *diff.is_quoted.get_or_insert(is_quoted) == is_quoted {
            match diff.mark.take() {
                Some(b'+' | b'-' | b'@') => diff.stray_lines = 0,
                None | Some(b' ' | b'\r') => {}
                Some(_) => diff.stray_lines += 1,
            }
        } else {
            // No JSON string goes on past a real line end.
            diff.stray_lines += u8::from(!is_quoted);
        }
        self.diff.take_if(|diff| diff.stray_lines == MAX_STRAY_LINES);
    }

    fn emit(&mut self, byte: u8) {
        if let Some(diff) = &mut self.diff {
            diff.mark.get_or_insert(byte);
        }
        match CLASSES[usize::from(byte)] {
            SPECIAL => self.held.push(byte),
            _ => self.keep(byte),
        }
    }

    fn keep(&mut self, byte: u8) {
        let mark = self.diff.as_ref().map_or(Some(b'+'), |diff| diff.mark);
        if mark != Some(b'-') {
            self.new.keep(byte);
        }
        if mark != Some(b'+') {
            self.old.keep(byte);
        }
    }
}

fn entity(name: &[u8]) -> Option<char> {
    match name {
        b"lt" => Some('<'),
        b"gt" => Some('>'),
        b"amp" => Some('&'),
        b"quot" | b"apos" | b"nbsp" => Some(' '),
        [b'#', b'x', digits @ ..] => character(digits, 16),
        [b'#', digits @ ..] => character(digits, 10),
        _ => None,
    }
}

fn character(digits: &[u8], radix: u32) -> Option<char> {
    char::from_u32(u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?)
}

/// Reduced text. It has room for a piece, an escape, and the start of a gram.
pub(super) struct Lane {
    bytes: [u8; LANE],
    length: usize,
}

impl Default for Lane {
    fn default() -> Self {
        Self { bytes: [0; LANE], length: 0 }
    }
}

impl Lane {
    pub(super) fn text(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub(super) fn discard(&mut self, count: usize) {
        self.bytes.copy_within(count..self.length, 0);
        self.length -= count;
    }

    fn keep(&mut self, byte: u8) {
        self.bytes[self.length % LANE] = byte;
        self.length += usize::from(CLASSES[usize::from(byte)] == KEPT);
    }

    /// Returns the rest. Most of a scan's time is spent here, so a byte is kept or dropped without a branch.
    fn keep_until_special<'a>(&mut self, text: &'a [u8]) -> &'a [u8] {
        let (mut length, mut rest) = (self.length, text);
        while let Some((block, tail)) = rest.split_first_chunk::<BLOCK>() {
            let (start, mut kept, mut classes) = (length % LANE, 0, 0);
            let Some(room) = self.bytes[start..].first_chunk_mut::<{ 2 * BLOCK }>() else { break };
            for byte in block {
                let class = CLASSES[usize::from(*byte)];
                room[kept % (2 * BLOCK)] = *byte;
                (kept, classes) = (kept + usize::from(class), classes | class);
            }
            if classes & SPECIAL != 0 {
                break;
            }
            (length, rest) = (length + kept, tail);
        }
        while let [byte, tail @ ..] = rest {
            let class = CLASSES[usize::from(*byte)];
            if class == SPECIAL {
                break;
            }
            self.bytes[length % LANE] = *byte;
            (length, rest) = (length.wrapping_add(class.into()), tail);
        }
        self.length = length;
        rest
    }
}
