//! A room on a kernel of its own. Its commands and their output cross the container's standard streams.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::query_parameters::AttachContainerOptions;
use examroom_policies::Limits;
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;

use super::Engine;
use crate::native::channel::Channel;
use crate::native::message::{Fault, FromCourier, FromInit, ToCourier};
use crate::native::plan::Plan;
use crate::native::{Capture, Network};
use crate::{Command, Ending, Error, Input, Limit, Output, Protections, RoomSpec, Stopped, Usage, interrupt};

const TICK: Duration = Duration::from_millis(100);
/// How long its kernel may take to write out what it has cached.
const GRACE: Duration = Duration::from_secs(30);

pub(super) struct RelayedRoom {
    engine: Engine,
    container: String,
    channel: Channel,
    news: Receiver<FromCourier>,
    protections: Protections,
    limits: Limits,
    started: Instant,
    printed: u64,
    reached: Option<Limit>,
    /// Dropping it calls off the time limit.
    alarm: Option<Sender<()>>,
}

impl RelayedRoom {
    /// Also returns the paths of the seeds.
    pub(super) fn start(
        engine: &Engine,
        container: &str,
        spec: &RoomSpec,
        plan: &Plan,
        network: Network,
    ) -> Result<(Self, Capture, Vec<PathBuf>), Error> {
        let channel = attach(engine, container)?;
        engine.start(container)?;
        let news = listen(&channel).map_err(Error::Lost)?;
        channel.send(plan, &[]).map_err(Error::Lost)?;
        let (mut room, mut sown) = (
            Self {
                engine: engine.clone(),
                container: container.into(),
                channel,
                news,
                protections: network.protections,
                limits: spec.limits.clone(),
                started: Instant::now(),
                printed: 0,
                reached: None,
                alarm: None,
            },
            Vec::new(),
        );
        loop {
            match room.news.recv_timeout(TICK) {
                Ok(FromCourier::Init(FromInit::Sown(paths))) => sown = paths,
                Ok(FromCourier::Init(FromInit::Ready { protections, .. })) => {
                    break room.protections.extend(protections);
                }
                Ok(FromCourier::Init(FromInit::Failed(fault))) => return Err(fault.into()),
                Err(RecvTimeoutError::Timeout) if interrupt::requested() => return Err(Error::Interrupted),
                Err(RecvTimeoutError::Timeout) => {}
                _ => {
                    return Err(
                        engine.unfit("examroom did not start under its runtime", "See the engine's log.")
                    );
                }
            }
        }
        // In this order, a room that the alarm has ended is late.
        room.started = Instant::now();
        room.alarm = Some(set_alarm(&room.channel, spec.limits.time).map_err(Error::Lost)?);
        let mut capture = Capture::default();
        network.sockets.into_iter().for_each(|(handle, socket)| drop(capture.take(handle, socket)));
        Ok((room, capture, sown))
    }

    pub(super) fn run(&mut self, command: &Command, output: &mut dyn Output) -> Result<Ending, Error> {
        if command.input == Input::Terminal {
            return Err(Fault::new("join your terminal", "the runtime has a kernel of its own")
                .fix("Pass `--no-tty`.")
                .into());
        }
        // If the room is dead, the first turn finds out.
        let _ = self.channel.send(&ToCourier::Run(command.clone(), command.feed.clone()), &[]);
        if command.input == Input::Relayed {
            let channel = self.channel.try_clone().map_err(Error::Lost)?;
            thread::Builder::new().spawn(move || relay_input(&channel)).map_err(Error::Lost)?;
        }
        loop {
            self.reached = self.reached.or_else(|| output.limit_reached()).or_else(|| self.is_late());
            if self.reached.is_some() || interrupt::requested() {
                self.channel.hang_up();
                return Ok(self.reached.map_or(Ending::Interrupted, |limit| Ending::Limit { limit }));
            }
            match self.news.recv_timeout(TICK) {
                Ok(FromCourier::Printed(stream, bytes)) => {
                    let left = self.limits.output.map_or(u64::MAX, |most| most - self.printed);
                    let allowed = &bytes[..left.min(bytes.len() as u64) as usize];
                    self.printed += allowed.len() as u64;
                    self.reached = (allowed.len() < bytes.len()).then_some(Limit::Output);
                    match output.receive(stream, allowed) {
                        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                        other => other.map_err(Error::Output)?,
                    }
                }
                Ok(FromCourier::Init(FromInit::Finished(ending))) => return Ok(ending),
                Err(RecvTimeoutError::Timeout) => {}
                _ => {
                    self.end()?;
                    self.reached = self.reached.or_else(|| self.is_late());
                    let killed = Ending::Signalled { signal: libc::SIGKILL };
                    return Ok(self.reached.map_or(killed, |limit| Ending::Limit { limit }));
                }
            }
        }
    }

