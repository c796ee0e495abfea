use examroom_policies::{Decision, Policy};

use crate::{decide, flags, policy};

fn guard(policy: &Policy, host: &str, address: &str) -> &'static str {
    let Decision::Allow(grant) = decide(policy, &format!("GET https://{host}/")) else {
        panic!("{host} is denied")
    };
    grant.check_address(address.parse().unwrap()).map_or_else(|denial| denial.reason.as_str(), |()| "pass")
}

#[track_caller]
fn check_class(addresses: &str, under_wildcard: &str, named_exactly: &str) {
    let policy = flags(&["exact.example.test", "*.example.test"]);
    for address in addresses.split_whitespace() {
        assert_eq!(guard(&policy, "any.example.test", address), under_wildcard, "{address}");
        assert_eq!(guard(&policy, "exact.example.test", address), named_exactly, "{address}");
    }
}

#[test]
fn b6_both_ends_of_each_private_range_need_an_exact_name() {
    let ends = "0.0.0.0 0.255.255.255  10.0.0.0 10.255.255.255  100.64.0.0 100.127.255.255
        127.0.0.0 127.255.255.255  172.16.0.0 172.31.255.255  192.0.0.0 192.0.0.255  192.0.2.0 192.0.2.255
        192.88.99.0 192.88.99.255  192.168.0.0 192.168.255.255  198.18.0.0 198.19.255.255
        198.51.100.0 198.51.100.255  203.0.113.0 203.0.113.255  224.0.0.0 255.255.255.255
        :: ::1 100::1 1fff:ffff:: 4000:: fc00:: fdff:ffff:: fec0:: ff02::1
        2001:: 2001:1ff:ffff::  2001:db8:: 2001:db8:ffff::  2002:: 2002:ffff::  3fff:: 3fff:fff:ffff::";
    check_class(ends, "private_address", "pass");
}

#[test]
fn b6_the_neighbours_of_each_range_are_public() {
    let neighbours = "1.0.0.0  9.255.255.255 11.0.0.0  100.63.255.255 100.128.0.0  126.255.255.255 128.0.0.0
        168.63.129.15 168.63.129.17  169.253.255.255 169.255.0.0  172.15.255.255 172.32.0.0
        191.255.255.255 192.0.1.0  192.0.1.255 192.0.3.0  192.88.98.255 192.88.100.0
        192.167.255.255 192.169.0.0  198.17.255.255 198.20.0.0  198.51.99.255 198.51.101.0
        203.0.112.255 203.0.114.0  223.255.255.255
        2000:: 2000:ffff:: 2001:200::  2001:db7:ffff:: 2001:db9::  2001:ffff:: 2003::  3ffe:ffff:: 3fff:1000::";
    check_class(neighbours, "pass", "pass");
}

#[test]
fn b6_metadata_addresses_are_refused_even_for_an_exact_name() {
    let metadata = "169.254.0.0 169.254.169.254 169.254.255.255 100.100.100.200 168.63.129.16 192.0.0.192
        fe80:: febf:ffff:: fd00:ec2::254 fd20:ce::254 fd00:c1::a9fe:a9fe";
    check_class(metadata, "metadata_address", "metadata_address");
    let neighbours = "100.100.100.199 100.100.100.201 192.0.0.191 192.0.0.193 fe7f:ffff:: fd00:ec3::254";
    check_class(neighbours, "private_address", "pass");
}

#[test]
fn b6_ipv4_inside_ipv6_is_judged_as_what_it_carries() {
    // Mapped, compatible, translated, NAT64, local NAT64, 6to4, and Teredo's server and client.
    let private = "::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::10.0.0.1
        2002:a00:1:: 2001:0:a00:1::f4ff:fffe 2001:0:b00:1::f5ff:fffe";
    check_class(private, "private_address", "pass");
    let metadata =
        "::ffff:169.254.169.254 ::169.254.169.254 ::ffff:0:169.254.169.254 64:ff9b::169.254.169.254
        64:ff9b:1::169.254.169.254 2002:a9fe:a9fe:: 2001:0:a9fe:a9fe::f4ff:fffe 2001:0:b00:1::5601:5601";
    check_class(metadata, "metadata_address", "metadata_address");
    check_class("::ffff:11.0.0.1 64:ff9b::11.0.0.1", "pass", "pass");
}

#[test]
fn a_metadata_address_needs_its_own_literal() {
    let literal = flags(&["169.254.0.1"]);
    assert_eq!(guard(&literal, "169.254.0.1", "169.254.0.1"), "pass");
    assert_eq!(guard(&literal, "169.254.0.1", "169.254.0.2"), "metadata_address");
    let upstream = policy("[[network.allow]]\nhost = '*.test'\nupstream = '[fe80::1]:80'");
    assert_eq!(guard(&upstream, "a.test", "fe80::1"), "pass");
    assert_eq!(guard(&upstream, "a.test", "fe80::2"), "metadata_address");
}

#[test]
fn upstreams_and_registries_count_as_exact() {
    let policy = policy(
        "[[network.allow]]\nhost = '*.a.test'\nupstream = 'mirror.test:8443'\n\
         [[network.registry]]\nkind = 'maven'\nurl = 'https://repo.test'",
    );
    assert_eq!(guard(&policy, "x.a.test", "10.0.0.1"), "pass");
    assert_eq!(guard(&policy, "repo.test", "10.0.0.1"), "pass");
    assert_eq!(guard(&policy, "repo.test", "169.254.0.1"), "metadata_address");
}
