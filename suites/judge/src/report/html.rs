//! The report as one page, which runs no script and loads nothing.

use examroom_suite::markup_text as text;

use super::{HEADINGS, Line, summary};
use crate::grading::account;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Fix judge</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; --bad: light-dark(#b3261e, #ff9a8f) }
body { max-width: 78rem; margin: 2rem auto; padding: 0 1rem }
table { width: 100%; border-collapse: collapse }
tbody { border-top: 1px solid #8886 }
th, td { padding: .35rem .6rem; text-align: right; font-variant-numeric: tabular-nums }
th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere }
td[colspan] { padding: 0 .6rem .6rem 1.6rem }
p { margin: .2rem 0 }
pre { white-space: pre-wrap }
summary { cursor: pointer }
small { opacity: .7 }
.bad { color: var(--bad) }
</style>
<h1>Fix judge</h1>
"#;

pub(super) fn page(lines: &[Line]) -> String {
    let spent =
        lines.iter().any(|line| line.usage.replies > 0).then(|| account(lines.iter().map(|line| line.usage)));
    let spent = spent.map(|spent| format!(" The judges took {spent}.")).unwrap_or_default();
    let headings = String::from_iter(HEADINGS.map(|heading| format!("<th>{heading}")));
    let rows = String::from_iter(lines.iter().map(rows));
    format!(
        "{HEAD}<p>{}.{spent}</p>\n<table>\n<thead><tr>{headings}</thead>\n{rows}</table>\n</html>\n",
        summary(lines)
    )
}

fn rows(line: &Line) -> String {
    let cell = |(cell, heading): (String, &str)| {
        let is_bad = [("Valid Code", "False"), ("Unnecessary Changes", "True")].contains(&(heading, &*cell));
        let spread =
            line.spread.get(&heading.to_lowercase()).map(|spread| format!(" <small>spread {spread}</small>"));
        let shown = cell
            .parse::<f64>()
            .ok()
            .filter(|_| heading == HEADINGS[7])
            .map_or(text(&cell), |it| format!("{it:.2}"));
        format!("<td{}>{shown}{}", if is_bad { " class=bad" } else { "" }, spread.unwrap_or_default())
    };
    let warning =
        |kind: &str, detail: &str| format!("<p><b class=bad>{}</b> {}</p>", text(kind), text(detail));
    let folded = |title: &str, long: &str| {
        format!("<details><summary>{title}</summary><pre>{}</pre></details>", text(long))
    };
    let mut below = String::from_iter(line.findings.iter().map(|it| warning(&it.kind, &it.detail)));
    match &line.card {
        Ok(card) => below += &folded("Notes", &card.detailed_notes),
        Err(mishap) => {
            below += &warning(&mishap.error.to_string(), &mishap.detail);
            below.extend(mishap.raw_reply.iter().map(|reply| folded("The reply", reply)));
        }
    }
    let cells = String::from_iter(line.cells().into_iter().zip(HEADINGS).map(cell));
    format!("<tbody><tr>{cells}\n<tr><td colspan={}>{below}</tbody>\n", HEADINGS.len())
}
