//! The trials that the dashboard started. Each is a process of its own, so that it can be skipped alone.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use examroom_runner::Folders;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::files::read_at;
use crate::order::Order;
use crate::routes::{Answer, Nothing, Refusal};
use crate::{App, Setup, lock};

const MESSAGE_BYTES: u64 = 2000;

#[derive(Default)]
pub(crate) struct Launches(Mutex<Vec<Launch>>);

struct Launch {
    id: String,
    title: String,
    order: Option<Order>,
    concurrency: usize,
    jobs: Vec<Job>,
}

struct Job {
    id: String,
    task: String,
    words: Vec<OsString>,
    /// The folder that has its run, and no other.
    out: PathBuf,
    state: State,
}

enum State {
    Queued,
    /// With what it prints, and whether it was told to stop.
    Running(Child, File, bool),
    Done,
    Skipped,
    Failed(String),
}

pub(crate) fn list(app: &App, _: Nothing) -> Answer {
    let (all, mut launches) = (app.index.snapshot(), app.launches.describe());
    let job = |path: &str| path.split('/').skip(1).take(2).collect::<Vec<_>>().join(".");
    let runs = HashMap::<_, _>::from_iter(all.entries.iter().map(|entry| (job(&entry.row.path), &entry.row)));
    for launch in launches.as_array_mut().into_iter().flatten() {
        for job in launch["jobs"].as_array_mut().into_iter().flatten() {
            job["run"] = json!(job["id"].as_str().and_then(|id| runs.get(id)));
        }
    }
    Ok(json!({ "launches": launches }))
}

pub(crate) fn stop(app: &App, id: &str) -> Answer {
    let mut launches = lock(&app.launches.0);
    let launch =
        launches.iter_mut().find(|launch| launch.id == id).ok_or_else(|| Refusal::missing("such launch"))?;
    launch.jobs.iter_mut().for_each(Job::skip);
    Ok(json!({ "id": id }))
}

pub(crate) fn skip(app: &App, id: &str) -> Answer {
    let mut launches = lock(&app.launches.0);
    let job = launches.iter_mut().flat_map(|launch| &mut launch.jobs).find(|job| job.id == id);
    job.map(Job::skip).map(|()| json!({ "id": id })).ok_or_else(|| Refusal::missing("such job"))
}

impl Launches {
    /// Queues a command of examroom's for each task, and returns the launch's id.
    pub(crate) fn add(
        &self,
        setup: &Setup,
        title: String,
        order: Option<Order>,
        concurrency: usize,
        commands: Vec<(String, Vec<OsString>)>,
    ) -> Answer<String> {
        // Registered first, so that no room sees the records of a trial that starts after it.
        let records = setup.dir.join("trajectories");
        std::fs::create_dir_all(&records)?;
        Folders::find()?.register(&records)?;
        let mut launches = lock(&self.0);
        let id = format!(
            "{}-{}-{}",
            jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"),
            std::process::id(),
            launches.len() + 1
        );
        let job = |((task, mut words), number): ((String, Vec<OsString>), usize)| {
            let out = records.join(&id).join(number.to_string());
            words.extend(
                setup.room_flags.iter().map(OsString::from).chain(["--out".into(), out.clone().into()]),
            );
            Job { id: format!("{id}.{number}"), task, words, out, state: State::Queued }
        };
        let jobs = commands.into_iter().zip(1..).map(job).collect();
        launches.push(Launch { id: id.clone(), title, order, concurrency, jobs });
        Ok(id)
    }

    pub(crate) fn order(&self, id: &str) -> Option<Order> {
        lock(&self.0).iter().find(|launch| launch.id == id)?.order.clone()
    }

    /// The id of the job that is writing this run.
    pub(crate) fn job_of(&self, run: &Path) -> Option<String> {
        let launches = lock(&self.0);
        let mut jobs = launches.iter().flat_map(|launch| &launch.jobs);
        jobs.find(|job| job.is_running() && run.starts_with(&job.out)).map(|job| job.id.clone())
    }

    /// The latest comes first.
    pub(crate) fn describe(&self) -> Value {
        let launch = |launch: &Launch| {
            let jobs = Vec::from_iter(launch.jobs.iter().map(Job::describe));
            json!({ "id": launch.id, "title": launch.title, "order": launch.order, "jobs": jobs })
        };
        lock(&self.0).iter().rev().map(launch).collect()
    }

    /// Notes the jobs that have ended, and starts those whose turn it is.
    pub(crate) fn tend(&self) {
        for Launch { jobs, concurrency, .. } in lock(&self.0).iter_mut() {
            jobs.iter_mut().for_each(Job::reap);
            let free = concurrency.saturating_sub(jobs.iter().filter(|job| job.is_running()).count());
            for job in jobs.iter_mut().filter(|job| matches!(job.state, State::Queued)).take(free) {
                job.state = job
                    .start()
                    .unwrap_or_else(|error| State::Failed(format!("cannot start examroom: {error}")));
            }
        }
    }

    pub(crate) fn stop_all(&self) {
        let mut launches = lock(&self.0);
        launches.iter_mut().flat_map(|launch| &mut launch.jobs).for_each(Job::skip);
        for job in launches.iter_mut().flat_map(|launch| &mut launch.jobs) {
            if let State::Running(child, ..) = &mut job.state {
                let _ = child.wait();
            }
        }
    }
}

impl Job {
    fn start(&self) -> io::Result<State> {
        let (log, mut command) = (tempfile::tempfile()?, Command::new(std::env::current_exe()?));
        command
            .args(&self.words)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log.try_clone()?)
            .process_group(0);
        Ok(State::Running(command.spawn()?, log, false))
    }

    fn is_running(&self) -> bool {
        matches!(self.state, State::Running(..))
    }

    /// A child that has not been reaped still owns its id.
    fn skip(&mut self) {
        match &mut self.state {
            State::Queued => self.state = State::Skipped,
            State::Running(child, _, is_stopping) => {
                *is_stopping = kill_process(Pid::from_child(child), Signal::TERM).is_ok()
            }
            _ => {}
        }
    }

    fn reap(&mut self) {
        let State::Running(child, log, is_stopping) = &mut self.state else { return };
        self.state = match child.try_wait() {
            Ok(None) => return,
            Ok(Some(status)) if status.success() => State::Done,
            _ if *is_stopping => State::Skipped,
            _ => {
                let end = log
                    .metadata()
                    .and_then(|it| read_at(log, it.len().saturating_sub(MESSAGE_BYTES), MESSAGE_BYTES));
                State::Failed(String::from_utf8_lossy(&end.unwrap_or_default()).trim().into())
            }
        };
    }

    fn describe(&self) -> Value {
        let (state, message) = match &self.state {
            State::Queued => ("queued", None),
            State::Running(.., false) => ("running", None),
            State::Running(.., true) => ("stopping", None),
            State::Done => ("done", None),
            State::Skipped => ("skipped", None),
            State::Failed(message) => ("error", Some(message)),
        };
        json!({ "id": self.id, "task": self.task, "state": state, "message": message })
    }
}
