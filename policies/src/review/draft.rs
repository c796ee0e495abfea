//! Drafts the narrowest rules that would have allowed what was refused.
//!
//! An agent chose every name and path. Only their canonical spellings reach the draft, and those have no quote,
//! backslash or line break.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::address::{Class, classify};
use crate::rule::parse_method;
use crate::{Host, Reason, UrlPath};

/// A draft must be short enough to be read, and to be loaded.
const MAX_RULES: usize = 100;
const MAX_PATHS: usize = 12;
const MAX_PATH_BYTES: usize = 1500;
const MAX_LEFT_OUT: usize = 50;
/// Hosts and methods that are followed while reading.
const MAX_WANTS: usize = 5_000;
/// A rule that names a host lifts the guard on private addresses, which is where these names lead.
const LOCAL_SUFFIXES: [&str; 8] =
    ["arpa", "corp", "home", "internal", "intranet", "lan", "local", "localhost"];
/// What is refused for want of a grant. Every other refusal is meant, or is none of a rule's business.
const WANTS_A_GRANT: [Reason; 4] =
    [Reason::NoRule, Reason::PortNotAllowed, Reason::PathNotAllowed, Reason::MethodNotAllowed];
const BARS_THE_HOST: [Reason; 5] = [
    Reason::DenyRule,
    Reason::PackageDenied,
    Reason::PrivateAddress,
    Reason::MetadataAddress,
    Reason::SystemPolicy,
];

const HEADER: &str = "\
# A draft, made from what was refused. The agent chose these hosts and paths, so read each rule:
# one may lead to the task's answer, or carry data out. A host named here may have a private address.
version = 1
";

/// A refusal, in the words of its audit record. All of it may be hostile.
#[derive(Debug, Clone, Copy)]
pub struct Attempt<'a> {
    /// The record's `reason`.
    pub reason: &'a str,
    /// The host.
    pub host: &'a str,
    /// The port, the method and the path, if a request was seen.
    pub request: Option<(u16, &'a str, &'a str)>,
    /// How many attempts the record stands for.
    pub count: u64,
}

/// Takes refusals, and gives a policy file.
#[derive(Debug, Default)]
pub struct Draft {
    wants: BTreeMap<(String, u16, String), Want>,
    /// Hosts at which something was refused on purpose. They get no rule at all.
    barred: BTreeMap<String, &'static str>,
    /// Why something on a host gets no rule.
    left_out: BTreeMap<String, &'static str>,
    /// Hosts that were only looked up or connected to, so far.
    unseen: BTreeSet<String>,
    is_partial: bool,
}

#[derive(Debug, Default)]
struct Want {
    attempts: u64,
    paths: BTreeSet<String>,
    /// The deepest folder that holds every path, with no final slash.
    folder: Option<String>,
    has_too_many: bool,
}

impl Draft {
    /// Takes one refusal.
    pub fn add(&mut self, attempt: &Attempt) {
        let Ok(host) = Host::parse(attempt.host) else { return };
        let name = host.to_string();
        let is = |reason: &&Reason| reason.as_str() == attempt.reason;
        let is_full =
            self.wants.len() + self.barred.len() + self.left_out.len() + self.unseen.len() >= MAX_WANTS;
        // Once full, nothing new is wanted, so only a host that is known already needs barring.
        if is_full && !self.is_wanted(&name) {
            self.is_partial = true;
        } else if let Some(reason) = BARS_THE_HOST.iter().find(is) {
            self.barred.entry(name).or_insert(reason.as_str());
        } else if !WANTS_A_GRANT.iter().any(|reason| is(&reason)) {
        } else if let Some(why) = unfit(&host) {
            self.left_out.insert(name, why);
        } else if let Some((port, method, path)) = attempt.request {
            match literal(port, method, path).map(|path| (path, (name.clone(), port, method.to_owned()))) {
                None => drop(self.left_out.insert(name, "a request that no rule can spell exactly")),
                Some((_, key)) if is_full && !self.wants.contains_key(&key) => self.is_partial = true,
                Some((path, key)) => self.wants.entry(key).or_default().add(path, attempt.count),
            }
        } else {
            self.unseen.insert(name);
        }
    }

