//! Java source as tokens.
//!
//! The source is hostile and is read outside any room, which rules out a parser written in C. Telling
//! code from comments and literals is all that the checks need.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token {
    /// An identifier or a keyword.
    Word(String),
    /// A number, a string or a character.
    Literal,
    TextBlock,
    Symbol(char),
}

impl Token {
    pub(super) fn word(&self) -> Option<&str> {
        match self {
            Self::Word(word) => Some(word),
            _ => None,
        }
    }

    pub(super) fn is(&self, text: &str) -> bool {
        match self {
            Self::Word(word) => word == text,
            Self::Symbol(symbol) => text.chars().eq([*symbol]),
            Self::Literal | Self::TextBlock => false,
        }
    }
}

/// The tokens, and the offset in `source` at which each begins.
pub(super) fn tokens(source: &str) -> (Vec<Token>, Vec<usize>) {
    let (source, shifts) = without_unicode_escapes(source);
    let mut rest = source.as_str();
    let (mut tokens, mut offsets) = (Vec::new(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let (token, length) = if rest.starts_with("//") {
            (None, rest.find(['\n', '\r']).unwrap_or(rest.len()))
        } else if let Some(comment) = rest.strip_prefix("/*") {
            (None, comment.find("*/").map_or(rest.len(), |end| end + 4))
        } else if let Some(quote) = ["\"\"\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote)) {
            (
                Some(if quote.len() > 1 { Token::TextBlock } else { Token::Literal }),
                quoted_length(rest, quote),
            )
        } else if is_word(first) {
            let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
            (
                Some(if first.is_ascii_digit() {
                    Token::Literal
                } else {
                    Token::Word(rest[..length].into())
                }),
                length,
            )
        } else {
            ((!first.is_whitespace()).then_some(Token::Symbol(first)), first.len_utf8())
        };
        if let Some(token) = token {
            let at = source.len() - rest.len();
            let shift = shifts[..shifts.partition_point(|(after, _)| *after <= at)].last();
            offsets.push(at + shift.map_or(0, |(_, shift)| *shift));
            tokens.push(token);
        }
        rest = &rest[length..];
    }
    (tokens, offsets)
}

/// The literal that `text` begins with.
pub(super) fn literal(text: &str) -> &str {
    let length = match ["\"\"\"", "\"", "'"].into_iter().find(|quote| text.starts_with(quote)) {
        Some(quote) => quoted_length(text, quote),
        None => text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()),
    };
    &text[..length]
}

fn quoted_length(text: &str, quote: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), quote.len());
    while at < bytes.len() {
        if bytes[at..].starts_with(quote.as_bytes()) {
            return at + quote.len();
        }
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len()
}

/// The compiler expands `\uXXXX` before anything else, so one can open a comment or spell an annotation.
///
/// It also gives each offset of the new text from which the old one is further ahead, and by how much.
fn without_unicode_escapes(source: &str) -> (String, Vec<(usize, usize)>) {
    let (mut plain, mut rest, mut shifts) = (String::with_capacity(source.len()), source, Vec::new());
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let digits = after.trim_start_matches('u');
        let code = digits
            .get(..4)
            .filter(|_| after.starts_with('u'))
            .and_then(|hex| u32::from_str_radix(hex, 16).ok());
        let (text, skipped) = match code {
            Some(code) => {
                (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER).to_string(), &digits[4..])
            }
            None => after.strip_prefix('\\').map_or(("\\".into(), after), |skipped| ("\\\\".into(), skipped)),
        };
        plain.push_str(&text);
        rest = skipped;
        shifts.extend(code.map(|_| (plain.len(), source.len() - rest.len() - plain.len())));
    }
    (plain + rest, shifts)
}
