//! Base images, made from the root file systems that `tests/run` builds.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use super::{Desk, Invoke, shared_cache, tool};

/// Gives the desk an image of static BusyBox, with the users `root` and `nobody`, and returns its name.
pub(crate) fn busybox(desk: &Desk) -> String {
    provide(desk, "busybox")
}

/// Gives the desk a minimal Debian with apt, and returns its name.
pub(crate) fn debian(desk: &Desk) -> String {
    provide(desk, "debian")
}

/// Each is unpacked once for all tests. A desk gets hard links, so its names and its build cache are its own.
fn provide(desk: &Desk, system: &str) -> String {
    let (name, tar) = (format!("images.test/{system}:1"), tool("roots").join(format!("{system}.tar")));
    let shared = shared_cache().join(format!("images/{system}-{}", tar.metadata().unwrap().mtime()));
    fs::create_dir_all(&shared).unwrap();
    let lock = File::open(&shared).unwrap();
    lock.lock().unwrap();
    if !shared.join("loaded").exists() {
        let mut load = desk.command(&["image", "load", tar.to_str().unwrap(), "--name", &name]);
        load.env("XDG_CACHE_HOME", &shared).run().ok();
        fs::write(shared.join("loaded"), "").unwrap();
    }
    lock.unlock().unwrap();
    let script = r#"cp -alf "$@" 2> /dev/null || cp -a --remove-destination "$@""#;
    let mut copy = desk.program("sh");
    copy.args(["-c", script, "sh"])
        .arg(shared.join("examroom/images"))
        .arg(desk.path("home/.cache/examroom"));
    copy.run().ok();
    name
}
