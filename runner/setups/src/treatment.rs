//! A treatment: a pinned helper tool and skills text, read from a file.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use examroom_grader::{Fault, folder_digest};
use examroom_policies::{printable, toml_error};
use examroom_sandbox::Ending;
use examroom_sandbox::trees::Tree;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;
const MAX_TEXT_BYTES: u64 = 256 << 10;

/// What an agent gets besides its model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Treatment {
    /// Its name in records.
    pub name: String,
    /// Text to add to the instruction, with the file that each came from.
    pub skills: Vec<(PathBuf, String)>,
    /// A tool for the agent's room.
    pub helper: Option<Helper>,
}

/// A folder of programs, pinned by its digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Helper {
    /// The folder on the host.
    #[serde(skip_serializing)]
    pub path: PathBuf,
    #[serde(default)]
    sha256: String,
    /// Shell commands that run in the workspace before the agent, until one fails.
    #[serde(default)]
    pub prepare: Vec<String>,
    /// A shell command that runs after those. If it succeeds, the agent is not started.
    pub finished_if: Option<String>,
}

/// What a result says of its treatment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreatmentRecord {
    /// Its name.
    pub name: String,
    /// A digest of the name, the skills, the helper and its commands.
    pub sha256: String,
    /// The digest of each skill's text.
    pub skills_sha256: Vec<String>,
    /// The digest of the helper's folder.
    pub helper_sha256: Option<String>,
    /// The helper's commands that ran.
    pub preparation: Vec<Preparation>,
    /// Whether the helper's work was graded without the agent being started.
    pub finished_by_helper: bool,
}

/// One of a helper's commands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preparation {
    /// Its text.
    pub command: String,
    /// How it ended.
    pub ending: Ending,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TreatmentFile {
    #[serde(rename = "version")]
    _version: u32,
    name: Option<String>,
    #[serde(default)]
    skills: Vec<PathBuf>,
    helper: Option<Helper>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Default for Treatment {
    fn default() -> Self {
        Self { name: Self::ALONE.into(), skills: Vec::new(), helper: None }
    }
}

impl Treatment {
    /// The name of the treatment that adds nothing.
    pub const ALONE: &str = "alone";

    /// Reads a treatment's file, and checks its helper against the pin.
    pub fn load(path: &Path) -> Result<Self, Fault> {
        let bad = |why: &dyn Display| {
            Fault::input(format_args!("treatment {}: {why}", printable(&path.to_string_lossy())))
        };
        let text = read_text(path).map_err(|why| bad(&why))?;
        let invalid = |error| Fault::input(toml_error(&path.to_string_lossy(), &text, &error));
        let Versioned { version } = toml::from_str(&text).map_err(invalid)?;
        if version != VERSION {
            return Err(bad(&format_args!("it has version {version}, and this examroom reads {VERSION}")));
        }
        let file: TreatmentFile = toml::from_str(&text).map_err(invalid)?;
        let beside = |name: &Path| path.with_file_name("").join(name);
        let skill = |name: &PathBuf| match read_text(&beside(name)) {
            Ok(text) => Ok((beside(name), text)),
            Err(why) => Err(bad(&format_args!("the skill {}: {why}", printable(&name.to_string_lossy())))),
        };
        let skills = file.skills.iter().map(skill).collect::<Result<_, _>>()?;
        let helper = file.helper.map(|helper| Helper { path: beside(&helper.path), ..helper });
        let is_within =
            |helper: &Helper| Some(path.canonicalize().ok()?.starts_with(helper.path.canonicalize().ok()?));
        if helper.as_ref().and_then(is_within) == Some(true) {
            return Err(bad(
                &"it lies in its helper's folder, so writing the pin would change it; move it out",
            ));
        }
        helper.iter().try_for_each(|helper| helper.check(&helper.path)).map_err(|fault| bad(&fault))?;
        let name = file.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
        Ok(Self { name, skills, helper })
    }

    /// Its record, before the helper has run.
    pub fn record(&self) -> TreatmentRecord {
        let skills_sha256: Vec<_> = self.skills.iter().map(|(_, text)| sha256(text)).collect();
        TreatmentRecord {
            name: self.name.clone(),
            sha256: sha256(&serde_json::json!([self.name, skills_sha256, self.helper]).to_string()),
            skills_sha256,
            helper_sha256: self.helper.as_ref().map(|helper| helper.sha256.clone()),
            preparation: Vec::new(),
            finished_by_helper: false,
        }
    }
}

impl TreatmentRecord {
    /// The helper's last ending, if that leaves the agent nothing to do or no room to do it in.
    pub fn last_word(&self) -> Option<&Ending> {
        let is_over = |ending: &&Ending| {
            self.finished_by_helper || matches!(ending, Ending::Limit { .. } | Ending::Interrupted)
        };
        self.preparation.last().map(|step| &step.ending).filter(is_over)
    }
}

impl Helper {
    /// Refuses a folder that is not the pinned one.
    pub fn check(&self, folder: &Path) -> Result<(), Fault> {
        let found = folder_digest(&Tree::open_as_is(folder).map_err(Fault::input)?, &|_| true)?;
        if found == self.sha256 {
            return Ok(());
        }
        let state = if self.sha256.is_empty() { "is not pinned" } else { "differs from its pin" };
        Err(Fault::input(format_args!(
            "the helper {} {state}. If it is the one that you mean, set `sha256 = \"{found}\"` under [helper]",
            printable(&self.path.to_string_lossy())
        )))
    }
}

fn read_text(path: &Path) -> Result<String, String> {
    let about = path.metadata().map_err(|cause| cause.to_string())?;
    if !about.is_file() || about.len() > MAX_TEXT_BYTES {
        return Err(format!("it must be a file of at most {} KiB", MAX_TEXT_BYTES >> 10));
    }
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string())?;
    let text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
