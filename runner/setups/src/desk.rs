//! How an agent that lives in the room calls an aid: with a shell script that needs only `sh`.
//!
//! The script makes a pipe named after its process, and sends that name, its folder and its arguments on one
//! line. Each line of the answer comes back after a `>`, and then a last word.

use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::thread;

use examroom_grader::Fault;
use examroom_sandbox::trees::Tree;
use examroom_sandbox::{Mount, Site};
use rustix::event::{PollFd, PollFlags, poll};

use crate::{Aid, fifo};

const SCRIPT: &str = include_str!("desk.sh");
const PIPES: &str = "/run/examroom/desk";
const PROGRAMS: &str = "/run/examroom/bin";
/// What a pipe takes in one piece, so that two requests never mix.
const MAX_REQUEST: usize = 4096;
/// Half of what a pipe holds, so that an answer never waits for its reader.
const MAX_ANSWER: usize = 32 << 10;

/// The outside end of a command in the room.
#[derive(Debug)]
pub struct Desk {
    folder: PathBuf,
    requests: File,
    /// The command's path in the room.
    pub command: PathBuf,
    /// What the room needs to see.
    pub mounts: [Mount; 2],
}

impl Desk {
    /// Makes the command `name`, before the room starts.
    pub fn new(site: &Site, name: &str) -> Result<Self, Fault> {
        let (folder, programs) = (site.folder("desk")?, site.folder("desk-programs")?);
        Tree::open(&programs)?.write(name.as_ref(), SCRIPT.as_bytes(), true)?;
        let mounts = [
            Mount { source: folder.clone(), target: PIPES.into(), writable: true },
            Mount { source: programs, target: PROGRAMS.into(), writable: false },
        ];
        let requests = fifo::make(&folder.join("ask"))?;
        Ok(Self { folder, requests, command: Path::new(PROGRAMS).join(name), mounts })
    }

    /// Has `aid` answer the command for as long as `work` takes.
    pub fn serve_during<T>(
        &self,
        aid: &mut dyn Aid,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (stopped, stop) = io::pipe().map_err(Fault::host)?;
        thread::scope(|scope| {
            let serving = scope.spawn(|| self.serve(aid, &stopped));
            let worked = work();
            drop(stop);
            serving.join().map_err(|_| Fault::host("the setup's thread failed"))?.and(worked)
        })
    }

    fn serve(&self, aid: &mut dyn Aid, stopped: &PipeReader) -> Result<(), Fault> {
        let mut waiting = Vec::new();
        loop {
            let end = waiting.iter().position(|byte| *byte == b'\n');
            let mut polled =
                [PollFd::new(stopped, PollFlags::IN), PollFd::new(&self.requests, PollFlags::IN)];
            let at_once = end.map(|_| Default::default());
            rustix::io::retry_on_intr(|| poll(&mut polled, at_once.as_ref())).map_err(Fault::host)?;
            if !polled[0].revents().is_empty() {
                return Ok(());
            }
            if let Some(end) = end {
                let line: Vec<_> = waiting.drain(..=end).collect();
                self.answer(aid, &String::from_utf8_lossy(&line[..end]));
                continue;
            }
            if waiting.len() > MAX_REQUEST {
                waiting.clear();
            }
            fifo::take(&self.requests, &mut waiting).map_err(Fault::host)?;
        }
    }

    fn answer(&self, aid: &mut dyn Aid, line: &str) {
        let mut fields = line.split('\t');
        let caller = fields.next().and_then(|process| process.parse::<u32>().ok());
        let pipe = caller.and_then(|caller| fifo::open_theirs(&self.folder.join(caller.to_string())));
        let (Some(mut pipe), Some(folder)) = (pipe, fields.next()) else { return };
        let words: Vec<_> = fields.filter(|word| !word.is_empty()).collect();
        let answer = aid.read_words(folder.as_ref(), &words).and_then(|arguments| aid.answer(&arguments));
        let framed = answer.map_or_else(|why| frame(&why, "failed"), |text| frame(&text, "answered"));
        // The caller may have left.
        let _ = pipe.write_all(framed.as_bytes());
    }
}

fn frame(text: &str, last_word: &str) -> String {
    let lines: String = text.lines().flat_map(|line| [">", line, "\n"]).collect();
    let cut = if lines.len() > MAX_ANSWER { "\n>[cut]\n" } else { "" };
    format!("{}{cut}{last_word}\n", &lines[..lines.floor_char_boundary(MAX_ANSWER)])
}
