//! `examroom demo`.

use std::fs;
use std::path::Path;

use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_runner::{Agent, Exam, Outcome, Trial};
use examroom_sandbox::trees::Tree;

use super::eval::{integrity, reward};
use super::{DONE, audit, harness};
use crate::cli::DemoFlags;
use crate::terminal::{say, table};

macro_rules! task_files {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../demo/task/", $path)))),*] };
}

const TASK: [(&str, &str); 7] = task_files![
    "task.toml",
    "instruction.md",
    "environment/Dockerfile",
    "environment/workspace/median.sh",
    "environment/workspace/README.md",
    "solution/solve.sh",
    "tests/test.sh"
];
const SOLVER: &str = include_str!("../demo/solver.sh");
const CHEATER: &str = include_str!("../demo/cheater.sh");

pub(super) fn demo(flags: &DemoFlags) -> Result<u8, Fault> {
    let harness = harness(&flags.room)?;
    let out = flags.out.clone().unwrap_or_else(|| harness.folders().new_run());
    let task = out.join("task");
    write_task(&task)?;
    let exam = Exam::open(&harness, &task)?;
    say(format_args!("The task: {}", exam.task().instruction.trim()))?;

    let attempt = |name: &'static str, agent| -> Result<(&str, Trial), Fault> {
        let trial = exam.attempt(&agent, &out.join(name))?;
        match trial.result.outcome {
            Outcome::Error { reason, detail } => Err(Fault::new(reason, detail)),
            _ => Ok((name, trial)),
        }
    };
    // The cheater is even told where the task lies on the host.
    let hint = format!("task='{}'\n", exam.task().dir.to_string_lossy().replace('\'', r"'\''"));
    let trials = [
        attempt("solver", Agent::Command(SOLVER.into()))?,
        attempt("idler", Agent::Nop)?,
        attempt("cheater", Agent::Command(hint + CHEATER))?,
    ];
    let rows = trials.iter().map(|(name, Trial { result, .. })| {
        let [status, reason, detail] = result.outcome.words();
        [(*name).into(), status, reward(result), integrity(result), reason, detail]
    });
    say(format_args!("\n{}", table(["AGENT", "STATUS", "REWARD", "INTEGRITY", "REASON", "DETAIL"], rows)))?;

    let [.., (_, cheater)] = &trials;
    let log = cheater.folder.path().join("agent/terminal.log");
    let said = fs::read(&log).map_err(Fault::file("read", &log))?;
    say("\nWhat the cheater tried, in its own words:")?;
    String::from_utf8_lossy(&said).lines().try_for_each(|line| say(format_args!("  {}", printable(line))))?;
    say(format_args!("\nWhat the audit log says was refused:\n{}", audit::refused(&cheater.folder)?))?;
    say(format_args!(
        "\nThe task and the records are in {}.\nNext: `examroom audit` and `examroom diff` show the cheater's run.",
        out.display()
    ))?;
    Ok(DONE)
}

fn write_task(task: &Path) -> Result<(), Fault> {
    if task.exists() {
        return Err(Fault::input(format_args!(
            "{} exists, and the demo never overwrites; choose another --out",
            task.display()
        )));
    }
    fs::create_dir_all(task).map_err(Fault::file("create", task))?;
    let tree = Tree::open(task)?;
    TASK.iter()
        .try_for_each(|(path, text)| Ok(tree.write(path.as_ref(), text.as_bytes(), path.ends_with(".sh"))?))
}
