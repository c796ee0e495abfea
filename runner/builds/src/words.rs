//! Splitting an instruction's arguments. Quotes and escapes stay in the words, for `expand` to remove.

/// The text up to the first space, and what follows the spaces.
pub(crate) fn first(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(first, rest)| (first, rest.trim_start()))
}

/// Splits at spaces that are neither quoted nor escaped. `<< NAME` is one word.
pub(crate) fn split(mut text: &str, escape: char) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some((word, rest)) = next(text, escape) {
        words.push(word);
        text = rest;
    }
    words
}

/// The first word, and what follows its spaces.
pub(crate) fn next(text: &str, escape: char) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let after_descriptor = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let name = ["<<-", "<<"].iter().find_map(|mark| after_descriptor.strip_prefix(mark));
    let start = name.map_or(0, |name| text.len() - name.trim_start().len());
    let mut quote = None;
    let mut chars = text[start..].char_indices();
    while let Some((at, c)) = chars.next() {
        match quote {
            Some(open) if c == open => quote = None,
            Some('\'') => {}
            _ if c == escape => drop(chars.next()),
            None if c == '"' || c == '\'' => quote = Some(c),
            None if c.is_whitespace() => return Some((&text[..start + at], text[start + at..].trim_start())),
            _ => {}
        }
    }
    (!text.is_empty()).then_some((text, ""))
}
