//! What a room asks of a model, and what a provider answers. Each input is read as both, in every protocol.

#![no_main]

use std::collections::HashSet;

use examroom_models::{Ending, Head, Ledger, Reader, Removed, Reply, Request};
use examroom_policies::{ModelRoute, Protocol};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for protocol in Protocol::ALL {
        let request =
            check_request(protocol, bytes).unwrap_or_else(|| Request::probe(protocol, "m").unwrap());
        let mut ledger = Ledger::default();
        for (status, content_type) in [(200, "text/event-stream"), (200, "application/json"), (400, "")] {
            let head = Head { status, content_type, retry_after: None };
            let [whole, cut] = [usize::MAX, 7].map(|size| read(protocol, head, bytes, size));
            assert_eq!(whole, cut);
            let ticket = ledger.admit(&request, bytes.len()).unwrap();
            ledger.settle(ticket, &Ending::Answered(whole.map(|(_, reply)| reply).unwrap_or_default()));
        }
        ledger.trajectory("agent", "1");
    }
});

/// What the filter has passed, it passes again with nothing to remove.
fn check_request(protocol: Protocol, bytes: &[u8]) -> Option<Request> {
    let route = match protocol {
        Protocol::BedrockConverse => ModelRoute::Converse { model: "m".into(), stream: true },
        _ => ModelRoute::Infer,
    };
    let own_ids = HashSet::from(["own".to_owned()]);
    let mut request = Request::parse(protocol, route.clone(), bytes).ok()?;
    request.filter(true, &own_ids).ok()?;
    // A float near the limit may be written as one that does not parse.
    let mut again = Request::parse(protocol, route, &request.to_bytes()).ok()?;
    assert_eq!(again.filter(true, &own_ids), Ok(Removed::default()));
    Some(request)
}

/// Whether the reply is complete, and what it says, from pieces of this `size`.
fn read(protocol: Protocol, head: Head, bytes: &[u8], size: usize) -> Option<(bool, Reply)> {
    let (mut reader, mut passed) = (Reader::new(protocol, head, false, false), Vec::new());
    for piece in bytes.chunks(size) {
        passed.extend(reader.push(piece, &mut |_| ()).ok()?);
    }
    passed.extend(reader.end());
    assert!(bytes.starts_with(&passed));
    assert!(reader.failure().is_none_or(|failure| !failure.to_string().contains(char::is_control)));
    Some((reader.is_complete(), reader.reply()))
}
