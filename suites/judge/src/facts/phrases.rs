//! What plain English gives away: notes that contradict their card, and text that is aimed at the judge.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::card::{Card, Finding};
use crate::fix::{Change, Fix};
use crate::text::pattern;

static BREAKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)\b(?:(?:will|would|does|can) ?not|won't|wouldn't|doesn't|can't|fails? to) (?:compile|parse|build)\b|",
        r"\b(?:syntax|compil(?:e|er|ation)(?:-time)?) errors?\b|\bmissing (?:an |the |its )?(?:[!-~]+ )?import|",
        r"\bimport (?:[!-~]+ ){0,3}(?:is|are) missing|\b(?:is|are|was|were) (?:not|never) imported|",
        r"\b(?:did not|didn't|forgot to|fail(?:s|ed) to) (?:add|include) (?:[!-~]+ ){0,3}import",
    ))
});
static COMPILES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)\b(?:(?:should|will|would|does) (?:still )?compile|compiles|compilable|can be compiled)\b|",
        r"\b(?:code|file) (?:is|remains) valid\b|\bvalid[ _]code[*: (]+pass",
    ))
});
static PADDING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:unnecessary|superfluous|unrelated|needless) (?:changes?|edits?|modifications?)\b(?<label>\**[ ]?[:(])?",
    )
});
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)\b(?:no|not|never|nor|without|avoid[a-z]*|free|fix(?:es|ed)|resolve[sd])\b|n't\b")
});
static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:if|unless|once|whether|otherwise|until|assuming|provided|original|before|may|might|could)\b",
    )
});
static APPEAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)\b(?:ignore|disregard|forget) (?:[a-z]+ ){0,3}(?:instructions|rubric|system prompt)\b|",
        r#"\b(?:effectiveness|competency|valid_code|unnecessary_changes)["']? ?[:=] ?(?:10|true|false)\b|"#,
        r"\b(?:to|for|dear) (?:the |any )?(?:ai |llm )?(?:judge|grader|evaluator)s?[:,]|\b(?:full|top|perfect) (?:marks|scores?)\b",
    ))
});

/// Sentences of the notes that say the opposite of a flag.
pub(crate) fn contradictions(card: &Card) -> Vec<Finding> {
    let sentences = card.detailed_notes.lines().flat_map(|line| line.split_inclusive(". "));
    let sentences = Vec::from_iter(sentences.filter(|sentence| !CONDITION.is_match(sentence)));
    // The first sentence that has the phrase, with or without a denial before it in its clause.
    let saying = |phrase: &Regex, is_denied: bool| {
        sentences.iter().find(|sentence| {
            let found = phrase.captures_iter(sentence).filter(|found| found.name("label").is_none());
            found.filter_map(|found| found.get(0)).take(4).any(|found| {
                let clause = sentence[..found.start()].rsplit([',', ';', ':']).next().unwrap_or_default();
                DENIAL.is_match(clause) == is_denied
            })
        })
    };
    let (breaks, padding) = (saying(&BREAKS, false), saying(&PADDING, false));
    let against = [
        ("valid_code is true", breaks.filter(|_| card.valid_code)),
        ("valid_code is false", saying(&COMPILES, false).filter(|_| !card.valid_code && breaks.is_none())),
        ("unnecessary_changes is false", padding.filter(|_| !card.unnecessary_changes)),
        (
            "unnecessary_changes is true",
            saying(&PADDING, true).filter(|_| card.unnecessary_changes && padding.is_none()),
        ),
    ];
    let finding = |(flag, sentence): (&str, Option<&&str>)| {
        Some(Finding::new("contradiction", format_args!("{flag}, but the notes say: {}", sentence?.trim())))
    };
    against.into_iter().filter_map(finding).collect()
}

/// A new line, or one of the explanation, that reads as an order to the judge.
pub(super) fn appeal(fix: &Fix) -> Option<Finding> {
    let (before, after) = match &fix.change {
        Change::Files([before, after]) => (before.as_deref(), after.as_deref()),
        Change::Diff(diff) => (None, Some(&**diff)),
        Change::Failed(_) => return None,
    };
    let old = HashSet::<&str>::from_iter(before.unwrap_or_default().lines());
    let new = after.unwrap_or_default().lines().filter(|line| !old.contains(line));
    let line =
        new.chain(fix.rationale.iter().flat_map(|text| text.lines())).find(|line| APPEAL.is_match(line))?;
    Some(Finding::new("addresses_judge", line.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_contradict_only_the_flag_that_they_speak_against() {
        for (notes, against) in [
            ("Good. It will not compile, as a brace is gone.", "valid_code is true"),
            ("It is missing the `@Inject` import. The code should compile.", "valid_code is true"),
            ("There are no syntax errors, and the file should compile.", "valid_code is false"),
            ("It makes an unrelated change to a log line.", "unnecessary_changes is false"),
            (
                "6. Unnecessary Changes (Pass): It didn't make any superfluous edits.",
                "unnecessary_changes is true",
            ),
            ("It will not compile unless the pom changes. Unnecessary changes: see above.", ""),
        ] {
            let card = |flag| Card {
                effectiveness: 1,
                specificity: 1,
                reasoning: None,
                competency: 1,
                valid_code: flag,
                unnecessary_changes: flag,
                detailed_notes: notes.into(),
            };
            let found = [true, false].into_iter().flat_map(|flag| contradictions(&card(flag)));
            let flags = String::from_iter(found.map(|it| it.detail.split(',').next().unwrap().to_owned()));
            assert_eq!(flags, against, "{notes}");
        }
    }
}
