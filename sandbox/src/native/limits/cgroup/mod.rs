//! A room's cgroups.

mod places;
mod systemd;

pub(super) use self::places::{Version, place};
