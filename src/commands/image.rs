//! `examroom image`.

use std::path::PathBuf;

use clap::Subcommand;
use examroom_grader::Fault;
use examroom_images::{Images, Listed, Loaded};
use examroom_runner::{Harness, Options, image_fault};
use examroom_sandbox::interrupt;
use indicatif::HumanBytes;
use serde_json::json;

use super::DONE;
use super::build::{BuildFlags, build};
use crate::SUITES;
use crate::terminal::{count, note, say, table};

#[derive(Subcommand)]
pub(crate) enum ImageAction {
    /// Build an image from a Dockerfile, with each command in a room
    Build(Box<BuildFlags>),
    /// Get images from their registries, with your Docker or Podman login if one is needed
    Pull {
        /// [REGISTRY/]NAME[:TAG] or [REGISTRY/]NAME@sha256:DIGEST
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
        /// A policy whose parent proxy and certificate authorities to use. Repeat to combine
        #[arg(long, value_name = "FILE")]
        policy: Vec<String>,
        /// Ask no registry: take the images from the package store
        #[arg(long)]
        offline: bool,
        /// The package store [default: in your cache folder]
        #[arg(long, value_name = "DIR", requires = "offline")]
        store: Option<PathBuf>,
    },
    /// Add the images of an OCI or `docker save` archive, or a tar of a root file system
    Load {
        /// A tar, which may be compressed with gzip, zstd, xz or bzip2
        file: PathBuf,
        /// The image's name, in place of any in the archive. A root file system needs one
        #[arg(long, value_name = "NAME")]
        name: Option<String>,
    },
    /// Write images as an archive that Docker, Podman and examroom load
    Save {
        /// Names or ids
        #[arg(value_name = "IMAGE", required = true)]
        images: Vec<String>,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Give an image one more name
    Tag {
        /// Its name or id
        image: String,
        /// The new name
        name: String,
    },
    /// Show the images that have a name
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove names. `prune` then frees the space
    Remove {
        /// A name, or an id for all names of its image
        #[arg(value_name = "IMAGE", required = true)]
        images: Vec<String>,
    },
    /// Remove the images with no name, the builds' cache, and the layers that only they use
    Prune,
}

pub(super) fn image(action: ImageAction) -> Result<u8, Fault> {
    match action {
        ImageAction::Build(flags) => build(*flags),
        ImageAction::Pull { names, policy, offline, store } => {
            let images = open(Options { policies: policy, offline, store, ..Options::default() })?;
            names.iter().try_for_each(|name| {
                say(format_args!(
                    "Pulled {name} ({}).",
                    short(&images.pull(name, &note).map_err(image_fault)?.id)
                ))
            })
        }
        ImageAction::Load { file, name } => {
            local()?.load(&file, name.as_deref()).map_err(image_fault)?.iter().try_for_each(say_loaded)
        }
        ImageAction::Save { images, output } => local()?.save(&images, &output).map_err(image_fault),
        ImageAction::Tag { image, name } => {
            let images = local()?;
            images.local(&image).and_then(|image| images.tag(&image, &name)).map_err(image_fault)
        }
        ImageAction::List { json } => list(local()?.list().map_err(image_fault)?, json),
        ImageAction::Remove { images: names } => {
            let images = local()?;
            names.iter().try_for_each(|name| {
                let removed = images.remove(name).map_err(image_fault)?;
                removed.iter().try_for_each(|name| say(format_args!("Removed the name {name}.")))
            })
        }
        ImageAction::Prune => {
            let pruned = local()?.prune().map_err(image_fault)?;
            say(format_args!(
                "Removed {} and {}.",
                count(pruned.images, "image"),
                count(pruned.layers, "layer")
            ))
        }
    }
    .map(|()| DONE)
}

fn local() -> Result<Images, Fault> {
    open(Options { offline: true, ..Options::default() })
}

fn open(options: Options) -> Result<Images, Fault> {
    interrupt::watch().map_err(Fault::host)?;
    Harness::new(options, &SUITES, note)?.images()
}

fn say_loaded(Loaded { image, names }: &Loaded) -> Result<(), Fault> {
    let id = short(&image.id);
    match names.is_empty() {
        true => say(format_args!(
            "Loaded {id}, which has no name: give it one with `examroom image tag {id} NAME`."
        )),
        false => say(format_args!("Loaded {} ({id}).", names.join(", "))),
    }
}

fn list(images: Vec<Listed>, json: bool) -> Result<(), Fault> {
    if json {
        return say(json!({ "format_version": 1, "images": images }));
    }
    let row = |Listed { name, id, pulled, layers, bytes }| {
        let source = if pulled { "pulled" } else { "local" };
        [name, short(&id), source.into(), layers.to_string(), HumanBytes(bytes).to_string()]
    };
    say(table(["NAME", "ID", "SOURCE", "LAYERS", "TARS"], images.into_iter().map(row)))
}

fn short(id: &str) -> String {
    id.trim_start_matches("sha256:").chars().take(12).collect()
}
