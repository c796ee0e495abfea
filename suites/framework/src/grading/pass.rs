//! One side, served in a room, with every scenario played against it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use examroom_suite::{Ending, Failure, Fault, Limit, Log, Output, Reason, Stream};

use super::client::{Door, Reply};
use super::database::Database;
use super::lab::{self, Bench, Lab};
use super::state::{Effects, Fixtures, SERVER_SOCKET, STOP_SOCKET, Seeded, State};
use super::watch::{Sightings, Watch};
use crate::overlay::Overlay;
use crate::scenario::Scenario;

const MAX_TIME: Duration = Duration::from_secs(1800);
/// What the replies, rows and effects of a pass may take in memory.
const MAX_BYTES: usize = 256 << 20;
/// A short limit on requests is for a port that hangs. It must not fail a start, or the source, on a busy host.
const MIN_PATIENCE: Duration = Duration::from_secs(60);
/// How long a server has to exit when it is asked to.
const GRACE: Duration = Duration::from_secs(3);
const NAP: Duration = Duration::from_millis(3);

#[derive(Clone, Copy)]
pub(super) enum Side<'a> {
    Source,
    Port(&'a Overlay, &'a Watch),
}

#[derive(Debug, Default)]
pub(super) struct Pass {
    /// One for each scenario, up to the one that got no answer.
    pub(super) seen: Vec<Observation>,
    pub(super) failure: Option<Failure>,
    pub(super) sightings: Sightings,
    /// The last line that the server printed.
    pub(super) last_words: String,
    bytes: usize,
}

#[derive(Debug)]
pub(super) struct Observation {
    /// In the order of the scenario's requests.
    pub(super) replies: Vec<Reply>,
    pub(super) database: Database,
    pub(super) effects: Effects,
}

/// What the thread that sends requests and the one that holds the room tell each other.
#[derive(Default)]
struct Signals {
    has_ended: AtomicBool,
    asked_to_stop: OnceLock<Instant>,
}

/// The room's output, which also ends a room that will not stop.
struct Printed<'a>(&'a mut Log, &'a Signals);

impl Pass {
    pub(super) fn refused(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }

    /// One server answers all that share a fixture, unless it leaves its database in a state that cannot be undone under it.
    pub(super) fn play(
        lab: &Lab,
        side: Side,
        fixtures: &Fixtures,
        scenarios: &[Scenario],
        number: usize,
    ) -> Result<Self, Fault> {
        let name = if matches!(side, Side::Source) { "source" } else { "port" };
        let (mut pass, mut log, deadline) =
            (Self::default(), lab.log(&format!("{name}-{number}"))?, Instant::now() + MAX_TIME);
        let mut ending = None;
        while let Some(next) = scenarios[pass.seen.len()..].chunk_by(|a, b| a.fixture == b.fixture).next()
            && pass.failure.is_none()
            && ending.is_none()
        {
            let time = deadline.saturating_duration_since(Instant::now()).max(NAP);
            ending = pass.serve(lab, side, &fixtures[&next[0].fixture], next, &mut log, time)?;
        }
        let printed = log.finish()?;
        pass.last_words = lab::last_words(&printed);
        if let Some(ending) = ending {
            let ended = lab::failure(Reason::BuildFailed, "the server", &ending, &printed);
            let during = pass.failure.iter().map(|failure| format!("{}; ", failure.detail));
            pass.failure = Some(Failure::new(ended.reason, String::from_iter(during) + &ended.detail));
        }
        if let Side::Port(_, watch) = side {
            pass.sightings = watch.sightings();
        }
        Ok(pass)
    }

