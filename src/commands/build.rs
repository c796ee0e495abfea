//! `examroom image build`.

use std::env;
use std::path::PathBuf;

use clap::Args;
use examroom_builds::Recipe;
use examroom_grader::Fault;
use examroom_runner::image_fault;

use super::harness;
use crate::cli::{RoomFlags, Rootfs};
use crate::terminal::say;

#[derive(Args)]
pub(crate) struct BuildFlags {
    /// The context: the folder that COPY reads
    dir: PathBuf,
    /// The Dockerfile [default: DIR/Dockerfile, or else DIR/Containerfile]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// A name for the image. Repeat for more
    #[arg(short, long, value_name = "NAME")]
    tag: Vec<String>,
    /// A value for an ARG. With no value, it is taken from your environment
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = build_arg)]
    build_arg: Vec<(String, String)>,
    /// The stage to build [default: the last]
    #[arg(long, value_name = "STAGE")]
    target: Option<String>,
    /// Do every step again
    #[arg(long)]
    no_cache: bool,
    #[command(flatten)]
    room: RoomFlags,
}

pub(super) fn build(flags: BuildFlags) -> Result<(), Fault> {
    let BuildFlags { dir, file, tag, build_arg, target, no_cache, room } = flags;
    if room.rootfs == Some(Rootfs::Host) || room.image.is_some() {
        return Err(Fault::input("FROM says what a build runs on: leave out --rootfs and --image"));
    }
    let usual = ["Dockerfile", "Containerfile"].map(|name| dir.join(name));
    let found = usual.iter().find(|path| path.symlink_metadata().is_ok()).unwrap_or(&usual[0]);
    let dockerfile = file.unwrap_or_else(|| found.clone());
    let args = build_arg.into_iter().collect();
    let recipe = Recipe { dockerfile, context: dir, args, target, no_cache, ..Recipe::default() };
    match examroom_builds::check(&recipe) {
        Err(examroom_builds::Error::Unsupported { .. }) if room.backend.engine().is_some() => {}
        checked => checked.map_err(Fault::input)?,
    }

    let harness = harness(&room)?;
    let (image, images) = (harness.build_image(recipe, None)?, harness.images()?);
    tag.iter().try_for_each(|name| images.tag(&image, name)).map_err(image_fault)?;
    say(&image.id)
}

fn build_arg(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some(("", _)) => Err("write NAME=VALUE".into()),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => match env::var(text) {
            Ok(value) => Ok((text.into(), value)),
            Err(_) => Err("your environment has no such variable: write NAME=VALUE".into()),
        },
    }
}
