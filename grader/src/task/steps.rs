//! A task in several steps, and how their rewards become one.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Healthcheck, config};
use crate::{Check, Failure, Reason, Verdict, VerdictKind};

const MAX_STEPS: usize = 50;

/// What makes a [`Task`](super::Task) one step of another.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its folder's name under `steps/`.
    pub name: String,
    /// Run after its `workdir/setup.sh`.
    pub healthcheck: Option<Healthcheck>,
    pub(super) min_reward: BTreeMap<String, f64>,
}

/// Which steps' rewards count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Each reward's mean over the steps that ran, with a missing one as 0.
    #[default]
    Mean,
    /// Those of the last step that ran.
    Final,
}

impl Step {
    /// Whether the next step may begin after this one's verdict.
    pub fn lets_on(&self, verdict: &Verdict) -> bool {
        let is_stuck = |failure: &Failure| matches!(failure.reason, Reason::BadPatch | Reason::NotReady);
        let is_met = |(name, least): (&String, &f64)| verdict.rewards.get(name).is_some_and(|it| it >= least);
        !verdict.failure.as_ref().is_some_and(is_stuck) && self.min_reward.iter().all(is_met)
    }
}

impl Strategy {
    /// The verdict of a trial in which these steps ran, out of `total`. It passes only if all ran.
    pub fn combine(self, ran: &[(String, Verdict)], total: usize) -> Verdict {
        let counted = match self {
            Self::Mean => ran,
            Self::Final => &ran[ran.len().saturating_sub(1)..],
        };
        let check = |(name, verdict): &(String, Verdict)| {
            Check::new(name, verdict.failure.is_none(), format_args!("it got {}", verdict.reward()))
        };
        let mut verdict = Verdict::binary(VerdictKind::TaskScript, None, ran.iter().map(check).collect());
        verdict.rewards.clear();
        for (name, reward) in counted.iter().flat_map(|(_, verdict)| &verdict.rewards) {
            *verdict.rewards.entry(name.clone()).or_default() += reward;
        }
        // Dividing last keeps the mean of full rewards at exactly 1.
        verdict
            .rewards
            .values_mut()
            .for_each(|sum| *sum = sum.clamp(f64::MIN, f64::MAX) / counted.len() as f64);
        // A step that gave no rewards counts as 0 for each, and adds no name that the others lack.
        let is_scored = |it: &Verdict| it.failure.as_ref().is_none_or(|it| it.reason == Reason::LowReward);
        let names = BTreeSet::from_iter(
            counted.iter().filter(|(_, it)| is_scored(it)).flat_map(|(_, it)| it.rewards.keys()),
        );
        verdict.rewards.retain(|name, _| names.is_empty() || names.contains(name));

        let blamed = counted.iter().rev().find_map(|(name, it)| Some((name, it.failure.as_ref()?)));
        verdict.failure = match blamed {
            _ if verdict.reward() >= 1.0 && ran.len() == total => None,
            Some((name, it)) => Some(Failure::new(it.reason, format_args!("step {name}: {}", it.detail))),
            None => Some(Failure::new(
                Reason::LowReward,
                format_args!("{} of {total} steps ran, and got {}", ran.len(), verdict.reward()),
            )),
        };
        verdict
    }
}

pub(super) fn check_names(steps: &[config::Step]) -> Result<(), String> {
    if steps.len() > MAX_STEPS {
        return Err(format!("it has over {MAX_STEPS} steps"));
    }
    let mut seen = BTreeSet::new();
    for name in steps.iter().map(|step| &step.name) {
        let is_odd = |c: char| c.is_control() || "<>:\"/\\|?*".contains(c);
        let is_git = name.eq_ignore_ascii_case(".git");
        if name.is_empty()
            || name.len() > 255
            || name.ends_with(['.', ' '])
            || name.contains(is_odd)
            || is_git
        {
            return Err(format!(
                "each step needs a `name` that a folder can have, and `{name:.100}` is none"
            ));
        }
        if !seen.insert(name.to_lowercase()) {
            return Err(format!("two steps are called `{name}`; rename one"));
        }
    }
    Ok(())
}
