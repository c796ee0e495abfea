//! How much a method's body does.

use super::lexer::Token;

const NOT_CALLS: [&str; 7] = ["if", "for", "while", "switch", "catch", "synchronized", "try"];
const CHECK_PREFIXES: [&str; 7] = ["assert", "verify", "fail", "expect", "check", "should", "then"];
/// A check with more tokens than this in its arguments is taken to look at something.
const MAX_CONSTANT_TOKENS: usize = 32;

/// Counts over the statements that can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Body {
    /// The calls of methods.
    pub calls: usize,
    /// The calls that look like assertions, and `assert` statements.
    pub checks: usize,
}

impl Body {
    pub(super) fn measure(tokens: &[Token]) -> Self {
        let mut body = Self::default();
        if returns_at_once(tokens) {
            return body;
        }
        for (at, token) in tokens.iter().enumerate() {
            let Some(name) = token.word() else { continue };
            let after = &tokens[at + 1..];
            let is_call = after.first().is_some_and(|next| next.is("(")) && !NOT_CALLS.contains(&name);
            let is_check = CHECK_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            let proves_nothing = name.starts_with("assert") && has_constant_arguments(after);
            if (is_call || name == "assert") && !proves_nothing {
                body.calls += 1;
                body.checks += usize::from(is_check);
            }
        }
        body
    }
}

fn returns_at_once(tokens: &[Token]) -> bool {
    let starts = |pattern: &str| {
        pattern.split(' ').enumerate().all(|(at, text)| tokens.get(at).is_some_and(|token| token.is(text)))
    };
    ["return ;", "if ( true ) return ;", "if ( true ) { return ;"].into_iter().any(starts)
}

/// Whether the rest of the statement is made of literals alone, as in `assertTrue(true);`.
fn has_constant_arguments(after: &[Token]) -> bool {
    let is_constant =
        |token: &Token| token.word().is_none_or(|word| matches!(word, "true" | "false" | "null"));
    after
        .iter()
        .take(MAX_CONSTANT_TOKENS)
        .find(|token| token.is(";") || !is_constant(token))
        .is_some_and(|token| token.is(";"))
}