    /// How many rules the draft has.
    pub fn rules(&self) -> usize {
        self.proposed().take(MAX_RULES).count()
    }

    /// The text of the policy file.
    pub fn to_toml(&self) -> String {
        let mut text = HEADER.to_owned();
        for ((host, port, method), want) in self.proposed().take(MAX_RULES) {
            let plural = if want.attempts == 1 { "" } else { "s" };
            let _ = writeln!(text, "\n# {} attempt{plural}.", want.attempts);
            if !matches!(method.as_str(), "GET" | "HEAD" | "OPTIONS") {
                let _ = writeln!(text, "# Careful: {method} sends data out, or changes something.");
            }
            let paths = match &want.folder {
                Some(folder) if want.has_too_many => {
                    text += "# Careful: the paths were too many or too long to list, so this allows their whole folder.\n";
                    format!("\"{folder}/**\"")
                }
                _ if want.paths.len() == 1 => want.paths.iter().map(|path| format!("\"{path}\"")).collect(),
                _ => want.paths.iter().map(|path| format!("\n    \"{path}\",")).collect::<String>() + "\n",
            };
            let _ = writeln!(
                text,
                "[[network.allow]]\nhost = \"{host}\"\nports = [{port}]\nmethods = [\"{method}\"]\npaths = [{paths}]"
            );
        }
        let barred =
            self.barred.iter().map(|(host, reason)| format!("{host}: refused on purpose ({reason})"));
        let unfit = self.left_out.iter().map(|(host, why)| format!("{host}: {why}"));
        let unseen =
            self.unseen.iter().filter(|host| !self.is_wanted(host) && !self.barred.contains_key(*host));
        let unseen = unseen.map(|host| format!("{host}: no HTTP request was seen"));
        let mut lines: Vec<_> = barred.chain(unfit).chain(unseen).take(MAX_LEFT_OUT + 1).collect();
        if self.is_partial || lines.len() > MAX_LEFT_OUT || self.proposed().nth(MAX_RULES).is_some() {
            lines.truncate(MAX_LEFT_OUT);
            lines.push("more than a draft can hold; see `examroom audit`".into());
        }
        if !lines.is_empty() {
            let _ = writeln!(text, "\n# Left out:\n#   {}", lines.join("\n#   "));
        }
        text
    }

    fn proposed(&self) -> impl Iterator<Item = (&(String, u16, String), &Want)> {
        self.wants.iter().filter(|((host, ..), _)| !self.barred.contains_key(host))
    }

    fn is_wanted(&self, name: &str) -> bool {
        self.wants
            .range((name.to_owned(), 0, String::new())..)
            .next()
            .is_some_and(|((host, ..), _)| host == name)
    }
}

impl Want {
    fn add(&mut self, path: &str, count: u64) {
        self.attempts = self.attempts.saturating_add(count);
        let own = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let segments = self.folder.as_deref().unwrap_or(own).split('/').zip(own.split('/'));
        let shared: Vec<_> = segments.take_while(|(a, b)| a == b).map(|(segment, _)| segment).collect();
        self.folder = Some(shared.join("/"));
        if !self.has_too_many && self.paths.insert(path.to_owned()) {
            self.has_too_many = self.paths.len() > MAX_PATHS
                || self.paths.iter().map(String::len).sum::<usize>() > MAX_PATH_BYTES;
        }
    }
}

fn unfit(host: &Host) -> Option<&'static str> {
    match host {
        Host::Ip(address) => (classify(*address) != Class::Public).then_some("not a public address"),
        Host::Name(name) => {
            let is_local =
                name.as_str().rsplit_once('.').is_none_or(|(_, last)| LOCAL_SUFFIXES.contains(&last));
            is_local.then_some("a name of a local network")
        }
    }
}

/// The path, if a rule would match this request and no other. The log's `[...]` is not canonical.
fn literal<'a>(port: u16, method: &str, path: &'a str) -> Option<&'a str> {
    let is_plain_method = method.len() <= 20 && parse_method(method).is_ok_and(|parsed| parsed == method);
    let is_canonical =
        path.len() <= MAX_PATH_BYTES && UrlPath::parse(path).is_ok_and(|it| it.as_str() == path);
    (port != 0 && is_plain_method && is_canonical && !path.contains('*')).then_some(path)
}
