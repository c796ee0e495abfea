//! Requests, replies and accounts, with no network.

// Clippy's exemption for tests does not reach their helpers.
#![allow(clippy::unwrap_used)]

mod filter;
mod ledger;
mod prices;
mod reader;

use examroom_models::Request;
use examroom_policies::Protocol;
use serde_json::Value;

fn request(protocol: Protocol, body: Value) -> Request {
    Request::streamed(protocol, "m", body).unwrap()
}
