//! Where a task's image comes from.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use examroom_builds::Recipe;
use examroom_grader::{Fault, ImageWish, Task};
use examroom_images::Image;
use examroom_policies::printable;

use super::fault;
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
        context: PathBuf,
        time: Duration,
    },
}

impl Source {
    /// The image that `task` describes, as Harbor reads it. What cannot be made is refused at once.
    pub(crate) fn of(task: &Task) -> Result<Option<Self>, String> {
        task.image.as_ref().map(|wish| Self::of_wish(wish, true)).transpose()
    }

    /// The image of its verifier, if that has one of its own.
    pub(crate) fn of_verifier(task: &Task) -> Result<Option<Self>, String> {
        let wish = task.separate.as_ref().and_then(|separate| separate.image.as_ref());
        wish.map(|wish| Self::of_wish(wish, false)).transpose()
    }

    /// `is_filled` says whether a named image gets the context's files.
    fn of_wish(wish: &ImageWish, is_filled: bool) -> Result<Self, String> {
        if let Some(key) = wish.unsupported {
            return Err(format!("this version cannot make an image for a task with {key}"));
        }
        let context = wish.context.clone();
        let has_files = is_filled && fs::read_dir(&context).is_ok_and(|mut entries| entries.next().is_some());
        Ok(match wish.name.clone() {
            Some(name) if wish.has_dockerfile || !has_files => Self::Named(name),
            Some(name) if name.contains(|c: char| !c.is_ascii_graphic() || "$\\".contains(c)) => {
                return Err(format!("`{}` is not the name of an image", printable(&name)));
            }
            Some(name) => Self::Filled { name, context, workdir: wish.workdir.clone() },
            None => {
                examroom_builds::check(&recipe(context.join("Dockerfile"), context.clone()))
                    .map_err(|error| error.to_string())?;
                Self::Built { context, time: wish.build_time }
            }
        })
    }

    /// Finds, pulls or builds it.
    pub(crate) fn get(&self, harness: &Harness) -> Result<Image, Fault> {
        match self {
            Self::Named(name) => harness.images()?.get(name, &harness.note).map_err(fault),
            Self::Built { context, time } => {
                harness.build_image(recipe(context.join("Dockerfile"), context.clone()), Some(*time))
            }
            Self::Filled { name, context, workdir } => {
                let scratch = harness.scratch()?;
                let (file, to) = (scratch.path().join("Dockerfile"), workdir.clone().unwrap_or(".".into()));
                let text = format!("FROM {name}\nCOPY {}\n", serde_json::json!([".", to]));
                fs::write(&file, text).map_err(Fault::file("write", &file))?;
                harness.build_image(recipe(file, context.clone()), None)
            }
        }
    }
}

fn recipe(dockerfile: PathBuf, context: PathBuf) -> Recipe {
    Recipe { dockerfile, context, ..Recipe::default() }
}
