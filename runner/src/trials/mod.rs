//! Trials: an agent's work on a task, and its grade.

mod agent;
mod artifacts;
mod blame;
mod consent;
mod evaluation;
mod exam;
mod extra;
mod grading;
mod order;
mod prefetch;
mod project;
mod regrade;
mod review;
mod steps;
mod trial;
mod validate;
mod verifier;

pub use agent::{Agent, Equipment, Native};
pub use consent::Consent;
pub(crate) use consent::Granted;
pub use evaluation::{Evaluation, Progress};
pub use exam::Exam;
pub use extra::Extra;
pub use order::{Casting, Crew, Executor, Half, Local, Order, Performed, Recipe};
pub use prefetch::Prefetch;
pub(crate) use project::Projects;
pub use regrade::{Earlier, Regrade};
pub use trial::{Submission, Trial};
pub(crate) use validate::validate_verdicts;
pub use validate::{Finding, validate};
