//! From the opinions of a fix and the facts about it, to its row.

use std::collections::BTreeMap;

use examroom_suite::{Usage, majority};

use crate::card::{Card, Finding, MARKS, Mishap, Opinion, Row};
use crate::facts::{Facts, contradictions};
use crate::fix::Fix;
use crate::text::FORMAT_VERSION;

/// `obstacle` is why no judge was asked.
pub(super) fn row(fix: &Fix, facts: &Facts, obstacle: Option<&Mishap>, opinions: &[Opinion]) -> Row {
    let cards = Vec::from_iter(opinions.iter().filter_map(|opinion| opinion.card.as_ref()));
    let (mut card, mut findings) = (median(&cards), facts.findings.clone());
    let failure =
        opinions.iter().find_map(|it| Some(it.mishap.clone()?.after(it.replies.last().map(|it| &**it))));
    if let Some(card) = &mut card {
        findings.extend(contradictions(card));
        if facts.is_broken && std::mem::take(&mut card.valid_code) {
            findings.push(Finding::new("overruled", "the judge took the code for valid"));
        } else if facts.builds && !card.valid_code {
            findings.push(Finding::new("contradiction", "valid_code is false, but the project builds"));
        }
        if opinions.iter().any(|opinion| opinion.diff_only && opinion.card.is_some()) {
            findings.push(Finding::new("diff_only", "the whole file did not fit the judge's context"));
        }
        let lacking = opinions.len() - cards.len();
        findings.extend(failure.iter().map(|why| {
            Finding::new("opinions_missing", format_args!("{lacking} of {}; {why}", opinions.len()))
        }));
    }
    Row {
        format_version: FORMAT_VERSION,
        filename: fix.filename.clone(),
        mishap: obstacle.cloned().or(failure).filter(|_| card.is_none()),
        card,
        findings,
        spread: if cards.len() > 1 { spread(&cards) } else { BTreeMap::new() },
        usage: opinions.iter().map(|opinion| opinion.usage).fold(Usage::default(), Usage::plus),
        opinions: opinions.to_vec(),
        digest: None,
        model: fix.author.clone(),
        source: fix.source.clone(),
        target: fix.target.clone(),
    }
}

/// A tie goes against the fix. The notes are those of the card that is nearest to the result.
pub(crate) fn median(cards: &[&Card]) -> Option<Card> {
    let middle = |field: usize| {
        let marks = sorted(cards, field);
        marks.get(marks.len().checked_sub(1)? / 2).copied()
    };
    let mut result = Card {
        effectiveness: middle(0)?,
        specificity: middle(1)?,
        reasoning: middle(2),
        competency: middle(3)?,
        valid_code: majority(cards.iter().map(|card| card.valid_code)).unwrap_or(false),
        unnecessary_changes: majority(cards.iter().map(|card| card.unnecessary_changes)).unwrap_or(true),
        detailed_notes: String::new(),
    };
    let distance = |card: &&&Card| {
        let marks = card.marks().into_iter().flatten().zip(result.marks().into_iter().flatten());
        let flags =
            (card.valid_code != result.valid_code, card.unnecessary_changes != result.unnecessary_changes);
        (flags, marks.map(|(one, other)| u32::from(one.abs_diff(other))).sum::<u32>())
    };
    result.detailed_notes = cards.iter().min_by_key(distance)?.detailed_notes.clone();
    Some(result)
}

fn spread(cards: &[&Card]) -> BTreeMap<String, u8> {
    let of = |(field, name): (usize, &str)| {
        let marks = sorted(cards, field);
        Some((name.into(), marks.last()? - marks.first()?))
    };
    MARKS.into_iter().enumerate().filter_map(of).collect()
}

fn sorted(cards: &[&Card], field: usize) -> Vec<u8> {
    let mut marks = Vec::from_iter(cards.iter().filter_map(|card| card.marks()[field]));
    marks.sort_unstable();
    marks
}
