//! Where a task's image comes from.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use examroom_builds::{Error as BuildError, Recipe};
use examroom_grader::{Fault, ImageWish, Lookup, Task};
use examroom_images::Image;
use examroom_policies::printable;

use super::compose::Compose;
use super::{Machine, fault};
use crate::Harness;

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Named(String),
    /// An image with a folder's files in its working directory.
    Filled {
        name: String,
        context: PathBuf,
        workdir: Option<PathBuf>,
    },
    Built {
        recipe: Recipe,
        time: Duration,
    },
    Composed(Box<Compose>),
}

impl Source {
    /// The image that `task` describes, as Harbor reads it. What cannot be made is refused at once.
    pub(crate) fn of(task: &Task, harness: &Harness) -> Result<Option<Self>, String> {
        task.image.as_ref().map(|wish| Self::of_wish(wish, true)?.checked(harness)).transpose()
    }

    /// The image of its verifier, if that has one of its own.
    pub(crate) fn of_verifier(task: &Task, harness: &Harness) -> Result<Option<Self>, String> {
        let wish = task.separate.as_ref().and_then(|separate| separate.image.as_ref());
        wish.map(|wish| Self::of_wish(wish, false)?.checked(harness)).transpose()
    }

    /// `is_filled` says whether a named image gets the context's files.
    fn of_wish(wish: &ImageWish, is_filled: bool) -> Result<Self, String> {
        let context = wish.context.clone();
        let has_files = is_filled && fs::read_dir(&context).is_ok_and(|mut entries| entries.next().is_some());
        let main = match wish.name.clone() {
            Some(name) if wish.has_dockerfile || wish.has_compose || !has_files => Self::Named(name),
            Some(name) if name.contains(|c: char| !c.is_ascii_graphic() || "$\\".contains(c)) => {
                return Err(format!("`{}` is not the name of an image", printable(&name)));
            }
            Some(name) => Self::Filled { name, context, workdir: wish.workdir.clone() },
            None => {
                Self::Built { recipe: recipe(context.join("Dockerfile"), context), time: wish.build_time }
            }
        };
        if !wish.has_compose {
            return Ok(main);
        }
        let main = Some(main).filter(|_| wish.name.is_some() || wish.has_dockerfile);
        Ok(Self::Composed(Box::new(Compose::read(&wish.context, main, wish.build_time)?)))
    }

    fn checked(self, harness: &Harness) -> Result<Self, String> {
        self.check(harness).map(|()| self)
    }

    pub(super) fn check(&self, harness: &Harness) -> Result<(), String> {
        match self {
            Self::Built { recipe, .. } => match examroom_builds::check(recipe) {
                Err(BuildError::Unsupported { .. }) if harness.engine.is_some() => Ok(()),
                checked => checked.map_err(|error| error.to_string()),
            },
            Self::Composed(compose) => compose.check(harness),
            _ => Ok(()),
        }
    }

    pub(crate) fn has_sidecar(&self, name: &str) -> bool {
        matches!(self, Self::Composed(compose) if compose.has_sidecar(name))
    }

    /// Fills in the variables that its compose file asks for.
    pub(crate) fn fill(&mut self, lookup: &mut Lookup) -> Result<(), String> {
        if let Self::Composed(compose) = self { compose.fill(lookup) } else { Ok(()) }
    }

    /// Its image made ready for rooms, with any sidecars.
    pub(crate) fn open(&self, harness: &Harness) -> Result<Arc<Machine>, Fault> {
        match self {
            Self::Composed(compose) => compose.open(harness),
            _ => Machine::open(harness, self.get(harness)?),
        }
    }

    /// Finds, pulls or builds it.
    pub(super) fn get(&self, harness: &Harness) -> Result<Image, Fault> {
        match self {
            Self::Named(name) => harness.images()?.get(name, &harness.note).map_err(fault),
            Self::Built { recipe, time } => harness.build_image(recipe.clone(), Some(*time)),
            Self::Filled { name, context, workdir } => {
                let to = workdir.as_deref().unwrap_or(".".as_ref()).to_string_lossy();
                with_copies(harness, name, context, &[(".".into(), to.into())], &[])
            }
            Self::Composed(compose) => compose.main_image(harness),
        }
    }
}

/// The image `name`, with `folders` made and paths of `context` copied into it. The last of `folders` becomes its
/// working directory.
pub(super) fn with_copies(
    harness: &Harness,
    name: &str,
    context: &Path,
    copies: &[(PathBuf, String)],
    folders: &[String],
) -> Result<Image, Fault> {
    let literal = |path: &str| {
        ['\\', '$', '"', '\''].iter().fold(path.to_owned(), |path, c| path.replace(*c, &format!("\\{c}")))
    };
    let made = folders.iter().map(|folder| format!("WORKDIR {}/\n", literal(folder)));
    let copied = copies.iter().map(|(from, to)| {
        format!("COPY {}\n", serde_json::json!([literal(&from.to_string_lossy()), literal(to)]))
    });
    let scratch = harness.scratch()?;
    let (file, text) = (
        scratch.path().join("Dockerfile"),
        format!("FROM {name}\n{}", String::from_iter(made.chain(copied))),
    );
    // The context's `.dockerignore` is for the task's own builds.
    for (file, text) in [(&file, &*text), (&file.with_extension("dockerignore"), "")] {
        fs::write(file, text).map_err(Fault::file("write", file))?;
    }
    harness.build_image(recipe(file, context.into()), None)
}

fn recipe(dockerfile: PathBuf, context: PathBuf) -> Recipe {
    Recipe { dockerfile, context, ..Recipe::default() }
}
