//! `framework score`: pass@1 and the route-weighted score of each lane.

use std::collections::BTreeMap;
use std::path::PathBuf;

use examroom_suite::clap::{self, Args};
use examroom_suite::{Attempt, Fault, Host, intervals};
use serde::Serialize;
use serde_json::json;

use crate::author;
use crate::contract::{Framework, Terms};
use crate::text::{self, say};

const VERSION: u32 = 1;
const PREFIX: &str = "frameworkmigration/";

#[derive(Args)]
pub(crate) struct Flags {
    /// Folders of trials
    #[arg(value_name = "DIR", default_value = "bundles")]
    folders: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Standing<'a> {
    agent: &'a str,
    model: Option<&'a String>,
    treatment: &'a str,
    options: &'a BTreeMap<String, String>,
    lane: String,
    /// Tasks whose every trial is an error. They are in no denominator.
    unscored: usize,
    pass_at_1: Option<Share>,
    route_weighted: Option<Share>,
}

#[derive(Debug, PartialEq, Serialize)]
struct Share {
    passed: u64,
    total: u64,
    rate: f64,
    /// At 95%.
    interval: [f64; 2],
}

/// A task's routes, and whether its first scored trial passed.
type Mark = (u32, bool);

pub(crate) fn print(flags: &Flags, host: &dyn Host) -> Result<(), Fault> {
    let attempts = host.trials(&flags.folders)?;
    let standings = standings(&attempts)?;
    if standings.is_empty() {
        return Err(Fault::input("there is no finished trial of this suite there"));
    }
    if flags.json {
        return text::json(&json!({"version": VERSION, "standings": standings}))?.lines().try_for_each(say);
    }
    let share = |share: &Option<Share>| match share {
        Some(Share { passed, total, rate, interval: [low, high] }) => {
            format!("{passed}/{total} {:.1}% ({:.1} to {:.1})", 100.0 * rate, 100.0 * low, 100.0 * high)
        }
        None => "-".into(),
    };
    let header = ["AGENT", "MODEL", "TREATMENT", "LANE", "PASS@1", "ROUTES", "UNSCORED"].map(String::from);
    let rows = standings.iter().map(|it| {
        let (model, unscored) = (it.model.map_or("-", String::as_str), it.unscored.to_string());
        [
            it.agent,
            model,
            it.treatment,
            &it.lane,
            &share(&it.pass_at_1),
            &share(&it.route_weighted),
            &unscored,
        ]
        .map(String::from)
    });
    let rows = Vec::from_iter([header].into_iter().chain(rows));
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default() + 2;
    let line = |row: &[String; 7]| {
        String::from_iter(row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at))))
    };
    rows.iter().try_for_each(|row| say(line(row).trim_end()))
}

fn standings(attempts: &[Attempt]) -> Result<Vec<Standing<'_>>, Fault> {
    let (known, mut groups) = (author::weights()?, BTreeMap::<_, BTreeMap<_, Option<Mark>>>::new());
    for attempt in attempts {
        let Some(id) = attempt.task.strip_prefix(PREFIX) else { continue };
        let (framework, routes): (Framework, _) = match (Terms::read(&attempt.task_folder), known.get(id)) {
            (Ok(terms), _) if terms.id == id => (terms.framework, terms.routes),
            (_, Some(weight)) => *weight,
            _ => {
                return Err(text::bad(
                    &attempt.task_folder,
                    format_args!("the task {id}, which has its weight, is not here"),
                ));
            }
        };
        let group =
            (&attempt.agent, &attempt.options, attempt.treatment.as_deref().unwrap_or("alone"), framework);
        let mark = groups.entry(group).or_default().entry(id).or_default();
        *mark = mark.or(attempt.passed.as_ref().ok().map(|passed| (routes, *passed)));
    }
    let standings = groups.into_iter().map(|((agent, options, treatment, framework), tasks)| {
        let marks = Vec::from_iter(tasks.values().flatten().copied());
        let is_scored = !marks.is_empty();
        Standing {
            agent,
            model: options.get("model"),
            treatment,
            options,
            lane: framework.lane(),
            unscored: tasks.len() - marks.len(),
            pass_at_1: is_scored.then(|| wilson(&marks)),
            route_weighted: is_scored.then(|| bootstrap(&marks)),
        }
    });
    Ok(standings.collect())
}

fn wilson(marks: &[Mark]) -> Share {
    let passed = marks.iter().filter(|(_, passed)| *passed).count() as u64;
    let rate = passed as f64 / marks.len() as f64;
    Share { passed, total: marks.len() as u64, rate, interval: intervals::wilson(rate, marks.len()) }
}

fn bootstrap(marks: &[Mark]) -> Share {
    let weighted = marks.iter().map(|(routes, passed)| (f64::from(u8::from(*passed)), f64::from(*routes)));
    let (rate, interval) = intervals::bootstrap(&Vec::from_iter(weighted));
    let routes =
        |only_passed: bool| marks.iter().filter(|it| it.1 || !only_passed).map(|it| u64::from(it.0)).sum();
    Share { passed: routes(true), total: routes(false), rate, interval }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_intervals_are_wilsons_and_a_bootstraps() {
        let marks = Vec::from_iter((0..10).map(|number| (1, number < 8)));
        assert_eq!(wilson(&marks).interval.map(|end| format!("{end:.4}")), ["0.4902", "0.9433"]);
        // Of ten draws at 0.8, at most four succeed with a chance of 0.6%, and at most five with 3.3%.
        assert_eq!(bootstrap(&marks), Share { passed: 8, total: 10, rate: 0.8, interval: [0.5, 1.0] });
        assert_eq!(bootstrap(&[(30, true), (10, false)]).rate, 0.75);
    }

    #[test]
    fn only_the_first_scored_trial_of_a_task_counts() {
        let attempt = |id: &str, passed| Attempt {
            folder: PathBuf::new(),
            task: format!("{PREFIX}drf-flask-00{id}"),
            task_folder: "gone".into(),
            agent: "native".into(),
            options: BTreeMap::new(),
            treatment: None,
            helper_steps: Vec::new(),
            passed,
        };
        let error = || Err(Fault::host("an outage"));
        let attempts = [("1", error()), ("1", Ok(true)), ("2", Ok(false)), ("2", Ok(true)), ("3", error())];
        let attempts = attempts.map(|(id, passed)| attempt(id, passed));
        let [Standing { unscored: 1, pass_at_1: Some(share), .. }] = &standings(&attempts).unwrap()[..]
        else {
            panic!()
        };
        assert_eq!((share.passed, share.total), (1, 2));
    }
}
