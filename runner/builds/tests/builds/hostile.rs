//! A stranger's context reaches none of the host's files.

use examroom_builds::{Recipe, check};

use crate::bench::{Bench, assert_has};

const LINKS: &str = "mkdir ../outside; echo 'SECRET x' >../outside/secret; ln -s ../outside up; \
                     ln -s \"$PWD/../outside/secret\" absolute; ln -s loop loop";

#[test]
fn no_link_or_dots_in_a_source_leave_the_context() {
    let bench = Bench::new(LINKS);
    for source in ["up/secret", "absolute", "../outside/secret", "up/../outside/secret"] {
        assert_eq!(bench.sh(&format!("cat {source}")), "SECRET x\n", "the control");
        assert_has(&bench.refusal(&format!("FROM scratch\nCOPY {source} /")), "is not in the context");
    }
    assert_eq!(bench.listing("FROM base AS b\nFROM scratch\nWORKDIR /w\nCOPY up/* u*/secret abs* /"), "");
    assert_has(&bench.refusal("FROM scratch\nCOPY loop /"), "too many links");
    let image = bench.build("FROM scratch\nCOPY . /");
    assert_eq!(bench.inside(&image, "find . -type f; readlink up"), "../outside\n");
}

#[test]
fn a_link_that_a_step_put_in_the_image_leads_only_into_the_image() {
    let bench = Bench::new(&format!("{LINKS}; echo mine >mine"));
    assert_has(
        &bench.refusal("FROM scratch\nCOPY . /\nFROM scratch\nCOPY --from=0 absolute /"),
        "is not in 0",
    );
    let listing = bench.listing("FROM scratch\nCOPY . /\nCOPY mine /absolute\nCOPY mine /up/");
    assert_has(&listing, &format!("{}", bench.path("outside/secret").strip_prefix("/").unwrap().display()));
    assert_eq!(bench.sh("cat ../outside/*"), "SECRET x\n");
}

#[test]
fn the_dockerfile_and_its_ignore_file_are_not_read_through_links_out() {
    let bench = Bench::new(&format!("{LINKS}; echo 'FROM scratch' >real; ln -s real inner; mkfifo pipe"));
    let checked = |path| check(&Recipe { dockerfile: bench.path(path), ..bench.recipe("") });
    for path in ["outside/secret", "context/../outside/secret"] {
        assert_has(&checked(path).unwrap_err().to_string(), "SECRET");
    }
    for path in ["context/absolute", "context/up/secret"] {
        assert_has(&checked(path).unwrap_err().to_string(), "no such file in the context");
    }
    assert_has(&checked("context/pipe").unwrap_err().to_string(), "is not a regular file");
    checked("context/inner").unwrap();

    bench.sh("echo real >../outside/rules; cp up/rules .dockerignore");
    assert_has(&bench.refusal("FROM scratch\nCOPY inner /"), ".dockerignore leaves it out");
    bench.sh("ln -sf up/rules .dockerignore");
    assert_eq!(bench.listing("FROM scratch\nCOPY inner /"), "inner");
}

#[test]
fn a_file_cannot_pose_as_a_deletion() {
    let bench = Bench::new("touch .wh.name");
    assert_has(&bench.refusal("FROM base\nCOPY . /etc/"), "/etc/.wh.name cannot be in an image");
}
