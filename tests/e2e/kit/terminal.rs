//! A terminal that a test owns, with an interactive shell on it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::{Desk, wait_for};

pub(crate) struct Terminal {
    master: Option<File>,
    shell: Child,
    shown: Vec<u8>,
    /// Where the last expected text ended.
    matched: usize,
}

impl Terminal {
    /// The shell's prompt.
    pub(crate) const PROMPT: &str = "outer> ";

    /// In the shell, `$E` is examroom.
    pub(crate) fn open(desk: &Desk) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).unwrap();
        let end = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut shell = desk.program("setsid");
        shell
            .args(["--ctty", "bash", "--norc", "--noediting", "-i"])
            .stdin(end())
            .stdout(end())
            .stderr(end());
        let shell =
            shell.envs([("PS1", Self::PROMPT), ("TERM", "xterm"), ("E", &Desk::binary())]).spawn().unwrap();
        fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let mut terminal = Self { master: Some(master.into()), shell, shown: Vec::new(), matched: 0 };
        terminal.resize(24, 80);
        terminal.expect(Self::PROMPT);
        terminal
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Presses `keys` again and again, for a program that drops them until it is ready.
    #[track_caller]
    pub(crate) fn press_until(&mut self, keys: &str, mut condition: impl FnMut() -> bool) {
        wait_for("the keys to be taken", || {
            self.press(keys).read();
            std::thread::sleep(std::time::Duration::from_millis(500));
            condition()
        });
    }

    pub(crate) fn resize(&mut self, ws_row: u16, ws_col: u16) -> &mut Self {
        tcsetwinsize(self.master.as_ref().unwrap(), Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        self
    }

    /// Waits for `text`, and returns what was shown since the text that was expected before.
    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) -> String {
        let start = self.matched;
        wait_for(text, || {
            self.read();
            let at = self.shown[start..].windows(text.len()).position(|window| window == text.as_bytes());
            at.inspect(|at| self.matched = start + at + text.len()).is_some()
        });
        String::from_utf8_lossy(&self.shown[start..self.matched]).into_owned()
    }

    /// Types a command line, and returns what is shown up to the next prompt.
    #[track_caller]
    pub(crate) fn enter(&mut self, line: &str) -> String {
        self.press(&format!("{line}\n")).expect(Self::PROMPT)
    }

    /// Closes the window.
    pub(crate) fn hang_up(&mut self) {
        self.master = None;
    }

    fn read(&mut self) {
        let mut new = Vec::new();
        let _ = self.master.as_ref().unwrap().read_to_end(&mut new);
        print!("{}", String::from_utf8_lossy(&new).replace('\x1b', "\\e"));
        self.shown.extend(new);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.hang_up();
        let _ = (self.shell.kill(), self.shell.wait());
    }
}
