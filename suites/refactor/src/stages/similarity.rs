//! CodeBLEU, by the package that defines it. It parses hostile text in C, so it runs in a room.

use std::collections::BTreeMap;
use std::path::PathBuf;

use examroom_suite::{Command, Fault, PythonWish, Stage};
use serde::Deserialize;
use serde_json::json;

use super::{Needs, Outcome, Preset, check_relative, five_minutes, last_words};
use crate::scene::{DESK, Desk, Scene, content};

const PROGRAM: &str = include_str!("../../programs/similarity.py");
const REQUIREMENTS: &str = include_str!("../../programs/requirements.txt");
/// Our names for the package's figures.
const PARTS: [(&str, &str); 5] = [
    ("codebleu", "codebleu"),
    ("syntax", "syntax_match_score"),
    ("dataflow", "dataflow_match_score"),
    ("ngram", "ngram_match_score"),
    ("weighted_ngram", "weighted_ngram_match_score"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CodeBleu {
    file: PathBuf,
    reference: PathBuf,
    #[serde(default = "five_minutes")]
    seconds: u32,
}

impl Preset for CodeBleu {
    fn check(&self) -> Result<(), String> {
        check_relative(&self.file)
    }

    fn ask(&self, needs: &mut Needs) {
        needs.files.push(self.reference.clone());
        needs.seconds += u64::from(self.seconds);
    }

    fn run(&self, scene: Scene) -> Result<Outcome, Fault> {
        let (candidate, file) = (scene.candidate(), self.file.display());
        let Some(patched) = content(scene.patched()?, &self.file)? else {
            return Ok(Outcome::unmeasured(format_args!("there is no {file} to compare")));
        };
        let python =
            candidate.rooms().python(&PythonWish::parse("3.11", REQUIREMENTS).map_err(Fault::host)?)?;
        let site = candidate.rooms().site()?;
        let desk = Desk::new(&site)?;
        desk.put("program.py", PROGRAM)?;
        desk.put("patched", patched)?;
        desk.put("reference", scene.hidden(&self.reference)?)?;
        let mut command =
            Command::new([python.bin.join("python"), format!("{DESK}/program.py").into(), DESK.into()]);
        // The data-flow part depends on the order of a set.
        command.env.insert("PYTHONHASHSEED".into(), "0".into());
        let stage = Stage { grants: python.grants, ..desk.stage(scene.log(), command, self.seconds) };
        let run = candidate.run_apart(&site, stage)?;
        let Some(scores) = desk.report::<BTreeMap<String, f64>>()? else {
            let outcome = Outcome::unmeasured(format_args!("CodeBLEU {}", last_words(&run)));
            return Ok(outcome.with(Some(scene.log()), json!({})));
        };
        let rounded = |key| scores.get(key).map(|score| (score * 1e4).round() / 1e4);
        let outputs = BTreeMap::from(PARTS.map(|(ours, theirs)| (ours, rounded(theirs))));
        Ok(Outcome::ok(format_args!("{file} was compared")).with(Some(scene.log()), json!(outputs)))
    }
}
