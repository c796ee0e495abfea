//! URL paths: the one form that is judged and forwarded, and the other ways an origin might read it.

use std::fmt;

use percent_encoding::{percent_decode, percent_encode_byte};

const MAX_PATH: usize = 8192;
/// An ordinary path has one to four readings. Only a path built to confuse has dozens.
const MAX_READINGS: usize = 32;

/// A canonical path, with no query.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct UrlPath {
    strict: String,
    /// `strict`, then all that it becomes under any sequence of the `LIBERTIES`.
    readings: Vec<Vec<u8>>,
}

/// Why a path is refused. No variant quotes the path, which may be hostile.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    /// It does not start at the root.
    #[error("a path must start with `/`")]
    NotAbsolute,
    /// It is over the limit.
    #[error("a path has at most {MAX_PATH} bytes")]
    TooLong,
    /// It has a control character, plain or encoded, or a plain space, `?` or `#`.
    #[error("a path cannot contain {0:?}")]
    Character(char),
    /// A percent sign starts no escape.
    #[error("`%` in a path must be followed by two hexadecimal digits")]
    BadEscape,
    /// Some origins would see a dot segment that others would not.
    #[error("the path hides a `.` or `..` segment behind an escape, a backslash or a parameter")]
    HiddenDotSegment,
    /// It is encoded many times over, or in overlong UTF-8.
    #[error("the path is encoded in a way that servers read differently")]
    Ambiguous,
}

impl UrlPath {
    /// Parses the path of a request, without its query.
    pub fn parse(raw: &str) -> Result<Self, PathError> {
        if raw.len() > MAX_PATH {
            return Err(PathError::TooLong);
        }
        let below_root = raw.strip_prefix('/').ok_or(PathError::NotAbsolute)?;
        let strict = resolve_dots(&normalise_escapes(below_root)?);
        if strict.len() > MAX_PATH {
            return Err(PathError::TooLong);
        }
        let readings = readings(&strict)?;
        Ok(Self { strict, readings })
    }

    /// Exactly what is to be forwarded. Escapes that remain are in upper case.
    pub fn as_str(&self) -> &str {
        &self.strict
    }

    /// Every place that an origin might take this path for. Denials are matched against all of them.
    pub(crate) fn readings(&self) -> impl Iterator<Item = &[u8]> {
        self.readings.iter().map(Vec::as_slice)
    }
}

impl fmt::Display for UrlPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.strict.fmt(f)
    }
}

/// Decodes what needs no escape, and escapes what RFC 3986 does not permit in a path.
fn normalise_escapes(raw: &str) -> Result<String, PathError> {
    let mut normal = String::with_capacity(raw.len());
    let mut bytes = raw.bytes();
    while let Some(byte) = bytes.next() {
        let (byte, may_be_plain) = match byte {
            b'%' => {
                let mut digit = || bytes.next().and_then(|byte| char::from(byte).to_digit(16));
                let (high, low) = digit().zip(digit()).ok_or(PathError::BadEscape)?;
                ((high * 16 + low) as u8, false)
            }
            0..=b' ' | 0x7f | b'?' | b'#' => return Err(PathError::Character(byte.into())),
            _ => (byte, b"/!$&'()*+,;=:@".contains(&byte)),
        };
        match may_be_plain || byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            true => normal.push(byte.into()),
            false => normal.push_str(percent_encode_byte(byte)),
        }
    }
    Ok(normal)
}

fn resolve_dots(below_root: &str) -> String {
    let mut kept = Vec::new();
    let mut segments = below_root.split('/').peekable();
    while let Some(segment) = segments.next() {
        if segment == ".." {
            kept.pop();
        }
        match segment {
            "." | ".." if segments.peek().is_none() => kept.push(""),
            "." | ".." => {}
            _ => kept.push(segment),
        }
    }
    format!("/{}", kept.join("/"))
}

type Liberty = fn(&[u8]) -> Vec<u8>;

/// What servers and the proxies in front of them do to a path. They differ in which and in what order.
const LIBERTIES: [Liberty; 5] = [decode, strip_parameters, turn_backslashes, merge_slashes, cut_query];

fn readings(strict: &str) -> Result<Vec<Vec<u8>>, PathError> {
    let mut found = vec![strict.as_bytes().to_vec()];
    let mut next = 0;
    while let Some(reading) = found.get(next) {
        check_reading(reading)?;
        // Most paths give no liberty anything to work on.
        if !reading.iter().any(|byte| b"%;\\?#".contains(byte))
            && !reading.windows(2).any(|pair| pair == b"//")
        {
            next += 1;
            continue;
        }
        for variant in LIBERTIES.map(|liberty| liberty(reading)) {
            if !found.contains(&variant) {
                found.push(variant);
            }
        }
        if found.len() > MAX_READINGS {
            return Err(PathError::Ambiguous);
        }
        next += 1;
    }
    Ok(found)
}

fn check_reading(reading: &[u8]) -> Result<(), PathError> {
    if let Some(&control) = reading.iter().find(|byte| byte.is_ascii_control()) {
        return Err(PathError::Character(control.into()));
    }
    // Windows drops the spaces around a name, so `.. ` climbs there.
    if segments(reading).any(|segment| matches!(segment.trim_ascii(), b"." | b"..")) {
        return Err(PathError::HiddenDotSegment);
    }
    let overlong =
        |pair: &[u8]| matches!(pair, [0xc0 | 0xc1, 0x80..=0xbf] | [0xe0, 0x80..=0x9f] | [0xf0, 0x80..=0x8f]);
    match reading.windows(2).any(overlong) {
        true => Err(PathError::Ambiguous),
        false => Ok(()),
    }
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

fn before<'a>(text: &'a [u8], stops: &[u8]) -> &'a [u8] {
    text.split(|byte| stops.contains(byte)).next().unwrap_or(text)
}

fn decode(path: &[u8]) -> Vec<u8> {
    percent_decode(path).collect()
}

fn strip_parameters(path: &[u8]) -> Vec<u8> {
    segments(path).map(|segment| before(segment, b";")).collect::<Vec<_>>().join(&b'/')
}

fn turn_backslashes(path: &[u8]) -> Vec<u8> {
    path.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

fn merge_slashes(path: &[u8]) -> Vec<u8> {
    let mut merged = path.to_vec();
    merged.dedup_by(|a, b| *a == b'/' && *b == b'/');
    merged
}

fn cut_query(path: &[u8]) -> Vec<u8> {
    before(path, b"?#").to_vec()
}
