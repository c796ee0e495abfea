//! Sorts addresses into those that any rule may reach and those that need a narrower one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

/// Ordered by how narrow a rule must be to reach the address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Public,
    Private,
    Metadata,
}

pub(crate) fn classify(address: IpAddr) -> Class {
    match address.to_canonical() {
        IpAddr::V4(address) => classify_v4(address),
        IpAddr::V6(address) => classify_v6(address),
    }
}

const METADATA_V4: [Ipv4Net; 4] = [
    v4([169, 254, 0, 0], 16),     // link-local, where most clouds serve metadata
    v4([100, 100, 100, 200], 32), // Alibaba Cloud
    v4([168, 63, 129, 16], 32),   // Azure's host agent
    v4([192, 0, 0, 192], 32),     // Oracle Cloud
];

const PRIVATE_V4: [Ipv4Net; 13] = [
    v4([0, 0, 0, 0], 8),       // this network; Linux dials 0.0.0.0 as loopback
    v4([10, 0, 0, 0], 8),      // private
    v4([100, 64, 0, 0], 10),   // carrier NAT
    v4([127, 0, 0, 0], 8),     // loopback
    v4([172, 16, 0, 0], 12),   // private
    v4([192, 0, 0, 0], 24),    // protocol assignments
    v4([192, 0, 2, 0], 24),    // documentation
    v4([192, 88, 99, 0], 24),  // 6to4 relays
    v4([192, 168, 0, 0], 16),  // private
    v4([198, 18, 0, 0], 15),   // benchmarks
    v4([198, 51, 100, 0], 24), // documentation
    v4([203, 0, 113, 0], 24),  // documentation
    v4([224, 0, 0, 0], 3),     // multicast, reserved and broadcast
];

const METADATA_V6: [Ipv6Net; 4] = [
    v6([0xfe80, 0, 0], 10),     // link-local
    v6([0xfd00, 0xec2, 0], 64), // AWS
    v6([0xfd20, 0xce, 0], 64),  // Google Cloud
    v6([0xfd00, 0xc1, 0], 64),  // Oracle Cloud
];

/// Loopback, unique local, multicast and all that is unassigned lie outside this range.
const GLOBAL_V6: Ipv6Net = v6([0x2000, 0, 0], 3);

const PRIVATE_V6: [Ipv6Net; 4] = [
    v6([0x2001, 0, 0], 23),     // protocol assignments, with Teredo and benchmarks
    v6([0x2001, 0xdb8, 0], 32), // documentation
    SIX_TO_FOUR,
    v6([0x3fff, 0, 0], 20), // documentation
];

const NAT64: Ipv6Net = v6([0x64, 0xff9b, 0], 96);
const LOCAL_NAT64: Ipv6Net = v6([0x64, 0xff9b, 1], 48);
const SIX_TO_FOUR: Ipv6Net = v6([0x2002, 0, 0], 16);
const TEREDO: Ipv6Net = v6([0x2001, 0, 0], 32);

fn classify_v4(address: Ipv4Addr) -> Class {
    if METADATA_V4.iter().any(|range| range.contains(&address)) {
        Class::Metadata
    } else if PRIVATE_V4.iter().any(|range| range.contains(&address)) {
        Class::Private
    } else {
        Class::Public
    }
}

fn classify_v6(address: Ipv6Addr) -> Class {
    let bits = address.to_bits();
    let carried = |bits: u128| classify_v4(Ipv4Addr::from_bits(bits as u32));
    // On an IPv6-only network every IPv4 host has this form, so the form alone cannot count against it.
    if NAT64.contains(&address) {
        return carried(bits);
    }
    if METADATA_V6.iter().any(|range| range.contains(&address)) {
        return Class::Metadata;
    }
    if GLOBAL_V6.contains(&address) && !PRIVATE_V6.iter().any(|range| range.contains(&address)) {
        return Class::Public;
    }
    let inner = if SIX_TO_FOUR.contains(&address) {
        carried(bits >> 80)
    } else if TEREDO.contains(&address) {
        // The server's address, and the client's with its bits inverted.
        carried(bits >> 64).max(carried(!bits))
    } else if LOCAL_NAT64.contains(&address) || matches!(bits >> 32, 0 | 0xffff_0000) {
        // The last two are the old "compatible" and "translated" forms.
        carried(bits)
    } else {
        Class::Private
    };
    inner.max(Class::Private)
}

const fn v4([a, b, c, d]: [u8; 4], length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), length)
}

const fn v6([a, b, c]: [u16; 3], length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, c, 0, 0, 0, 0, 0), length)
}
