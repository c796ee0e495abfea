//! Keeping what looks like a credential out of the log, which is made to be shared.

use std::borrow::Cow;

use super::Secrets;
use crate::Record;

const REDACTED: &str = "[redacted]";
/// A name that has one of these anywhere names a credential.
const STEMS: [&str; 9] =
    ["authoriz", "cookie", "credential", "jwt", "passw", "secret", "session", "signature", "token"];
/// So does one that has one of these as a word, or ends in `key`.
const WORDS: [&str; 6] = ["auth", "code", "key", "pass", "pwd", "sig"];
/// How the tokens of well-known services begin.
const PREFIXES: [&str; 14] = [
    "AIza",
    "AKIA",
    "ASIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "pypi-",
    "sk-",
    "xox",
];
const MIN_TOKEN: usize = 20;
/// Some servers split a query at each of these.
const SEPARATORS: [char; 3] = ['&', ';', '?'];
const SCHEMES: [&str; 10] =
    ["apikey", "aws4-hmac-sha256", "basic", "bearer", "bot", "digest", "key", "negotiate", "oauth", "token"];

/// Removes the operator's secrets, and whatever looks like a credential, from all that a room wrote.
pub(crate) fn record(record: &mut Record, secrets: &Secrets) {
    if let Some(query) = &mut record.query {
        *query = parameters(&logins(query));
    }
    if let Some(host) = &mut record.host
        && let Cow::Owned(safe) = authority(host)
    {
        *host = safe;
    }
    let Record { path, detail, argv, query, host, .. } = record;
    for text in path.iter_mut().chain(detail.iter_mut()).filter(|text| text.contains(['?', ':'])) {
        *text = queries(&logins(text));
    }
    for text in argv.iter_mut().flatten().filter(|text| text.contains(['?', ':'])) {
        *text = argument(text);
    }
    if let Some(mask) = &secrets.injected {
        let texts = [path, detail, query, host].into_iter().flatten().chain(argv.iter_mut().flatten());
        texts.for_each(|text| mask.cover_text(text));
    }
}

/// A program's argument, or a line of shell, without what looks like a credential.
pub fn argument(text: &str) -> String {
    headers(&queries(&logins(text)))
}

/// A host and port without the `user:password` before them.
pub(crate) fn authority(text: &str) -> Cow<'_, str> {
    text.rsplit_once('@').map_or(Cow::Borrowed(text), |(_, host)| format!("{REDACTED}@{host}").into())
}

fn parameters(query: &str) -> String {
    let redact = |pair: &str| match pair.split_once('=') {
        Some((name, value)) if !value.is_empty() && (is_credential(name) || is_token(value)) => {
            format!("{name}={REDACTED}")
        }
        None if is_token(pair) => REDACTED.to_owned(),
        _ => pair.to_owned(),
    };
    let pieces = query.split_inclusive(SEPARATORS).map(|piece| {
        let pair = piece.trim_end_matches(SEPARATORS);
        redact(pair) + &piece[pair.len()..]
    });
    pieces.collect()
}

fn logins(text: &str) -> String {
    rewrite(
        text,
        "://",
        |_| true,
        |c| ends_url(c) || "/?#".contains(c),
        |found| authority(found).into_owned(),
    )
}

fn queries(text: &str) -> String {
    rewrite(text, "?", |_| true, ends_url, parameters)
}

/// Headers as a command line has them: `-H 'Authorization: Bearer abc'`.
fn headers(text: &str) -> String {
    let follows_name = |before: &str| {
        let name = before.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().unwrap_or_default();
        let is_header = name.contains('-') || ["authorization", "cookie"].contains(&&*name.to_lowercase());
        is_header && is_credential(name)
    };
    rewrite(
        text,
        ":",
        follows_name,
        |c| "\"'\n".contains(c),
        |line| format!(" {REDACTED}{}", after_value(line)),
    )
}

/// What follows a header's value, which is one word, after a scheme and before parameters if it has any.
/// The rest of a line of shell stays, lest an agent hide a command behind a header's name.
fn after_value(line: &str) -> &str {
    let (mut rest, mut is_due) = (line, true);
    loop {
        let from_word = rest.trim_start();
        let (word, after) = from_word.split_at(from_word.find(' ').unwrap_or(from_word.len()));
        if word.is_empty() || !(is_due || word.contains('=')) {
            return rest;
        }
        is_due = SCHEMES.iter().any(|scheme| scheme.eq_ignore_ascii_case(word));
        rest = after;
    }
}

/// After each `mark` whose front is `wanted`, replaces the text up to a character that `ends` it.
fn rewrite(
    mut text: &str,
    mark: &str,
    wanted: impl Fn(&str) -> bool,
    ends: impl Fn(char) -> bool,
    replace: impl Fn(&str) -> String,
) -> String {
    let mut out = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once(mark) {
        out.extend([before, mark]);
        text = after;
        if wanted(before) {
            let (found, rest) = after.split_at(after.find(&ends).unwrap_or(after.len()));
            out.push_str(&replace(found));
            text = rest;
        }
    }
    out + text
}

fn ends_url(c: char) -> bool {
    c.is_whitespace() || "\"'".contains(c)
}

fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    STEMS.iter().any(|stem| name.contains(stem))
        || name.ends_with("key")
        || name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| WORDS.contains(&word))
}

fn is_token(value: &str) -> bool {
    value.len() >= MIN_TOKEN && PREFIXES.iter().any(|prefix| value.starts_with(prefix))
}

#[test]
fn a_login_inside_a_query_is_redacted() {
    let mut logged = Record::new("agent", crate::Kind::Http, crate::Decision::Allow, "allowed");
    logged.query = Some("url=https://bob:hunter2@a.test/&v=1".into());
    record(&mut logged, &Secrets::default());
    assert_eq!(logged.query.as_deref(), Some("url=https://[redacted]@a.test/&v=1"));
}
