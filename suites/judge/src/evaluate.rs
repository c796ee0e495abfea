//! `judge evaluate`.

use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::{Fault, Host};

use crate::card::{Row, mean};
use crate::facts::{CompilerFlags, Facts};
use crate::fix::Fix;
use crate::grading::{JudgeFlags, Sitting, account};
use crate::kai::analysis::Analysis;
use crate::kai::log;
use crate::text::{check_apart, shortfall};

/// Kai Evaluator's defaults.
const USUAL: [&str; 2] = ["JavaEE", "Quarkus"];

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The log of fixes, from `judge parse` or `judge run-kai`
    #[arg(value_name = "LOG")]
    log: PathBuf,
    /// The cards. A rerun asks only for what this file lacks
    #[arg(value_name = "CARDS")]
    output: PathBuf,
    /// The technology that the code is moved from [default: the analysis's, the log's, or JavaEE]
    #[arg(short, long, value_name = "NAME")]
    source: Option<String>,
    /// The one that it is moved to [default: the analysis's, the log's, or Quarkus]
    #[arg(short, long, value_name = "NAME")]
    target: Option<String>,
    /// The files' language [default: the log's for each]
    #[arg(short, long, value_name = "NAME")]
    language: Option<String>,
    /// The analysis whose labels give the source and the target
    #[arg(short, long, value_name = "FILE")]
    analysis: Option<PathBuf>,
    #[command(flatten)]
    compiler: CompilerFlags,
    #[command(flatten)]
    judge: JudgeFlags,
}

pub(crate) fn evaluate(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let Arguments { log, output, source, target, language, analysis, compiler, judge } = arguments;
    [log]
        .into_iter()
        .chain(analysis)
        .chain(&judge.config)
        .try_for_each(|input| check_apart(input, output))?;
    let analysis = analysis.as_deref().map(Analysis::read).transpose()?.unwrap_or_default();
    let (mut fixes, mut is_guessed) = (log::read(log)?, false);
    for fix in &mut fixes {
        let sides =
            [(&mut fix.source, source, &analysis.source), (&mut fix.target, target, &analysis.target)];
        for ((own, given, labelled), usual) in sides.into_iter().zip(USUAL) {
            let known = given.clone().or(labelled.clone()).or(own.take());
            is_guessed |= known.is_none();
            *own = known.or(Some(usual.into()));
        }
        fix.language = language.clone().or(fix.language.take());
    }
    let (council, method) = judge.convene(host)?;
    if is_guessed {
        let [source, target] = USUAL;
        host.note(&format!(
            "taking {source} to {target} where the log does not say; else pass --analysis, or -s and -t"
        ));
    }
    let mut facts = Vec::from_iter(fixes.iter().map(Facts::of));
    compiler.check(&fixes, &mut facts, host)?;
    let rows = Sitting::new(&*council, &method, &fixes, facts).grade_into(output, host)?;

    let averages = || rows.iter().filter_map(|row| Some(row.card.as_ref()?.average()));
    let average = mean(averages()).map(|mean| format!(", and average {mean:.2}")).unwrap_or_default();
    let spent = account(rows.iter().map(|row| row.usage));
    host.note(&format!("{} of {} fixes have a card{average}; {spent}", averages().count(), rows.len()));
    check_whole(&rows, output)
}

/// Fails if any row lacks its card or an opinion.
pub(crate) fn check_whole(rows: &[Row], output: &Path) -> Result<(), Fault> {
    let mut troubled = rows.iter().filter_map(|row| Some((&row.filename, row.trouble()?)));
    let Some((name, why)) = troubled.next() else { return Ok(()) };
    let (count, all, output) = (troubled.count() + 1, rows.len(), output.display());
    Err(shortfall(format_args!(
        "{count} of {all} fixes are not fully graded; see {output}. The first is {name:.200}: {why}"
    )))
}

/// Grades one fix, and keeps no file.
pub fn grade_one(fix: &Fix, judge: &JudgeFlags, host: &dyn Host) -> Result<Row, Fault> {
    let (council, method) = judge.convene(host)?;
    let sitting = Sitting::new(&*council, &method, std::slice::from_ref(fix), vec![Facts::of(fix)]);
    let row =
        sitting.grade(&mut |_| Ok(()), &|_| ())?.pop().ok_or_else(|| Fault::host("the fix got no row"))?;
    let Some(why) = &row.mishap else { return Ok(row) };
    let reply =
        why.raw_reply.as_ref().map(|reply| format!(". The reply was: {reply:.2000}")).unwrap_or_default();
    Err(shortfall(format_args!("{why}{reply}")))
}
