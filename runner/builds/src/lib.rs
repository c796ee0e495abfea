//! Builds an image from a Dockerfile, with each step cached.
//!
//! The Dockerfile and its context may be hostile. Commands run in the caller's [`Workshop`]; all else is done
//! here, with no link followed out of the context or of an image. `docs/builds.md` has the rules and limits.

#![forbid(unsafe_code)]

mod archive;
mod chmod;
mod context;
mod copy;
mod dockerfile;
mod draft;
mod error;
mod expand;
mod files;
mod ignore;
mod lines;
mod paths;
mod plan;
mod scope;
mod sources;
mod steps;
mod words;

use std::collections::BTreeMap;
use std::path::PathBuf;

use examroom_images::{Image, Images, Layer};
use examroom_trees::Tree;

pub use crate::error::{Error, Place};
use crate::plan::Plan;
use crate::steps::Builder;

/// What to build.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    /// If it is in the context, a link is followed only inside that.
    pub dockerfile: PathBuf,
    /// The folder that `COPY` reads. This path is the caller's: links in it are followed.
    pub context: PathBuf,
    /// Values for `ARG`s.
    pub args: BTreeMap<String, String>,
    /// The stage to build, if not the last.
    pub target: Option<String>,
    /// Part of each `RUN`'s cache key: whatever else decides what a command can do, such as the policy.
    pub salt: String,
    /// Does every step again, and has the cache keep the new results.
    pub no_cache: bool,
}

/// Where a build's commands run.
pub trait Workshop: Sync {
    /// Runs one command on `image`, and returns what it changed. The error has the end of its output.
    fn run(&self, image: &Image, step: &Run) -> Result<Layer, Error>;

    /// The image's files, merged and read-only. It has at least one layer.
    fn files(&self, image: &Image) -> Result<Tree, Error>;
}

/// One `RUN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// Never empty. The image's entry point does not apply.
    pub argv: Vec<String>,
    /// The image's variables and the `ARG`s in scope. It has `PATH`.
    pub env: Vec<(String, String)>,
    /// As `USER` gives it. `None` is root.
    pub user: Option<String>,
    /// Absolute.
    pub workdir: PathBuf,
    /// Here-documents that `argv` runs, by absolute path. They must be executable, and stay out of the layer.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
}

/// Builds the recipe, or finds it in the cache. `note` is called only if there is something to say or to wait for.
pub fn build(
    images: &Images,
    workshop: &dyn Workshop,
    recipe: &Recipe,
    note: &dyn Fn(&str),
) -> Result<Image, Error> {
    let (dockerfile, context) = context::open(recipe)?;
    // What can be refused without the base images is refused before they are pulled.
    Plan::new(&dockerfile, recipe, None)?;
    for name in recipe.args.keys().filter(|name| !dockerfile.declares(name)) {
        note(&format!("The build argument {name} is not used: the Dockerfile has no ARG of that name"));
    }
    let plan = Plan::new(&dockerfile, recipe, Some(&|name| Ok(images.get(name, note)?)))?;
    Builder { images, workshop, recipe, context, note }.build(&plan)
}

/// Parses the Dockerfile and refuses what is unsupported, with no other work.
pub fn check(recipe: &Recipe) -> Result<(), Error> {
    let (dockerfile, _) = context::open(recipe)?;
    Plan::new(&dockerfile, recipe, None).map(drop)
}
