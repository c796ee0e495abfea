//! RefactorBench: its mapping files pair each test file with a prompt, since their names may differ.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::trees::Tree;
use examroom_suite::{Draft, Fault, decode, given};
use serde_json::json;

use super::Common;
use super::writer::{Entry, Writer};
use crate::scene::MAX_FILE_BYTES;

const MODES: [&str; 3] = ["lazy", "base", "descriptive"];

#[derive(Args)]
pub(crate) struct Arguments {
    /// A clone of microsoft/RefactorBench
    #[arg(value_name = "SOURCE")]
    source: PathBuf,
    /// Only these prompts
    #[arg(long, value_name = "MODE", num_args = 1.., value_delimiter = ',', value_parser = MODES, default_values = MODES)]
    modes: Vec<String>,
}

pub(super) fn import(
    Arguments { source, modes }: &Arguments,
    common: &Common,
    writer: &mut Writer,
) -> Result<(), Fault> {
    if let Some(folder) = ["repositories", "scripts"].into_iter().find(|name| !source.join(name).is_dir()) {
        return Err(given::bad(
            source,
            format_args!("it has no {folder}/; give the root of a RefactorBench clone"),
        ));
    }
    let (tree, out, mut workspaces) = (Tree::open_as_is(source)?, writer.out, BTreeMap::new());
    let read =
        |path: &Path| tree.read(path, MAX_FILE_BYTES)?.ok_or_else(|| given::bad(path, "it is missing"));
    for mode in modes {
        let name = format!("scripts/{mode}_mapping.py");
        let mapping = match read(name.as_ref()) {
            Ok(bytes) => pairs(&decode(&bytes)),
            Err(fault) => {
                writer.skip(&format!("the {mode} prompts"), fault);
                continue;
            }
        };
        for pair in mapping {
            let Ok((test, prompt)) = pair.map_err(|line| {
                writer.skip(&format!("{name}:{line}"), "it pairs no test file with a prompt")
            }) else {
                continue;
            };
            let repository = test.iter().nth(1).unwrap_or_default().to_string_lossy().into_owned();
            let (project, stem) =
                (repository.trim_end_matches("_refactor"), prompt.file_stem().unwrap_or_default());
            if !common.wants(project) {
                continue;
            }
            let key = format!("{repository}/{}#{mode}", stem.to_string_lossy().trim_end_matches("-task"));
            writer.add(&key, || {
                let (instructions, tests) = (decode(&read(&prompt)?), read(&test)?);
                let share = || {
                    Draft::share(
                        out,
                        project,
                        &super::listed::folder(&tree, &Path::new("repositories").join(&repository))?,
                    )
                };
                Ok(Entry {
                    instructions,
                    params: [
                        ("project", json!(project)),
                        ("mode", json!(mode)),
                        ("test", json!(test.file_name().map(|it| it.to_string_lossy()))),
                    ]
                    .map(|(key, value)| (key.into(), value))
                    .into(),
                    workspace: workspaces.entry(repository.clone()).or_insert_with(share).clone()?,
                    hidden: vec![(test.clone(), tests)],
                    ..Entry::default()
                })
            })?;
        }
    }
    Ok(())
}

/// The entries of a Python dictionary, which is never run. An error is the line of a string that is in none.
fn pairs(mapping: &str) -> Vec<Result<(PathBuf, PathBuf), usize>> {
    let code = (1..).zip(mapping.lines()).filter(|(_, line)| !line.trim_start().starts_with('#'));
    let strings = code
        .flat_map(|(number, line)| line.split(['"', '\'']).skip(1).step_by(2).map(move |it| (number, it)));
    let (mut strings, mut pairs) = (strings.peekable(), Vec::new());
    let under = |text: &str, folder: &str| {
        Some(PathBuf::from(text.strip_prefix("../")?)).filter(|it| it.starts_with(folder))
    };
    while let Some((number, text)) = strings.next() {
        let prompt = strings
            .next_if(|(_, text)| under(text, "problems").is_some())
            .and_then(|(_, it)| under(it, "problems"));
        pairs.push(under(text, "tests").zip(prompt).ok_or(number));
    }
    pairs
}
