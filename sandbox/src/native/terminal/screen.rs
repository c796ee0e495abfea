//! Lets a program draw on the operator's terminal and do nothing else with it.
//!
//! Each sequence is parsed and written anew, so the terminal cannot read it differently. Those that reach
//! the clipboard, the title, files or key bindings are dropped, as is every query whose answer is text. The
//! queries that remain are answered with numbers alone.

use std::collections::BTreeSet;
use std::io::Write;

use anstyle_parse::{Params, Parser, Perform};

/// Cursor movement, erasing, scrolling, tabs, colours and margins.
const DRAWING: &[u8] = b"@ABCDEFGHIJKLMPSTXZ`abdefgmrsu";
/// Private modes, and whether a fresh terminal has them on: cursor keys, origin, wrapping, blinking, the
/// cursor, the other screen, mouse and focus reports, bracketed paste and synchronised output.
const MODES: [(u16, bool); 18] = [
    (1, false),
    (6, false),
    (7, true),
    (12, false),
    (25, true),
    (47, false),
    (1000, false),
    (1002, false),
    (1003, false),
    (1004, false),
    (1006, false),
    (1007, false),
    (1015, false),
    (1047, false),
    (1048, false),
    (1049, false),
    (2004, false),
    (2026, false),
];
/// The modes in which the terminal speaks unasked.
const REPORTING: std::ops::RangeInclusive<u16> = 1000..=1004;
/// The parser keeps a string whole until it ends.
const MAX_SILENT_BYTES: usize = 1 << 20;

/// A filter over one program's output.
#[derive(Default)]
pub struct Screen {
    parser: Parser,
    state: State,
    silent_bytes: usize,
}

#[derive(Default)]
struct State {
    out: Vec<u8>,
    /// The modes that differ from a fresh terminal's.
    changed: BTreeSet<u16>,
    styled: bool,
    asked: bool,
    /// Whether queries are dropped too.
    deaf: bool,
}

impl Screen {
    /// A filter for a recording, to which nothing would read the terminal's answers.
    pub fn for_replay() -> Self {
        Self { state: State { deaf: true, ..State::default() }, ..Self::default() }
    }

    /// The harmless part of the next bytes.
    pub fn filter(&mut self, bytes: &[u8]) -> Vec<u8> {
        for byte in bytes {
            let before = self.state.out.len();
            self.parser.advance(&mut self.state, *byte);
            self.silent_bytes = if self.state.out.len() == before { self.silent_bytes + 1 } else { 0 };
            if self.silent_bytes > MAX_SILENT_BYTES {
                (self.parser, self.silent_bytes) = (Parser::default(), 0);
            }
        }
        std::mem::take(&mut self.state.out)
    }

    /// Whether the terminal may have something to say to the program.
    pub(super) fn expects_reply(&self) -> bool {
        self.state.asked
    }

    /// The sequences that undo what the program left switched on.
    pub fn restore(&mut self) -> Vec<u8> {
        let State { changed, styled, .. } = std::mem::take(&mut self.state);
        let mut out = Vec::new();
        for (mode, on) in MODES.iter().filter(|(mode, _)| changed.contains(mode)) {
            let _ = write!(out, "\x1b[?{mode}{}", if *on { 'h' } else { 'l' });
        }
        if styled {
            // Colours, cursor shape, insert mode, character set, keypad, and the margins with the cursor kept.
            out.extend(b"\x1b[0m\x1b[0 q\x1b[4l\x1b(B\x1b>\x1b7\x1b[r\x1b8");
        }
        out
    }
}

impl State {
    fn set_modes(&mut self, params: &Params, action: u8) {
        for (mode, on) in MODES.iter().filter(|(mode, _)| params.iter().any(|param| param == [*mode])) {
            if REPORTING.contains(mode) && self.deaf {
                continue;
            }
            self.asked |= REPORTING.contains(mode);
            let _ =
                if (action == b'h') == *on { self.changed.remove(mode) } else { self.changed.insert(*mode) };
            let _ = write!(self.out, "\x1b[?{mode}{}", action as char);
        }
    }

