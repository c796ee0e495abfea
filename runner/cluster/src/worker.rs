//! The harness's container: its first process, and the commands by which a coordinator reaches that.

use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, slice, thread};

use examroom_grader::{Fault, FaultKind};
use examroom_runner::{Casting, Executor, Folders, Half, Local, Order, RunFolder, SecretSearch};
use examroom_sandbox::{interrupt, pod};
use examroom_suite::given;
use serde::{Deserialize, Serialize};

use crate::parcel::{self, ERRAND, EXAMROOM, Errand, RECORD};

/// Names the folder of a pod's wardens, who then make all rooms.
pub const WARDENS_VARIABLE: &str = "EXAMROOM_WARDENS";
/// The volume that the rooms' containers have too.
pub(crate) const SHARED: &str = "/examroom";
pub(crate) const INBOX: &str = "in";
pub(crate) const PRINTED: &str = "printed.json";
const OUTCOME: &str = "outcome.json";
const RELEASED: &str = "released";
/// An image's own toolchains, laid out as in the cache.
const TOOLCHAINS: &str = "/opt/examroom/toolchains/v1";
const TICK: Duration = Duration::from_millis(50);
/// How long a pod waits for its parcel, and for its record to be fetched.
const PATIENCE: [Duration; 2] = [Duration::from_hours(1), Duration::from_hours(7 * 24)];
/// How long a question about the status waits for news.
const LONG_POLL: Duration = Duration::from_secs(20);

/// How far a pod is.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Status {
    Waiting,
    Working,
    Done,
    Refused { kind: FaultKind, why: String, has_begun: bool },
}

/// What a self-test came to.
#[derive(Serialize, Deserialize)]
pub struct Printed {
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
    /// Its exit status.
    pub status: u8,
}

/// The folder of the wardens' sockets.
pub fn wardens() -> PathBuf {
    env::var_os(WARDENS_VARIABLE).map_or(Path::new(SHARED).join("wardens"), Into::into)
}

/// A folder that only the harness's container has.
pub(crate) fn own() -> PathBuf {
    "/tmp/examroom".into()
}

/// Waits for a parcel, does its errand, and keeps the record until it is released.
pub fn work(casting: Casting) -> Result<(), Fault> {
    interrupt::watch().map_err(Fault::host)?;
    let (own, _wardens) = (own(), pod::keep_wardens(&wardens())?);
    if !wait(PATIENCE[0], || own.join(INBOX).exists() || interrupt::requested()) || interrupt::requested() {
        return Err(Fault::host("no parcel came"));
    }
    let performed = prepare().and_then(|()| perform(casting));
    let status = match &performed {
        Err(fault) if fault.kind == FaultKind::Interrupted => return performed.map(drop),
        Err(fault) => {
            let has_begun = RunFolder::at(own.join(INBOX).join(RECORD)).audit().exists();
            Status::Refused { kind: fault.kind, why: fault.message.clone(), has_begun }
        }
        Ok(_) => Status::Done,
    };
    let draft = own.join(".draft");
    given::write_json(&draft, &status)?;
    fs::rename(&draft, own.join(OUTCOME)).map_err(Fault::file("write", &draft))?;
    // What was paid for outlasts the pod's deletion, for as long as the cluster lets it.
    let is_paid = performed.unwrap_or(false);
    wait(PATIENCE[1], || own.join(RELEASED).exists() || (interrupt::requested() && !is_paid));
    Ok(())
}

/// Prints how far it is.
pub fn status() -> Result<(), Fault> {
    let (has_parcel, outcome) = (own().join(INBOX).exists(), own().join(OUTCOME));
    let status = match has_parcel && wait(LONG_POLL, || outcome.exists()) {
        true => given::read_json(&outcome)?,
        false if has_parcel => Status::Working,
        false => Status::Waiting,
    };
    serde_json::to_writer(io::stdout(), &status).map_err(Fault::host)
}

