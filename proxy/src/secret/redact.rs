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
    for text in path.iter_mut().chain(detail.iter_mut()).chain(argv.iter_mut().flatten()) {
        if text.contains(['?', ':']) {
            *text = queries(&logins(text));
        }
    }
    for argument in argv.iter_mut().flatten().filter(|argument| argument.contains(':')) {
        *argument = headers(argument);
    }
    if let Some(mask) = &secrets.injected {
        let texts = [path, detail, query, host].into_iter().flatten().chain(argv.iter_mut().flatten());
        texts.for_each(|text| mask.cover_text(text));
    }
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
    query.split('&').map(redact).collect::<Vec<_>>().join("&")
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
    rewrite(text, ":", follows_name, |c| "\"'\n".contains(c), |_| format!(" {REDACTED}"))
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
