//! Server-sent events. An event's id is all that is needed to go on after it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Uri};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::index::stamp;
use crate::routes::{Answer, Refusal, blocking, open, query};
use crate::run::Run;
use crate::{App, files, steps, terminal, timeline};

const POLL: Duration = Duration::from_millis(250);
const MAX_RECORDS: usize = 500;
const MAX_TERMINAL_BYTES: u64 = 256 << 10;

#[derive(Deserialize)]
struct Wish {
    /// No `audit` or `terminal` events, and no rows in `runs`.
    #[serde(default)]
    brief: bool,
}

/// What one look found.
#[derive(Default)]
struct News {
    events: Vec<Event>,
    has_more: bool,
    is_over: bool,
}

/// How far a reader of one run has come.
struct Cursor {
    records: usize,
    bytes: u64,
    state: Value,
}

pub(crate) async fn of_all(State(app): State<Arc<App>>, headers: HeaderMap, uri: Uri) -> Answer<Response> {
    let (Wish { brief }, [mut revision]) = (query(&uri)?, last_id(&headers)?);
    let mut launches = Value::Null;
    Ok(follow(move || {
        let (all, now, mut news) = (app.index.snapshot(), app.launches.describe(), News::default());
        if all.revision != revision {
            let changed = all
                .entries
                .iter()
                .filter(|entry| !brief && entry.revision > revision)
                .map(|entry| &entry.row);
            let data = json!({ "total": all.entries.len(), "changed": Vec::from_iter(changed) });
            revision = all.revision;
            news.events.push(event("runs", &revision.to_string(), &data));
        }
        if now != launches {
            news.events.push(event("launches", &revision.to_string(), &now));
            launches = now;
        }
        Ok(news)
    }))
}

pub(crate) async fn of_run(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    uri: Uri,
) -> Answer<Response> {
    let (Wish { brief }, [records, bytes]) = (query(&uri)?, last_id(&headers)?);
    let known = (Arc::clone(&app), id.clone(), uri.clone());
    blocking(move || open(&known.0, &known.1, &known.2).map(drop)).await?;
    let mut cursor = Cursor { records: records as usize, bytes, state: Value::Null };
    Ok(follow(move || cursor.advance(&open(&app, &id, &uri)?, brief)))
}

impl Cursor {
    fn advance(&mut self, run: &Run, is_brief: bool) -> Answer<News> {
        // The seal is written after the result.
        let (mut news, is_live) = (News::default(), run.row.is_live() || run.folder.is_live());
        if !is_brief {
            let (total, records) = timeline::after(run, self.records, MAX_RECORDS)?;
            for record in records {
                self.records += 1;
                news.events.push(self.event("audit", &record));
            }
            let log = run.first(&[terminal::LOG])?;
            let bytes =
                log.map(|(_, file)| files::read_at(&file, self.bytes, MAX_TERMINAL_BYTES)).transpose()?;
            if let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty()) {
                let data = json!({ "start": self.bytes, "base64": STANDARD.encode(&bytes) });
                self.bytes += bytes.len() as u64;
                news.events.push(self.event("terminal", &data));
                news.has_more = bytes.len() as u64 == MAX_TERMINAL_BYTES;
            }
            news.has_more |= self.records < total;
        }
        let state = state(run);
        if state != self.state {
            news.events.push(self.event("state", &state));
            self.state = state;
        }
        news.is_over = !is_live && !news.has_more;
        news.events.extend(news.is_over.then(|| self.event("end", &json!(run.row))));
        Ok(news)
    }

    fn event(&self, name: &str, data: &Value) -> Event {
        event(name, &format!("{}-{}", self.records, self.bytes), data)
    }
}

/// The run's line, and a version of each part that changes when the part does.
fn state(run: &Run) -> Value {
    let version = |part: &std::path::Path, names: &[&str]| {
        let found = names.iter().find_map(|name| stamp(&run.folder.path().join(part).join(name)));
        found.map(|(bytes, time)| {
            format!("{bytes}@{}", time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_nanos())
        })
    };
    json!({
        "run": run.row,
        "parts": run.parts().len(),
        "audit": version("".as_ref(), &["audit.jsonl"]),
        "terminal": version(&run.part, &[terminal::LOG]),
        "diff": version(&run.part, &files::DIFFS),
        "steps": version(&run.part, &steps::FILES),
        "logs": run.logs().iter().fold(0u64, |sum, (_, bytes)| sum.wrapping_add(*bytes).wrapping_add(1)),
    })
}

fn event(name: &str, id: &str, data: &Value) -> Event {
    Event::default().event(name).id(id).data(data.to_string())
}

fn last_id<const N: usize>(headers: &HeaderMap) -> Answer<[u64; N]> {
    let Some(id) = headers.get("last-event-id") else { return Ok([0; N]) };
    let numbers: Option<Vec<u64>> =
        id.to_str().unwrap_or_default().split('-').map(|it| it.parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or_else(|| Refusal::bad("Last-Event-ID is no id of this stream"))
}

/// Looks again and again, for as long as there is a reader.
fn follow(look: impl FnMut() -> Answer<News> + Send + 'static) -> Response {
    let batches = stream::unfold(Some((look, Duration::ZERO)), async |state| {
        let (mut look, pause) = state?;
        tokio::time::sleep(pause).await;
        let (news, look) = blocking(move || Ok((look(), look))).await.ok()?;
        let news = news.unwrap_or_else(|refusal| {
            let events =
                vec![Event::default().event("error").data(json!({ "error": refusal.message }).to_string())];
            News { events, has_more: false, is_over: true }
        });
        let next = (look, if news.has_more { Duration::ZERO } else { POLL });
        Some((stream::iter(news.events), (!news.is_over).then_some(next)))
    });
    Sse::new(batches.flatten().map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
}
