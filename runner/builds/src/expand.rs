//! Variable expansion, and the removal of quotes and escapes.

use std::cell::Cell;
use std::iter::Peekable;
use std::str::Chars;

use regex::Regex;

use crate::error::{Refusal, wrong};

/// For all the variables of one Dockerfile: a few lines of `ENV A=$A$A` would fill any memory.
pub(crate) const MAX_EXPANDED_BYTES: usize = 16 << 20;
const MAX_NESTING: usize = 32;
const MAX_PATTERN_BYTES: usize = 256;

pub(crate) type Variables = Vec<(String, String)>;

pub(crate) struct Expander<'a> {
    pub(crate) escape: char,
    /// The first that has a name decides.
    pub(crate) scopes: [&'a [(String, String)]; 2],
    /// Set when a variable is in neither.
    pub(crate) missed: &'a Cell<bool>,
    pub(crate) bytes_left: &'a Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Word,
    /// Escapes are kept, so that `\*` is not a wildcard.
    Pattern,
    /// Quotes are ordinary characters.
    Document,
}

type Text<'a> = Peekable<Chars<'a>>;

impl Expander<'_> {
    pub(crate) fn word(&self, word: &str) -> Result<String, Refusal> {
        self.until(&mut word.chars().peekable(), None, Style::Word, 0)
    }

    pub(crate) fn document(&self, text: &str) -> Result<String, Refusal> {
        Expander { escape: '\\', ..*self }.until(&mut text.chars().peekable(), None, Style::Document, 0)
    }

    fn until(
        &self,
        text: &mut Text,
        end: Option<char>,
        style: Style,
        depth: usize,
    ) -> Result<String, Refusal> {
        let mut out = String::new();
        let mut quote = None;
        while let Some(c) = text.next() {
            match quote {
                Some(open) if c == open => quote = None,
                Some('\'') => out.push(c),
                None if Some(c) == end => return Ok(out),
                None if matches!(c, '"' | '\'') && style != Style::Document => quote = Some(c),
                _ if c == '$' => out.push_str(&self.dollar(text, style, depth)?),
                Some(_) if c == self.escape => {
                    out.push(text.next_if(|&next| matches!(next, '"' | '$') || next == c).unwrap_or(c));
                }
                None if c == self.escape => {
                    out.extend((style == Style::Pattern).then_some('\\'));
                    out.extend(text.next());
                }
                _ => out.push(c),
            }
        }
        match quote.or(end) {
            Some(missing) => wrong(format!("a closing {missing} is missing")),
            None => Ok(out),
        }
    }

    fn dollar(&self, text: &mut Text, style: Style, depth: usize) -> Result<String, Refusal> {
        let braced = text.next_if_eq(&'{').is_some();
        let name = name(text);
        let value = match (name.is_empty(), braced) {
            (true, false) => return Ok("$".into()),
            (true, true) => return wrong("`${` must be followed by a variable's name"),
            _ => self.scopes.iter().find_map(|scope| value_of(scope, &name)),
        };
        self.missed.update(|missed| missed || value.is_none());
        self.spend(value.map_or(0, str::len))?;
        if !braced || text.next_if_eq(&'}').is_some() {
            return Ok(value.unwrap_or_default().into());
        }
        if depth == MAX_NESTING {
            return wrong(format!("variables are nested more than {MAX_NESTING} deep"));
        }
        let colon = text.next_if_eq(&':').is_some();
        let set = value.filter(|value| !(colon && value.is_empty()));
        let operand = |text: &mut Text, end, style| self.until(text, Some(end), style, depth + 1);
        match text.next() {
            Some('-') => operand(text, '}', style).map(|default| set.map_or(default, Into::into)),
            Some('+') => operand(text, '}', style).map(|other| set.map(|_| other).unwrap_or_default()),
            Some('?') => match (set, operand(text, '}', style)?) {
                (Some(value), _) => Ok(value.into()),
                (None, message) if message.is_empty() => wrong(format!("{name} must be set")),
                (None, message) => wrong(format!("{name}: {message}")),
            },
            Some(mark @ ('#' | '%' | '/')) if !colon => {
                let doubled = text.next_if_eq(&mark).is_some();
                let pattern = operand(text, if mark == '/' { '/' } else { '}' }, Style::Pattern)?;
                let replacement = if mark == '/' { operand(text, '}', style)? } else { String::new() };
                self.edit(value.unwrap_or_default(), mark, doubled, &pattern, &replacement)
            }
            None => wrong("a closing } is missing"),
            Some(other) => wrong(format!(
                "`${{{name}{}{other}` is not a form of expansion",
                if colon { ":" } else { "" }
            )),
        }
    }

    /// `${value#pattern}`, `${value%pattern}`, `${value/pattern/with}`, and those with a doubled mark.
    fn edit(
        &self,
        value: &str,
        mark: char,
        doubled: bool,
        pattern: &str,
        with: &str,
    ) -> Result<String, Refusal> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return wrong(format!("a pattern is over the limit of {MAX_PATTERN_BYTES} bytes"));
        }
        let mut body = String::new();
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            match c {
                '*' => body.push_str(if mark == '#' && !doubled { ".*?" } else { ".*" }),
                '?' => body.push('.'),
                '\\' => body.push_str(&regex::escape(&chars.next().unwrap_or(c).to_string())),
                _ => body.push_str(&regex::escape(&c.to_string())),
            }
        }
        let source = match (mark, doubled) {
            ('#', _) => format!("(?s)^({body})"),
            ('%', false) => format!("(?s)^.*({body})$"),
            ('%', true) => format!("(?s)({body})$"),
            _ => format!("(?s)({body})"),
        };
        let regex = Regex::new(&source).or_else(|_| wrong(format!("`{pattern}` is not a usable pattern")))?;
        let most = if mark == '/' && doubled { usize::MAX } else { 1 };
        let (mut out, mut done) = (String::new(), 0);
        for found in regex.captures_iter(value).take(most).filter_map(|groups| groups.get(1)) {
            self.spend(with.len())?;
            out.extend([&value[done..found.start()], with]);
            done = found.end();
        }
        Ok(out + &value[done..])
    }

    pub(crate) fn spend(&self, bytes: usize) -> Result<(), Refusal> {
        match self.bytes_left.get().checked_sub(bytes) {
            Some(left) => self.bytes_left.set(left),
            None => {
                return wrong(format!("variables expand to over {} MiB in all", MAX_EXPANDED_BYTES >> 20));
            }
        }
        Ok(())
    }
}

pub(crate) fn value_of<'a>(variables: &'a [(String, String)], name: &str) -> Option<&'a str> {
    variables.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
}

/// As in a shell, digits and some marks are names too.
fn name(text: &mut Text) -> String {
    if let Some(special) = text.next_if(|&c| "@*#?-$!".contains(c)) {
        return special.into();
    }
    let numeric = text.peek().is_some_and(char::is_ascii_digit);
    let belongs = |c: &char| if numeric { c.is_ascii_digit() } else { c.is_alphanumeric() || *c == '_' };
    std::iter::from_fn(|| text.next_if(belongs)).collect()
}
