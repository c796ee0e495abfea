//! `examroom audit verify` and `examroom audit key`.

use std::path::PathBuf;

use clap::Args;
use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_runner::{Folders, PublicKey, RunFolder, SealKey, Verification};

use crate::commands::{DONE, FAILED};
use crate::terminal::{complain, count, say};

/// Changes that are named for one run.
const MAX_CHANGES: usize = 50;

#[derive(Args)]
pub(super) struct VerifyFlags {
    /// Runs, or folders of runs [default: the latest run]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Trust the public keys in this PEM file, and not your own. Repeat for more
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
}

pub(super) fn print_key() -> Result<u8, Fault> {
    say(SealKey::open(&Folders::find()?)?.public().pem().trim_end()).map(|()| DONE)
}

/// Those in these files, or else the operator's own.
pub(crate) fn trusted_keys(files: &[PathBuf]) -> Result<Vec<PublicKey>, Fault> {
    Ok(match files {
        [] => Vec::from_iter(SealKey::existing(&Folders::find()?)?.map(|key| key.public())),
        files => files.iter().map(|file| PublicKey::read_all(file)).collect::<Result<Vec<_>, _>>()?.concat(),
    })
}

pub(super) fn verify(flags: &VerifyFlags) -> Result<u8, Fault> {
    let trusted = trusted_keys(&flags.key)?;
    let (runs, mut failed) = (RunFolder::find_all(&flags.runs)?, 0);
    for run in &runs {
        let name = run.path().to_string_lossy();
        let mut problems = match run.verify(&trusted) {
            Ok(found) if found.changes.is_empty() => {
                say(printable(&format!("{name} is intact: {}", describe(&found))))?;
                continue;
            }
            Ok(found) => found.changes,
            Err(fault) => vec![fault.message],
        };
        if problems.len() > MAX_CHANGES {
            let more = problems.drain(MAX_CHANGES..).len();
            problems.push(format!("and {more} more"));
        }
        let problems: String = problems.iter().map(|problem| format!("\n  {}", printable(problem))).collect();
        complain(&format!("{} fails verification:{problems}", printable(&name)));
        failed += 1;
    }
    if runs.len() > 1 {
        say(format_args!("{} of {} runs verified", runs.len() - failed, runs.len()))?;
    }
    Ok(if failed == 0 { DONE } else { FAILED })
}

/// It names the task and the verdict, since a whole sealed run could have been put in another's place.
fn describe(found: &Verification) -> String {
    let Verification { signer, files, records, uncovered, claims, .. } = found;
    let words = [&claims["task"]["name"], &claims["verdict"]["status"], &claims["verdict"]["reason"]];
    let mut parts = vec![
        words.iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(", "),
        format!(
            "{} and {}, sealed by key {signer:.16}",
            count(*files, "file"),
            count(*records, "audit record")
        ),
    ];
    let without = claims["protections"]["without"].as_array().into_iter().flatten();
    parts.extend(without.filter_map(|name| Some(format!("it ran without {}", name.as_str()?))));
    parts.extend((found.pruned > 0).then(|| format!("`gc` removed {}", count(found.pruned, "file"))));
    parts.extend(uncovered.iter().map(|name| format!("{name}/ is not covered")));
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}
