//! `examroom completions` and `examroom man`, both made from the flags' own definitions.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use clap_complete::Shell;
use examroom_grader::Fault;

use super::DONE;
use crate::terminal::{note, written};
use crate::{SUITES, cli};

pub(super) fn completions(shell: Shell) -> Result<u8, Fault> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli::command(&SUITES), "examroom", &mut script);
    written(io::stdout().write_all(&script)).map(|()| DONE)
}

pub(super) fn man(out: Option<&Path>) -> Result<u8, Fault> {
    let command = cli::command(&SUITES);
    let Some(out) = out else {
        return written(clap_mangen::Man::new(command).render(&mut io::stdout())).map(|()| DONE);
    };
    fs::create_dir_all(out)
        .and_then(|()| clap_mangen::generate_to(command, out))
        .map_err(Fault::file("write", out))?;
    note(&format!("wrote a page for each command in {}", out.display()));
    Ok(DONE)
}
