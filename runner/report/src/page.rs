//! The HTML report: one file, which runs no script and loads nothing.

use std::collections::BTreeMap;

use examroom_proxy::read_audit;
use examroom_suite::markup_text;

use crate::attempt::{cut, is_refusal, outcome, what};
use crate::board::{Board, Entry, pass_rate};
use crate::chart::percent;

const HEAD: &str = include_str!("head.html");
/// The different refusals that are shown of one trial.
const MAX_REFUSALS: usize = 10;
const NOT_REPORTED: &str = "<td class=none>not reported";

impl Board<'_> {
    /// It has no path of this machine, other than those that an agent or a fault named.
    pub fn html(&self) -> String {
        let notes = self.labels.iter().filter_map(|(_, note)| note.as_ref());
        let notes = String::from_iter(notes.map(|note| format!("<p class=none>{}</p>\n", markup_text(note))));
        let agents = table(
            ["Agent", "Tasks", "Graded", "Errors", "pass@1", "95% interval", "Mean cost"],
            (0..self.labels.len()).map(|arm| self.agent_row(arm)),
        );
        let (names, gates) = self.gates();
        let gates = table(
            ["Task", "Agent", "Verdict"].into_iter().chain(names.iter().map(String::as_str)),
            gates.iter().map(|((task, arm), shares)| {
                let cells = shares
                    .iter()
                    .map(|it| it.look())
                    .map(|(class, text)| format!("<td class={class}>{text}"));
                format!("{}{}{}", cell(task), cell(&self.name(*arm)), String::from_iter(cells))
            }),
        );
        let trials = table(
            ["Task", "Agent", "Status", "Reason", "Reward", "Integrity", "Cost", "Refused"],
            self.entries.iter().map(|entry| self.trial_row(entry)),
        );
        let (count, chart, left_out) =
            (self.entries.len(), self.draw(false), self.left_out().unwrap_or_default());
        format!(
            "{HEAD}<p>Trials: {count}. Errors are counted apart, and are in no rate. Seals are not checked here. {left_out}</p>\n\
             <h2>Agents</h2>\n{agents}{notes}<figure>{chart}</figure>\n<h2>Gates by task</h2>\n{gates}\
             <h2>Trials</h2>\n{trials}</html>\n"
        )
    }

    fn agent_row(&self, arm: usize) -> String {
        let agent = &self.summary.agents[arm];
        let counts =
            [agent.tasks, agent.graded, agent.errors.values().sum()].map(|count| format!("<td>{count}"));
        let rate = pass_rate(agent).map_or("<td>–<td>–".into(), |(rate, [low, high])| {
            format!("<td>{}<td>{} to {}", percent(rate), percent(low), percent(high))
        });
        format!("{}{}{rate}{}", cell(&self.name(arm)), counts.concat(), dollars(self.mean_cost(arm)))
    }

    fn trial_row(&self, entry: &Entry) -> String {
        let (work, grading) = (&entry.work.result, &entry.grading.result);
        let [status, reason, _] = grading.outcome.words();
        let class = grading.reward.map_or("mixed", |_| if status == "passed" { "good" } else { "bad" });
        let mark = if grading.untrusted.is_some() { " (untrusted)" } else { "" };
        [
            cell(&work.task_name),
            cell(&self.name(entry.arm)),
            format!("<td class={class}>{status}"),
            cell(&reason),
            cell(&grading.reward.map_or("–".into(), |reward| format!("{reward:.3}{mark}"))),
            cell(work.integrity.as_ref().map_or("–", |it| it.finding.as_str())),
            dollars(entry.cost()),
            refusals(entry),
        ]
        .concat()
    }
}

fn refusals(entry: &Entry) -> String {
    let path =
        Some(entry.work.folder.audit()).filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_file()));
    let Some(Ok(log)) = path.map(read_audit) else { return "<td class=mixed>no log".into() };
    let (mut shown, mut total) = (BTreeMap::<String, u64>::new(), 0u64);
    for record in log {
        let Ok(record) = record else { return "<td class=mixed>damaged log".into() };
        if !is_refusal(record.kind, record.decision) {
            continue;
        }
        let (line, count) =
            (format!("{}: {}", outcome(&record), cut(&what(&record), 160)), record.count.unwrap_or(1));
        total = total.saturating_add(count);
        if shown.len() < MAX_REFUSALS || shown.contains_key(&line) {
            shown.entry(line).and_modify(|sum| *sum = sum.saturating_add(count)).or_insert(count);
        }
    }
    let items =
        String::from_iter(shown.iter().map(|(line, count)| format!("<li>{count} × {}", markup_text(line))));
    match total {
        0 => "<td class=none>0".into(),
        _ => format!("<td><details><summary>{total}</summary><ul>{items}</ul></details>"),
    }
}

fn table<'a>(headings: impl IntoIterator<Item = &'a str>, rows: impl Iterator<Item = String>) -> String {
    let headings =
        String::from_iter(headings.into_iter().map(|it| format!("<th>{}", markup_text(&cut(it, 40)))));
    let rows = String::from_iter(rows.map(|row| format!("<tr>{row}\n")));
    format!("<div><table>\n<thead><tr>{headings}</thead>\n{rows}</table></div>\n")
}

fn cell(hostile: &str) -> String {
    format!("<td>{}", markup_text(hostile))
}

fn dollars(cost: Option<f64>) -> String {
    cost.map_or(NOT_REPORTED.into(), |cost| format!("<td>${cost:.4}"))
}
