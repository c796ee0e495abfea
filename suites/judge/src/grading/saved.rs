//! An evaluation's file, from which a rerun takes the opinions that it has.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use examroom_suite::given::bad;
use examroom_suite::{Fault, Host};
use serde_json::Value;

use super::{Sitting, lenient};
use crate::card::{Opinion, Row};
use crate::text::{check_version, list, read_yaml, write_yaml};

/// By the question's digest, the judge and the sample. The same fix may be in a log twice.
type Earlier = HashMap<(String, String, usize), Vec<Opinion>>;

impl Sitting<'_> {
    /// Grades what `output` lacks, and keeps that file whole and up to date throughout.
    pub(crate) fn grade_into(mut self, output: &Path, host: &dyn Host) -> Result<Vec<Row>, Fault> {
        if output == "-" || output.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(bad(output, "cards are saved as they come, so this must be a plain file"));
        }
        if output.metadata().is_ok_and(|about| about.len() > 0) {
            let (mut earlier, has_more) = read(output)?;
            let resumed = self.resume(&mut earlier);
            if resumed > 0 {
                host.note(&format!("{} has {resumed} of the opinions already", output.display()));
            }
            if has_more || earlier.values().flatten().any(|opinion| opinion.card.is_some()) {
                let copy = free_name(output);
                fs::copy(output, &copy).map_err(Fault::file("write", &copy))?;
                host.note(&format!("what else {} held is kept in {}", output.display(), copy.display()));
            }
        }
        self.grade(&mut |rows| write_yaml(output, rows), &|line| host.note(line))
    }

    /// Returns how many opinions need not be asked for.
    fn resume(&mut self, earlier: &mut Earlier) -> usize {
        let mut resumed = 0;
        for case in &mut self.cases {
            for opinion in &mut case.opinions {
                let key = (case.digest.clone().unwrap_or_default(), opinion.judge.clone(), opinion.sample);
                if let Some(saved) = earlier.get_mut(&key).and_then(Vec::pop) {
                    resumed += usize::from(saved.card.is_some());
                    *opinion = saved;
                }
            }
        }
        resumed
    }
}

/// Also says whether the file has anything that examroom did not write.
fn read(path: &Path) -> Result<(Earlier, bool), Fault> {
    let Ok(rows) = read_yaml::<Vec<Value>>(path, "cards") else { return Ok((Earlier::new(), true)) };
    let (mut earlier, mut has_more) = (Earlier::new(), false);
    for row in rows.iter().rev() {
        check_version(path, row)?;
        has_more |= !row["opinions"].is_array();
        for fields in list(&row["opinions"]) {
            let (Some(digest), Ok(opinion)) =
                (row["digest"].as_str(), serde_json::from_value::<Opinion>(fields.clone()))
            else {
                has_more = true;
                continue;
            };
            // Someone may have edited it.
            let opinion = Opinion { card: lenient::of_fields(fields).ok(), ..opinion };
            if opinion.card.is_some() != opinion.mishap.is_some() {
                earlier
                    .entry((digest.into(), opinion.judge.clone(), opinion.sample))
                    .or_default()
                    .push(opinion);
            }
        }
    }
    Ok((earlier, has_more))
}

fn free_name(path: &Path) -> PathBuf {
    let names = (1_u64..).map(|number| path.with_added_extension(number.to_string()));
    names.into_iter().find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
}
