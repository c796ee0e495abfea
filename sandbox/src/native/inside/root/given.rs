//! A root that an engine has made and entered. Only the oldest calls are used, since gVisor lacks the newer.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use examroom_trees::Owner;

use super::draft::fill_seed;
use crate::Seed;
use crate::native::ENTRANCE;
use crate::native::limits::mounts;
use crate::native::message::{Fault, Step};
use crate::native::plan::{Piece, Plan};

/// The engine made the top folder, and those on the way to its mounts.
pub(in super::super) fn take_over(plan: &Plan, owner: Owner) -> io::Result<()> {
    let mounted = plan
        .root
        .iter()
        .filter(|(_, piece)| !matches!(piece, Piece::Mask))
        .map(|(target, _)| target.as_path());
    let folders: BTreeSet<_> =
        mounted.chain([ENTRANCE.as_ref()]).flat_map(|target| target.ancestors().skip(1)).collect();
    let is_roots = |folder: &&Path| {
        is_in_image(plan, folder) && folder.symlink_metadata().is_ok_and(|meta| meta.uid() == 0)
    };
    folders
        .into_iter()
        .filter(is_roots)
        .try_for_each(|folder| lchown(folder, Some(owner.uid), Some(owner.gid)))
}

/// Adds the seeds and the working directory, and returns where the seeds are.
pub(in super::super) fn furnish(plan: &Plan, seeds: &[Seed]) -> Result<Vec<PathBuf>, Fault> {
    // Podman leaves it unwritable.
    fs::set_permissions("/", fs::Permissions::from_mode(0o755)).step("open the root")?;
    let sown = seeds.iter().filter(|seed| is_in_image(plan, &seed.path) && sow(seed).is_ok());
    let sown = sown.filter_map(|seed| seed.path.canonicalize().ok()).collect();
    fs::create_dir_all(&plan.workdir).step(format_args!("make {}", plan.workdir.display())).map(|()| sown)
}

/// gVisor's `statfs` does not say.
pub(super) fn is_listed_read_only(path: &Path) -> bool {
    let mounts = mounts();
    path.ancestors().find_map(|point| mounts.get(point)).is_some_and(|is_read_only| *is_read_only)
}

fn sow(seed: &Seed) -> io::Result<()> {
    let file = match seed.path.metadata() {
        Ok(found) if seed.replaces && found.is_file() => File::create(&seed.path)?,
        Ok(_) => return Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) => seed
            .path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| File::create_new(&seed.path))?,
    };
    fill_seed(&file, seed)
}

/// Whether nothing is mounted at `path` or above it.
fn is_in_image(plan: &Plan, path: &Path) -> bool {
    !path.starts_with("/sys")
        && !path.starts_with("/dev")
        && !path.ancestors().any(|part| plan.root.contains_key(part))
}
