//! The flags for setups and treatments.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use clap::Args;
use examroom_grader::Fault;
use examroom_runner::Equipment;
use examroom_setups::{Language, Setup, Treatment};

const DEFAULT_SELF_CHECKS: u32 = 3;

#[derive(Debug, Args)]
#[command(next_help_heading = "Setup and treatment")]
pub(crate) struct EquipmentFlags {
    /// s1 (one agent), s1-lsp (with a language server), s1-eval (with a self-check) or s3 (with sub-agents)
    #[arg(long, value_name = "NAME", default_value_t)]
    pub(super) setup: Setup,
    /// pylsp or jdtls, for s1-lsp [default: by the workspace's files]
    #[arg(long, value_name = "NAME")]
    language_server: Option<Language>,
    /// The self-checks allowed under s1-eval [default: 3]
    #[arg(long, value_name = "N")]
    self_checks: Option<NonZeroU32>,
    /// `alone`, or a file that names skills and a pinned helper tool
    #[arg(long, value_name = "FILE", default_value = Treatment::ALONE)]
    treatment: PathBuf,
}

impl EquipmentFlags {
    pub(super) fn read(&self) -> Result<Equipment, Fault> {
        for (flag, is_given, setup) in [
            ("--language-server", self.language_server.is_some(), Setup::Lsp),
            ("--self-checks", self.self_checks.is_some(), Setup::SelfCheck),
        ] {
            if is_given && self.setup != setup {
                return Err(Fault::input(format_args!("{flag} is for `--setup {setup}`")));
            }
        }
        let is_alone = self.treatment == Path::new(Treatment::ALONE);
        Ok(Equipment {
            setup: self.setup,
            language: self.language_server,
            self_checks: self.self_checks.map_or(DEFAULT_SELF_CHECKS, NonZeroU32::get),
            treatment: if is_alone { Treatment::default() } else { Treatment::load(&self.treatment)? },
        })
    }
}
