//! Runs, trials, agents and their records.
//!
//! A [`Harness`] holds what the operator chose. [`run`] uses it for one command, and an [`Exam`] for the
//! trials of one task. Each leaves a [`RunFolder`].

#![forbid(unsafe_code)]

mod adapters;
mod apply;
mod export;
mod folders;
mod harness;
mod images;
mod installer;
mod leaks;
mod model;
mod python;
mod record;
mod rooms;
mod run;
mod suite_host;
mod suite_trials;
mod summary;
mod terminal;
mod trials;

pub use adapters::{Adapter, AdapterWish, Billing, Logins};
pub use apply::apply;
pub use export::{Export, export_harbor_job};
pub use folders::Folders;
pub use harness::{Harness, Options, Rootfs, image_fault};
pub use images::Untrusted;
pub use leaks::{Integrity, IntegrityFinding};
pub use model::{Model, ModelWish, providers};
pub use record::{
    Bulk, Outcome, ProxyRecord, PublicKey, RunFolder, RunResult, SealKey, SecretSearch, Times, Verification,
};
pub use rooms::complete_policy;
pub use run::{Program, Source, Start, run};
pub use suite_host::SuiteHost;
pub use summary::{Rate, Standing, Summary, latest_gradings, pass_at_k};
pub use terminal::{Cue, Recording};
pub use trials::{
    Agent, Casting, Consent, Crew, Earlier, Equipment, Evaluation, Exam, Executor, Extra, Finding, Half,
    Local, Native, Order, Performed, Prefetch, Progress, Recipe, Regrade, Submission, Trial, validate,
};