    pub(super) fn stop(mut self) -> Result<Stopped, Error> {
        let elapsed = self.started.elapsed().as_secs_f64();
        self.reached = self.reached.or_else(|| self.is_late());
        self.end()?;
        let Limits { time, output, memory, cpus, .. } = self.limits;
        let used = [
            (Limit::Time, time.map(|time| time.as_secs_f64()), "relay", Some(elapsed)),
            (Limit::Output, output.map(|bytes| bytes as f64), "relay", Some(self.printed as f64)),
            (Limit::Memory, memory.map(|bytes| bytes as f64), "engine", None),
            (Limit::Cpus, cpus, "engine", None),
        ];
        let usage = |(kind, limit, mechanism, peak): (_, Option<f64>, &str, _)| {
            Some((kind, Usage { limit: limit?, mechanism: mechanism.into(), peak }))
        };
        let limits: BTreeMap<_, _> = used.into_iter().filter_map(usage).collect();
        let (protections, limit_reached) = (self.protections, self.reached);
        Ok(Stopped {
            backend: String::new(),
            protections,
            limit_reached,
            limits,
            merged: None,
            changes: None,
        })
    }

    fn is_late(&self) -> Option<Limit> {
        self.limits.time.filter(|time| self.started.elapsed() >= *time).map(|_| Limit::Time)
    }

    /// Returns once the engine says that the container is dead.
    fn end(&mut self) -> Result<(), Error> {
        self.channel.hang_up();
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline && self.news.recv_timeout(GRACE).is_ok() {}
        let Self { engine, container, .. } = self;
        let _ = engine.call("kill a container", engine.api.kill_container(container, None));
        // Any status but 0 is an error to this call.
        let _ = engine.tasks.block_on(engine.api.wait_container(container, None).next());
        let state = engine.state(container)?;
        if state.running != Some(false) {
            return Err(engine.lost("it could not stop a container"));
        }
        self.reached = self.reached.or((state.oom_killed == Some(true)).then_some(Limit::Memory));
        Ok(())
    }
}

/// A channel to the container's standard input and output. Hanging up closes the first.
fn attach(engine: &Engine, container: &str) -> Result<Channel, Error> {
    let options = AttachContainerOptions { stream: true, stdin: true, stdout: true, ..Default::default() };
    let AttachContainerResults { mut output, mut input } =
        engine.call("attach to a container", engine.api.attach_container(container, Some(options)))?;
    let (ours, theirs) = UnixStream::pair().map_err(Error::Lost)?;
    let _entered = engine.tasks.enter();
    let theirs = theirs.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(theirs));
    let (mut sent, mut received) = theirs.map_err(Error::Lost)?.into_split();
    engine
        .tasks
        .spawn(async move { tokio::io::copy(&mut sent, &mut input).await.and(input.shutdown().await) });
    engine.tasks.spawn(async move {
        while let Some(Ok(LogOutput::StdOut { message })) = output.next().await
            && received.write_all(&message).await.is_ok()
        {}
    });
    Ok(Channel::new(ours))
}

fn listen(channel: &Channel) -> io::Result<Receiver<FromCourier>> {
    let ((sender, news), reading) = (mpsc::sync_channel(1), channel.try_clone()?);
    thread::Builder::new().spawn(move || {
        while let Ok(Some((message, _))) = reading.receive()
            && sender.send(message).is_ok()
        {}
    })?;
    Ok(news)
}

/// Hangs up when `time` is over.
fn set_alarm(channel: &Channel, time: Option<Duration>) -> io::Result<Sender<()>> {
    let ((alarm, called_off), timed) = (mpsc::channel(), channel.try_clone()?);
    thread::Builder::new().spawn(move || {
        let _ = called_off.recv_timeout(time.unwrap_or(Duration::MAX));
        timed.hang_up();
    })?;
    Ok(alarm)
}

fn relay_input(channel: &Channel) {
    let mut buffer = vec![0; 32 << 10];
    loop {
        let count = io::stdin().read(&mut buffer).unwrap_or(0);
        if channel.send(&ToCourier::Input(buffer[..count].into()), &[]).is_err() || count == 0 {
            return;
        }
    }
}