    /// Gives the server's ending, if it did not end because it was asked to.
    fn serve(
        &mut self,
        lab: &Lab,
        side: Side,
        seeded: &Seeded,
        scenarios: &[Scenario],
        log: &mut Log,
        time: Duration,
    ) -> Result<Option<Ending>, Fault> {
        let (bench, role, isolation) = match side {
            Side::Source => (lab.bench(&Overlay::default())?, "source", Default::default()),
            Side::Port(overlay, watch) => {
                (lab.bench(overlay)?, lab.contract.terms.framework.key(), watch.isolation())
            }
        };
        let (state, signals, patience) =
            (State::set_out(&bench, seeded)?, Signals::default(), lab.contract.terms.request_time());
        let patience = if matches!(side, Side::Source) { patience.max(MIN_PATIENCE) } else { patience };
        let (visit, driven) = thread::scope(|scope| {
            let driver = scope.spawn(|| {
                let driven = self.drive(&bench, state, scenarios, patience, &signals);
                signals.asked_to_stop.get_or_init(Instant::now);
                Door::find(&bench.data, STOP_SOCKET).map(|door| door.connect(GRACE));
                driven
            });
            let layout = lab.layout(&bench, isolation, time);
            let visit = lab.candidate.visit(&bench.site, layout, &lab.kit(role), &mut Printed(log, &signals));
            signals.has_ended.store(true, Ordering::Relaxed);
            let was_overdue = signals.is_overdue();
            (
                visit.map(|visit| (visit, was_overdue)),
                driver.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
            )
        });
        let (visit, was_overdue) = visit?;
        self.failure = driven?.err();
        if let Side::Port(_, watch) = side {
            watch.note_refusals(visit.trouble.refused);
        }
        let was_stopped =
            visit.ending.success() || was_overdue && visit.ending == Ending::Limit { limit: Limit::Time };
        Ok((!was_stopped).then_some(visit.ending))
    }

    fn drive(
        &mut self,
        bench: &Bench,
        mut state: State,
        scenarios: &[Scenario],
        patience: Duration,
        signals: &Signals,
    ) -> Result<Result<(), Failure>, Fault> {
        let door = match await_door(bench, 2 * patience.max(MIN_PATIENCE), signals) {
            Ok(door) => door,
            Err(failure) => return Ok(Err(failure)),
        };
        for scenario in scenarios {
            let replies = match send_all(&door, scenario, patience) {
                Ok(replies) => replies,
                Err(Failure { reason, detail }) => {
                    return Ok(Err(Failure::new(reason, format_args!("in {}, {detail}", scenario.id))));
                }
            };
            let (database, effects) = state.take()?;
            let listed = effects.iter().map(|(path, effect)| path.len() + effect.len());
            self.bytes += replies.iter().map(Reply::size).chain(listed).sum::<usize>() + database.size();
            if self.bytes > MAX_BYTES {
                let why = format_args!("its replies and changes take over {} MiB", MAX_BYTES >> 20);
                return Ok(Err(Failure::new(Reason::LimitExceeded, why)));
            }
            self.seen.push(Observation { replies, database, effects });
            if !state.is_fresh {
                break;
            }
        }
        Ok(Ok(()))
    }
}

impl Signals {
    fn is_overdue(&self) -> bool {
        self.asked_to_stop.get().is_some_and(|asked| asked.elapsed() > GRACE)
    }
}

impl Output for Printed<'_> {
    fn receive(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.0.receive(stream, bytes)
    }

    fn limit_reached(&mut self) -> Option<Limit> {
        self.1.is_overdue().then_some(Limit::Time)
    }
}

fn await_door(bench: &Bench, patience: Duration, signals: &Signals) -> Result<Door, Failure> {
    let began = Instant::now();
    while !signals.has_ended.load(Ordering::Relaxed) {
        if let Some(door) =
            Door::find(&bench.data, SERVER_SOCKET).filter(|door| door.connect(patience).is_ok())
        {
            return Ok(door);
        }
        if began.elapsed() > patience {
            return Err(Failure::new(
                Reason::Timeout,
                format_args!("it did not start in {} s", patience.as_secs()),
            ));
        }
        thread::sleep(NAP);
    }
    Err(Failure::new(Reason::BuildFailed, "it did not start"))
}

fn send_all(door: &Door, scenario: &Scenario, patience: Duration) -> Result<Vec<Reply>, Failure> {
    let send = |request| door.send(request, patience);
    let mut replies = scenario.setup.iter().map(send).collect::<Result<Vec<_>, _>>()?;
    let together = std::sync::Barrier::new(scenario.concurrent.len());
    let at_once = thread::scope(|scope| {
        let start = |request| {
            let together = &together;
            scope.spawn(move || {
                together.wait();
                send(request)
            })
        };
        let senders = Vec::from_iter(scenario.concurrent.iter().map(start));
        Vec::from_iter(
            senders.into_iter().map(|it| it.join().unwrap_or_else(|cause| panic::resume_unwind(cause))),
        )
    });
    for reply in at_once {
        replies.push(reply?);
    }
    replies.push(send(&scenario.request)?);
    Ok(replies)
}
