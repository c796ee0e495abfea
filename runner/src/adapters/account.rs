//! A subscription's saved login, and the lock that gives it to one user at a time.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use examroom_adapters::{Login, Manifest, Subscription};
use examroom_grader::{Fault, FaultKind};
use examroom_proxy::{Credential, Presented};
use examroom_sandbox::interrupt;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::Harness;

const FORMAT_VERSION: u32 = 1;
const LOCK_POLL: Duration = Duration::from_millis(100);

/// Its folder is in the state folder, which no room sees.
#[derive(Clone, Debug)]
pub(super) struct Account {
    pub(super) subscription: Subscription,
    folder: PathBuf,
}

/// The sole use of an account, until this is dropped or the process dies.
#[derive(Debug)]
pub(crate) struct Seat {
    _lock: File,
}

impl Account {
    pub(super) fn of(harness: &Harness, manifest: &Manifest) -> Result<Self, Fault> {
        let subscription = manifest.subscription.clone().ok_or_else(|| {
            Fault::input(format_args!("{} has no subscription; use `--billing-mode api`", manifest.name))
        })?;
        Ok(Self { folder: harness.folders.logins().join(&subscription.name), subscription })
    }

    /// Waits until nothing else uses the account.
    pub(super) fn take(&self, note: fn(&str)) -> Result<Seat, Fault> {
        let path = self.folder.join("lock");
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        let lock = made.and_then(|()| File::create(&path)).map_err(Fault::file("create", &path))?;
        let mut news = Some(format!("waiting for another run to finish with the {} account", self.name()));
        while !interrupt::requested() {
            match lock.try_lock() {
                Ok(()) => return Ok(Seat { _lock: lock }),
                Err(TryLockError::WouldBlock) => news.take().iter().for_each(|news| note(news)),
                Err(TryLockError::Error(cause)) => return Err(Fault::file("lock", &path)(cause)),
            }
            thread::sleep(LOCK_POLL);
        }
        Err(Fault::new(FaultKind::Interrupted, "interrupted"))
    }

    /// The saved login, if there is one.
    pub(super) fn login(&self) -> Result<Option<Login>, Fault> {
        let path = self.path();
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(Fault::file("read", &path))?,
        };
        let stored =
            serde_json::from_slice::<Value>(&bytes).ok().filter(|it| it["version"] == FORMAT_VERSION);
        if stored.as_ref().is_some_and(|stored| stored["for"] != self.destinations()) {
            return Err(Fault::input(format_args!(
                "the {} login was made for another `url` or other `hosts` than this manifest's; if you trust it, {}",
                self.name(),
                self.advice()
            )));
        }
        let login = stored.and_then(|mut stored| self.subscription.read(stored["saved"].take()).ok());
        login.map(Some).ok_or_else(|| {
            Fault::input(format_args!(
                "{} is no login that this examroom reads; {}",
                path.display(),
                self.advice()
            ))
        })
    }

    pub(super) fn required(&self) -> Result<Login, Fault> {
        self.login()?.ok_or_else(|| {
            Fault::input(format_args!("you are not logged in to {}; {}", self.name(), self.advice()))
        })
    }

    pub(super) fn save(&self, login: &Login, _: &Seat) -> Result<(), Fault> {
        let path = self.path();
        let stored = json!({"version": FORMAT_VERSION, "for": self.destinations(), "saved": login.saved});
        let write = || {
            let mut draft = NamedTempFile::new_in(&self.folder)?;
            draft.write_all(stored.to_string().as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(&path).map(drop).map_err(io::Error::from)
        };
        write().map_err(Fault::file("write", &path))
    }

    /// Returns whether there was a login.
    pub(super) fn forget(&self, _: &Seat) -> Result<bool, Fault> {
        match fs::remove_file(self.path()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            other => other.map(|()| true).map_err(Fault::file("remove", &self.path())),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.subscription.name
    }

    pub(super) fn advice(&self) -> String {
        format!("run `examroom login --provider {}`", self.name())
    }

    /// Any manifest can name a subscription, so a login remembers where its tokens may go.
    fn destinations(&self) -> Value {
        json!({"url": self.subscription.url, "hosts": self.subscription.hosts})
    }

    fn path(&self) -> PathBuf {
        self.folder.join("login.json")
    }
}

impl Credential for Account {
    fn read(&self) -> Result<Presented, String> {
        let login = self.required().map_err(|fault| fault.message)?;
        Ok(Presented { secret: login.token, headers: login.headers })
    }
}
