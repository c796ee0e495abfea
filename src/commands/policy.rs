//! `examroom policy`. None of its commands starts a room or resolves a name.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use examroom_grader::Fault;
use examroom_policies::{Attempt, Ceiling, Draft, JSON_SCHEMA, Policy, printable};
use examroom_proxy::{Decision, Kind};
use examroom_runner::{Folders, RunFolder, complete_policy};
use serde_json::json;

use super::audit::Unread;
use super::{DONE, FAILED};
use crate::terminal::{count, note, say};

#[derive(Subcommand)]
pub(crate) enum PolicyAction {
    /// Read a policy, list what it grants, and warn of what is wide
    Check {
        /// Policy files or presets, merged in order
        #[arg(value_name = "FILE|PRESET", required_unless_present_any = ["policy", "allow"])]
        files: Vec<String>,
        #[command(flatten)]
        sources: Sources,
        /// Exit 1 if there is a warning
        #[arg(long)]
        strict: bool,
        /// Print the warnings alone, one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Say whether a request would be allowed, and by which rule
    Explain {
        /// With no scheme, https is meant
        #[arg(value_name = "URL", required = true)]
        urls: Vec<String>,
        /// The request's method
        #[arg(short = 'X', long, default_value = "GET")]
        method: String,
        #[command(flatten)]
        sources: Sources,
        /// Print one JSON object for each URL
        #[arg(long)]
        json: bool,
    },
    /// Draft the narrowest policy that allows what runs were refused, for you to review
    Learn {
        /// Runs, or folders of runs [default: the latest run]
        #[arg(value_name = "RUN")]
        runs: Vec<PathBuf>,
        /// Write the draft to this new file, and not to standard output
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the JSON Schema of a policy file
    Schema,
}

/// The flags that make a policy, as for a room.
#[derive(Args)]
pub(crate) struct Sources {
    /// A policy file or a preset. Repeat to combine
    #[arg(long, value_name = "FILE|PRESET")]
    pub(super) policy: Vec<String>,
    /// Allow HOST, HOST:PORT, *.HOST or a URL, optionally after methods
    #[arg(long, value_name = "RULE")]
    pub(super) allow: Vec<String>,
}

pub(super) fn policy(action: &PolicyAction) -> Result<u8, Fault> {
    match action {
        PolicyAction::Check { files, sources, strict, json } => {
            let warnings = check(load(&[&files[..], &sources.policy].concat(), &sources.allow)?, *json)?;
            return Ok(if *strict && warnings > 0 { FAILED } else { DONE });
        }
        PolicyAction::Explain { urls, method, sources, json } => explain(urls, method, sources, *json)?,
        PolicyAction::Learn { runs, output } => learn(runs, output.as_ref())?,
        PolicyAction::Schema => say(JSON_SCHEMA.trim_end())?,
    }
    Ok(DONE)
}

pub(super) fn load(files: &[String], allow: &[String]) -> Result<Policy, Fault> {
    let policy = Policy::load(files, allow).map_err(Fault::input)?;
    policy.check_supported().map_err(Fault::input)?;
    Ok(policy)
}

/// Returns the number of warnings. It asks no package manager, so that it can check a file meant for another host.
fn check(mut policy: Policy, as_json: bool) -> Result<usize, Fault> {
    let warnings = policy.warnings();
    let ceiling = Ceiling::system().map_err(Fault::input)?;
    ceiling.iter().try_for_each(|ceiling| ceiling.apply(&mut policy)).map_err(Fault::input)?;
    if as_json {
        return warnings.iter().try_for_each(|warning| say(json!(warning))).map(|()| warnings.len());
    }
    let mut lines = policy.describe();
    if lines.is_empty() {
        say("It grants nothing.")?;
    }
    lines.extend(
        ceiling.map(|ceiling| ("ceiling", format!("{} must allow each request too", ceiling.name()))),
    );
    let width = lines.iter().map(|(sort, _)| sort.len()).max().unwrap_or(0);
    lines.iter().try_for_each(|(sort, text)| say(format_args!("{sort:width$}  {}", printable(text))))?;
    say("")?;
    warnings.iter().try_for_each(|it| say(printable(&format!("warning: {}: {}", it.rule, it.message))))?;
    match warnings.len() {
        0 => say("The policy is valid.")?,
        number => say(format_args!("The policy is valid, with {}.", count(number as u64, "warning")))?,
    }
    Ok(warnings.len())
}

fn explain(urls: &[String], method: &str, sources: &Sources, as_json: bool) -> Result<(), Fault> {
    let policy = complete_policy(load(&sources.policy, &sources.allow)?, &Folders::find()?)?;
    let method = method.to_ascii_uppercase();
    for (url, number) in urls.iter().zip(1..) {
        // The URL is not quoted, since it may hold a password.
        let answer = policy
            .explain(&method, url)
            .map_err(|error| Fault::input(format_args!("URL {number}: {error}")))?;
        if as_json {
            say(examroom_report::attempt::ascii_json(&json!(answer).to_string()))?;
            continue;
        }
        let verdict = match answer.decision {
            "allow" => "allowed".to_owned(),
            _ => format!("refused: {}", answer.reason),
        };
        let rule = answer.rule.map(|rule| format!(" ({rule})")).unwrap_or_default();
        say(printable(&format!("{method} {} is {verdict}{rule}", answer.url)))?;
        answer.notes.iter().try_for_each(|note| say(format_args!("  {}", printable(note))))?;
    }
    Ok(())
}

fn learn(runs: &[PathBuf], output: Option<&PathBuf>) -> Result<(), Fault> {
    let (mut draft, mut unread) = (Draft::default(), Unread::default());
    for run in RunFolder::find_all(runs)? {
        // No allow rule holds in the grading room.
        let refusals =
            unread.records(&run).filter(|it| it.decision == Decision::Deny && it.room != "grading");
        for record in refusals {
            let Some(host) = &record.host else { continue };
            let request = match (record.kind, record.port, &record.method, &record.path) {
                (Kind::Http, Some(port), Some(method), Some(path)) => {
                    Some((port, method.as_str(), path.as_str()))
                }
                _ => None,
            };
            draft.add(&Attempt { reason: &record.reason, host, request, count: record.count.unwrap_or(1) });
        }
    }
    // A line that cannot be read may be the very one that bars a host.
    unread.check()?;
    let Some(path) = output else { return say(draft.to_toml().trim_end()) };
    let file = OpenOptions::new().write(true).create_new(true).open(path);
    file.and_then(|mut file| file.write_all(draft.to_toml().as_bytes())).map_err(|error| {
        Fault::input(format_args!("cannot create {}: {error}; name a new file with --output", path.display()))
    })?;
    note(&format!(
        "drafted {} in {}; read it before you use it",
        count(draft.rules() as u64, "rule"),
        path.display()
    ));
    Ok(())
}
