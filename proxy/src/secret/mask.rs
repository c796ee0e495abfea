//! Finding a secret in bytes, and covering it with as many asterisks, so that lengths stay true.

use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use hyper::header::{HeaderMap, HeaderValue};

use crate::Error;

/// A shorter piece of Base64 would turn up by chance.
const MIN_ENCODED: usize = 8;

/// Knows some secrets in their usual spellings.
pub(crate) struct Mask {
    spellings: AhoCorasick,
    /// The bytes that tokens are made of. It tells nothing of a secret that uses no others.
    in_word: [bool; 256],
}

impl Mask {
    pub(crate) fn of<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Result<Arc<Mask>, Error> {
        let mut all: Vec<String> = secrets.into_iter().flat_map(spellings).collect();
        all.sort();
        all.dedup();
        let mut in_word = [false; 256];
        let usual = (0..=u8::MAX).filter(|byte| byte.is_ascii_alphanumeric() || b"-_.~+/=%\\".contains(byte));
        for byte in usual.chain(all.iter().flat_map(|spelling| spelling.bytes())) {
            in_word[usize::from(byte)] = true;
        }
        let spellings = AhoCorasick::builder().ascii_case_insensitive(true).build(all);
        let spellings = spellings.map_err(|error| Error::Start(std::io::Error::other(error)))?;
        Ok(Arc::new(Mask { spellings, in_word }))
    }

    /// Covers each secret in `bytes`, and tells where they were.
    pub(crate) fn cover(&self, bytes: &mut [u8]) -> Vec<Range<usize>> {
        let mut places: Vec<Range<usize>> = Vec::new();
        for found in self.spellings.find_overlapping_iter(&*bytes) {
            match places.last_mut().filter(|last| found.start() < last.end) {
                Some(last) => *last = last.start.min(found.start())..found.end(),
                None => places.push(found.range()),
            }
        }
        places.iter().for_each(|place| bytes[place.clone()].fill(b'*'));
        places
    }

    pub(crate) fn cover_text(&self, text: &mut String) {
        if self.spellings.is_match(text.as_str()) {
            let mut bytes = std::mem::take(text).into_bytes();
            self.cover(&mut bytes);
            *text = String::from_utf8_lossy(&bytes).into_owned();
        }
    }

    /// Covers secrets in values, removes headers that have one in their name, and tells how many there were.
    pub(crate) fn cover_headers(&self, headers: &mut HeaderMap) -> u64 {
        let named: Vec<_> =
            headers.keys().filter(|name| self.spellings.is_match(name.as_str())).cloned().collect();
        let mut found = named.iter().filter_map(|name| headers.remove(name)).count();
        for value in headers.values_mut().filter(|value| self.spellings.is_match(value.as_bytes())) {
            let mut bytes = value.as_bytes().to_vec();
            found += self.cover(&mut bytes).len();
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static("*"));
        }
        found as u64
    }
}

/// Covers secrets in a stream, however it is cut into pieces.
///
/// It holds back the last word of a piece, whatever that word is. Holding back only what looks like the
/// start of a secret would let a room guess it a byte at a time, by watching what is delayed.
pub(crate) struct Masker {
    mask: Arc<Mask>,
    /// The last bytes, uncovered: those that are held, and before them enough to find a secret again.
    recent: Vec<u8>,
    held: usize,
    /// How many secrets it has covered.
    pub(crate) found: u64,
}

impl Masker {
    pub(crate) fn new(mask: Arc<Mask>) -> Masker {
        Masker { mask, recent: Vec::new(), held: 0, found: 0 }
    }

    pub(crate) fn mask(&self) -> &Mask {
        &self.mask
    }

    pub(crate) fn held(&self) -> usize {
        self.held
    }

    /// Takes a piece, and gives what is safe to pass on: all of it, if it ends a message.
    pub(crate) fn push(&mut self, piece: &[u8], ends_message: bool) -> Bytes {
        let reach = self.mask.spellings.max_pattern_len().saturating_sub(1);
        let (old, start) = (self.recent.len(), self.recent.len() - self.held);
        let mut bytes = [&self.recent, piece].concat();
        let word = bytes[start..].iter().rev().take_while(|byte| self.mask.in_word[usize::from(**byte)]);
        self.held = if ends_message { 0 } else { word.take(reach).count() };
        let end = bytes.len() - self.held;
        self.recent = bytes[end.saturating_sub(reach)..].to_vec();
        self.found += self.mask.cover(&mut bytes).iter().filter(|place| place.end > old).count() as u64;
        Bytes::from(bytes).slice(start..end)
    }
}

/// As it is, in a URL, in JSON, in hexadecimal, and inside Base64 at each of the three offsets.
fn spellings(secret: &str) -> Vec<String> {
    let escaped = |plain: &[u8]| -> String {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || plain.contains(&byte);
        let spell = |byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") };
        secret.bytes().map(spell).collect()
    };
    let json = secret.replace('\\', "\\\\").replace('"', "\\\"");
    let mut all =
        vec![secret.to_owned(), escaped(b"-._~"), escaped(b"-._~/"), json.replace('/', "\\/"), json];
    // As forms and JavaScript escape it, as HTML does, and as the JSON of Go, Gson and .NET does.
    all.extend([escaped(b"-._*"), escaped(b"-._~!*'()")]);
    all.push(secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"));
    for special in ["<>&", "<>&='", "<>&'+`"] {
        let spell = |c: char| if special.contains(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        all.push(secret.replace('\\', "\\\\").replace('"', "\\\"").chars().map(spell).collect());
    }
    all.sort();
    all.dedup();
    let mut encoded = vec![hex::encode(secret)];
    for offset in 0..3 {
        let text = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
        // The characters at the ends also hold bits of the neighbours.
        let own = text.get((offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6).unwrap_or_default();
        encoded.extend([own.to_owned(), own.replace('+', "-").replace('/', "_")]);
    }
    all.extend(encoded.into_iter().filter(|text| text.len() >= MIN_ENCODED));
    all
}

#[test]
fn the_escapes_of_common_encoders_are_spellings() {
    let all = spellings("a+b=c&d~e!");
    for expected in
        [r"a\u002bb=c\u0026d~e!", r"a+b\u003dc\u0026d~e!", "a%2Bb%3Dc%26d%7Ee%21", "a+b=c&amp;d~e!"]
    {
        assert!(all.iter().any(|spelling| spelling == expected), "{expected} in {all:?}");
    }
}
