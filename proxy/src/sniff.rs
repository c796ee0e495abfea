//! Telling what a client speaks from its first bytes.

use std::time::Duration;

use tokio::io::AsyncReadExt;

use crate::client::Client;

const TLS_HANDSHAKE_RECORD: u8 = 0x16;
const MAX_METHOD: usize = 32;
/// A request line this long is left for the HTTP parser to judge.
const MAX_SNIFFED: usize = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Tls,
    Http,
    Http2,
    /// Something else, or silence until the deadline.
    Other,
    /// The client closed without a word.
    Closed,
}

/// Reads until the protocol is known, and puts all of it back.
pub(crate) async fn sniff(client: &mut Client, patience: Duration) -> Protocol {
    let mut seen = Vec::with_capacity(MAX_SNIFFED);
    let reading = async {
        loop {
            if !matches!(client.read_buf(&mut seen).await, Ok(1..)) {
                return if seen.is_empty() { Protocol::Closed } else { Protocol::Other };
            }
            if let Some(protocol) = classify(&seen) {
                return protocol;
            }
        }
    };
    let protocol = tokio::time::timeout(patience, reading).await.unwrap_or(Protocol::Other);
    client.put_back(&seen);
    protocol
}

/// None if more bytes are needed.
pub(crate) fn classify(bytes: &[u8]) -> Option<Protocol> {
    if *bytes.first()? == TLS_HANDSHAKE_RECORD {
        return Some(Protocol::Tls);
    }
    let method = bytes.iter().take_while(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte)).count();
    if method == 0 || method > MAX_METHOD || *bytes.get(method)? != b' ' {
        return Some(Protocol::Other);
    }
    let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else {
        return (bytes.len() >= MAX_SNIFFED).then_some(Protocol::Http);
    };
    let line = bytes[..end].trim_ascii_end();
    if line == b"PRI * HTTP/2.0" {
        return Some(Protocol::Http2);
    }
    let is_http = line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0");
    Some(if is_http { Protocol::Http } else { Protocol::Other })
}
