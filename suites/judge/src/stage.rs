//! The judge as a stage of any trial.

use std::path::Path;

use examroom_suite::{Check, Council, Edit, Fault, Review, Reviewer, Task};

use crate::FixJudge;
use crate::card::{BEST, Cause, Row, mean};
use crate::facts::Facts;
use crate::fix::Fix;
use crate::grading::{Method, Sitting, account};
use crate::text::write_yaml;

const FILE: &str = "fix_cards.yaml";

impl Reviewer for FixJudge {
    fn name(&self) -> &'static str {
        "fix_judge"
    }

    /// A file with no card counts as 0, so that work gains nothing by being unreadable. A provider's failure is
    /// not the agent's, and leaves no score.
    fn review(
        &self,
        task: &Task,
        edits: Vec<Edit>,
        council: &dyn Council,
        logs: &Path,
    ) -> Result<Review, Fault> {
        let fix = |edit| Fix { task: Some(task.instruction.clone()), ..Fix::of_edit(edit) };
        let (fixes, method, path) =
            (Vec::from_iter(edits.into_iter().map(fix)), Method::default(), logs.join(FILE));
        let sitting = Sitting::new(council, &method, &fixes, fixes.iter().map(Facts::of).collect());
        let rows = sitting.grade(&mut |rows| write_yaml(&path, rows), &|_| ())?;

        let outage = rows.iter().filter_map(|row| row.mishap.as_ref()).find(|it| it.error == Cause::Provider);
        let average = |row: &Row| row.card.as_ref().map_or(0.0, |card| card.average());
        let Some(average) = mean(rows.iter().map(average)).filter(|_| outage.is_none()) else {
            let message = outage.map_or("no file of the workspace was edited".into(), |it| it.detail.clone());
            return Ok(Review { score: None, check: Check { message, ..Check::unmeasured(self.name()) } });
        };
        let valid = rows.iter().filter(|row| row.card.as_ref().is_some_and(|card| card.valid_code)).count();
        let (all, spent) = (rows.len(), account(rows.iter().map(|row| row.usage)));
        let seen = format_args!(
            "{valid} of {all} files count as valid code, and the marks average {average:.2}; {spent}"
        );
        Ok(Review {
            score: Some(average / f64::from(BEST)),
            check: Check::new(self.name(), valid == all, seen),
        })
    }
}
