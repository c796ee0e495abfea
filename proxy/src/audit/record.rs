//! One line of the log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(super) const VERSION: u32 = 1;
/// The most bytes kept of a path, a query or a detail.
const LONG_FIELD: usize = 2048;
/// The most bytes kept of any other text.
const SHORT_FIELD: usize = 300;
/// The most bytes kept of a program's arguments, with one counted between each two.
const ARGUMENTS: usize = 8192;
const CLIPPED: &str = "[...]";

/// One thing that a room did or tried. Absent values are left out of the file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The version of this format.
    pub version: u32,
    /// The line's number, from 1. Set by the log.
    pub seq: u64,
    /// When the attempt began.
    pub time: Timestamp,
    /// Which room: `agent` or `grading`.
    pub room: String,
    /// What sort of attempt.
    pub kind: Kind,
    /// Whether it was let through.
    pub decision: Decision,
    /// Why, as one `snake_case` word. Readers must expect words that they do not know.
    pub reason: String,
    /// The policy rule that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// Who did it, where that was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<Process>,
    /// The arguments of a program that was started, from its own name on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argv: Option<Vec<String>>,
    /// The name of a system call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syscall: Option<String>,
    /// `http`, `https`, `tcp`, `tls` or `udp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme: Option<String>,
    /// The name or address, in its canonical spelling. An IPv6 address has brackets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The port that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The HTTP method.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The URL's path, or a file's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The URL's query, without the `?` and without what looks like a credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// The HTTP status given to the room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// How much of the response body was passed on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The SHA-256 of those bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// How much of the request's body, or of a tunnel's bytes, was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_up: Option<u64>,
    /// `h2` or `websocket`, if the room did not speak plain HTTP/1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    /// What the proxy could not see: `content`, `messages`, `address` or `request`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<String>,
    /// The variable whose value was added as a credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub injected: Option<String>,
    /// How many echoes of a secret were taken out of the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub masked: Option<u64>,
    /// The model that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The model that answered, as the provider names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_by: Option<String>,
    /// The tokens and the cost of a call to a model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Box<examroom_models::Metered>>,
    /// The registry package that the path belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// That package's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package_version: Option<String>,
    /// Whether the reply came from the package store.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
    /// How many attempts this record stands for, when a flood was folded into it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// Free text for a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The SHA-256 of the line before. Set by the log.
    pub prev: String,
}

/// A process, as its room knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// Its id in the room.
    pub pid: u32,
    /// The path of its executable in the room. In an `exec` record, the one that it ran until then.
    pub program: String,
}

/// What a record is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A name look-up.
    Dns,
    /// A connection or datagram that carried no HTTP request.
    Connect,
    /// An HTTP request.
    Http,
    /// A call to a model.
    Model,
    /// Bytes that match the answer.
    Leak,
    /// A program that was started.
    Exec,
    /// A file.
    File,
    /// A system call.
    Syscall,
    /// A limit that was reached.
    Limit,
    /// A kind that this version does not know.
    #[serde(other)]
    Unknown,
}

/// Whether an attempt was let through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// It was, though it may have failed later.
    Allow,
    /// It was not.
    Deny,
}

impl Record {
    /// A record of this moment, with every optional field absent.
    pub fn new(room: &str, kind: Kind, decision: Decision, reason: &str) -> Record {
        let (room, reason) = (room.to_owned(), reason.to_owned());
        Record { time: Timestamp::now(), room, decision, reason, ..Record::blank(kind) }
    }

    /// One that says nothing, and costs nothing to make.
    pub(crate) fn blank(kind: Kind) -> Record {
        Record {
            version: VERSION,
            seq: 0,
            time: Timestamp::UNIX_EPOCH,
            room: String::new(),
            kind,
            decision: Decision::Deny,
            reason: String::new(),
            rule: None,
            process: None,
            argv: None,
            syscall: None,
            scheme: None,
            host: None,
            port: None,
            method: None,
            path: None,
            query: None,
            status: None,
            bytes: None,
            sha256: None,
            bytes_up: None,
            protocol: None,
            unseen: Vec::new(),
            injected: None,
            masked: None,
            model: None,
            served_by: None,
            usage: None,
            package: None,
            package_version: None,
            cached: false,
            count: None,
            detail: None,
            prev: String::new(),
        }
    }

    /// The same record with this `detail`.
    #[must_use]
    pub fn with_detail(self, detail: impl Into<String>) -> Record {
        Record { detail: Some(detail.into()), ..self }
    }

    /// What was asked for, as far as it is known: a URL, or a bare name for a look-up.
    pub fn url(&self) -> Option<String> {
        let host = self.host.as_deref()?;
        let scheme = self.scheme.as_deref();
        let mut url = scheme.map(|scheme| format!("{scheme}://")).unwrap_or_default();
        url.push_str(host);
        match (scheme, self.port) {
            (_, None) | (Some("http"), Some(80)) | (Some("https"), Some(443)) => {}
            (_, Some(port)) => url.push_str(&format!(":{port}")),
        }
        url.push_str(self.path.as_deref().unwrap_or_default());
        if let Some(query) = &self.query {
            url.push_str(&format!("?{query}"));
        }
        Some(url)
    }

    pub(crate) fn add_masked(&mut self, echoes: u64) {
        self.masked = Some(self.masked.unwrap_or(0) + echoes).filter(|all| *all > 0);
    }

    /// Cuts every text to its limit, which bounds the length of a line.
    pub(crate) fn clip_fields(&mut self) {
        for text in [&mut self.path, &mut self.query, &mut self.detail].into_iter().flatten() {
            clip(text, LONG_FIELD);
        }
        let short = [
            &mut self.rule,
            &mut self.syscall,
            &mut self.scheme,
            &mut self.host,
            &mut self.method,
            &mut self.sha256,
            &mut self.protocol,
            &mut self.injected,
            &mut self.model,
            &mut self.served_by,
            &mut self.package,
            &mut self.package_version,
        ];
        for text in short.into_iter().flatten().chain([&mut self.room, &mut self.reason]) {
            clip(text, SHORT_FIELD);
        }
        self.process.iter_mut().for_each(|process| clip(&mut process.program, SHORT_FIELD));
        self.argv.iter_mut().for_each(clip_arguments);
    }
}

impl Kind {
    /// The word in the file.
    pub fn as_str(self) -> &'static str {
        match self {
            Kind::Dns => "dns",
            Kind::Connect => "connect",
            Kind::Http => "http",
            Kind::Model => "model",
            Kind::Leak => "leak",
            Kind::Exec => "exec",
            Kind::File => "file",
            Kind::Syscall => "syscall",
            Kind::Limit => "limit",
            Kind::Unknown => "unknown",
        }
    }
}

impl Decision {
    /// The word in the file.
    pub fn as_str(self) -> &'static str {
        match self {
            Decision::Allow => "allow",
            Decision::Deny => "deny",
        }
    }
}

fn clip_arguments(argv: &mut Vec<String>) {
    let mut left = ARGUMENTS;
    let fits = |argument: &String| left.checked_sub(argument.len() + 1).map(|rest| left = rest).is_some();
    if let Some(last) = argv.iter().map(fits).position(|fits| !fits) {
        argv.truncate(last + 1);
        let kept = argv[last].floor_char_boundary(left.saturating_sub(CLIPPED.len() + 1));
        argv[last].replace_range(kept.., CLIPPED);
    }
}

/// Cuts `text` to `limit` bytes, with a mark that says so, and frees the rest.
pub(crate) fn clip(text: &mut String, limit: usize) {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(CLIPPED.len())));
        text.push_str(CLIPPED);
        text.shrink_to_fit();
    }
}
