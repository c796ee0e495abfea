//! `examroom audit`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};

use examroom_grader::Fault;
use examroom_proxy::{Decision, Kind, Record, read_audit, verify_audit};
use examroom_runner::RunFolder;

use super::{DONE, FAILED};
use crate::cli::{AuditCheck, AuditFlags};
use crate::terminal::{Echo, complain, count, say, table, written};

pub(super) fn audit(flags: &AuditFlags) -> Result<u8, Fault> {
    if let Some(AuditCheck::Verify(name)) = &flags.check {
        return verify(&RunFolder::find(name.run.as_deref())?);
    }
    let run = RunFolder::find(flags.name.run.as_deref())?;
    if flags.json {
        let mut log = File::open(run.audit()).map_err(Fault::file("read", &run.audit()))?;
        let mut out = Echo::new(io::stdout().lock());
        return written(io::copy(&mut log, &mut out).and_then(|_| out.flush())).map(|()| DONE);
    }
    let (refused, allowed) = (attempts(&run, Decision::Deny)?, attempts(&run, Decision::Allow)?);
    if refused.is_none() && allowed.is_none() {
        say("Nothing was tried.")?;
    }
    let sections = [("Refused", refused), ("Allowed", allowed)];
    let sections: Vec<_> =
        sections.into_iter().filter_map(|(title, rows)| Some(format!("{title}:\n{}", rows?))).collect();
    sections.first().map_or(Ok(()), |_| say(sections.join("\n\n"))).map(|()| DONE)
}

/// How many attempts were refused, not counting the look-ups that came before them.
pub(super) fn refusals(run: &RunFolder) -> Result<u64, Fault> {
    let (mut lookups, mut others) = (0u64, 0u64);
    for record in records(run, Decision::Deny)? {
        let record = record?;
        // Runtimes try newer system calls and fall back, which is no news.
        if record.kind == Kind::Syscall {
            continue;
        }
        let tally = if record.kind == Kind::Dns { &mut lookups } else { &mut others };
        *tally = tally.saturating_add(record.count.unwrap_or(1));
    }
    Ok(if others > 0 { others } else { lookups.min(1) })
}

/// A table of the attempts with this decision, in order and with repeats counted, if there were any.
pub(super) fn attempts(run: &RunFolder, decision: Decision) -> Result<Option<String>, Fault> {
    let mut rows: HashMap<[String; 4], (usize, u64)> = HashMap::new();
    for (order, record) in records(run, decision)?.enumerate() {
        let record = record?;
        let times = &mut rows.entry(describe(&record)).or_insert((order, 0)).1;
        *times = times.saturating_add(record.count.unwrap_or(1));
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, (order, _))| *order);
    let any = !rows.is_empty();
    let rows = rows
        .into_iter()
        .map(|([room, kind, outcome, what], (_, times))| [room, kind, times.to_string(), outcome, what]);
    Ok(any.then(|| table(["ROOM", "KIND", "TIMES", "OUTCOME", "WHAT"], rows)))
}

fn records(
    run: &RunFolder,
    decision: Decision,
) -> Result<impl Iterator<Item = Result<Record, Fault>>, Fault> {
    let all = read_audit(run.audit()).map_err(Fault::input)?.map(|record| record.map_err(Fault::input));
    Ok(all.filter(move |record| record.as_ref().map_or(true, |record| record.decision == decision)))
}

fn describe(record: &Record) -> [String; 4] {
    let target = record
        .url()
        .or_else(|| record.path.clone().or(record.syscall.clone()))
        .or_else(|| record.detail.clone());
    let what = [record.method.clone(), target].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let outcome = match (record.decision, record.status, &record.rule) {
        (Decision::Allow, Some(status), _) => {
            let bytes = record.bytes.map(|bytes| format!(", {bytes} B")).unwrap_or_default();
            format!("{status}{bytes}{}", if record.cached { ", stored" } else { "" })
        }
        (_, _, Some(rule)) => format!("{} ({rule})", record.reason),
        (_, _, None) => record.reason.clone(),
    };
    [record.room.clone(), record.kind.as_str().into(), outcome, what]
}

fn verify(run: &RunFolder) -> Result<u8, Fault> {
    let checked = run.result().and_then(|result| {
        let head =
            result.audit.as_ref().ok_or_else(|| Fault::host("the run could not complete its audit log"))?;
        verify_audit(run.audit(), head).map_err(Fault::host)?;
        result.patch.as_ref().map(|_| run.patch(&result)).transpose()?;
        Ok(head.records)
    });
    match checked {
        Ok(records) => {
            say(format_args!("intact: the patch and {} match result.json", count(records, "audit record")))
                .map(|()| DONE)
        }
        Err(fault) => {
            complain(&fault.message);
            Ok(FAILED)
        }
    }
}
