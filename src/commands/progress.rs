//! Live progress of an evaluation: a line for each event, and on a terminal a bar that names the trials under way.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use examroom_policies::printable;
use examroom_runner::Progress;
use indicatif::{ProgressBar, ProgressStyle};

use crate::terminal::{count, note};

pub(super) struct Display {
    bar: ProgressBar,
    under_way: Mutex<BTreeMap<usize, String>>,
}

impl Display {
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self { bar, under_way: Mutex::default() }
    }

    pub(super) fn show(&self, event: Progress) {
        let mut under_way = self.under_way.lock().unwrap_or_else(PoisonError::into_inner);
        let total = self.bar.length().unwrap_or_default();
        match event {
            Progress::Planned { to_run, kept } => {
                let kept = if kept > 0 { format!(", {kept} already done") } else { String::new() };
                note(&format!("{} to run{kept}", count(to_run as u64, "trial")));
                self.bar.set_length(to_run as u64);
                if !self.bar.is_hidden() {
                    self.bar.enable_steady_tick(Duration::from_millis(200));
                }
            }
            Progress::Phase(number, task, phase) => {
                under_way.insert(number, format!("{} ({phase})", printable(task)));
                if !io::stderr().is_terminal() {
                    note(&format!("[{}/{total}] {task}: {phase}", number + 1));
                }
            }
            Progress::Finished(number, trial) => {
                under_way.remove(&number);
                self.bar.inc(1);
                let outcome = match trial {
                    Ok(trial) => format!("{}: {}", trial.result.task_name, trial.result.outcome),
                    Err(fault) => fault.message.clone(),
                };
                self.bar.suspend(|| note(&format!("[{}/{total}] {outcome}", number + 1)));
            }
        }
        self.bar.set_message(under_way.values().cloned().collect::<Vec<_>>().join(", "));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
