//! Admits cells within the caps and the budget.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use examroom_grader::{Fault, FaultKind};
use examroom_runner::{Performed, RunFolder};
use examroom_sandbox::interrupt;

use crate::Manifest;
use crate::history::{History, State, Step};
use crate::matrix::{Cell, Matrix, Micros, dollars, micros};

const TICK: Duration = Duration::from_millis(50);
/// After so many faults in a row, a model is asked nothing more.
const MAX_STREAK: usize = 5;
/// How often a cell's machine may be lost in one run.
const MAX_LOSSES: usize = 10;
/// No agent starts while so much work for each grader awaits a grade.
const BACKLOG: usize = 8;

/// What a run came to.
#[derive(Debug, Default)]
pub struct Tally {
    /// How many of its cells ended in each state.
    pub states: BTreeMap<State, usize>,
    /// What counts against the budget now.
    pub charged_usd: f64,
    /// Why some cells were not started.
    pub stops: Vec<Fault>,
}

pub(crate) struct Job {
    pub(crate) cell: Cell,
    pub(crate) state: State,
    pub(crate) step: Step,
    pub(crate) losses: usize,
}

/// What a job did to its cell.
pub(crate) struct Done {
    /// What the cell was charged before it.
    pub(crate) charged: Micros,
    pub(crate) history: History,
    /// With its run. A fault would meet any other job too.
    pub(crate) outcome: Result<(RunFolder, Performed), Fault>,
}

pub(crate) struct Coordinator<'a> {
    manifest: &'a Manifest,
    matrix: &'a Matrix,
    note: fn(&str),
    /// By model.
    queues: BTreeMap<&'a str, Queue>,
    grading: VecDeque<Job>,
    waiting: VecDeque<(Instant, Job)>,
    /// How much is going on under each cap.
    busy: HashMap<Slot, usize>,
    running: usize,
    /// With the worst case of each attempt that is going on.
    charged: Micros,
    is_draining: bool,
    is_halted: bool,
    tally: Tally,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    streak: usize,
}

