//! The nftables rules that send a room's traffic to the capture port:
//!
//! ```text
//! table inet examroom {
//!     chain capture {
//!         type nat hook output priority -100
//!         ip daddr 127.0.0.0/8 return
//!         ip daddr ROOM_ADDRESS return
//!         ip6 daddr ::1 return
//!         meta l4proto tcp redirect to :CAPTURE_PORT
//!         udp dport 53 redirect to :CAPTURE_PORT
//!     }
//! }
//! ```
//!
//! Attribute numbers are the `NFTA_*` enums of `linux/netfilter/nf_tables.h`, named where they are used.

use std::io;
use std::net::Ipv6Addr;

use libc::{
    NFT_META_L4PROTO, NFT_META_NFPROTO, NFT_PAYLOAD_NETWORK_HEADER, NFT_PAYLOAD_TRANSPORT_HEADER, NFT_REG_1,
    NFT_REG_VERDICT, NLM_F_APPEND, NLM_F_CREATE,
};

use super::netlink::{Batch, attribute, nested, text};
use crate::native::{CAPTURE_PORT, ROOM_ADDRESS};

const TABLE: &str = "examroom";
const CHAIN: &str = "capture";

/// Expressions, each an element of a rule's list.
type Expressions = Vec<u8>;

/// `hook` is where the traffic first shows: on its way out, or on its way in over a link.
pub(super) fn install(hook: i32) -> io::Result<()> {
    let to_ipv4 = |prefix: &[u8]| {
        [meta_is(NFT_META_NFPROTO, libc::NFPROTO_IPV4), payload_is(NFT_PAYLOAD_NETWORK_HEADER, 16, prefix)]
    };
    let to_ipv6 = |prefix: &[u8]| {
        [meta_is(NFT_META_NFPROTO, libc::NFPROTO_IPV6), payload_is(NFT_PAYLOAD_NETWORK_HEADER, 24, prefix)]
    };
    let dns = [
        meta_is(NFT_META_L4PROTO, libc::IPPROTO_UDP),
        payload_is(NFT_PAYLOAD_TRANSPORT_HEADER, 2, &53u16.to_be_bytes()),
    ];
    let rules = [
        [to_ipv4(&[127]).concat(), leave_alone()],
        [to_ipv4(&ROOM_ADDRESS.octets()).concat(), leave_alone()],
        [to_ipv6(&Ipv6Addr::LOCALHOST.octets()).concat(), leave_alone()],
        [meta_is(NFT_META_L4PROTO, libc::IPPROTO_TCP), redirect()],
        [dns.concat(), redirect()],
    ];

    // struct nfgenmsg: family, version, resource id.
    let bracket = [vec![0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8]];
    let inet = || vec![libc::NFPROTO_INET as u8, 0, 0, 0];
    let kind = |message: i32| (libc::NFNL_SUBSYS_NFTABLES << 8 | message) as u16;
    let mut batch = Batch::default();
    batch.marker(libc::NFNL_MSG_BATCH_BEGIN as u16, 0, &bracket);
    // TABLE_NAME
    batch.request(kind(libc::NFT_MSG_NEWTABLE), NLM_F_CREATE, &[inet(), text(1, TABLE)]);
    // CHAIN_TABLE, CHAIN_NAME, CHAIN_HOOK { HOOK_HOOKNUM, HOOK_PRIORITY }, CHAIN_TYPE
    let hook = nested(4, &[number(1, hook), number(2, libc::NF_IP_PRI_NAT_DST)]);
    batch.request(
        kind(libc::NFT_MSG_NEWCHAIN),
        NLM_F_CREATE,
        &[inet(), text(1, TABLE), text(3, CHAIN), hook, text(7, "nat")],
    );
    for rule in rules {
        // RULE_TABLE, RULE_CHAIN, RULE_EXPRESSIONS
        let body = [inet(), text(1, TABLE), text(2, CHAIN), nested(4, &rule)];
        batch.request(kind(libc::NFT_MSG_NEWRULE), NLM_F_CREATE | NLM_F_APPEND, &body);
    }
    batch.marker(libc::NFNL_MSG_BATCH_END as u16, 0, &bracket);
    batch.send(Some(rustix::net::netlink::NETFILTER))
}

fn meta_is(key: i32, value: i32) -> Expressions {
    // META_DREG, META_KEY
    [expression("meta", &[number(1, NFT_REG_1), number(2, key)]), equals(&[value as u8])].concat()
}

fn payload_is(header: i32, offset: i32, value: &[u8]) -> Expressions {
    // PAYLOAD_DREG, PAYLOAD_BASE, PAYLOAD_OFFSET, PAYLOAD_LEN
    let load = [number(1, NFT_REG_1), number(2, header), number(3, offset), number(4, value.len() as i32)];
    [expression("payload", &load), equals(value)].concat()
}

fn equals(value: &[u8]) -> Expressions {
    // CMP_SREG, CMP_OP, CMP_DATA { DATA_VALUE }
    expression("cmp", &[number(1, NFT_REG_1), number(2, libc::NFT_CMP_EQ), nested(3, &[attribute(1, value)])])
}

fn leave_alone() -> Expressions {
    // DATA_VERDICT { VERDICT_CODE }
    immediate(NFT_REG_VERDICT, nested(2, &[number(1, libc::NFT_RETURN)]))
}

fn redirect() -> Expressions {
    // DATA_VALUE; REDIR_REG_PROTO_MIN
    [
        immediate(NFT_REG_1, attribute(1, &CAPTURE_PORT.to_be_bytes())),
        expression("redir", &[number(1, NFT_REG_1)]),
    ]
    .concat()
}

fn immediate(register: i32, data: Vec<u8>) -> Expressions {
    // IMMEDIATE_DREG, IMMEDIATE_DATA
    expression("immediate", &[number(1, register), nested(2, &[data])])
}

fn expression(name: &str, data: &[Vec<u8>]) -> Expressions {
    // LIST_ELEM { EXPR_NAME, EXPR_DATA }
    nested(1, &[text(1, name), nested(2, data)])
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}
