//! PID 1 of a container on a kernel of its own. It plays examroom's part to an init on another thread, and
//! carries commands and their output over its standard streams.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};
use std::thread;

use rustix::process::{WaitOptions, wait};

use super::{Checks, guest, jobs};
use crate::identity::Identity;
use crate::native::channel::{Channel, frame, read_frame};
use crate::native::message::{Fault, FromCourier, FromInit, ToCourier, ToInit};
use crate::native::plan::Plan;
use crate::native::relay::Relay;
use crate::sys::{self, SingleThreaded};
use crate::{Command, Input, Stream};

/// The courier's whole life.
pub(crate) fn courier_main(alone: SingleThreaded) -> ! {
    if let Err(cause) = carry(alone) {
        let _ = say(&FromCourier::Init(FromInit::Failed(Fault::new("relay the room's commands", cause))));
    }
    end()
}

/// What its kernel has cached would be lost with the container.
fn end() -> ! {
    sys::signal_namespace(libc::SIGKILL);
    while wait(WaitOptions::empty()).is_ok() {}
    rustix::fs::sync();
    sys::exit(0)
}

fn carry(alone: SingleThreaded) -> io::Result<()> {
    sys::close_inherited(alone)?;
    let mut orders = File::from(rustix::io::fcntl_dupfd_cloexec(io::stdin(), 3)?);
    let plan: Plan = read_frame(&mut orders)?;
    let (ours, inits) = UnixStream::pair().map(|(ours, inits)| (Channel::new(ours), Channel::new(inits)))?;
    let mut checks = Checks::default();
    if let Err(fault) = guest::seal(alone, &plan, None, &inits, &mut checks) {
        return say(&FromCourier::Init(FromInit::Failed(fault)));
    }
    if plan.image.is_some() {
        say(&FromCourier::Init(hear(&ours)?.0))?;
    }
    // No thread may take the signal that init waits for, and a command may close its input.
    drop(sys::child_signals()?);
    sys::ignore_broken_pipes();
    let ((input, feeder), (sender, commands)) = (io::pipe()?, mpsc::channel());
    rustix::stdio::dup2_stdin(input)?;
    let identity = Identity { switched: false, ..plan.identity };
    thread::Builder::new().spawn(move || jobs::serve(&inits, &plan.env))?;
    thread::Builder::new().spawn(move || take_orders(orders, &sender, feeder))?;
    say(&FromCourier::Init(FromInit::Ready { protections: checks.0, handles: Vec::new() }))?;
    commands.iter().try_for_each(|command| run(command, &ours, identity))
}

fn take_orders(mut orders: File, commands: &Sender<Command>, feeder: io::PipeWriter) {
    let mut feeder = Some(feeder);
    loop {
        match read_frame(&mut orders) {
            Ok(ToCourier::Run(command, feed)) => drop(commands.send(Command { feed, ..command })),
            Ok(ToCourier::Input(bytes)) => {
                feeder = feeder.filter(|mut pipe| !bytes.is_empty() && pipe.write_all(&bytes).is_ok())
            }
            Err(_) => end(),
        }
    }
}

fn run(command: Command, init: &Channel, identity: Identity) -> io::Result<()> {
    let (mut relay, ends) = match command.input {
        Input::Unattended => {
            init.send(&ToInit::OpenTerminal, &[])?;
            Relay::unattended(&command, identity, hear(init)?.1)?
        }
        _ => Relay::on_pipes(&command, identity)?,
    };
    init.send(&ToInit::Run(command), &ends)?;
    drop(ends);
    let (mut print, mut allowance) =
        (|stream: Stream, bytes: &[u8]| say(&FromCourier::Printed(stream, bytes.into())), u64::MAX);
    relay.pump(init, &mut print, &mut allowance).map_err(io::Error::other)?;
    let (finished, _) = hear(init)?;
    relay.drain(&mut print, &mut allowance).map_err(io::Error::other)?;
    say(&FromCourier::Init(finished))
}

fn hear(init: &Channel) -> io::Result<(FromInit, Vec<std::os::fd::OwnedFd>)> {
    init.receive()?.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

fn say(message: &FromCourier) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(&frame(message)?).and_then(|()| out.flush())
}
