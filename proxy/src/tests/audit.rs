//! The log's format, its chain, and floods.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::journal::Journal;
use crate::{AuditLog, ChainHead, Damage, Decision, Error, Kind, Record, read_audit, verify_audit};

fn record(detail: impl ToString) -> Record {
    Record::new("agent", Kind::Exec, Decision::Allow, "allowed").with_detail(detail.to_string())
}

fn new_log() -> (TempDir, PathBuf, AuditLog) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("audit.jsonl");
    let log = AuditLog::create(&path).unwrap();
    (folder, path, log)
}

fn five_records() -> (TempDir, PathBuf, ChainHead) {
    let (folder, path, log) = new_log();
    (1..=5).for_each(|n| log.append(record(format!("step {n}"))).unwrap());
    (folder, path, log.finish().unwrap())
}

fn records(path: &PathBuf) -> Vec<Record> {
    read_audit(path).unwrap().map(Result::unwrap).collect()
}

#[test]
fn verify_says_what_was_done_to_which_line() {
    let (_folder, path, head) = five_records();
    let original = fs::read_to_string(&path).unwrap();
    let after = |change: &dyn Fn(&mut Vec<String>)| {
        let mut lines = original.split_inclusive('\n').map(str::to_owned).collect();
        change(&mut lines);
        fs::write(&path, lines.concat()).unwrap();
        verify_audit(&path, &head).err().map(|error| match error {
            Error::Damaged { damage, .. } => damage,
            other => panic!("{other}"),
        })
    };
    assert_eq!(after(&|_| {}), None);
    for (index, number) in (0..4).zip(1..) {
        for (from, to) in [("step", "stop"), ("\"prev\":\"", "\"prev\":\"0"), ("\"seq\":", "\"seq\":1")] {
            assert_eq!(
                after(&|lines| lines[index] = lines[index].replace(from, to)),
                Some(Damage::Edited(number))
            );
        }
        assert_eq!(after(&|lines| drop(lines.remove(index))), Some(Damage::Removed(number)));
        assert_eq!(after(&|lines| lines.swap(index, 4)), Some(Damage::Reordered(number)));
        assert_eq!(
            after(&|lines| lines.insert(index, lines[index].clone())),
            Some(Damage::Added(number + 1))
        );
    }
    assert_eq!(after(&|lines| lines[4] = lines[4].replace("step", "stop")), Some(Damage::HeadDiffers(5)));
    assert_eq!(after(&|lines| lines.truncate(3)), Some(Damage::Cut { found: 3, expected: 5 }));
    assert_eq!(after(&|lines| lines[4].truncate(9)), Some(Damage::Torn(5)));
    assert_eq!(after(&|lines| lines.push("x".into())), Some(Damage::Added(6)));
    assert!(matches!(after(&|lines| lines[1] = "\n".into()), Some(Damage::Unreadable { line: 2, .. })));
}

#[test]
fn resume_goes_on_from_a_torn_line_but_not_from_an_edited_one() {
    let (_folder, path, _) = five_records();
    assert!(AuditLog::create(&path).is_err());
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, &text[..text.len() - 20]).unwrap();
    let log = AuditLog::resume(&path).unwrap();
    log.append(record("later")).unwrap();
    verify_audit(&path, &log.finish().unwrap()).unwrap();
    let records = records(&path);
    assert_eq!((records.len(), records[4].reason.as_str()), (6, "torn_record"));
    assert!(records[4].detail.as_ref().unwrap().contains("step 5"));

    fs::write(&path, text.replace("step 2", "stop 2")).unwrap();
    assert!(matches!(AuditLog::resume(&path), Err(Error::Damaged { damage: Damage::Edited(2), .. })));
}

#[test]
fn threads_share_one_chain() {
    let (_folder, path, log) = new_log();
    verify_audit(&path, &log.finish().unwrap()).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..100).for_each(|n| log.append(record(n)).unwrap()));
        }
    });
    let head = log.finish().unwrap();
    assert_eq!(head.records, 400);
    verify_audit(&path, &head).unwrap();
}

#[test]
fn the_reader_takes_new_words_and_bounds_its_lines() {
    let (_folder, path, log) = new_log();
    log.append(record("x")).unwrap();
    let line = fs::read_to_string(&path).unwrap();
    assert!(!line.contains("null") && !line.contains("cached"));
    let newer = line.replace("exec", "novel").replace("allowed", "whim").replace('{', "{\"more\":[1],");
    let text = [newer, line.replace("\"version\":1", "\"version\":2"), line.clone(), "x".repeat(1 << 20)];
    fs::write(&path, text.concat()).unwrap();
    let read: Vec<_> =
        read_audit(&path).unwrap().map(|r| r.map(|r| r.kind).map_err(|e| e.to_string())).collect();
    assert_eq!((read.len(), &read[0], &read[2]), (4, &Ok(Kind::Unknown), &Ok(Kind::Exec)));
    assert!(read[1].as_ref().unwrap_err().contains("format version 2"));
    assert!(read[3].as_ref().unwrap_err().contains("longer than"));
}

#[test]
fn the_largest_record_can_be_read_back() {
    let (_folder, path, log) = new_log();
    let text = "\u{1}".repeat(100_000);
    let mut huge = Record::new(&text, Kind::Http, Decision::Deny, &text);
    let Record {
        rule, scheme, host, method, path: p, query, sha256, package, package_version, detail, ..
    } = &mut huge;
    for field in [rule, scheme, host, method, p, query, sha256, package, package_version, detail] {
        *field = Some(text.clone());
    }
    log.append(huge).unwrap();
    assert!(records(&path)[0].path.as_ref().unwrap().ends_with("[...]"));
}

#[test]
fn repeats_are_folded_into_counts_that_add_up() {
    let (_folder, path, log) = new_log();
    let journal = Journal::new(log, "agent".into(), CancellationToken::new(), Default::default());
    (0..10_000)
        .for_each(|_| journal.write(Record { decision: Decision::Deny, ..journal.record(Kind::Http) }));
    assert_eq!(journal.close().refused, 10_000);
    let records = records(&path);
    assert!(records.len() < 30);
    assert_eq!(records.iter().map(|record| record.count.unwrap_or(1)).sum::<u64>(), 10_000);
}

#[test]
fn a_flood_of_different_attempts_neither_fills_the_disk_nor_silences_the_log() {
    let (_folder, path, log) = new_log();
    let journal = Journal::new(log, "agent".into(), CancellationToken::new(), Default::default());
    for n in 0..10_000 {
        let record = Record { host: Some(format!("n{n}.test")), ..journal.record(Kind::Dns) };
        journal.write(record.with_detail("x".repeat(2000)));
    }
    journal.write(Record { path: Some("/after".into()), ..journal.record(Kind::Http) });
    journal.close();

    assert!(fs::metadata(&path).unwrap().len() < 5 << 20);
    let records = records(&path);
    let lookups = records.iter().filter(|record| record.kind == Kind::Dns);
    assert_eq!(lookups.map(|record| record.count.unwrap_or(1)).sum::<u64>(), 10_000);
    assert_eq!(records.iter().filter(|record| record.reason == "log_budget").count(), 1);
    assert!(records.iter().any(|record| record.path.as_deref() == Some("/after")));
}
