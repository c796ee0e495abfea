//! `init`: drafts a policy from a project's build files.

mod draft;
mod pom;
mod survey;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process;

use examroom_grader::Fault;

use self::survey::Project;
use super::DONE;
use crate::terminal;

const FILE_NAME: &str = "examroom.toml";

pub(super) fn init(dir: &Path, output: Option<&Path>, force: bool) -> Result<u8, Fault> {
    let project = Project::survey(dir).map_err(|error| {
        Fault::input(format_args!("cannot read the project's folder {}: {error}", dir.display()))
    })?;
    project.notes.iter().for_each(|note| terminal::note(note));
    let text = draft::draft(&project);
    let path = output.map_or_else(|| dir.join(FILE_NAME), Path::to_owned);
    if path == Path::new("-") {
        terminal::say(text.trim_end())?;
        terminal::note("a policy is used only when it is named: save this, and pass it with `--policy FILE`");
        return Ok(DONE);
    }
    save(&path, &text, force)?;
    let (path, dir) = (shell_word(&path), shell_word(dir));
    terminal::note(&format!("wrote {path}. Read it over. It is used only when you name it:"));
    let workspace = if dir == "." { String::new() } else { format!(" --workspace {dir}") };
    terminal::note(&format!("  examroom run --policy {path}{workspace} -- COMMAND"));
    Ok(DONE)
}

/// The project may have planted a link at `path`, so no write follows one.
fn save(path: &Path, text: &str, force: bool) -> Result<(), Fault> {
    let refuse = |why: &str| Err(Fault::input(format_args!("{} {why}", path.display())));
    let outcome = match fs::symlink_metadata(path) {
        Ok(old) if !old.is_file() => {
            return refuse("is a link, a folder or a device: remove it, or name a file with --output");
        }
        Ok(_) if !force => {
            return refuse("exists: replace it with --force, or print the draft with --output -");
        }
        Ok(_) => {
            let fresh = path.with_added_extension(format!("{}.new", process::id()));
            create(&fresh, text).and_then(|()| fs::rename(&fresh, path).inspect_err(|_| discard(&fresh)))
        }
        Err(_) => create(path, text),
    };
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            refuse("is in no folder that exists: create that first")
        }
        other => other.map_err(Fault::file("write", path)),
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| discard(path))
}

/// The error that led here is the one to report.
fn discard(path: &Path) {
    let _ = fs::remove_file(path);
}

/// `path` as it is typed. A bare word would be taken for a preset.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = format!("{}{text}", if text.contains(['/', '.']) { "" } else { "./" });
    match text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
