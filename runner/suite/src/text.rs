//! Text in whatever encoding a person has saved it, hostile text in reports, and lists in messages.

use std::fmt::Display;

use examroom_policies::printable;

const MAX_NAMED: usize = 5;

/// A file that a person saved: UTF-8, or UTF-16 with its mark.
pub fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().map(|pair| unit(*pair))))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').into(),
    }
}

/// A spreadsheet would run a cell that starts like a formula, and some also split cells at a semicolon.
pub fn csv_text(cell: &str) -> String {
    let defuse = |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
        true => format!("'{part}"),
        false => part.into(),
    };
    printable(cell).split_inclusive(';').map(defuse).collect()
}

/// Hostile lines, as the text of an element or a quoted attribute in HTML or XML.
pub fn markup_text(hostile: &str) -> String {
    let lines = hostile.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned());
    // XML has no way to write these two.
    let plain = Vec::from_iter(lines).join("\n").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    quick_xml::escape::escape(plain).into_owned()
}

/// `1 file`, `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few of a list, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(MAX_NAMED).map(|item| item.to_string()).collect();
    let more = Some(items.count()).filter(|more| *more > 0).map(|more| format!(", and {more} more"));
    (!named.is_empty()).then(|| named.join(", ") + &more.unwrap_or_default())
}
