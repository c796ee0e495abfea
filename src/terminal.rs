//! Printing. Whatever an agent may have written is escaped on its way to a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use comfy_table::{Table, presets};
use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_sandbox::interrupt;
pub(crate) use examroom_suite::count;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Says what examroom is doing, on standard error.
pub(crate) fn note(message: &str) {
    let _ = writeln!(io::stderr(), "examroom: {}", printable(message));
}

/// Prints an error, whose lines are kept.
pub(crate) fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "examroom: error: {}", lines.join("\n"));
}

/// Prints trusted text and a newline on standard output.
pub(crate) fn say(text: impl Display) -> Result<(), Fault> {
    written(writeln!(io::stdout(), "{text}"))
}

/// A reader that has left, as `head` does, is no error.
pub(crate) fn written(result: io::Result<()>) -> Result<(), Fault> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Fault::host(format_args!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}

/// Lays out rows of hostile text in columns.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    grid(header.map(String::from).into(), rows.into_iter().map(Vec::from))
}

/// The same, with columns that are not known beforehand.
pub(crate) fn grid(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let plain = |row: Vec<String>| row.into_iter().map(|cell| printable(&cell).into_owned());
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(plain(header));
    table.add_rows(rows.map(plain));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Passes an agent's bytes on: exactly to a file or a pipe, and as plain text to a terminal.
pub(crate) struct Echo<W> {
    to: W,
    is_terminal: bool,
    /// The start of a character whose end is in the next write.
    partial: Vec<u8>,
}

impl<W: Write + IsTerminal> Echo<W> {
    pub(crate) fn new(to: W) -> Self {
        Self { is_terminal: to.is_terminal(), to, partial: Vec::new() }
    }
}

/// An unbuffered stream that stops waiting for its reader when examroom is told to stop.
pub(crate) struct Interruptible<F>(F);

impl<F: AsFd + IsTerminal> Echo<Interruptible<F>> {
    pub(crate) fn interruptible(to: F) -> Self {
        Self { is_terminal: to.is_terminal(), to: Interruptible(to), partial: Vec::new() }
    }
}

impl<F: AsFd> Write for Interruptible<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        while matches!(
            poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], Some(&TICK)),
            Ok(0) | Err(Errno::INTR)
        ) {
            if interrupt::requested() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
        }
        // A signal cuts short a write that has begun. Once it has come, write no more than is sure to fit.
        let most = if interrupt::requested() { rustix::pipe::PIPE_BUF } else { bytes.len() };
        Ok(rustix::io::write(&self.0, &bytes[..most.min(bytes.len())])?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<W: Write> Write for Echo<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            return self.to.write(bytes);
        }
        let pending = [&std::mem::take(&mut self.partial)[..], bytes].concat();
        let mut text = String::new();
        let mut chunks = pending.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            for piece in chunk.valid().split_inclusive(['\n', '\r', '\t']) {
                let line = piece.trim_end_matches(['\n', '\r', '\t']);
                text += &printable(line);
                text += &piece[line.len()..];
            }
            match chunks.peek() {
                None => self.partial = chunk.invalid().to_vec(),
                Some(_) => text += &chunk.invalid().escape_ascii().to_string(),
            }
        }
        self.to.write_all(text.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn echoed(is_terminal: bool, writes: &[&[u8]]) -> Vec<u8> {
        let mut echo = Echo { to: Vec::new(), is_terminal, partial: Vec::new() };
        writes.iter().for_each(|bytes| echo.write_all(bytes).unwrap());
        echo.to
    }

    #[test]
    fn a_terminal_gets_no_escape_sequence_and_a_pipe_gets_every_byte() {
        let writes: [&[u8]; 3] = [b"a\x1b]52;c;x\x07\tb\xc2", b"\x9b \xc3", b"\xa9 \x9b\n"];
        assert_eq!(echoed(false, &writes), writes.concat());
        let shown = String::from_utf8(echoed(true, &writes)).unwrap();
        assert!(shown.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'), "{shown:?}");
        assert!(shown.contains("]52;c;x") && shown.contains('é'), "{shown:?}");
    }
}