    fn write_csi(&mut self, params: &Params, suffix: &str, action: u8) {
        let join = |param: &[u16]| param.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
        let params = params.iter().map(join).collect::<Vec<_>>().join(";");
        // The parser gives a missing parameter as 0, and some terminals tell the two apart.
        let params = if params == "0" { "" } else { &params };
        let _ = write!(self.out, "\x1b[{params}{suffix}{}", action as char);
    }
}

impl Perform for State {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            self.out.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn execute(&mut self, byte: u8) {
        if matches!(byte, b'\x07'..=b'\r') {
            self.out.push(byte);
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: u8) {
        let only = |value: u16| params.iter().eq([&[value][..]]);
        match (intermediates, action) {
            _ if ignore => {}
            (b"?", b'h' | b'l') => self.set_modes(params, action),
            // Where the cursor is, and what kind of terminal this is.
            (b"", b'n' | b'c') if !self.deaf && only(if action == b'n' { 6 } else { 0 }) => {
                self.asked = true;
                self.write_csi(params, "", action);
            }
            (b" ", b'q') => {
                self.styled = true;
                self.write_csi(params, " ", action);
            }
            // With five parameters, `T` starts mouse tracking instead of scrolling.
            (b"", b'T') if params.len() > 1 => {}
            (b"", _) if DRAWING.contains(&action) || matches!(action, b'h' | b'l') && only(4) => {
                self.styled |= matches!(action, b'm' | b'r' | b'h');
                self.write_csi(params, "", action);
            }
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], ignore: bool, byte: u8) {
        // Saving the cursor, line movement, the keypad's mode, and line-drawing characters.
        if !ignore
            && matches!(
                (intermediates, byte),
                (b"", b'7' | b'8' | b'D' | b'E' | b'M' | b'=' | b'>') | (b"(", b'0' | b'B')
            )
        {
            self.styled |= matches!(byte, b'=' | b'0');
            self.out.extend([&[0x1b], intermediates, &[byte]].concat());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let mut screen = Screen::default();
        String::from_utf8(text.bytes().flat_map(|byte| screen.filter(&[byte])).collect()).unwrap()
    }

    #[test]
    fn drawing_passes() {
        let drawing = "\x1b[1;38;2;1;2;3mé\x1b[4:3m\x1b[m\r\n\x1b[2J\x1b[5;7H\x1b[?25l\x1b[?1049h\x1b(0q\x1b(B\x1b[6n\x1b[2 q";
        assert_eq!(shown(drawing), drawing);
    }

    #[test]
    fn b13_nothing_that_makes_a_terminal_type_or_reach_further_passes() {
        for (what, sequence) in [
            ("set the clipboard", "\x1b]52;c;cm0gLXJmCg==\x07"),
            ("set the title", "\x1b]2;rm -rf\x1b\\"),
            ("report the title", "\x1b[21t"),
            ("report a setting, echoing the request", "\x1bP$qrm -rf\x1b\\"),
            ("answerback", "\x05"),
            ("identify", "\x1bZ"),
            ("print the screen", "\x1b[5i"),
            ("transfer a file", "\x1b_Ga=T,t=f;L2V0Yw==\x1b\\"),
            ("an unknown mode", "\x1b[?2048h"),
            ("an eight-bit introducer", "\u{9b}\u{9d}"),
        ] {
            assert_eq!(shown(&format!("a{sequence}b")), "ab", "{what}");
        }
    }

    #[test]
    fn modes_that_were_left_on_are_undone() {
        let mut screen = Screen::default();
        screen.filter(b"\x1b[?25l\x1b[?1000;2004h\x1b[?2004l");
        assert!(screen.expects_reply());
        assert_eq!(screen.restore(), b"\x1b[?25h\x1b[?1000l");
        assert_eq!(Screen::for_replay().filter(b"\x1b[6n\x1b[?1000h"), b"");
    }
}
