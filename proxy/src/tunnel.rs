//! Connections that a rule lets through unread: raw TCP, or TLS whose hello names the host.

use examroom_policies::{Grant, Host, Tunnel};
use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;

use crate::Kind;
use crate::client::Client;
use crate::connection::Connection;
use crate::entry::Entry;
use crate::failure::Halt;
use crate::http::mismatch;
use crate::refusal::{Cause, Refusal};
use crate::relay::Relay;
use crate::room::Destination;
use crate::upstream::Route;

const MAX_HELLO: usize = 64 * 1024;
/// TLS's fatal `access_denied` alert.
const ACCESS_DENIED: &str = "\x15\x03\x03\x00\x02\x02\x31";

pub(crate) async fn serve(connection: &Connection, to: &Destination, grant: &Grant<'_>, mut client: Client) {
    let (room, is_tls) = (&connection.room, grant.tunnel == Some(Tunnel::Tls));
    let mut entry =
        Entry::new(room.clone(), connection.record(Kind::Connect, if is_tls { "tls" } else { "tcp" }));
    let opening = async {
        entry.record.rule = Some(grant.rule.to_owned());
        if is_tls {
            let reading = tokio::time::timeout(room.client_timeout, server_name(&mut client));
            check_name(reading.await.unwrap_or_else(|_| Err(bad_hello("timed out")))?, to)?;
        }
        if room.offline {
            return Err(Refusal::offline(grant.rule).into());
        }
        if let Some(guard) = &room.guard {
            guard.pass_tunnel(grant, &mut entry)?;
        }
        let account = entry.admit(grant, 0, 0)?;
        let route = Route::new(to, grant, false);
        // Nothing leaves that could not be logged.
        let dialling = room.journal.is_sound().then(|| room.upstreams.dialler.tunnel(&route, grant));
        let dialled = connection.gone.run_until_cancelled(dialling.ok_or_else(|| Halt::cut_off(room))?).await;
        let (origin, path) = dialled.ok_or_else(|| Halt::cut_off(room))??;
        entry.unseen("content");
        path.note(&mut entry);
        Ok::<_, Halt>(Relay { origin, account, frames: None })
    };
    match opening.await {
        Ok(relay) => relay.run(client, entry, &connection.gone).await,
        Err(halt) => {
            entry.note(&halt);
            entry.complete();
            client.close(&if is_tls { ACCESS_DENIED.into() } else { format!("{}\r\n", halt.line()) }).await;
        }
    }
}

/// Reads the hello, and puts all of it back.
async fn server_name(client: &mut Client) -> Result<Option<String>, Refusal> {
    let (mut acceptor, mut seen) = (Acceptor::default(), Vec::with_capacity(4096));
    loop {
        let parsed = seen.len();
        if parsed >= MAX_HELLO {
            return Err(bad_hello("it is larger than 64 KiB"));
        }
        if !matches!(client.read_buf(&mut seen).await, Ok(1..)) {
            return Err(bad_hello("it is cut short"));
        }
        let mut new = &seen[parsed..];
        while !new.is_empty() {
            if !matches!(acceptor.read_tls(&mut new), Ok(1..)) {
                return Err(bad_hello("it is malformed"));
            }
            if let Some(hello) = acceptor.accept().map_err(|(error, _)| bad_hello(&error.to_string()))? {
                client.put_back(&seen);
                return Ok(hello.client_hello().server_name().map(str::to_owned));
            }
        }
    }
}

/// With no name, a shared server would choose whom the client talks to.
fn check_name(name: Option<String>, to: &Destination) -> Result<(), Refusal> {
    match (name, &to.host) {
        (None, Host::Ip(_)) => Ok(()),
        (Some(name), host) if Host::parse(&name).as_ref() == Ok(host) => Ok(()),
        (name, _) => Err(mismatch("the TLS hello", name.as_deref().unwrap_or("no host"), to)),
    }
}

fn bad_hello(why: &str) -> Refusal {
    Refusal::new(Cause::TlsHandshake, format!("the TLS hello cannot be read: {why}"))
}
