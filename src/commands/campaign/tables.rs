//! A plan and a report, for a terminal.

use std::collections::BTreeMap;

use examroom_campaign::{Plan, Report, Score, Standing, State};

use crate::terminal::{count, grid, table};

pub(super) fn states(states: &BTreeMap<State, usize>) -> String {
    let all = count(states.values().sum::<usize>() as u64, "cell");
    format!("{all}: {}", counts(states))
}

pub(super) fn plan(plan: &Plan) -> String {
    let cells = plan
        .cells
        .iter()
        .map(|cell| format!("{:<9}  {}\n", cell.state.to_string(), examroom_policies::printable(&cell.id)));
    let arms =
        plan.arms.iter().map(|(names, states)| names.iter().cloned().chain([counts(states)]).collect());
    let arms = grid(["MODEL", "SETUP", "TREATMENT", "CELLS"].map(String::from).into(), arms);
    let worst = plan
        .worst_case_usd
        .map_or("has no limit; set `cell_usd` and `prices`".into(), |it| format!("is ${it:.2}"));
    let budget = plan.budget_usd.map(|most| format!(" of ${most:.2}")).unwrap_or_default();
    let unmeasured = match plan.unmeasured_attempts {
        0 => String::new(),
        some => {
            format!(": ${:.2} measured, and {} at the worst case", plan.measured_usd, count(some, "attempt"))
        }
    };
    let superseded = match plan.superseded {
        0 => String::new(),
        some => format!(" Earlier inputs have {}, which no report counts.", count(some as u64, "verdict")),
    };
    let (cells, states, charged) = (String::from_iter(cells), states(&plan.states), plan.charged_usd);
    format!(
        "{cells}{arms}\n\n{states}.{superseded}\n${charged:.2}{budget} is charged{unmeasured}. The worst case of the rest {worst}."
    )
}

pub(super) fn report(report: &Report) -> String {
    let is_latest = report.view == "latest_results";
    let name = |arm: &Standing| format!("{} {} {}", arm.model, arm.setup, arm.treatment);
    let rates = report.arms.iter().map(|arm| {
        let most = arm.pass_at_k.last_key_value().filter(|(k, _)| **k > 1);
        [
            name(arm),
            format!("{}/{}", arm.scored, arm.cells),
            arm.passed.to_string(),
            arm.latest_pass_rate.as_ref().or(arm.pass_at_k.get(&1)).map_or("-".into(), score),
            most.map_or("-".into(), |(k, it)| format!("{k}: {}", score(it))),
            counts(&arm.integrity),
            counts(&arm.unscored),
        ]
    });
    let first = if is_latest { "LATEST RESULTS" } else { "PASS@1" };
    let mut parts = vec![table(["ARM", "SCORED", "PASSED", first, "PASS@K", "INTEGRITY", "UNSCORED"], rates)];

    let lanes = report
        .arms
        .iter()
        .flat_map(|arm| arm.lanes.iter().map(|(lane, it)| [name(arm), lane.clone(), score(it)]));
    let lanes = Vec::from_iter(lanes);
    parts.extend((!lanes.is_empty()).then(|| table(["ARM", "LANE", "ROUTE-WEIGHTED"], lanes)));
    let pairs = report.pairs.iter().map(|it| {
        let arm = format!("{} {} {}", it.model, it.setup, it.treatment);
        [arm, it.against.clone(), score(&it.difference), it.better.to_string(), it.worse.to_string()]
    });
    parts.extend(
        (!report.pairs.is_empty()).then(|| table(["ARM", "AGAINST", "DIFFERENCE", "BETTER", "WORSE"], pairs)),
    );

    let columns = [
        ("TOKENS IN", "input_tokens", 0),
        ("TOKENS OUT", "output_tokens", 0),
        ("USD", "cost_usd", 4),
        ("USD AT LEAST", "least_cost_usd", 4),
        ("QUEUE S", "queue_seconds", 1),
        ("SETUP S", "setup_seconds", 1),
        ("WORK S", "generation_seconds", 1),
        ("GRADING S", "grading_seconds", 1),
    ];
    let means = report.arms.iter().map(|arm| {
        let mean = |(_, key, places): &(&str, &str, usize)| {
            arm.sums.get(key).map_or("-".into(), |sum| {
                format!("{:.places$} ({})", sum.total / sum.cells as f64, sum.cells)
            })
        };
        [name(arm)].into_iter().chain(columns.iter().map(mean)).collect()
    });
    parts.push(grid(
        ["MEAN (CELLS)"].into_iter().chain(columns.map(|it| it.0)).map(Into::into).collect(),
        means,
    ));
    parts.push(remarks(report, is_latest));
    parts.join("\n\n")
}

fn remarks(report: &Report, is_latest: bool) -> String {
    let sum = |of: fn(&Standing) -> usize| report.arms.iter().map(of).sum::<usize>() as u64;
    let (rerun, changed, unmeasured) =
        (sum(|it| it.rerun), sum(|it| it.changed_by_regrade), report.unmeasured_attempts);
    let lines = [
        Some("Intervals are at 95%, over tasks.".into()),
        is_latest.then(|| {
            format!("These are the latest results, with reruns of {}, and not pass@1.", count(rerun, "cell"))
        }),
        (!is_latest && rerun > 0)
            .then(|| format!("Reruns of {} are left out; see --latest.", count(rerun, "cell"))),
        (changed > 0).then(|| format!("A regrade changed the verdict of {}.", count(changed, "cell"))),
        report
            .cells_per_hour
            .map(|rate| format!("{rate:.0} cells an hour, over {:.2} busy hours.", report.busy_hours)),
        Some(format!("The whole campaign's measured cost is ${:.2}.", report.measured_usd)),
        (unmeasured > 0).then(|| format!("That lacks {} of unknown cost.", count(unmeasured, "attempt"))),
        Some(match &report.secrets_checked[..] {
            [] => "Seals were checked. No key is set here, so none was looked for.".into(),
            names => format!("Seals were checked, and the values of {} looked for.", names.join(", ")),
        }),
    ];
    Vec::from_iter(lines.into_iter().flatten()).join("\n")
}

fn score(Score { value, interval: [low, high], tasks, routes }: &Score) -> String {
    let routes = routes.map(|routes| format!(", {routes} routes")).unwrap_or_default();
    format!("{value:.3} ({low:.2} to {high:.2}; {}{routes})", count(*tasks as u64, "task"))
}

fn counts(counts: &BTreeMap<impl std::fmt::Display, usize>) -> String {
    let parts = Vec::from_iter(counts.iter().map(|(name, count)| format!("{count} {name}")));
    if parts.is_empty() { "-".into() } else { parts.join(", ") }
}
