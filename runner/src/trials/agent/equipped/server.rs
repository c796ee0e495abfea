//! Choosing, installing and starting a task's language server.

use std::path::PathBuf;

use examroom_grader::{Fault, FaultKind};
use examroom_policies::printable;
use examroom_sandbox::trees::Tree;
use examroom_sandbox::{Site, interrupt};
use examroom_setups::{Language, LanguageServer, Wiring};
use examroom_suite::Workroom;

use super::super::Brief;
use super::live::LiveWork;
use crate::Exam;
use crate::rooms::Session;

const MAX_ENTRIES: usize = 1_000_000;
const QUOTED_LOG_BYTES: usize = 1000;

/// The language, and the prefix that its server is installed in.
pub(super) fn install(exam: &Exam, chosen: Option<Language>) -> Result<(Language, PathBuf), Fault> {
    let language = chosen.map_or_else(|| language_of(exam), Ok)?;
    let prefix = exam.harness.toolchains()?.install_package(language.package(), &exam.harness.note);
    Ok((language, prefix.map_err(|error| Fault::new(FaultKind::Toolchain, error))?))
}

pub(super) fn furnish(
    exam: &Exam,
    chosen: Option<Language>,
    site: &Site,
    brief: &mut Brief,
) -> Result<(), Fault> {
    let (language, prefix) = install(exam, chosen)?;
    let wiring = brief.fittings.wiring.insert(Wiring::new(site, language, &prefix)?);
    brief.mounts.push(wiring.mount.clone());
    brief.grants.push(prefix);
    Ok(())
}

/// The agent has not started, so a server that fails its handshake is not the agent's doing.
pub(super) fn start<'a, 's: 'a>(
    wiring: Wiring,
    exam: &'a Exam,
    session: &mut Session<'s>,
) -> Result<LanguageServer<LiveWork<'a>>, Fault> {
    let folder = Tree::open(&wiring.mount.source)?;
    session.run(&wiring.command, &mut |_, _: &[u8]| Ok(()))?;
    let work = LiveWork::of(exam, session)?;
    LanguageServer::connect(wiring, &exam.task.workdir, work, session.deadline()).map_err(|why| {
        let log =
            folder.read_prefix(Wiring::LOG.as_ref(), QUOTED_LOG_BYTES).ok().flatten().unwrap_or_default();
        let said = format!("{why}. {}", String::from_utf8_lossy(&log));
        let kind = if interrupt::requested() { FaultKind::Interrupted } else { FaultKind::Toolchain };
        Fault::new(kind, format_args!("s1-lsp has no language server: {}", printable(said.trim_end())))
    })
}

fn language_of(exam: &Exam) -> Result<Language, Fault> {
    let entries = Tree::open_as_is(exam.base()?)?.list(&|folder| !folder.ends_with(".git"), MAX_ENTRIES)?;
    Language::of_most(entries.iter().map(|entry| entry.path.as_path())).ok_or_else(|| {
        Fault::input(format_args!(
            "task {}: it has no Python or Java file, so s1-lsp needs `--language-server`",
            printable(&exam.task.name)
        ))
    })
}
