//! What a run tried: its audit log, by the page.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use examroom_proxy::{Decision, Kind, Record};
use examroom_report::attempt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::routes::{Answer, Refusal};
use crate::run::Run;
use crate::steps;

const MAX_PAGE: usize = 1000;
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_LINES: usize = 4_000_000;

/// Where each line is. It grows with the file.
#[derive(Default)]
pub(crate) struct Log {
    lines: Vec<Line>,
    end: u64,
}

#[derive(Clone, Copy)]
struct Line {
    start: u64,
    length: u32,
    /// `None` for one that is no record.
    class: Option<Class>,
}

#[derive(Clone, Copy, Deserialize)]
struct Class {
    kind: Kind,
    decision: Decision,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Show {
    #[default]
    All,
    Refused,
    Network,
    Programs,
    Leaks,
}

#[derive(Deserialize)]
pub(crate) struct Filter {
    #[serde(default)]
    show: Show,
    #[serde(default)]
    q: String,
    step: Option<usize>,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

pub(crate) fn page(run: &Run, filter: Filter) -> Answer {
    let (clock, findings) = (steps::clock(run), findings(run));
    with_log(run, |lines, file| {
        let shows = |show: Show, at: usize| show.has(lines[at].class, || findings.contains(&(at as u64 + 1)));
        let count = |show| (0..lines.len()).filter(|at| shows(show, *at)).count();
        let mut chosen = Vec::from_iter((0..lines.len()).filter(|at| shows(filter.show, *at)));
        if !filter.q.is_empty() || filter.step.is_some() {
            let wanted = json!(filter.q.to_ascii_lowercase()).to_string();
            chosen.retain(|at| {
                let text = read(file, lines[*at]);
                let is_of = |step| {
                    serde_json::from_str(&text).is_ok_and(|record| clock.step_of(&record) == Some(step))
                };
                text.to_ascii_lowercase().contains(&wanted[1..wanted.len() - 1])
                    && filter.step.is_none_or(is_of)
            });
        }
        let shown = chosen.iter().skip(filter.offset).take(filter.limit.unwrap_or(100).min(MAX_PAGE));
        json!({
            "total": chosen.len(),
            "counts": {
                "all": lines.len(), "refused": count(Show::Refused), "network": count(Show::Network),
                "programs": count(Show::Programs), "leaks": count(Show::Leaks),
            },
            "attempts": Vec::from_iter(shown.map(|at| describe(&read(file, lines[*at]), *at, &clock, &findings))),
        })
    })
}

/// The number of lines, and up to `most` of those after the first `seen`.
pub(crate) fn after(run: &Run, seen: usize, most: usize) -> Answer<(usize, Vec<Value>)> {
    let (clock, findings) = (steps::clock(run), findings(run));
    with_log(run, |lines, file| {
        let new = lines.iter().enumerate().skip(seen).take(most);
        (lines.len(), new.map(|(at, line)| describe(&read(file, *line), at, &clock, &findings)).collect())
    })
}

fn with_log<T>(run: &Run, act: impl FnOnce(&[Line], &File) -> T) -> Answer<T> {
    let file = run
        .tree
        .open_file("audit.jsonl".as_ref())?
        .ok_or_else(|| Refusal::missing("audit log in this run"))?;
    run.app.logs.with(run.folder.path(), |log| {
        log.catch_up(&file, run.row.is_live())?;
        Ok(act(&log.lines, &file))
    })
}

fn findings(run: &Run) -> HashSet<u64> {
    run.result
        .iter()
        .flat_map(|result| &result.integrity)
        .flat_map(|it| &it.records)
        .copied()
        .take(1000)
        .collect()
}

fn read(file: &File, line: Line) -> String {
    let mut bytes = vec![0; line.length as usize];
    file.read_exact_at(&mut bytes, line.start)
        .map(|()| String::from_utf8_lossy(&bytes).into())
        .unwrap_or_default()
}

fn describe(text: &str, at: usize, clock: &steps::Clock, findings: &HashSet<u64>) -> Value {
    let Ok(record) = serde_json::from_str::<Record>(text) else {
        return json!({ "line": at + 1, "what": attempt::cut(text, 300), "outcome": "not a record" });
    };
    json!({
        "line": at + 1,
        "what": attempt::what(&record),
        "who": attempt::who(&record),
        "outcome": attempt::outcome(&Record { rule: None, ..record.clone() }),
        "step": clock.step_of(&record),
        "is_finding": record.kind == Kind::Leak || findings.contains(&record.seq),
        "record": record,
    })
}

impl Log {
    fn catch_up(&mut self, file: &File, is_live: bool) -> io::Result<()> {
        if file.metadata()?.len() < self.end {
            *self = Self::default();
        }
        let (mut reader, mut text) = (BufReader::with_capacity(256 << 10, file), Vec::new());
        reader.seek(SeekFrom::Start(self.end))?;
        while self.lines.len() < MAX_LINES {
            text.clear();
            let length = (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut text)? as u64;
            if length == 0 || (is_live && length < MAX_LINE_BYTES && !text.ends_with(b"\n")) {
                break;
            }
            self.lines.push(Line {
                start: self.end,
                length: length as u32,
                class: serde_json::from_slice(&text).ok(),
            });
            self.end += length;
        }
        Ok(())
    }
}

impl Show {
    fn has(self, class: Option<Class>, is_finding: impl Fn() -> bool) -> bool {
        let Some(Class { kind, decision }) = class else { return matches!(self, Self::All) };
        match self {
            Self::All => true,
            Self::Refused => attempt::is_refusal(kind, decision),
            Self::Network => matches!(kind, Kind::Dns | Kind::Connect | Kind::Http | Kind::Model),
            Self::Programs => kind == Kind::Exec,
            Self::Leaks => kind == Kind::Leak || is_finding(),
        }
    }
}
