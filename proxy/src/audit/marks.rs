//! A short hash of each record that leaves out its place in the chain.
//!
//! The chain's head shows that a log was changed. The marks show where, even if the chain was made anew.

use std::collections::HashSet;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::read::{Line, Lines};
use super::{ChainHead, Record, verify_audit};
use crate::{Damage, Error};

type Mark = [u8; 8];

/// Records that get a mark. The head covers the rest all the same.
const MAX_MARKS: usize = 1 << 20;
const MAX_DAMAGES: usize = 10;

/// The marks of a log's records, one after the other.
pub fn audit_marks(path: &Path) -> Result<Vec<u8>, Error> {
    let marks = Lines::open(path)?.take(MAX_MARKS).map(|line| Ok(mark(&line?.text)));
    Ok(marks.collect::<Result<Vec<_>, Error>>()?.into_flattened())
}

/// How a log differs from the one that had these `marks` and this `head`: nothing, or its first ten changes.
pub fn compare_audit(path: &Path, marks: &[u8], head: &ChainHead) -> Result<Vec<Damage>, Error> {
    let by_chain = match verify_audit(path, head) {
        Ok(()) => return Ok(Vec::new()),
        Err(Error::Damaged { damage, .. }) => damage,
        Err(error) => return Err(error),
    };
    let sealed: &[Mark] = marks.as_chunks().0;
    let known: HashSet<Mark> = sealed.iter().copied().collect();
    let (mut found, mut is_readable) = (Vec::new(), true);
    for line in Lines::open(path)?.take(sealed.len() + MAX_DAMAGES) {
        match line {
            Ok(line) if line.whole => found.push(recognise(&line, &known)),
            _ => is_readable = false,
        }
    }
    let mut damages = differences(sealed, &known, &found);
    // Past the last mark, and at a line that is torn or endless, only the chain can tell.
    let is_partial = (sealed.len() as u64) < head.records;
    damages.retain(|damage| match damage {
        Damage::Cut { .. } => is_readable && !is_partial,
        Damage::Added(line) => !is_partial || *line <= sealed.len() as u64,
        _ => true,
    });
    Ok(if damages.is_empty() { vec![by_chain] } else { damages })
}

/// Hashes what lies between `seq` and `prev`, which the writer puts at the two ends of a line.
fn mark(line: &[u8]) -> Mark {
    let body = line.splitn(3, |byte| *byte == b',').nth(2).unwrap_or(line);
    let body = body.rsplitn(2, |byte| *byte == b',').nth(1).unwrap_or(body);
    Sha256::digest(body).first_chunk().copied().unwrap_or_default()
}

/// A forger's tool may have spelt every line anew. Those that still say the same are not the news.
fn recognise(line: &Line, known: &HashSet<Mark>) -> Mark {
    let as_spelt = mark(&line.text);
    if known.contains(&as_spelt) {
        return as_spelt;
    }
    let respelt = line.parse::<Record>().ok().and_then(|record| serde_json::to_vec(&record).ok());
    respelt.map_or(as_spelt, |text| mark(&text))
}

/// An added line has its number in the file. Any other has the number that it was sealed with.
fn differences(sealed: &[Mark], known: &HashSet<Mark>, found: &[Mark]) -> Vec<Damage> {
    let present: HashSet<Mark> = found.iter().copied().collect();
    let (mut damages, mut passed, mut moved) = (Vec::new(), HashSet::<Mark>::new(), HashSet::new());
    let (mut old, mut new) = (0, 0);
    while damages.len() < MAX_DAMAGES {
        let (old_line, new_line) = (old as u64 + 1, new as u64 + 1);
        let is_extra = |mark: &Mark| !known.contains(mark) || passed.contains(mark);
        let (damage, old_step, new_step) = match (sealed.get(old), found.get(new)) {
            (None, None) => break,
            (Some(was), Some(is)) if was == is => (None, 1, 1),
            (_, Some(is)) if moved.remove(is) => (None, 0, 1),
            (None, Some(_)) => (Some(Damage::Added(new_line)), 0, 1),
            (Some(_), None) => {
                damages.push(Damage::Cut { found: found.len() as u64, expected: sealed.len() as u64 });
                break;
            }
            (Some(was), Some(is)) => match (present.contains(was), is_extra(is)) {
                (false, true) => (Some(Damage::Edited(old_line)), 1, 1),
                (false, false) => (Some(Damage::Removed(old_line)), 1, 0),
                (true, true) => (Some(Damage::Added(new_line)), 0, 1),
                (true, false) => {
                    // One record that jumps ahead displaces all that it passes.
                    let is_news = moved.is_empty();
                    moved.insert(*was);
                    (is_news.then_some(Damage::Reordered(old_line)), 1, 0)
                }
            },
        };
        damages.extend(damage);
        passed.extend(&sealed[old..old + old_step]);
        (old, new) = (old + old_step, new + new_step);
    }
    damages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_is_named_once() {
        let marks = |letters: &str| Vec::from_iter(letters.bytes().map(|letter| [letter; 8]));
        let sealed = marks("abcdef");
        for (found, expected) in [
            ("abcdef", &[][..]),
            ("abXdef", &[Damage::Edited(3)]),
            ("abcdeX", &[Damage::Edited(6)]),
            ("bcdef", &[Damage::Removed(1)]),
            ("adef", &[Damage::Removed(2), Damage::Removed(3)]),
            ("acbdef", &[Damage::Reordered(2)]),
            ("afbcde", &[Damage::Reordered(2)]),
            ("acdefb", &[Damage::Reordered(2)]),
            ("abXcdef", &[Damage::Added(3)]),
            ("abcadef", &[Damage::Added(4)]),
            ("abcdeff", &[Damage::Added(7)]),
            ("", &[Damage::Cut { found: 0, expected: 6 }]),
            ("Xbde", &[Damage::Edited(1), Damage::Removed(3), Damage::Cut { found: 4, expected: 6 }]),
        ] {
            let known = sealed.iter().copied().collect();
            assert_eq!(differences(&sealed, &known, &marks(found)), expected, "{found}");
        }
    }
}
