//! The eight gates, decided from what is seen outside the rooms.
//!
//! The `oracle` is the source's answers. Each `pass` serves one side in a room, sends it requests with `client`,
//! and reads its `state` and `database` from the files. `watch` says what the port's process loaded, started and
//! connected to, `likeness` knows copies of the old framework, and `routes` weighs what the process says of itself.

mod client;
mod compare;
mod database;
mod lab;
mod likeness;
mod oracle;
mod pass;
mod report;
mod routes;
mod state;
mod watch;

use std::path::Path;

use examroom_suite::{Candidate, Failure, Fault, Reason};

use self::lab::Lab;
pub(crate) use self::oracle::Oracle;
use self::pass::{Pass, Side};
pub(crate) use self::report::{Gate, Played, Report};
use self::watch::Watch;
use crate::contract::Contract;
use crate::overlay::Overlay;

/// Grades an overlay. The candidate lends its rooms and its folder for logs.
pub(crate) fn grade(
    contract: &Contract,
    oracle: &Oracle,
    overlay: &Overlay,
    candidate: &Candidate,
) -> Result<Report, Fault> {
    let lab = Lab::open(contract, candidate)?;
    let tampering =
        overlay.tampering(&contract.source, &lab.python).map(|why| Failure::new(Reason::Tampered, why));
    let regression = match tampering {
        Some(failure) => Some(failure),
        None => lab.run_tests(overlay, "port-tests")?,
    };
    let entrypoint = &contract.terms.entrypoint;
    let is_there =
        [&overlay.files, &contract.source].iter().any(|files| files.contains_key(Path::new(entrypoint)));
    let passes = match &overlay.refusal {
        Some(why) => vec![Pass::refused(Failure::new(Reason::Tampered, why))],
        None if !is_there => {
            vec![Pass::refused(Failure::new(Reason::BuildFailed, format_args!("there is no {entrypoint}")))]
        }
        None => play_port(&lab, oracle, overlay)?,
    };
    Ok(Report::new(contract, oracle, overlay, regression, &passes))
}

/// The first pass can load what is forbidden, so that a bridge's behaviour is still measured. What the watcher
/// reads can be disguised, so a port that seemed clean must then do the same with those files gone.
fn play_port(lab: &Lab, oracle: &Oracle, overlay: &Overlay) -> Result<Vec<Pass>, Fault> {
    let forbidden = &lab.contract.terms.forbidden_imports;
    let suspects = oracle.likeness.suspects(&overlay.files);
    let mut without_suspects = Overlay { files: overlay.files.clone(), ..Overlay::default() };
    without_suspects.files.retain(|path, _| !suspects.contains_key(path));
    let mut passes: Vec<Pass> = Vec::new();
    while passes.len() < lab.contract.terms.repeat && passes.iter().all(|pass| pass.failure.is_none()) {
        let withholds = passes.first().is_some_and(|first| first.sightings.forbidden_imports.is_empty());
        let watch = Watch::new(forbidden, &suspects, withholds.then_some(&lab.python.packages));
        let side = Side::Port(if withholds { &without_suspects } else { overlay }, &watch);
        passes.push(Pass::play(lab, side, &oracle.fixtures, &oracle.scenarios, passes.len() + 1)?);
    }
    Ok(passes)
}
