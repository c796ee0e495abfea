//! `--package`, with real clients and registries.

use super::with_no_link;
use crate::kit::Desk;

/// Carries a package to a machine that has an empty home, and uses it there under a preset.
fn carry(package: &str, preset: &str, script: &str) {
    carry_between(Desk::new(), Desk::new(), &["--package", package], preset, script);
}

fn carry_between(near: Desk, far: Desk, flags: &[&str], preset: &str, script: &str) {
    let near = near.with_toolchains();
    near.examroom(&[&["store", "prefetch"], flags].concat()).ok();
    near.examroom(&["store", "pack", "--output", "../pack"]).ok();
    with_no_link(&far, &["store", "unpack", &near.path("pack")]).ok();
    with_no_link(&far, &["run", "--offline", "--policy", preset, "--", "sh", "-ec", script]).ok();
}

#[test]
fn npm_installs_a_prefetched_package_and_names_another() {
    let script = r#"npm install is-odd@3.0.1; node -e 'require("is-odd")'
                    npm install is-even 2>&1 | grep 'is-even is not in the package store'"#;
    let [near, far] = [(); 2].map(|()| Desk::new().with_tools(&["npm"]));
    carry_between(near, far, &["--package", "npm:is-odd@3.0.1", "--host-toolchains"], "node", script);
}

#[test]
#[ignore = "it downloads toolchains; `tests/run air_gap` runs it"]
fn the_other_clients_install_prefetched_packages_with_stored_toolchains() {
    let pip = "python3 -m venv env; env/bin/pip install python-dateutil==2.9.0.post0; env/bin/python -c 'import six'";
    carry("pypi:python-dateutil==2.9.0.post0", "python", pip);
    carry("cargo:itoa@1.0.11", "rust", "cargo init --name user; cargo add itoa@1.0.11; cargo check");
    let go = "go mod init user.test; go get github.com/google/uuid@v1.6.0; go list github.com/google/uuid";
    carry("go:github.com/google/uuid@v1.6.0", "go", go);
    carry("maven:junit:junit:4.13.2", "java", "mvn -B -q dependency:get -Dartifact=junit:junit:4.13.2");
}
