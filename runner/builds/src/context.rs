//! A recipe's files: the Dockerfile, the context and its `.dockerignore`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::dockerfile::Dockerfile;
use crate::error::Refusal;
use crate::files::Files;
use crate::ignore::Ignore;
use crate::sources::Sources;
use crate::{Error, Recipe};

const MAX_DOCKERFILE_BYTES: u64 = 1 << 20;
const MAX_IGNORE_BYTES: u64 = 128 << 10;

pub(crate) fn open(recipe: &Recipe) -> Result<(Dockerfile, Sources), Error> {
    let files = Files::open(&recipe.context)?;
    let missing =
        |hint: &str| Refusal::Wrong(format!("there is no such file{hint}")).at(&recipe.dockerfile, None);
    let elsewhere;
    let (home, path) = match within_context(recipe) {
        Some(path) => (&files, path),
        None => {
            let real = recipe.dockerfile.canonicalize().map_err(|_| missing(""))?;
            elsewhere = Files::open(real.parent().unwrap_or(&real))?;
            (&elsewhere, real.file_name().unwrap_or_default().into())
        }
    };
    let Some(text) = home.text(&path, MAX_DOCKERFILE_BYTES)? else {
        let is_link = recipe.dockerfile.exists();
        return Err(missing(if is_link { " in the context, which a link cannot leave" } else { "" }));
    };
    let dockerfile = Dockerfile::parse(&recipe.dockerfile, &text)?;
    let rules = match home.text(&path.with_added_extension("dockerignore"), MAX_IGNORE_BYTES)? {
        Some(own) => own,
        None => files.text(Path::new(".dockerignore"), MAX_IGNORE_BYTES)?.unwrap_or_default(),
    };
    Ok((dockerfile, Sources { files, ignore: Ignore::parse(&rules)?, name: "the context".into() }))
}

/// The Dockerfile's path from where it enters the context: from there on it is a stranger's.
fn within_context(recipe: &Recipe) -> Option<PathBuf> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|meta| (meta.dev(), meta.ino()));
    let context = identity(&recipe.context)?;
    let path = Path::new(".").join(&recipe.dockerfile);
    let mut folders = Vec::from_iter(path.ancestors().skip(1));
    folders.reverse();
    // `-f ../Dockerfile` is the caller's own way out.
    let rests = folders.into_iter().filter_map(|folder| Some((folder, path.strip_prefix(folder).ok()?)));
    let mut inside = rests.filter(|(_, rest)| !rest.iter().any(|name| name == ".."));
    inside.find(|(folder, _)| identity(folder) == Some(context)).map(|(_, rest)| rest.into())
}
