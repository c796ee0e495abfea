//! What can be known of a fix with no model.

mod compiler;
mod phrases;
mod syntax;

pub(crate) use self::compiler::CompilerFlags;
pub(crate) use self::phrases::contradictions;
use self::syntax::Grammar;
use crate::card::Finding;
use crate::fix::{Change, Fix};

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// Whether the fix made code that a parser or the compiler refuses.
    pub(crate) is_broken: bool,
    /// Whether the project builds with it. That proves less, since the build may pass the file over.
    pub(crate) builds: bool,
    pub(crate) findings: Vec<Finding>,
}

impl Facts {
    pub(crate) fn of(fix: &Fix) -> Self {
        let mut facts = Self::default();
        if fix.is_too_large() {
            return facts;
        }
        if let (Some(grammar), Change::Files([before, Some(after)])) = (Grammar::of(fix), &fix.change) {
            match grammar.fault(after) {
                Ok(None) => {}
                // The grammar may lack what this project's language has.
                Ok(Some(fault))
                    if before.as_ref().is_some_and(|it| matches!(grammar.fault(it), Ok(Some(_)))) =>
                {
                    facts.add("not_parsed", format_args!("the original does not parse either; {fault}"));
                }
                Ok(Some(fault)) => facts.refute("syntax_error", &fault),
                Err(why) => facts.add("not_parsed", why),
            }
        }
        if fix.change.is_idle() {
            facts.add("unchanged", "the file is as it was");
        }
        facts.findings.extend(phrases::appeal(fix));
        facts
    }

    fn add(&mut self, kind: &str, detail: impl std::fmt::Display) {
        self.findings.push(Finding::new(kind, detail));
    }

    fn refute(&mut self, kind: &str, detail: &str) {
        self.is_broken = true;
        self.add(kind, detail);
    }
}
