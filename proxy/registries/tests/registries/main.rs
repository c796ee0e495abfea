//! Tests of indexes and build files, through the crate's public interface.

#![cfg(test)]

mod bad_input;
mod indexes;
mod own;

use examroom_policies::{Filter, Policy};

/// The filter of one rule with these keys.
fn filter(kind: &str, keys: &str) -> Filter {
    let text = format!("version = 1\n[[network.registry]]\nkind = '{kind}'\nurl = 'https://r.test'\n{keys}");
    let network = Policy::parse("policy", &text).unwrap().network;
    network.filter(&network.registries[0])
}
