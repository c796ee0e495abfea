//! The stub resolver. It invents an address for each name, and asks nobody.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use examroom_policies::{Denial, Host, Reason, printable};
use hickory_proto::op::{Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, RData, RecordType, rdata};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::Client;
use crate::refusal::{Cause, Refusal};
use crate::room::{Destination, Room};
use crate::{Kind, Process, Record, lock};

pub(crate) const PORT: u16 = 53;
/// Names that one room may look up. Their addresses all fit in 198.18.0.0/15.
pub(crate) const MAX_NAMES: usize = 32_768;
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 16).to_bits();
const MAX_CLIENTS: usize = 65_536;
/// A name keeps its address for as long as the room lives.
const TTL_SECONDS: u32 = 3600;
const TCP_IDLE: Duration = Duration::from_secs(10);

/// The names that a room has looked up.
#[derive(Default)]
pub(crate) struct Names(Mutex<Table>);

#[derive(Default)]
struct Table {
    hosts: Vec<Host>,
    addresses: HashMap<Host, Ipv4Addr>,
    clients: HashSet<(IpAddr, u16)>,
}

impl Names {
    /// What a client meant by `address`.
    pub(crate) fn destination(&self, address: SocketAddr) -> Destination {
        let ip = address.ip().to_canonical();
        let index = match ip {
            IpAddr::V4(ip) => ip.to_bits().checked_sub(FIRST_ADDRESS),
            IpAddr::V6(_) => None,
        };
        let name = index.and_then(|index| lock(&self.0).hosts.get(index as usize).cloned());
        Destination { host: name.unwrap_or(Host::Ip(ip)), port: address.port() }
    }

    /// Remembers who is sent a reply, because the UDP taps see those replies too.
    pub(crate) fn note_client(&self, client: SocketAddr) {
        let clients = &mut lock(&self.0).clients;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert((client.ip(), client.port()));
    }

    pub(crate) fn is_client(&self, address: SocketAddr) -> bool {
        lock(&self.0).clients.contains(&(address.ip(), address.port()))
    }

    pub(crate) fn address(&self, host: &Host) -> Option<Ipv4Addr> {
        let mut table = lock(&self.0);
        if let Some(address) = table.addresses.get(host) {
            return Some(*address);
        }
        if table.hosts.len() >= MAX_NAMES {
            return None;
        }
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS + table.hosts.len() as u32);
        table.hosts.push(host.clone());
        table.addresses.insert(host.clone(), address);
        Some(address)
    }
}

/// Logs one query and makes its reply.
pub(crate) fn answer(room: &Room, query: &[u8], process: Option<Process>) -> Option<Vec<u8>> {
    let record = Record { process, ..room.journal.record(Kind::Dns) };
    let malformed = |why: &str, id: Option<u16>| {
        room.journal.refuse(record.clone(), &Refusal::new(Cause::BadQuery, why));
        Message::error_msg(id?, OpCode::Query, ResponseCode::FormErr).to_vec().ok()
    };
    let message = match Message::from_vec(query) {
        Ok(message) => message,
        Err(_) => {
            return malformed("not a DNS message", query.first_chunk().copied().map(u16::from_be_bytes));
        }
    };
    if message.metadata.message_type != MessageType::Query {
        return malformed("a DNS reply, not a query", None);
    }
    let ([question], OpCode::Query) = (message.queries.as_slice(), message.metadata.op_code) else {
        return malformed("not a DNS query with one question", Some(message.metadata.id));
    };

    let mut reply = Message::response(message.metadata.id, OpCode::Query);
    reply.metadata = Metadata::response_from_request(&message.metadata);
    // Go and glibc take an empty answer without these for a broken server.
    reply.metadata.recursion_available = true;
    reply.metadata.authoritative = true;
    reply.add_query(question.clone());
    match look_up(room, question, record) {
        Ok(address) => reply.answers.extend(address.map(|address| {
            let data = RData::A(rdata::A(address));
            hickory_proto::rr::Record::from_rdata(question.name.clone(), TTL_SECONDS, data)
        })),
        Err(code) => reply.metadata.response_code = code,
    }
    reply.to_vec().ok()
}

/// Serves DNS over TCP, where each message follows its length. Tells whether anything was asked.
pub(crate) async fn serve_stream(room: &Room, client: &mut Client, process: Option<&Process>) -> bool {
    let mut asked = false;
    loop {
        let exchange = async {
            let mut query = Vec::new();
            let length = client.read_u16().await.ok()?;
            // What is cut short is still logged, as a malformed query.
            let _ = (&mut *client).take(length.into()).read_to_end(&mut query).await;
            let reply = answer(room, &query, process.cloned());
            asked = true;
            let reply = reply?;
            client
                .write_all(&[&u16::try_from(reply.len()).ok()?.to_be_bytes(), &reply[..]].concat())
                .await
                .ok()
        };
        if !matches!(tokio::time::timeout(TCP_IDLE, exchange).await, Ok(Some(()))) {
            return asked;
        }
    }
}

fn look_up(room: &Room, question: &Query, record: Record) -> Result<Option<Ipv4Addr>, ResponseCode> {
    // Odd bytes, and dots inside a label, come out with a backslash, which no host may hold.
    let spelling = question.name.to_ascii();
    let Ok(host @ Host::Name(_)) = Host::parse(&spelling) else {
        let record = Record { host: Some(printable(&spelling).into_owned()), ..record };
        room.journal.refuse(record, &Refusal::new(Cause::BadHost, "not a valid host name"));
        return Err(ResponseCode::NXDomain);
    };
    let mut record = Record { host: Some(host.to_string()), ..record };

    let wants_address = question.query_type == RecordType::A && question.query_class == DNSClass::IN;
    let address = wants_address.then(|| room.names.address(&host));
    if address == Some(None) {
        let why = format!("a room may look up {MAX_NAMES} names");
        room.journal.refuse(record, &Refusal::new(Cause::TooManyNames, why));
        return Err(ResponseCode::ServFail);
    }
    // A refused name gets an address too: the connection that follows tells the port and the URL.
    match could_allow(room, &host) {
        Ok(rule) => record.rule = rule,
        Err(denial) => Refusal::from(denial).mark(&mut record),
    }
    room.journal.write(record.with_detail(question.query_type.to_string()));
    Ok(address.flatten())
}

/// A rule that allows the name on some port. A look-up does not say which one is meant.
fn could_allow(room: &Room, host: &Host) -> Result<Option<String>, Denial> {
    let on = |port| match room.rule_for(host, port) {
        Err(Denial { reason: Reason::PortNotAllowed, rule }) => Ok(rule),
        other => other.map(Some),
    };
    // A model on the host's loopback has its name on one port only.
    let as_model = || room.policy.network.models.iter().find_map(|rule| on(rule.url.port()).ok());
    on(443).or_else(|_| on(80)).or_else(|denial| as_model().ok_or(denial))
}
