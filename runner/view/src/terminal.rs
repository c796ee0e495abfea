//! The terminal as it looked at any byte of its log. Its escapes are played here, so a page gets only text.

use std::time::{Duration, Instant};

use avt::{Color, Pen, Row, Terminal};
use examroom_grader::Fault;
use examroom_runner::Recording;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::files::read_at;
use crate::routes::{Answer, Nothing};
use crate::run::Run;

pub(crate) const LOG: &str = "agent/terminal.log";
/// A screen is drawn from this much of what came before it.
const WINDOW_BYTES: u64 = 128 << 10;
const SCROLLBACK: usize = 1000;
const PIPE_SIZE: (usize, usize) = (120, 24);
const MAX_SIDE: usize = 400;
/// A few bytes can ask for any amount of drawing.
const PATIENCE: Duration = Duration::from_millis(500);
const PIECE_CHARS: usize = 64;
const MAX_MARKS: usize = 2000;

#[derive(Deserialize)]
pub(crate) struct Moment {
    end: Option<u64>,
}

pub(crate) fn screen(run: &Run, moment: Moment) -> Answer {
    let Some((_, file)) = run.first(&[LOG])? else {
        return Ok(json!({ "bytes": 0, "start": 0, "end": 0, "rows": [] }));
    };
    let bytes = file.metadata()?.len();
    let end = moment.end.unwrap_or(bytes).min(bytes);
    let start = end.saturating_sub(WINDOW_BYTES);
    let (size, mut text) =
        (recording(run)?.size(), String::from_utf8_lossy(&read_at(&file, start, end - start)?).into_owned());
    if size.is_none() {
        text = text.replace('\n', "\r\n");
    }
    let (columns, rows) = size.unwrap_or(PIPE_SIZE);
    let terminal =
        Terminal::with_scrollback(columns.clamp(20, MAX_SIDE), rows.clamp(2, MAX_SIDE), Some(SCROLLBACK));
    let (mut terminal, began) =
        (terminal.map_err(|_| Fault::host("the terminal has no size"))?, Instant::now());
    let mut rest = &*text;
    while !rest.is_empty() && began.elapsed() < PATIENCE {
        let (piece, later) = rest.split_at(rest.ceil_char_boundary(PIECE_CHARS));
        terminal.feed(piece);
        rest = later;
    }
    let mut rows = Vec::from_iter(terminal.screen().all_rows().map(spans));
    while rows.pop_if(|row| row.is_empty()).is_some() {}
    Ok(json!({ "bytes": bytes, "start": start, "end": end, "is_whole": rest.is_empty(), "rows": rows }))
}

/// Times and offsets for a replay. Output that had no terminal has none.
pub(crate) fn pace(run: &Run, _: Nothing) -> Answer {
    let (mut marks, mut stride) = (Vec::new(), 1);
    if run.first(&[LOG])?.is_some() {
        for (number, mark) in recording(run)?.pace().enumerate() {
            if number % stride == 0 {
                marks.push(mark);
            }
            if marks.len() == MAX_MARKS {
                (marks, stride) = (marks.into_iter().step_by(2).collect(), stride * 2);
            }
        }
    }
    Ok(json!({ "marks": marks }))
}

fn recording(run: &Run) -> Answer<Recording> {
    Ok(Recording::open(&run.part_folder()?)?)
}

/// Each is its text and its style.
fn spans(row: &Row) -> Vec<Value> {
    let cells = row.cells();
    let used = cells
        .iter()
        .rposition(|cell| cell.char() != ' ' || cell.pen().is_inverse())
        .map_or(0, |last| last + 1);
    let span = |cells: &[avt::Cell]| {
        let text = String::from_iter(cells.iter().filter(|cell| cell.width() > 0).map(avt::Cell::char));
        json!([text, style(cells[0].pen())])
    };
    cells[..used].chunk_by(|one, next| one.pen() == next.pen()).map(span).collect()
}

/// Backgrounds and exact colours are left out, so that no text can be made invisible.
fn style(pen: &Pen) -> String {
    let colour = match pen.foreground() {
        Some(Color::Indexed(index @ ..16)) => Some(format!("ansi{}", index % 8)),
        _ => None,
    };
    let marks = [(pen.is_bold(), "bold"), (pen.is_underline(), "underline"), (pen.is_inverse(), "inverse")];
    let marks = marks.into_iter().filter_map(|(is_set, name)| is_set.then_some(name));
    Vec::from_iter(colour.as_deref().into_iter().chain(marks)).join(" ")
}
