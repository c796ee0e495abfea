//! `examroom image`. Every registry here is on loopback, or behind a proxy that leads only there.

mod builds;
mod commands;
mod pulls;
mod replies;
mod rooms;
mod servers;
mod tasks;

use crate::kit::{Desk, names};

/// The names in one of the images' folders.
fn shelf(desk: &Desk, name: &str) -> Vec<String> {
    names(desk.path(&format!("home/.cache/examroom/images/v1/{name}")))
}

#[track_caller]
fn assert_no_images(desk: &Desk) {
    assert_eq!(["layers", "tars", "configs", "names", "work"].map(|name| shelf(desk, name).len()), [0; 5]);
}
