//! An agent and its rooms as flags, from which any machine can make them.

use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Args, Command, FromArgMatches};
use examroom_grader::Fault;
use examroom_runner::{Crew, Recipe};
use examroom_setups::Treatment;

use super::eval::equip;
use crate::cli::{self, EvalFlags};

/// Those whose value may be a file or a folder.
const FILE_FLAGS: [&str; 5] = ["--policy", "--treatment", "--prices", "--agent", "--store"];

/// From flags of `eval`. With `needs_keys`, a missing key is refused.
pub(super) fn crew(words: &[String], needs_keys: bool) -> Result<Crew, Fault> {
    let line = ["eval", "tasks"].into_iter().chain(words.iter().map(String::as_str));
    let matches = EvalFlags::augment_args(Command::new("eval")).try_get_matches_from(line);
    let flags = matches.and_then(|matches| EvalFlags::from_arg_matches(&matches)).map_err(|error| {
        let text = error.to_string();
        Fault::input(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    let (harness, agent) = equip(&flags, needs_keys)?;
    Ok(Crew { recipe: of(words, harness.policy_files())?, harness, agent })
}

/// Makes the paths among `words` absolute. `files` are others that they lead to.
pub(super) fn of(words: &[String], mut files: Vec<PathBuf>) -> Result<Recipe, Fault> {
    let mut words = words.to_vec();
    for word in &mut words {
        let Some((flag, value)) = word.split_once('=').filter(|(flag, _)| FILE_FLAGS.contains(flag)) else {
            continue;
        };
        let Ok(path) = Path::new(value).canonicalize() else { continue };
        let is_path = match flag {
            "--policy" => files.contains(&path),
            "--agent" => value.contains('/') || value.ends_with(".toml"),
            _ => ![Treatment::ALONE, "provider"].contains(&value),
        };
        if is_path && flag == "--treatment" {
            let Treatment { skills, helper, .. } = Treatment::load(&path)?;
            let parts = skills.into_iter().map(|(path, _)| path).chain(helper.map(|helper| helper.path));
            files.extend(parts.filter_map(|path| path.canonicalize().ok()));
        }
        if is_path {
            *word = format!("{flag}={}", path.display());
            files.push(path);
        }
    }
    Ok(Recipe { words, files })
}

/// The flags of this process's command line that `is_wanted` by their long name, each as one word.
pub(super) fn typed(is_wanted: &dyn Fn(&str) -> bool) -> Vec<String> {
    let mut command = cli::command(&crate::SUITES);
    command.build();
    let all = command.clone().get_matches();
    let (mut command, mut matches) = (&command, &all);
    while let Some((inner, found)) =
        matches.subcommand().and_then(|(name, it)| Some((command.find_subcommand(name)?, it)))
    {
        (command, matches) = (inner, found);
    }
    let mut words = Vec::new();
    for argument in command.get_arguments() {
        let (id, Some(name)) = (argument.get_id().as_str(), argument.get_long().filter(|it| is_wanted(it)))
        else {
            continue;
        };
        if !matches.ids().any(|known| known == id)
            || matches.value_source(id) != Some(ValueSource::CommandLine)
        {
            continue;
        }
        match argument.get_action().takes_values() {
            true => words.extend(
                matches.get_raw(id).into_iter().flatten().map(|it| format!("--{name}={}", it.display())),
            ),
            false => words.push(format!("--{name}")),
        }
    }
    words
}

/// Whether `A` has a flag of this long name.
pub(super) fn is_among<A: Args>(name: &str) -> bool {
    A::augment_args(Command::new("")).get_arguments().any(|argument| argument.get_long() == Some(name))
}
