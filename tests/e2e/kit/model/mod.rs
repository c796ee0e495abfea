//! A scripted model on loopback. It speaks the protocol that a request's path names.

mod asked;
mod chat;
mod converse;
mod messages;
mod responses;
mod turn;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::ServerConfig;
use serde_json::{Value, json};

use super::Origin;
pub(crate) use asked::{Asked, Protocol};
use turn::{Fault, Refusal};
pub(crate) use turn::{Turn, Usage};

pub(crate) struct Model {
    origin: Origin,
    requests: Arc<Mutex<Vec<Asked>>>,
}

/// A turn as the answer to one request.
struct Answer<'a> {
    turn: &'a Turn,
    asked: &'a Asked,
    model: String,
    /// The request's number, from 1.
    number: usize,
}

impl Model {
    /// Gives these turns in order, and then errors.
    pub(crate) fn script(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::answering(Turn::in_order(turns))
    }

    pub(crate) fn answering(answer: impl Fn(&Asked) -> Turn + Send + Sync + 'static) -> Self {
        Self::start(None, answer)
    }

    pub(super) fn start(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Asked) -> Turn + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::<Mutex<Vec<Asked>>>::default();
        let seen = Arc::clone(&requests);
        let origin = Origin::handling(tls, move |head, body, out| {
            let asked = Asked::new(head, body);
            let number = {
                let mut seen = seen.lock().unwrap();
                seen.push(asked.clone());
                seen.len()
            };
            let turn = answer(&asked);
            thread::sleep(turn.delay);
            let model = turn.model.clone().unwrap_or_else(|| asked.model());
            Answer { turn: &turn, asked: &asked, model, number }.send(out)
        });
        Self { origin, requests }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.origin.address
    }

    /// The base URL, as the protocol's own SDK takes it.
    pub(crate) fn url(&self, protocol: Protocol) -> String {
        let versioned = matches!(protocol, Protocol::Chat | Protocol::Responses);
        format!("http://{}{}", self.address(), if versioned { "/v1" } else { "" })
    }

    /// A policy's rule for a model at `url`, which is served from here. More keys of the rule may follow.
    pub(crate) fn rule(&self, protocol: Protocol, url: &str) -> String {
        let (protocol, upstream) = (protocol.name(), self.address());
        format!("[[network.model]]\nprotocol = {protocol:?}\nurl = {url:?}\nupstream = \"{upstream}\"\n")
    }

    pub(crate) fn requests(&self) -> Vec<Asked> {
        self.requests.lock().unwrap().clone()
    }
}

impl Answer<'_> {
    fn send(&self, out: &mut dyn Write) -> io::Result<()> {
        let protocol = match (&self.turn.refusal, self.asked.protocol) {
            (Some(Refusal::Raw(status, body)), _) => return self.whole(out, *status, body),
            (Some(Refusal::Error { status, code, message }), protocol) => {
                let body = match protocol {
                    Some(Protocol::Messages) => messages::error(code, message),
                    Some(Protocol::Converse) => json!({"message": message}),
                    _ => json!({"error": {"message": message, "type": code, "param": null, "code": code}}),
                };
                return self.whole(out, *status, &body.to_string());
            }
            (None, None) => return self.whole(out, 404, r#"{"error":{"message":"no such route"}}"#),
            (None, Some(protocol)) => protocol,
        };
        let (whole, mut events, failure) = match protocol {
            Protocol::Chat => (chat::whole(self), chat::events(self), chat::failure()),
            Protocol::Responses => {
                (responses::whole(self), responses::events(self), responses::failure(self))
            }
            Protocol::Messages => (messages::whole(self), messages::events(self), messages::failure()),
            Protocol::Converse => (converse::whole(self), converse::events(self), converse::failure()),
        };
        if !self.asked.streamed() {
            return self.whole(out, 200, &whole.to_string());
        }
        if self.turn.fault.is_some() {
            events.truncate((events.len() / 2).min(events.len().saturating_sub(3)).max(1));
        }
        if self.turn.fault == Some(Fault::ErrorEvent) {
            events.push(failure);
        }
        let kind = match protocol {
            Protocol::Converse => "application/vnd.amazon.eventstream",
            _ => "text/event-stream",
        };
        out.write_all(self.head(200, kind, "transfer-encoding: chunked").as_bytes())?;
        for event in events {
            out.write_all(&[format!("{:x}\r\n", event.len()).as_bytes(), &event, b"\r\n"].concat())?;
            out.flush()?;
        }
        self.cut()?;
        out.write_all(b"0\r\n\r\n")
    }

    fn whole(&self, out: &mut dyn Write, status: u16, body: &str) -> io::Result<()> {
        let body = body.as_bytes();
        let sent = if self.turn.fault.is_some() { &body[..body.len() / 2] } else { body };
        let length = if self.turn.fault == Some(Fault::Broken) { body.len() } else { sent.len() };
        let head = self.head(status, "application/json", &format!("content-length: {length}"));
        out.write_all(&[head.as_bytes(), sent].concat())?;
        out.flush()?;
        self.cut()
    }

    fn head(&self, status: u16, kind: &str, framing: &str) -> String {
        let mut more = self.turn.headers.clone();
        if let (Some(Refusal::Error { code, .. }), Some(Protocol::Converse)) =
            (&self.turn.refusal, self.asked.protocol)
        {
            more += &format!("x-amzn-errortype: {code}\r\n");
        }
        format!("HTTP/1.1 {status} Reply\r\ncontent-type: {kind}\r\n{framing}\r\n{more}\r\n")
    }

    /// An error makes the origin close the connection.
    fn cut(&self) -> io::Result<()> {
        match self.turn.fault {
            Some(Fault::Broken) => Err(io::ErrorKind::ConnectionAborted.into()),
            _ => Ok(()),
        }
    }

    /// Each tool call's id, name and arguments.
    fn calls(&self) -> impl Iterator<Item = (String, &str, &str)> {
        let calls = self.turn.calls.iter().enumerate();
        calls.map(|(at, (name, arguments))| (format!("call_{}_{at}", self.number), &**name, &**arguments))
    }

    /// Which of a protocol's words says why the turn ended.
    fn stop(&self, done: &'static str, tools: &'static str, length: &'static str) -> &'static str {
        match self.turn {
            Turn { out_of_tokens: true, .. } => length,
            Turn { calls, .. } if calls.is_empty() => done,
            _ => tools,
        }
    }
}

/// Two pieces, so that a client has to join deltas.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

/// A server-sent event that is named after its `type`.
fn named_event(data: &Value) -> Vec<u8> {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap()).into()
}

/// Arguments for a protocol that carries them as JSON. Broken ones become a string.
fn parsed(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into())
}
