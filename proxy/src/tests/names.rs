//! The stub resolver and the UDP taps.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, UdpSocket};

use examroom_policies::Host;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;

use super::kit::{Rig, query};
use crate::Kind;
use crate::dns::{MAX_NAMES, Names};

#[test]
fn a_name_keeps_one_address_and_has_no_other_records() {
    let rig = Rig::new("[[network.allow]]\nhost = \"a.test\"\nports = [8080]");
    let addresses = ["a.test", "b.test", "A.TEST"].map(|name| rig.address_of(name).to_string());
    assert_eq!(addresses, ["198.18.0.16", "198.18.0.17", "198.18.0.16"]);
    for kind in [RecordType::AAAA, RecordType::TXT] {
        let reply = rig.send_dns(&query("a.test", kind));
        assert_eq!((reply.metadata.response_code, reply.answers.len()), (ResponseCode::NoError, 0));
    }
    assert_eq!(rig.send_dns(b"nonsense").metadata.response_code, ResponseCode::FormErr);

    let outcome = rig.stop();
    assert_eq!(
        outcome.reasons(Kind::Dns),
        ["allowed", "no_rule", "allowed", "allowed", "allowed", "bad_query"]
    );
    assert_eq!(outcome.of(Kind::Dns)[4].detail.as_deref(), Some("TXT"));
    assert!(outcome.resolved.is_empty());
}

#[test]
fn tcp_port_53_of_any_address_is_the_same_resolver() {
    let rig = Rig::new("");
    let mut stream = rig.dial("127.0.0.9:53".parse().ok());
    for name in ["a.test", "b.test"] {
        let query = query(name, RecordType::A);
        stream.write_all(&[&(query.len() as u16).to_be_bytes(), &query[..]].concat()).unwrap();
        let mut length = [0; 2];
        stream.read_exact(&mut length).unwrap();
        let mut reply = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut reply).unwrap();
        let answer = Message::from_vec(&reply).unwrap().answers[0].data.to_string();
        assert_eq!(answer, rig.address_of(name).to_string());
    }
    assert_eq!(rig.stop().records.len(), 4);
}

#[test]
fn the_names_of_a_room_are_bounded_and_stay_in_their_range() {
    let names = Names::default();
    let address = |n: usize| names.address(&Host::parse(&format!("n{n}.test")).unwrap());
    let last = (0..MAX_NAMES).map(|n| address(n).unwrap()).max().unwrap();
    assert!(last <= Ipv4Addr::new(198, 19, 255, 254));
    assert_eq!((address(MAX_NAMES), address(MAX_NAMES - 1)), (None, Some(last)));
}

#[test]
fn a_refused_datagram_is_logged_by_name_and_the_resolvers_own_reply_is_not() {
    let rig = Rig::new("");
    let client = UdpSocket::bind("127.0.0.1:0").unwrap();
    client.send_to(&query("quic.test", RecordType::A), rig.dns).unwrap();
    client.recv(&mut [0; 512]).unwrap();
    // What a raw socket would deliver, sent to the plain socket that stands in for it.
    let copy = |source_port: u16, to: Ipv4Addr, port: u16| {
        let mut packet = vec![0x46];
        packet.resize(16, 0);
        packet.extend(to.octets().into_iter().chain([0; 4]));
        packet.extend([source_port, port, 8, 0].map(u16::to_be_bytes).concat());
        client.send_to(&packet, rig.tap).unwrap();
    };
    copy(40_000, rig.address_of("quic.test"), 443);
    copy(53, Ipv4Addr::LOCALHOST, client.local_addr().unwrap().port());
    copy(53, Ipv4Addr::LOCALHOST, 123);
    client.send_to(&[0x45, 0], rig.tap).unwrap();
    assert_eq!(
        rig.stop().lines(Kind::Connect),
        ["deny udp udp://quic.test:443", "deny udp udp://127.0.0.1:123"]
    );
}
