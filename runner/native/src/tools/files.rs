//! `read` and `edit`.

use std::io;
use std::num::NonZeroU32;
use std::time::Duration;

use examroom_sandbox::Stream;
use examroom_suite::{Command, Tool, ToolError, ToolSpec, Workroom, tool_arguments};
use serde::Deserialize;
use serde_json::{Value, json};

const USUAL_LINES: u32 = 250;
const MAX_BYTES: usize = 16 << 20;
/// A path may name a pipe that nothing writes to.
const PATIENCE: Duration = Duration::from_secs(60);
const WRITE: &str = r#"exec cat > "$1""#;
const MAKE_FOLDER: &str = r#"case $1 in ?*/*) [ -d "${1%/*}" ] || mkdir -p -- "${1%/*}" || exit; esac"#;

pub(super) struct Read;

pub(super) struct Edit;

#[derive(Deserialize)]
struct Lines {
    path: String,
    start: Option<NonZeroU32>,
    lines: Option<NonZeroU32>,
}

/// A misspelt `old` would replace the whole file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    path: String,
    old: Option<String>,
    new: String,
    all: Option<bool>,
}

impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": { "type": "string" },
            "start": { "type": "integer", "description": "The first line, from 1." },
            "lines": { "type": "integer", "description": format!("How many. The default is {USUAL_LINES}.") },
        });
        super::spec("read", "Returns numbered lines of a text file.", properties, &["path"])
    }

    fn call(&mut self, arguments: &Value, room: &mut dyn Workroom) -> Result<String, ToolError> {
        let Lines { path, start, lines } = tool_arguments(arguments)?;
        let start = u64::from(start.map_or(1, NonZeroU32::get));
        let next = start + u64::from(lines.map_or(USUAL_LINES, NonZeroU32::get));
        let bytes = run(room, Command::new(["sed", "-n", &format!("{start},{next}p;{next}q"), "--", &path]))?;
        let text = String::from_utf8_lossy(&bytes);
        let shown = (start..).zip(text.lines()).map(|(number, line)| match number < next {
            true => format!("{number}\t{line}\n"),
            false => format!("[the file goes on at line {next}]"),
        });
        Ok(if text.is_empty() { format!("[the file has no line {start}]") } else { shown.collect() })
    }
}

impl Tool for Edit {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": { "type": "string" },
            "old": { "type": "string", "description": "The exact text to replace, which must occur once." },
            "new": { "type": "string" },
            "all": { "type": "boolean", "description": "Replace every occurrence." },
        });
        let description =
            "Replaces `old` with `new` in a file. With no `old`, writes `new` as the whole file.";
        super::spec("edit", description, properties, &["path", "new"])
    }

    fn call(&mut self, arguments: &Value, room: &mut dyn Workroom) -> Result<String, ToolError> {
        let Change { path, old, new, all } = tool_arguments(arguments)?;
        let (script, feed, done) = match old.filter(|old| !old.is_empty()) {
            None => (format!("{MAKE_FOLDER}; {WRITE}"), new.into_bytes(), "[written]".into()),
            Some(old) => {
                let content = run(room, Command::new(["cat", "--", &path]))?;
                let (content, count) = replace(&content, &old, &new, all == Some(true))?;
                (WRITE.into(), content, format!("[replaced {count}]"))
            }
        };
        run(room, Command { feed, ..Command::new(["/bin/sh", "-c", &script, "edit", &path]) })?;
        Ok(done)
    }
}

/// Works on bytes, so that a file in another encoding keeps them.
fn replace(content: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize), ToolError> {
    let find = |old: &str| Vec::from_iter(memchr::memmem::find_iter(content, old.as_bytes()));
    let (mut old, mut new, mut places) = (old.to_owned(), new.to_owned(), find(old));
    // `read` shows no carriage returns.
    if places.is_empty() && !old.contains('\r') {
        (old, new) = (old.replace('\n', "\r\n"), new.replace("\r\n", "\n").replace('\n', "\r\n"));
        places = find(&old);
    }
    let count = places.len();
    let refusal = match count {
        0 => Some("`old` is not in the file".into()),
        2.. if !all => Some(format!("`old` occurs {count} times; give more of its context, or set `all`")),
        _ if count.saturating_mul(new.len()) > MAX_BYTES => Some("that would add over 16 MiB".into()),
        _ => None,
    };
    if let Some(refusal) = refusal {
        return Err(ToolError::Failed(refusal));
    }
    let (mut changed, mut done) = (Vec::new(), 0);
    for place in places {
        changed.extend(&content[done..place]);
        changed.extend(new.as_bytes());
        done = place + old.len();
    }
    changed.extend(&content[done..]);
    Ok((changed, count))
}

/// The standard output of a command that must succeed.
fn run(room: &mut dyn Workroom, command: Command) -> Result<Vec<u8>, ToolError> {
    let (mut out, mut complaint) = (Vec::new(), Vec::new());
    let ending = room.run(&Command { time: Some(PATIENCE), ..command }, &mut |stream, bytes: &[u8]| {
        let kept = if stream == Stream::Out { &mut out } else { &mut complaint };
        kept.extend(bytes);
        if kept.len() > MAX_BYTES { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    })?;
    match String::from_utf8_lossy(&complaint).trim() {
        _ if out.len() > MAX_BYTES => Err(ToolError::Failed("that is over 16 MiB; use `shell`".into())),
        _ if ending.success() => Ok(out),
        "" => Err(ToolError::Failed(format!("the command for it {ending}"))),
        complaint => Err(ToolError::Failed(complaint.into())),
    }
}