/// Takes a parcel of so many bytes from standard input, whole or not at all. Only the first counts.
pub fn deliver(bytes: u64) -> Result<(), Fault> {
    let draft = fs::create_dir_all(own())
        .and_then(|()| tempfile::tempdir_in(own()))
        .map_err(Fault::file("create", &own()))?;
    let mut input = io::stdin().take(bytes);
    parcel::unpack(&mut input, draft.path(), true)?;
    io::copy(&mut input, &mut io::sink()).map_err(Fault::host)?;
    if input.limit() > 0 {
        return Err(Fault::host("the parcel was cut off"));
    }
    let inbox = own().join(INBOX);
    fs::rename(draft.path(), &inbox)
        .or_else(|error| if inbox.exists() { Ok(()) } else { Err(error) })
        .map_err(Fault::host)
}

/// Prints the record.
pub fn collect() -> Result<(), Fault> {
    parcel::pack_folder(&own().join(INBOX).join(RECORD), io::BufWriter::new(io::stdout()))
}

/// Lets the pod end.
pub fn release() -> Result<(), Fault> {
    fs::create_dir_all(own().join(RELEASED)).map_err(Fault::host)
}

fn wait(patience: Duration, is_over: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_over() && started.elapsed() < patience {
        thread::sleep(TICK);
    }
    is_over()
}

fn prepare() -> Result<(), Fault> {
    let toolchains = Folders::find()?.toolchains().join("v1");
    for folder in [&env::temp_dir(), &toolchains] {
        fs::create_dir_all(folder).map_err(Fault::file("create", folder))?;
    }
    let mut own =
        fs::read_dir(TOOLCHAINS).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    own.try_for_each(|entry| symlink(entry.path(), toolchains.join(entry.file_name())))
        .map_err(Fault::file("fill", &toolchains))
}

/// Returns whether the record is an agent's.
fn perform(casting: Casting) -> Result<bool, Fault> {
    let inbox = own().join(INBOX);
    let (version, ceiling, errand): (String, Option<Vec<String>>, serde_json::Value) =
        given::read_json(&inbox.join(ERRAND))?;
    if version != EXAMROOM {
        let why = format_args!(
            "--pod-image has examroom {EXAMROOM}, and the coordinator is {version}; use the same"
        );
        return Err(Fault::input(why));
    }
    if ceiling.is_some() && ceiling != parcel::ceiling()? {
        return Err(Fault::input(
            "--pod-image lacks the coordinator's system policy; copy /etc/examroom into it",
        ));
    }
    let record = RunFolder::at(inbox.join(RECORD));
    fs::create_dir_all(record.path()).map_err(Fault::file("create", record.path()))?;
    match serde_json::from_value::<Errand>(errand).map_err(Fault::host)?.relocated() {
        Errand::Trial(order) => trial(&order, &record, casting).map(|()| order.half == Half::Generate),
        Errand::Selftest(recipe) => {
            let ran = env::current_exe()
                .and_then(|program| Command::new(program).arg("selftest").args(recipe.words).output());
            let ran = ran.map_err(Fault::host)?;
            let [out, err] =
                [ran.stdout, ran.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            let status = ran.status.code().map_or(1, |code| code as u8);
            given::write_json(&record.path().join(PRINTED), &Printed { out, err, status }).map(|()| false)
        }
    }
}

fn trial(order: &Order, record: &RunFolder, casting: Casting) -> Result<(), Fault> {
    if order.half == Half::Grade {
        let logs = record.path().join("verifier");
        fs::create_dir_all(&logs).map_err(Fault::file("create", &logs))?;
    }
    let crew = casting(&order.recipe.words, order.half == Half::Generate)?;
    let order = Order { recipe: crew.recipe.clone(), ..order.clone() };
    Local::new(slice::from_ref(&crew), 1).perform(&order, record)?;
    // The coordinator may not know the keys.
    SecretSearch::new(crew.key_names()).mark(record)
}
