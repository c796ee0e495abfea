//! Listening to one call for inference, and settling it however it ends.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use examroom_models::{Ending, Failure, FailureKind, Reader, SEARCHED, Ticket};
use examroom_policies::ModelRule;

use crate::failure::{Fault, Halt};
use crate::refusal::ALLOWED;
use crate::room::Room;
use crate::secret::Mask;
use crate::{Record, lock};

/// Who a request is made for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Room,
    Caller,
    /// The gateway's own, which no budget or total counts.
    Check,
}

/// Shared by a call's body, which feeds it, and its entry, which closes it.
pub(crate) struct Tap {
    room: Arc<Room>,
    purpose: Purpose,
    called: (ModelRule, String),
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ticket: Option<Ticket>,
    reader: Option<Reader>,
    /// For a stream that the usual screen would corrupt.
    mask: Option<Arc<Mask>>,
    masked: u64,
    has_ended: bool,
    halt: Option<Halt>,
    ending: Option<Ending>,
}

impl Tap {
    pub(crate) fn open(
        room: &Arc<Room>,
        purpose: Purpose,
        called: (ModelRule, String),
        ticket: Option<Ticket>,
    ) -> Arc<Tap> {
        if purpose == Purpose::Room {
            lock(&room.gateway.blame).sent(&called);
        }
        Arc::new(Tap {
            room: room.clone(),
            purpose,
            called,
            state: Mutex::new(State { ticket, ..State::default() }),
        })
    }

    /// Ends a call that was never sent.
    pub(crate) fn fail(&self, failure: Failure) {
        lock(&self.state).ending = Some(Ending::Failed(failure, None));
    }

    /// `masked` is how many echoes no screen will report.
    pub(crate) fn listen(&self, reader: Reader, mask: Option<Arc<Mask>>, masked: u64) {
        let state = &mut *lock(&self.state);
        (state.reader, state.mask, state.masked) = (Some(reader), mask, masked);
    }

    /// Takes a piece of the body, or its end, and gives what to pass on.
    pub(crate) fn pass(&self, piece: Option<&[u8]>) -> Result<Bytes, Halt> {
        let State { reader: Some(reader), mask, masked, has_ended, .. } = &mut *lock(&self.state) else {
            return Ok(Bytes::new());
        };
        let mut cover =
            |bytes: &mut [u8]| *masked += mask.as_ref().map_or(0, |mask| mask.cover(bytes).len() as u64);
        *has_ended = piece.is_none();
        let passed = match piece {
            Some(piece) => reader.push(piece, &mut cover),
            None => Ok(reader.end()),
        };
        // Before the client has an id, since it may use it at once.
        let ids = reader.take_ids();
        if !ids.is_empty() {
            lock(&self.room.gateway.ledger).own_ids().extend(ids);
        }
        passed.map(Bytes::from).map_err(|failure| Halt::failed(Fault::Origin, failure.message))
    }

    pub(crate) fn has_ended(&self) -> bool {
        lock(&self.state).has_ended
    }

    pub(crate) fn note(&self, halt: &Halt) {
        lock(&self.state).halt.get_or_insert_with(|| halt.clone());
    }

    /// Settles the call, and puts what it came to in its record.
    pub(crate) fn close(&self, record: &mut Record) {
        let (state, gateway) = (&mut *lock(&self.state), &self.room.gateway);
        let ending = state.ending.take().unwrap_or_else(|| state.conclude());
        record.add_masked(state.masked);
        state.mark(record, &ending);
        if self.purpose == Purpose::Room {
            lock(&gateway.blame).ended(&self.called, &ending);
        }
        if let Some(ticket) = state.ticket.take() {
            record.usage = Some(Box::new(lock(&gateway.ledger).settle(ticket, &ending)));
            gateway.settled.notify_waiters();
        }
        state.ending = Some(ending);
    }

    /// How it came out, once it is closed.
    pub(crate) fn take_ending(&self) -> Option<Ending> {
        lock(&self.state).ending.take()
    }
}

impl State {
    fn conclude(&self) -> Ending {
        let (reply, failure) = match &self.reader {
            Some(reader) if reader.is_complete() => return Ending::Answered(reader.reply()),
            Some(reader) => (Some(reader.reply()), reader.failure()),
            None => (None, None),
        };
        if let Some(failure) = failure {
            let reply = reply.filter(|_| failure.status.is_none());
            return Ending::Failed(failure, reply);
        }
        let broken = |why: &str| Failure::new(FailureKind::BrokenStream, why);
        match (&self.halt, reply) {
            (None, reply) => Ending::Failed(broken("it ended before it was complete"), reply),
            (Some(Halt::Failed(failure)), reply)
                if !matches!(failure.fault, Fault::Aborted | Fault::Stopped) =>
            {
                // With no head, the provider may still have worked on a request that it received.
                let was_sent = matches!(failure.fault, Fault::Timeout | Fault::Origin | Fault::Unscreenable);
                match reply {
                    Some(_) => Ending::Failed(broken(&failure.why), reply),
                    None => Ending::Failed(
                        Failure::new(FailureKind::Unreachable, &failure.why),
                        was_sent.then(Default::default),
                    ),
                }
            }
            (Some(_), reply) => Ending::Abandoned(reply.unwrap_or_default()),
        }
    }

    fn mark(&self, record: &mut Record, ending: &Ending) {
        match ending {
            Ending::Answered(reply) => {
                // A client may leave as soon as it has the last event.
                if self.halt.as_ref().is_some_and(|halt| matches!(halt, Halt::Failed(_))) {
                    (record.reason, record.detail) = (ALLOWED.into(), None);
                }
                record.served_by.clone_from(&reply.model);
            }
            Ending::Failed(failure, _) => {
                if record.reason == ALLOWED && failure.status.is_none() {
                    record.reason = Fault::Origin.as_str().into();
                }
                record.detail = Some(failure.to_string());
            }
            Ending::Abandoned(_) => {}
        }
        if let Ending::Answered(reply) | Ending::Abandoned(reply) | Ending::Failed(_, Some(reply)) = ending
            && reply.has_searched
        {
            record.reason = SEARCHED.into();
        }
    }
}