/// A kind of cap, and whose it is.
type Slot = (&'static str, String);

impl<'a> Coordinator<'a> {
    pub(crate) fn new(manifest: &'a Manifest, matrix: &'a Matrix, charged: Micros, note: fn(&str)) -> Self {
        let (queues, grading, waiting, busy, tally) = Default::default();
        let (running, is_draining, is_halted) = (0, false, false);
        Self {
            manifest,
            matrix,
            note,
            queues,
            grading,
            waiting,
            busy,
            running,
            charged,
            is_draining,
            is_halted,
            tally,
        }
    }

    pub(crate) fn add(&mut self, cell: Cell, state: State, step: Option<Step>) {
        match step {
            Some(step) => self.enqueue(Job { cell, state, step, losses: 0 }),
            None => self.count(state),
        }
    }

    /// Returns once nothing is going on and nothing more may start. `pressed` is set by Ctrl-C.
    pub(crate) fn run(
        mut self,
        pressed: &AtomicBool,
        perform: &(dyn Fn(&Job) -> Result<Done, Fault> + Sync),
    ) -> Tally {
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            loop {
                self.heed(pressed);
                while let Some(job) = self.admit() {
                    let sender = sender.clone();
                    scope.spawn(move || sender.send((perform(&job), job)).is_ok());
                }
                if self.running == 0 && (self.waiting.is_empty() || self.is_draining) {
                    break;
                }
                if let Ok((done, job)) = receiver.recv_timeout(TICK) {
                    self.settle(job, done);
                }
            }
        });
        self.close()
    }

    fn heed(&mut self, pressed: &AtomicBool) {
        if pressed.swap(false, Ordering::SeqCst) {
            interrupt::flag().fetch_or(self.is_draining, Ordering::SeqCst);
            if !self.is_draining {
                (self.note)("finishing the cells that have begun; press Ctrl-C again to stop them");
            }
            self.stop(Fault::new(FaultKind::Interrupted, "interrupted"));
        }
        if interrupt::requested() {
            self.is_halted = true;
            self.stop(Fault::new(FaultKind::Interrupted, "interrupted"));
        }
        while let Some((_, job)) = self.waiting.pop_front_if(|(due, _)| *due <= Instant::now()) {
            self.enqueue(job);
        }
    }

    /// No agent starts from here on, and saved work is still graded.
    fn stop(&mut self, why: Fault) {
        if !std::mem::replace(&mut self.is_draining, true) {
            self.tally.stops.insert(0, why);
        }
    }

    fn enqueue(&mut self, job: Job) {
        let queue = &mut self.queues.entry(&self.matrix.arms[job.cell.arm].model.name).or_default().jobs;
        match job.step {
            Step::Generate => queue.push_back(job),
            Step::Adopt(_) => queue.push_front(job),
            Step::Grade(_) | Step::Regrade(..) => self.grading.push_back(job),
        }
    }

    /// Each cap that a job counts under.
    fn slots(&self, job: &Job) -> Vec<(Slot, Option<NonZeroUsize>)> {
        let (caps, model) = (&self.manifest.concurrency, &self.matrix.arms[job.cell.arm].model);
        let [provider, account] = model.payees();
        match job.step {
            Step::Grade(_) | Step::Regrade(..) => vec![(("grader", String::new()), Some(caps.grader))],
            Step::Generate | Step::Adopt(_) => vec![
                (("agents", String::new()), Some(caps.agents)),
                (("model", model.name.clone()), caps.model),
                (("provider", provider), caps.provider),
                (("account", account), model.subscription.then_some(NonZeroUsize::MIN).or(caps.account)),
            ],
        }
    }

    fn has_room(&self, job: &Job) -> bool {
        let is_free = |(slot, cap): &(Slot, Option<NonZeroUsize>)| {
            cap.is_none_or(|cap| self.busy.get(slot).is_none_or(|busy| *busy < cap.get()))
        };
        self.slots(job).iter().all(is_free)
    }

    fn reserve(&self, job: &Job) -> Micros {
        self.matrix.arms[job.cell.arm].worst.filter(|_| job.step == Step::Generate).unwrap_or(0)
    }

    fn is_affordable(&self, job: &Job) -> bool {
        let reserve = self.reserve(job);
        reserve == 0
            || self.manifest.budget.campaign_usd.is_none_or(|most| self.charged + reserve <= micros(most))
    }

    fn admit(&mut self) -> Option<Job> {
        if self.is_halted {
            return None;
        }
        let job = if self.grading.front().is_some_and(|job| self.has_room(job)) {
            self.grading.pop_front()?
        } else {
            let is_clear = self.grading.len() < BACKLOG * self.manifest.concurrency.grader.get();
            let may_start = |queue: &Queue, job: &Job| {
                let is_wanted = !self.is_draining && is_clear && queue.streak < MAX_STREAK;
                // An attempt that a cluster has is going on anyway.
                job.step != Step::Generate || (is_wanted && self.has_room(job) && self.is_affordable(job))
            };
            let heads = self.queues.iter().filter_map(|(name, queue)| {
                let job = queue.jobs.front().filter(|job| may_start(queue, job))?;
                Some(((job.step == Step::Generate, job.cell.task, job.cell.sample), *name))
            });
            let (_, name) = heads.min()?;
            self.queues.get_mut(name)?.jobs.pop_front()?
        };
        self.slots(&job).into_iter().for_each(|(slot, _)| *self.busy.entry(slot).or_default() += 1);
        self.charged += self.reserve(&job);
        self.running += 1;
        Some(job)
    }

    fn settle(&mut self, job: Job, done: Result<Done, Fault>) {
        self.slots(&job).into_iter().for_each(|(slot, _)| *self.busy.entry(slot).or_default() -= 1);
        self.running -= 1;
        let Done { charged, history, outcome } = match done {
            Ok(done) => done,
            Err(fault) => {
                self.count(job.state);
                return self.stop(fault);
            }
        };
        let (arm, id) = (&self.matrix.arms[job.cell.arm], self.matrix.id(job.cell));
        self.charged =
            (self.charged + history.cost().charge(arm.worst)).saturating_sub(charged + self.reserve(&job));
        let (mut state, step) = history.next(self.manifest.retries);
        let (folder, lost) = match outcome {
            Ok((folder, Performed::Done)) => (folder, None),
            Ok((folder, Performed::Lost(why))) => (folder, Some(why)),
            Err(fault) => {
                // Graders go on unless they meet it too.
                self.is_halted |= job.step != Step::Generate;
                self.count(state);
                return self.stop(fault);
            }
        };
        let result =
            history.runs().find(|run| run.folder.path() == folder.path()).and_then(|run| run.result());
        let trouble = lost.as_deref().or_else(|| result?.trouble());
        // A regrade or a rerun has failed, and the earlier verdict stands.
        if trouble.is_some() && [State::Passed, State::Failed].contains(&state) {
            state = State::Error;
        }
        if lost.is_none() && matches!(job.step, Step::Generate | Step::Adopt(_)) {
            self.follow_streak(job.cell, trouble.filter(|_| result.is_some_and(|it| it.may_pass())));
        }
        let losses = job.losses + usize::from(lost.is_some());
        match (step.filter(|_| losses <= MAX_LOSSES), trouble) {
            (None, _) => {
                (self.note)(&format!(
                    "{id}: {state}{}",
                    trouble.map(|why| format!(": {why}")).unwrap_or_default()
                ));
                self.count(state);
            }
            (Some(step), None) => self.enqueue(Job { cell: job.cell, state, step, losses }),
            (Some(step), Some(why)) => {
                (self.note)(&format!("{id}: it will be tried again, after: {why}"));
                let due = Instant::now() + Duration::from_secs(self.manifest.retry_seconds.into());
                self.waiting.push_back((due, Job { cell: job.cell, state, step, losses }));
            }
        }
    }

    fn follow_streak(&mut self, cell: Cell, fault: Option<&str>) {
        let name = &self.matrix.arms[cell.arm].model.name;
        let queue = self.queues.entry(name).or_default();
        if queue.streak < MAX_STREAK {
            queue.streak = fault.map_or(0, |_| queue.streak + 1);
            if let Some(why) = fault.filter(|_| queue.streak == MAX_STREAK) {
                let message =
                    format_args!("{name} met {MAX_STREAK} faults in a row, and was stopped. The last: {why}");
                self.tally.stops.push(Fault::new(FaultKind::Provider, message));
            }
        }
    }

    fn count(&mut self, state: State) {
        *self.tally.states.entry(state).or_default() += 1;
    }

    fn close(mut self) -> Tally {
        let unaffordable =
            self.queues.values().flat_map(|queue| &queue.jobs).filter(|job| !self.is_affordable(job));
        if let (count @ 1.., Some(most)) = (unaffordable.count(), self.manifest.budget.campaign_usd) {
            self.tally.stops.push(Fault::host(format_args!(
                "{count} cells do not fit the budget: ${:.2} of ${most:.2} is charged. To go on, raise `campaign_usd` \
                 and run `examroom campaign freeze`",
                dollars(self.charged)
            )));
        }
        let left = self.queues.into_values().flat_map(|queue| queue.jobs).chain(self.grading);
        for job in left.chain(self.waiting.into_iter().map(|(_, job)| job)) {
            *self.tally.states.entry(job.state).or_default() += 1;
        }
        Tally { charged_usd: dollars(self.charged), ..self.tally }
    }
}
