use examroom_policies::{Ceiling, Decision, Policy, Reason};

use crate::{check, decide, policy};

const OPERATORS: &str = "network.allow = [{ host = 'a.test' }]
network.deny = [{ host = 'denied.test' }]
network.registry = [{ kind = 'maven', url = 'https://repo.test/m2' }]
network.model = [{ protocol = 'openai-chat', url = 'https://llm.test/v1' }]
ports.host = [5432]";

fn opened(mut policy: Policy) -> Policy {
    policy.open_to_public(&policy.clone());
    policy
}

#[test]
fn no_network_leaves_only_the_model() {
    let mut policy = policy(OPERATORS);
    let requests = ["GET https://a.test/", "GET https://repo.test/m2/a/b/1/b-1.jar"];
    check(&policy, &requests.map(|line| (line, "allow")));
    policy.narrow_to(&[]);
    check(&policy, &requests.map(|line| (line, "task_network")));
    check(&policy, &[("POST https://llm.test/v1/chat/completions", "allow")]);
    assert!(policy.ports.host.is_empty());
}

#[test]
fn an_allowlist_grants_nothing_by_itself() {
    let hosts = ["a.test", "*.b.test", "denied.test"].map(|host| host.parse().unwrap());
    for (mut policy, expected) in [(policy(OPERATORS), "no_rule"), (opened(policy(OPERATORS)), "allow")] {
        policy.narrow_to(&hosts);
        check(&policy, &[("GET https://a.test/", "allow"), ("GET https://x.b.test/", expected)]);
        check(&policy, &[("GET https://c.test/", "task_network"), ("GET https://denied.test/", "deny_rule")]);
    }
}

#[test]
fn naming_a_host_does_not_take_a_task_past_the_address_guard() {
    for (host, address, expected) in [
        ("inner.test", "10.0.0.1", Err(Reason::PrivateAddress)),
        ("10.0.0.1", "10.0.0.1", Err(Reason::PrivateAddress)),
        ("169.254.169.254", "169.254.169.254", Err(Reason::MetadataAddress)),
        ("outer.test", "8.8.8.8", Ok(())),
        // The operator named this one.
        ("a.test", "10.0.0.1", Ok(())),
    ] {
        let mut policy = opened(policy(OPERATORS));
        policy.narrow_to(&[host.parse().unwrap()]);
        let Decision::Allow(grant) = decide(&policy, &format!("GET http://{host}/")) else {
            panic!("{host}")
        };
        assert_eq!(grant.check_address(address.parse().unwrap()).map_err(|it| it.reason), expected, "{host}");
    }
}

#[test]
fn the_public_network_stays_under_the_system_policy_and_the_gateway() {
    check(
        &opened(policy(OPERATORS)),
        &[("GET https://c.test/", "allow"), ("GET https://llm.test/v1/files", "model_route")],
    );
    let (mut capped, system) = (policy(""), "version = 1\nnetwork.allow = [{ host = 'a.test' }]");
    Ceiling::parse("system.toml", system).unwrap().apply(&mut capped).unwrap();
    check(&opened(capped), &[("GET https://a.test/", "allow"), ("GET https://c.test/", "system_policy")]);
}
