//! The checks of one verdict, in the order in which their failures are its reason.

use std::fmt::Display;

use examroom_suite::{Check, Failure, Reason};

use crate::text::some_of;

/// What a check saw if it holds, or else why the patch fails.
pub(crate) type Finding = Result<String, Failure>;

/// A check has no finding until it is made.
#[derive(Clone, Debug)]
pub(crate) struct Sheet(Vec<(&'static str, Option<Finding>)>);

impl Sheet {
    pub(super) fn of(checks: impl IntoIterator<Item = &'static str>) -> Self {
        Self(checks.into_iter().map(|name| (name, None)).collect())
    }

    pub(super) fn has(&self, check: &str) -> bool {
        self.0.iter().any(|(name, _)| *name == check)
    }

    /// A check that this sheet lacks is left out.
    pub(super) fn note(&mut self, check: &str, finding: Finding) {
        if let Some((_, place)) = self.0.iter_mut().find(|(name, _)| *name == check) {
            *place = Some(finding);
        }
    }

    pub(super) fn finding(&self, check: &str) -> Option<&Finding> {
        self.0.iter().find(|(name, _)| *name == check)?.1.as_ref()
    }

    /// `None` if the sheet lacks it. One that the patch kept from being made does not hold.
    pub(super) fn holds(&self, check: &str) -> Option<bool> {
        self.has(check).then(|| self.finding(check).is_some_and(Result::is_ok))
    }

    pub(crate) fn failure(&self) -> Option<Failure> {
        self.0.iter().find_map(|(_, finding)| finding.clone()?.err())
    }

    pub(super) fn checks(&self) -> impl Iterator<Item = Check> {
        self.0.iter().map(|(name, finding)| check(name, finding.as_ref()))
    }
}

pub(super) fn check(name: &str, finding: Option<&Finding>) -> Check {
    match finding {
        Some(Ok(seen)) => Check::new(name, true, seen),
        Some(Err(failure)) => Check::new(name, false, &failure.detail),
        None => Check::unmeasured(name),
    }
}

/// A failure that names the first few offenders, or else what was `seen`.
pub(super) fn unless_any(
    reason: Reason,
    lead: &str,
    offenders: impl IntoIterator<Item = impl Display>,
    seen: impl Display,
) -> Finding {
    match some_of(offenders) {
        Some(named) => Err(Failure::new(reason, format_args!("{lead}{named}"))),
        None => Ok(seen.to_string()),
    }
}
