//! What a command printed and when: `agent/terminal.log`, and for a terminal `agent/terminal.timing`.
//!
//! The pair is in the advanced format of util-linux's `script`, so `scriptreplay` plays it too.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use examroom_grader::{Fault, Log};
use examroom_policies::printable;
use examroom_sandbox::{Input, Output, Stream};

use crate::RunFolder;
use crate::record::Recorder;

const LOG: &str = "agent/terminal.log";
const TIMING: &str = "agent/terminal.timing";
const HEADER: &str = "H 0.000000 EXAMROOM_FORMAT 1\n";
/// Past this size of the timing file, the rest of the output counts as one piece.
const MAX_TIMING_BYTES: u64 = 64 << 20;
const MAX_LINE: u64 = 256;
const MAX_PIECE: u64 = 64 << 10;

/// Records a command's output, and passes it on.
pub(crate) struct Tape<'a> {
    log: Log,
    timing: Option<Timing>,
    echo: &'a mut dyn Output,
}

struct Timing {
    file: File,
    written: u64,
    last: Instant,
}

impl<'a> Tape<'a> {
    pub(crate) fn create(recorder: &Recorder, input: Input, echo: &'a mut dyn Output) -> Result<Self, Fault> {
        let path = recorder.path(TIMING);
        let timing = matches!(input, Input::Terminal | Input::Unattended)
            .then(|| Timing::create(&path).map_err(Fault::file("create", &path)));
        Ok(Self { log: Log::create(&recorder.path(LOG))?, timing: timing.transpose()?, echo })
    }

    /// Completes the files, and returns the end of the output.
    pub(crate) fn finish(self) -> Result<String, Fault> {
        self.log.finish()
    }
}

impl Output for Tape<'_> {
    fn receive(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.log.receive(stream, bytes)?;
        match &mut self.timing {
            // The room draws on a terminal by itself.
            Some(timing) => timing.note('O', &bytes.len().to_string()),
            None => self.echo.receive(stream, bytes),
        }
    }

    fn resized(&mut self, rows: u16, columns: u16) -> io::Result<()> {
        let Some(timing) = &mut self.timing else { return Ok(()) };
        timing.note('S', &format!("SIGWINCH ROWS={rows} COLS={columns}"))
    }
}

impl Timing {
    fn create(path: &Path) -> io::Result<Self> {
        let mut file = File::create(path)?;
        file.write_all(HEADER.as_bytes())?;
        Ok(Self { file, written: 0, last: Instant::now() })
    }

    fn note(&mut self, kind: char, what: &str) -> io::Result<()> {
        if self.written >= MAX_TIMING_BYTES {
            return Ok(());
        }
        let now = Instant::now();
        let line =
            format!("{kind} {:.6} {what}\n", (now - std::mem::replace(&mut self.last, now)).as_secs_f64());
        self.written += line.len() as u64;
        self.file.write_all(line.as_bytes())
    }
}

/// A run's output, piece by piece. It may have come from anywhere.
pub struct Recording {
    log: File,
    timing: Option<BufReader<File>>,
    folder: PathBuf,
    /// What is left of the piece that is being read.
    left: u64,
}

/// Some output, and the pause before it.
#[derive(Debug)]
pub struct Cue {
    /// The time since the cue before.
    pub delay: Duration,
    /// What was printed, which is hostile.
    pub bytes: Vec<u8>,
}

impl Recording {
    /// Opens a run's output. With no terminal, it has no pauses.
    pub fn open(run: &RunFolder) -> Result<Self, Fault> {
        let open = |name: &str| {
            let path = run.path().join(name);
            let is_own = path.canonicalize().is_ok_and(|real| real == path && real.is_file());
            is_own.then(|| File::open(&path).map_err(Fault::file("read", &path))).transpose()
        };
        let folder = run.path().to_owned();
        let log = open(LOG)?.ok_or_else(|| bad(&folder, &format!("it has no {LOG}")))?;
        Ok(Self { log, timing: open(TIMING)?.map(BufReader::new), folder, left: 0 })
    }

    /// The next cue, or `None` at the end.
    pub fn next_cue(&mut self) -> Result<Option<Cue>, Fault> {
        let mut delay = Duration::ZERO;
        while self.left == 0 {
            let (pause, length) = self.next_line()?.unwrap_or((Duration::ZERO, u64::MAX));
            (delay, self.left) = (delay.saturating_add(pause), length);
        }
        let mut bytes = Vec::new();
        let read = (&self.log).take(self.left.min(MAX_PIECE)).read_to_end(&mut bytes);
        self.left -= read.map_err(Fault::file("read", &self.folder.join(LOG)))? as u64;
        Ok((!bytes.is_empty()).then_some(Cue { delay, bytes }))
    }

    /// When each piece of output ended, in seconds and in bytes. With no terminal, there are none.
    pub fn pace(mut self) -> impl Iterator<Item = (f64, u64)> {
        let (mut seconds, mut bytes) = (0.0, 0u64);
        std::iter::from_fn(move || {
            let (pause, length) = self.next_line().ok()??;
            (seconds, bytes) = (seconds + pause.as_secs_f64(), bytes.saturating_add(length));
            Some((seconds, bytes))
        })
    }

    /// The columns and rows that its terminal began with, if it had one.
    pub fn size(self) -> Option<(usize, usize)> {
        let mut head = String::new();
        let _ = self.timing?.take(4 * MAX_LINE).read_to_string(&mut head);
        let number = |key| head.split_whitespace().find_map(|word| word.strip_prefix(key)?.parse().ok());
        Some((number("COLS=").unwrap_or(80), number("ROWS=").unwrap_or(24)))
    }

    /// A pause, and the length of the output that follows it.
    fn next_line(&mut self) -> Result<Option<(Duration, u64)>, Fault> {
        let Some(timing) = &mut self.timing else { return Ok(None) };
        let mut line = String::new();
        timing.take(MAX_LINE).read_line(&mut line).map_err(Fault::file("read", &self.folder.join(TIMING)))?;
        if line.contains("EXAMROOM_FORMAT") && line != HEADER {
            return Err(bad(
                &self.folder,
                &format!("{TIMING} was written by a later examroom; upgrade to read it"),
            ));
        }
        let damaged =
            || bad(&self.folder, &format!("{TIMING} is damaged at `{}`", printable(line.trim_end())));
        (!line.is_empty()).then(|| parse(&line).ok_or_else(damaged)).transpose()
    }
}

fn parse(line: &str) -> Option<(Duration, u64)> {
    let mut words = line.strip_suffix('\n')?.split(' ');
    let (kind, pause) = (words.next()?, Duration::try_from_secs_f64(words.next()?.parse().ok()?).ok()?);
    Some((pause, if kind == "O" { words.next()?.parse().ok()? } else { 0 }))
}

fn bad(folder: &Path, why: &str) -> Fault {
    Fault::input(format_args!("run {}: {why}", printable(&folder.to_string_lossy())))
}
