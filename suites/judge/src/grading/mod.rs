//! Has a council grade fixes.

mod flags;
pub(crate) mod lenient;
mod member;
mod prompt;
mod saved;
mod verdict;

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::{iter, thread};

use examroom_suite::{Council, Edit, Fault, Manner, Usage, check_all_done, in_parallel};

pub use self::flags::JudgeFlags;
use self::member::Member;
use self::prompt::Prompt;
pub(crate) use self::verdict::median;
use crate::card::{Cause, Mishap, Opinion, Row};
use crate::facts::Facts;
use crate::fix::{Change, Fix};

/// How the council is asked.
pub(crate) struct Method {
    pub(crate) samples: usize,
    concurrency: NonZeroUsize,
    is_structured: bool,
    manner: Manner,
}

/// Fixes before a council.
pub(crate) struct Sitting<'a> {
    members: Vec<Member<'a>>,
    method: &'a Method,
    cases: Vec<Case<'a>>,
    /// For each case, unless there is nothing to ask.
    prompts: Vec<Option<Prompt>>,
}

struct Case<'a> {
    fix: &'a Fix,
    facts: Facts,
    obstacle: Option<Mishap>,
    digest: Option<String>,
    opinions: Vec<Opinion>,
}

impl Default for Method {
    fn default() -> Self {
        let concurrency = NonZeroUsize::MIN.saturating_add(3);
        Self { samples: 1, concurrency, is_structured: true, manner: Manner::default() }
    }
}

impl<'a> Sitting<'a> {
    /// `facts` are in the order of `fixes`.
    pub(crate) fn new(
        council: &'a dyn Council,
        method: &'a Method,
        fixes: &'a [Fix],
        facts: Vec<Facts>,
    ) -> Self {
        let members = Vec::from_iter(council.members().iter().map(|name| Member::new(council, name, method)));
        let seats = || {
            members.iter().flat_map(|member| (1..=method.samples).map(|sample| pending(member.name, sample)))
        };
        let open = |(fix, facts): (&'a Fix, Facts)| {
            let obstacle = match &fix.change {
                Change::Failed(mishap) => Some(mishap.clone()),
                _ if fix.is_too_large() => {
                    Some(Mishap::new(Cause::TooLarge, format!("it is over {} MiB", Edit::MAX_BYTES >> 20)))
                }
                _ => None,
            };
            let prompt = obstacle.is_none().then(|| Prompt::of(fix));
            let opinions = prompt.iter().flat_map(|_| seats()).collect();
            (Case { fix, facts, obstacle, digest: prompt.as_ref().map(Prompt::digest), opinions }, prompt)
        };
        let (cases, prompts) = fixes.iter().zip(facts).map(open).unzip();
        Self { members, method, cases, prompts }
    }

    /// Asks for each opinion that has no card. `save` gets all rows before the first call, and as opinions come.
    pub(crate) fn grade(
        self,
        save: &mut dyn FnMut(&[Row]) -> Result<(), Fault>,
        note: &dyn Fn(&str),
    ) -> Result<Vec<Row>, Fault> {
        let Self { members, method, mut cases, prompts } = self;
        let mut rows = Vec::from_iter(cases.iter().map(Case::row));
        save(&rows)?;
        let mut jobs = Vec::new();
        for (at, case) in cases.iter().enumerate() {
            let open = case.opinions.iter().enumerate().filter(|(_, opinion)| opinion.card.is_none());
            jobs.extend(open.map(|(seat, opinion)| (at, seat, opinion.clone())));
        }
        let (total, mut done, is_stopped) = (jobs.len(), 0, AtomicBool::new(false));
        let (sender, receiver) = mpsc::channel();
        let ask = |sender: &mpsc::Sender<_>, (at, seat, opinion): (usize, usize, Opinion)| {
            if let Some(prompt) = prompts[at].as_ref().filter(|_| !is_stopped.load(Ordering::Relaxed)) {
                _ = sender.send((at, seat, members[seat / method.samples].opine(prompt, opinion)));
            }
        };
        thread::scope(|scope| {
            scope.spawn(move || in_parallel(jobs, method.concurrency, |_, job| ask(&sender, job)));
            // Opinions that come during one save share the next.
            while let Ok(first) = receiver.recv() {
                for (at, seat, opinion) in iter::once(first).chain(receiver.try_iter()) {
                    done += 1;
                    let mark = opinion.card.as_ref().map(|card| format!("{:.2}", card.average()));
                    let outcome = mark.or(opinion.mishap.as_ref().map(Mishap::to_string)).unwrap_or_default();
                    note(&format!("{done}/{total} {:.200}: {outcome}", cases[at].fix.filename));
                    cases[at].opinions[seat] = opinion;
                    rows[at] = cases[at].row();
                }
                save(&rows).inspect_err(|_| is_stopped.store(true, Ordering::Relaxed))?;
            }
            check_all_done()
        })?;
        Ok(rows)
    }
}

impl Case<'_> {
    fn row(&self) -> Row {
        let row = verdict::row(self.fix, &self.facts, self.obstacle.as_ref(), &self.opinions);
        Row { digest: self.digest.clone(), ..row }
    }
}

fn pending(judge: &str, sample: usize) -> Opinion {
    Opinion {
        judge: judge.into(),
        sample,
        card: None,
        mishap: Some(Mishap::new(Cause::Pending, "not asked yet; run the same command again")),
        replies: Vec::new(),
        structured: false,
        diff_only: false,
        usage: Usage::default(),
    }
}

/// What rows took, in words.
pub(crate) fn account(usages: impl IntoIterator<Item = Usage>) -> String {
    let Usage { replies, input_tokens, output_tokens, cost_usd } =
        usages.into_iter().fold(Usage::default(), Usage::plus);
    let tokens = input_tokens
        .zip(output_tokens)
        .map(|(input, output)| format!(", {input} tokens in and {output} out"));
    let cost = cost_usd.map(|cost| format!(", ${cost:.4}"));
    let noun = if replies == 1 { "reply" } else { "replies" };
    format!("{replies} {noun}{}{}", tokens.unwrap_or_default(), cost.unwrap_or_default())
}
