//! The dashboard: embedded pages over a JSON API. See `docs/dashboard.md` and `docs/api.md`.
//!
//! It reads runs' folders, which may have come from anywhere, and starts `examroom` itself for anything else.

#![forbid(unsafe_code)]

mod cache;
mod downloads;
mod events;
mod files;
mod guard;
mod index;
mod launches;
mod listing;
mod order;
mod pages;
mod routes;
mod run;
mod settings;
mod steps;
mod terminal;
mod timeline;

use std::future::IntoFuture;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use examroom_grader::Fault;
use examroom_models::Prices;
use examroom_runner::PublicKey;
use examroom_sandbox::interrupt;

use self::cache::Cache;
use self::guard::Guard;
use self::index::Index;
use self::launches::Launches;

const TICK: Duration = Duration::from_millis(100);

/// What the operator chose. No call can change any of it.
pub struct Setup {
    /// The folder of runs, with no link in its path.
    pub dir: PathBuf,
    /// Tasks, and folders of them, that may be started.
    pub tasks: Vec<PathBuf>,
    /// Flags for every `eval` and `regrade`.
    pub room_flags: Vec<String>,
    /// A file of prices, and what it says.
    pub prices: Option<(String, Prices)>,
    /// The keys whose seals are trusted, beside the operator's own.
    pub keys: Vec<PublicKey>,
    /// The package store.
    pub store: PathBuf,
    /// Each suite's name and purpose.
    pub suites: Vec<(String, String)>,
    /// The agents that use a model.
    pub agents: Vec<String>,
}

/// A dashboard that has its port.
pub struct Dashboard {
    listener: TcpListener,
    app: Arc<App>,
}

struct App {
    setup: Setup,
    guard: Guard,
    index: Index,
    launches: Launches,
    logs: Cache<timeline::Log>,
    steps: Cache<steps::Parsed>,
    bases: Cache<Option<PathBuf>>,
}

impl Dashboard {
    /// Listens on loopback. With port 0, the system chooses one.
    pub fn bind(setup: Setup, port: u16) -> Result<Self, Fault> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .map_err(|error| {
                Fault::input(format_args!("cannot listen on port {port}: {error}; choose another --port"))
            })?;
        let (index, guard) = (Index::new(setup.dir.clone()), Guard::new()?);
        let (launches, logs, steps, bases) = Default::default();
        Ok(Self { listener, app: Arc::new(App { setup, guard, index, launches, logs, steps, bases }) })
    }

    /// The address of its first page. It holds the token, so it is a secret.
    pub fn url(&self) -> Result<String, Fault> {
        Ok(format!(
            "http://{}/#token={}",
            self.listener.local_addr().map_err(Fault::host)?,
            self.app.guard.token
        ))
    }

    /// Serves until examroom is told to stop, and then stops the trials that it started.
    pub fn serve(self) -> Result<(), Fault> {
        let Self { listener, app } = self;
        interrupt::watch().map_err(Fault::host)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(Fault::host)?;
        let listener =
            runtime.block_on(async { tokio::net::TcpListener::from_std(listener) }).map_err(Fault::host)?;
        runtime.spawn(axum::serve(listener, routes::router(&app)).into_future());
        let early = Arc::clone(&app);
        runtime.spawn_blocking(move || early.index.snapshot());
        while !interrupt::requested() {
            app.launches.tend();
            std::thread::sleep(TICK);
        }
        runtime.shutdown_background();
        app.launches.stop_all();
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
