//! A frozen matrix of trials, within a budget. See `docs/campaigns.md`.
//!
//! A `manifest` and its `pins` make a `matrix` of cells. A cell's folder is all that is known of it, and its
//! `history` says what it needs next. The `coordinator` admits that within the caps, and an executor does it.

#![forbid(unsafe_code)]

mod coordinator;
mod files;
mod history;
mod manifest;
mod matrix;
mod pins;
mod plan;
mod qualify;
mod report;
mod run;

use std::path::{Path, PathBuf};

use examroom_grader::Fault;
use examroom_runner::Casting;
use examroom_suite::Suite;

pub use self::coordinator::Tally;
pub use self::history::State;
pub use self::manifest::{Manifest, Model, Stage};
use self::matrix::Matrix;
pub use self::matrix::Selection;
use self::pins::Pins;
pub use self::plan::{CellPlan, Plan};
pub use self::qualify::Qualified;
pub use self::report::{Pairing, Report, Score, Standing, Sum};
pub use self::run::{Again, Venue};

/// A manifest that matches its pins.
pub struct Campaign {
    manifest: Manifest,
    pins: Pins,
    matrix: Matrix,
    /// The folder of its records.
    out: PathBuf,
}

impl Campaign {
    /// Pins all that the manifest at `path` names, as it is now.
    pub fn freeze(path: &Path, suites: &[&dyn Suite], casting: Casting) -> Result<Self, Fault> {
        let manifest = Manifest::read(path)?;
        let pins = Pins::take(&manifest, suites, casting)?;
        let campaign = Self::of(manifest, pins)?;
        campaign.pins.write(&campaign.manifest).map(|()| campaign)
    }

    /// Refuses a manifest of which anything has changed since it was frozen.
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let manifest = Manifest::read(path)?;
        let pins = Pins::read(&manifest)?;
        pins.check(&manifest)?;
        Self::of(manifest, pins)
    }

    fn of(manifest: Manifest, pins: Pins) -> Result<Self, Fault> {
        Ok(Self { matrix: Matrix::of(&manifest, &pins)?, out: manifest.out(), manifest, pins })
    }

    /// Its manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The folder of its records.
    pub fn out(&self) -> &Path {
        &self.out
    }

    /// The folder under which each cell has one. No room sees a folder of this name.
    fn records(&self) -> PathBuf {
        self.out.join("trajectories")
    }
}
