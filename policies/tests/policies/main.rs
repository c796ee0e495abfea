//! Tests of the policy language, through its public interface. No packet is sent.

#![cfg(test)]

mod addresses;
mod ceilings;
mod decisions;
mod egress;
mod files;
mod grants;
mod hosts;
mod models;
mod paths;
mod protocols;
mod registries;
mod review;
mod tasks;

use examroom_policies::{Decision, Host, Policy, Request, UrlPath};

/// `body` starts on line 2 of `policy.toml`.
fn policy(body: &str) -> Policy {
    Policy::parse("some/folder/policy.toml", &format!("version = 1\n{body}"))
        .unwrap_or_else(|e| panic!("{e}"))
}

fn flags(values: &[&str]) -> Policy {
    Policy::load(&[], &values.iter().map(|value| value.to_string()).collect::<Vec<_>>()).unwrap()
}

/// Judges `METHOD scheme://host[:port]/path`.
fn decide<'a>(policy: &'a Policy, line: &str) -> Decision<'a> {
    let (method, url) = line.split_once(' ').unwrap();
    let (scheme, rest) = url.split_once("://").unwrap();
    let (authority, path) = rest.split_at(rest.find('/').unwrap());
    let tls = scheme == "https";
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port.parse().unwrap()),
        _ => (authority, if tls { 443 } else { 80 }),
    };
    let (host, path) = (Host::parse(host).unwrap(), UrlPath::parse(path).unwrap());
    policy.decide(&Request { host: &host, port, tls, method, path: &path })
}

fn outcome(decision: Decision) -> &'static str {
    match decision {
        Decision::Allow(_) => "allow",
        Decision::Deny(denial) => denial.reason.as_str(),
    }
}

#[track_caller]
fn check(policy: &Policy, cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        assert_eq!(outcome(decide(policy, line)), *expected, "{line}");
    }
}
