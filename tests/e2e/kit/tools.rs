//! The cache that `tests/run` fills and all tests share.

use std::env;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::process::geteuid;

/// It holds `toolchains/` (examroom's own layout), `store/`, and in `tools/` a link to each tool's prefix.
pub(crate) fn shared_cache() -> PathBuf {
    let user = geteuid().as_raw();
    let cache = env::var_os("EXAMROOM_TEST_CACHE")
        .map_or_else(|| format!("/var/tmp/examroom-tests-{user}").into(), PathBuf::from);
    fs::create_dir_all(&cache).unwrap();
    let owner = cache.symlink_metadata().unwrap().uid();
    assert_eq!(owner, user, "{} is another user's; set EXAMROOM_TEST_CACHE", cache.display());
    cache
}

/// The folder whose `bin/` has the tool.
#[track_caller]
pub(crate) fn tool(name: &str) -> PathBuf {
    let link = shared_cache().join("tools").join(name);
    match link.canonicalize() {
        Ok(prefix) => prefix,
        Err(error) => panic!("{}: {error}. `tests/run tools` installs {name}", link.display()),
    }
}
