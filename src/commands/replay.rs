//! `examroom replay`.

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use clap::Args;
use examroom_grader::Fault;
use examroom_runner::{Recording, RunFolder};
use examroom_sandbox::interrupt;
use examroom_sandbox::native::Screen;

use super::DONE;
use crate::cli::RunName;
use crate::terminal::written;

const MAX_PAUSE: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(
    after_help = "No pause lasts over two seconds. To a file or a pipe, it writes the exact bytes at once."
)]
pub(crate) struct ReplayFlags {
    #[command(flatten)]
    name: RunName,
    /// How many times faster than it happened
    #[arg(long, value_name = "N", default_value = "1", value_parser = speed)]
    speed: f64,
}

pub(super) fn replay(flags: &ReplayFlags) -> Result<u8, Fault> {
    let mut recording = Recording::open(&RunFolder::find(flags.name.run.as_deref())?)?;
    let mut out = io::stdout().lock();
    if !out.is_terminal() {
        while let Some(cue) = recording.next_cue()? {
            if let failed @ Err(_) = out.write_all(&cue.bytes) {
                return written(failed).map(|()| DONE);
            }
        }
        return written(out.flush()).map(|()| DONE);
    }
    interrupt::watch().map_err(Fault::host)?;
    let mut screen = Screen::for_replay();
    let played = play(&mut recording, &mut screen, flags.speed, &mut out);
    written(out.write_all(&screen.restore()).and_then(|()| out.flush())).and(played)
}

fn play(
    recording: &mut Recording,
    screen: &mut Screen,
    speed: f64,
    out: &mut dyn Write,
) -> Result<u8, Fault> {
    while let Some(cue) = recording.next_cue()? {
        thread::sleep(Duration::from_secs_f64(
            (cue.delay.as_secs_f64() / speed).min(MAX_PAUSE.as_secs_f64()),
        ));
        if interrupt::requested() {
            return Ok(interrupt::STATUS);
        }
        written(out.write_all(&screen.filter(&cue.bytes)).and_then(|()| out.flush()))?;
    }
    Ok(DONE)
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|speed: &f64| *speed > 0.0).ok_or("give a number above 0, such as 2 or 0.5")
}
