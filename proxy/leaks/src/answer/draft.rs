//! A change's grams, while it is settled which of them are new.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Role, Sourced, base, boilerplate};
use crate::fingerprint::{Count, Part};
use crate::text::{GramMap, GramSet, Grams};
use crate::{Error, Fingerprint, Folder};

/// A copy must show a quarter as many grams as the whole answer adds, within these bounds. A few common lines
/// are then no evidence, unless they are all that there is to the answer.
pub(super) const MIN_FLOOR: usize = 48;
const MAX_FLOOR: usize = 256;
/// Grams this near to a new one are its context: about three lines.
const REACH: usize = 96;

pub(super) struct Draft {
    name: String,
    role: Role,
    is_manifest: bool,
    /// In the order of the text, each with whether it is new.
    grams: Vec<(u64, bool)>,
    /// For a manifest, all of its earlier version.
    earlier: Vec<u64>,
}

impl Draft {
    /// `sources` are the texts that it may replace.
    pub(super) fn new(sourced: &Sourced, sources: &[String], quota: usize) -> Self {
        let Sourced { change, role, name, .. } = sourced;
        let (is_manifest, mut hasher) = (boilerplate::is_manifest(&change.target), Grams::<1>::default());
        let mut old = GramSet::default();
        for text in sources.iter().chain(&change.before).filter(|_| !change.after.is_empty()) {
            hasher.reset();
            hasher.feed(text.as_bytes(), &mut |gram| _ = old.insert(gram));
        }
        let mut grams_of = |texts: &[String]| {
            let (mut grams, mut seen) = (Vec::new(), GramSet::default());
            for passage in texts.iter().flat_map(|text| boilerplate::passages(text, is_manifest)) {
                hasher.reset();
                hasher.feed(passage.as_bytes(), &mut |gram| grams.extend(seen.insert(gram).then_some(gram)));
            }
            grams
        };
        let grams = grams_of(&change.after).into_iter().map(|gram| (gram, !old.contains(&gram))).collect();
        let mut earlier = if is_manifest { grams_of(sources) } else { Vec::new() };
        earlier.truncate(quota);
        let mut draft = Self { name: name.clone(), role: *role, is_manifest, grams, earlier };
        draft.trim();
        draft.grams.truncate(quota);
        draft.grams.shrink_to_fit();
        draft
    }

    /// Drops the old grams that are far from any new one.
    fn trim(&mut self) {
        let mut is_near = vec![false; self.grams.len()];
        let mut done = 0;
        for (index, _) in self.grams.iter().enumerate().filter(|(_, (_, is_new))| *is_new) {
            let end = is_near.len().min(index + REACH + 1);
            is_near[index.saturating_sub(REACH).max(done)..end].fill(true);
            done = end;
        }
        let mut is_near = is_near.into_iter();
        self.grams.retain(|_| is_near.next() == Some(true));
    }
}

/// Takes out of the drafts what the base has anywhere, since code is often moved or copied.
///
/// That would also hide a solution that was left in the base. So files that repeat whole changes are not
/// subtracted if together they hold half of the solution, and a scan of the base then finds them.
pub(super) fn subtract(
    drafts: &mut [Draft],
    base: &Folder,
    files: &[PathBuf],
    changed: &HashSet<&Path>,
) -> Result<(), Error> {
    let mut owners = GramMap::default();
    for (index, draft) in drafts.iter().enumerate().rev() {
        owners.extend(draft.grams.iter().map(|&(gram, is_new)| (gram, (index, is_new))));
    }
    let mut sizes = vec![Count::default(); drafts.len()];
    owners.values().for_each(|&(index, is_new)| sizes[index].add(is_new, 1));
    let (mut old, mut suspect, mut repeated) = (GramSet::default(), GramSet::default(), HashSet::new());
    for path in files.iter().filter(|_| !owners.is_empty()) {
        base.check_interrupt()?;
        let (mut found, mut seen) = (GramSet::default(), HashMap::<usize, Count>::new());
        Grams::<1>::default().feed(base::text(path)?.unwrap_or_default().as_bytes(), &mut |gram| {
            if let Some(&(index, is_new)) = owners.get(&gram).filter(|_| found.insert(gram)) {
                seen.entry(index).or_default().add(is_new, 1);
            }
        });
        seen.retain(|index, seen| drafts[*index].role == Role::Solution && repeats(*seen, sizes[*index]));
        if seen.is_empty() || changed.contains(path.as_path()) {
            old.extend(found);
        } else {
            suspect.extend(found);
            repeated.extend(seen.into_keys());
        }
    }
    let solution = drafts.iter().zip(&sizes).filter(|(draft, _)| draft.role == Role::Solution);
    let whole: usize = solution.map(|(_, size)| size.new).sum();
    if 2 * repeated.iter().map(|index| sizes[*index].new).sum::<usize>() < whole {
        old.extend(suspect);
    }
    for draft in drafts {
        draft.grams.iter_mut().for_each(|(gram, is_new)| *is_new &= !old.contains(gram));
        draft.trim();
    }
    Ok(())
}

/// A gram that several changes share goes to the first.
pub(super) fn finish(drafts: Vec<Draft>, fingerprint: &mut Fingerprint) {
    let [solution, tests] = [Role::Solution, Role::Tests].map(|role| weight(&drafts, role));
    for Draft { name, role, is_manifest, grams, earlier } in drafts {
        let unclaimed = |wanted: bool| {
            let all = grams.iter().filter(move |(_, is_new)| *is_new == wanted).map(|(gram, _)| *gram);
            Vec::from_iter(all.filter(|gram| !fingerprint.knows(*gram)))
        };
        let (new, context) = match is_manifest {
            true => (unclaimed(true), earlier.into_iter().filter(|gram| !fingerprint.knows(*gram)).collect()),
            false => (unclaimed(true), unclaimed(false)),
        };
        let floor = ((if role == Role::Solution { solution } else { tests }) / 4).clamp(MIN_FLOOR, MAX_FLOOR);
        let size = Count { new: new.len(), context: context.len() };
        fingerprint.add(Part { name, is_manifest, floor, size }, &new, &context);
    }
    fingerprint.build_filter();
}

fn repeats(seen: Count, size: Count) -> bool {
    let most = |seen, all| seen > 0 && 5 * seen >= 4 * all;
    most(seen.new, size.new) && most(seen.new + seen.context, size.new + size.context)
}

fn weight(drafts: &[Draft], role: Role) -> usize {
    let grams = drafts.iter().filter(|draft| draft.role == role).flat_map(|draft| &draft.grams);
    grams.filter(|(_, is_new)| *is_new).count()
}
