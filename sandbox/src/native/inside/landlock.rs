//! A second statement of what the room may read and write, enforced apart from its mounts.

use std::error::Error;
use std::os::fd::OwnedFd;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, LandlockStatus, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreatedAttr, Scope,
};
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;

use super::{Checks, advice};
use crate::Waiver;
use crate::native::message::Fault;
use crate::native::plan::{self, Piece, Plan};

/// A file that its permissions let the room read, and no rule does.
pub(crate) const CANARY: &str = ".landlock-check";
/// Before ABI 2, Landlock refuses every rename or link into another folder, which builds do.
const REQUIRED: ABI = ABI::V2;
/// Later rights are used where the kernel has them.
const WANTED: ABI = ABI::V9;

pub(super) fn restrict(plan: &Plan, canary: Option<OwnedFd>, checks: &mut Checks) -> Result<(), Fault> {
    if checks.waives(plan, Waiver::Landlock) {
        return Ok(());
    }
    let status = apply(plan).map_err(|cause| {
        Fault::new("apply Landlock", cause).fix(advice::LANDLOCK).unless(Waiver::Landlock)
    })?;
    let abi = match status {
        LandlockStatus::Available { effective_abi, .. } => effective_abi as i32,
        _ => 0,
    };
    let refused = canary.is_some_and(|folder| {
        openat(folder, CANARY, OFlags::CLOEXEC, Mode::empty()).is_err_and(|error| error == Errno::ACCESS)
    });
    checks.confirm("landlock", refused, format!("ABI {abi}; a readable file outside the rules was refused"))
}

fn apply(plan: &Plan) -> Result<LandlockStatus, Box<dyn Error>> {
    let (all, read) = (AccessFs::from_all(WANTED), AccessFs::from_read(WANTED));
    // An image is all the room's, so the rules then only keep it from what lies outside its root.
    let everywhere = if plan.image.is_some() { all } else { AccessFs::ReadDir.into() };
    let mut rules: Vec<(&Path, BitFlags<AccessFs>)> =
        vec![("/".as_ref(), everywhere), ("/dev".as_ref(), all)];
    if !plan.waived.contains(&Waiver::Proc) {
        rules.push(("/proc".as_ref(), read | AccessFs::WriteFile | AccessFs::Truncate));
    }
    rules.extend(plan.root.iter().filter_map(|(target, piece)| match piece {
        Piece::Bind { access: plan::Access::Read, .. } | Piece::File(_) => Some((target.as_path(), read)),
        Piece::Bind { .. } | Piece::Overlay(_) => Some((target.as_path(), all)),
        Piece::Link(_) | Piece::Mask => None,
    }));

    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(all)?
        .scope(Scope::from_all(WANTED))?
        .create()?;
    for (path, access) in rules {
        let access = if path.is_dir() { access } else { access & AccessFs::from_file(WANTED) };
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, access))?;
    }
    Ok(ruleset.restrict_self()?.landlock)
}
