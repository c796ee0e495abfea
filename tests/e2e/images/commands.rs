//! The commands that ask no registry.

use crate::kit::images::{busybox, debian};
use crate::kit::{Desk, assert_lacks, names};

#[test]
fn an_image_is_tagged_saved_removed_pruned_and_loaded_again() {
    let desk = Desk::new();
    let (name, layers) = (busybox(&desk), desk.path("home/.cache/examroom/images/v1/layers"));
    desk.examroom(&["image", "tag", &name, "images.test/copy"]).ok();
    let before = desk.examroom(&["image", "list", "--json"]).ok().prints("images.test/copy:latest").stdout;
    desk.examroom(&["image", "save", &name, "images.test/copy", "--output", "saved.tar"]).ok();

    desk.examroom(&["image", "remove", &name]).ok();
    desk.examroom(&["image", "prune"]).ok().prints("0 images and 0 layers");
    desk.examroom(&["image", "remove", "images.test/copy"]).ok();
    desk.examroom(&["image", "prune"]).ok().prints("1 image and 1 layer");
    assert!(names(&layers).is_empty());
    assert_lacks(&desk.examroom(&["image", "list"]).ok().stdout, "images.test");

    let from_a_pipe = format!("gzip -1 < saved.tar | {} image load /dev/stdin", Desk::binary());
    desk.host(&from_a_pipe).ok().prints(&format!("Loaded {name}, images.test/copy:latest"));
    assert_eq!(desk.examroom(&["image", "list", "--json"]).stdout, before);
    desk.host(&format!("{layers}/*/bin/busybox echo runs")).ok().prints("runs");
}

#[test]
fn a_real_distribution_unpacks_with_its_links() {
    let desk = Desk::new();
    let (first, second) = (debian(&desk), busybox(&desk));
    desk.examroom(&["image", "list"]).ok().prints(&first).prints(&second);
    let script = "cd $(dirname ../home/.cache/examroom/images/v1/layers/*/etc/debian_version)/..
        test -x usr/bin/apt-get; test usr/bin/perl -ef usr/bin/perl5.*.[0-9]; test -L usr/bin/sh
        test -k tmp; test -z \"$(find . -perm /6000 -o -type c)\"";
    desk.host(script).ok();
}

#[test]
fn bad_input_is_named_and_exits_with_2() {
    let desk = Desk::new();
    desk.write("project/notes.txt", "no tar ".repeat(200));
    for (args, complaint) in [
        (&["load", "absent.tar"][..], "absent.tar"),
        (&["load", "."], "is a folder"),
        (&["load", "notes.txt"], "not a tar"),
        (&["load", "notes.txt", "--name", "images.test/Upper"], "lower case"),
        (&["tag", "images.test/absent", "images.test/new"], "no image images.test/absent here"),
        (&["remove", "0123456789ab"], "no image 0123456789ab here"),
        (&["save", "images.test/absent", "--output", "saved.tar"], "no image"),
    ] {
        desk.examroom(&[&["image"], args].concat()).exits(2).complains(complaint);
    }
    assert_eq!(names(desk.path("project")), ["notes.txt"]);
}
