//! Run an untrusted command in a sealed room, and read what it tried and what it changed.
//!
//! ```no_run
//! use examroom::{Policy, Room};
//!
//! let policy = Policy::new().extend("python")?.allow("GET https://docs.example.test/**")?;
//! let run = Room::new(policy).run("my-project", ["python", "agent.py"])?;
//! for record in run.audit()? {
//!     println!("{:?}", record?.url());
//! }
//! # Ok::<(), examroom::Error>(())
//! ```
//!
//! Every call blocks; from async code, make it on a thread that may. Rooms can run on many threads at once.
//! A room's supervisor is this same executable started again, which this crate takes over before `main`, so
//! link it into a program and not into a shared library.

#![forbid(unsafe_code)]

mod library {
    pub(crate) mod error;
    pub(crate) mod judge;
    pub(crate) mod policy;
    pub(crate) mod record;
    pub(crate) mod room;
    pub(crate) mod run;
}

pub use library::error::Error;
pub use library::judge::{Card, Fix, Judge};
pub use library::policy::Policy;
pub use library::record::Record;
pub use library::room::Room;
pub use library::run::Run;
