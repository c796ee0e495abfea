//! Puts what a room is seen to do in the audit log's terms.

use std::net::SocketAddr;

use examroom_proxy::{Decision, Kind, Process, Processes, Record};
use examroom_sandbox::native::Connections;
use examroom_sandbox::{Event, FileAccess};

#[derive(Debug)]
pub(super) struct Senders(pub(super) Connections);

impl Processes for Senders {
    fn sender(&self, source_port: u16, goes_to: &dyn Fn(SocketAddr) -> bool) -> Option<Process> {
        self.0.process(source_port, goes_to).map(logged)
    }
}

/// The proxy logs the connections that leave a room.
pub(super) fn record(room: &str, event: Event) -> Option<Record> {
    let by = |process: Option<_>, kind, decision, reason| Record {
        process: process.map(logged),
        ..Record::new(room, kind, decision, reason)
    };
    Some(match event {
        Event::Connect { .. } => return None,
        Event::Exec { process, path, argv } => Record {
            path: Some(path),
            argv: Some(argv),
            ..by(process, Kind::Exec, Decision::Allow, "started")
        },
        Event::File { process, path, access } => {
            let (decision, reason) = match access {
                FileAccess::Opened => (Decision::Allow, "opened"),
                FileAccess::OpenedHidden => (Decision::Deny, "hidden_path"),
                FileAccess::NamedHidden => (Decision::Deny, "hidden_path_named"),
            };
            Record { path: Some(path), ..by(process, Kind::File, decision, reason) }
        }
        Event::Syscall { process, name } => {
            Record { syscall: Some(name), ..by(process, Kind::Syscall, Decision::Deny, "syscall_refused") }
        }
        Event::Port { inbound, port } => Record {
            scheme: Some("tcp".into()),
            host: Some("localhost".into()),
            port: Some(port),
            ..by(None, Kind::Connect, Decision::Allow, if inbound { "published_port" } else { "host_port" })
        },
    })
}

fn logged(examroom_sandbox::Process { pid, program }: examroom_sandbox::Process) -> Process {
    Process { pid, program }
}
