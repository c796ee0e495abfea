//! `ADD` of local archives.

use std::fs;
use std::io::Write;

use tar::EntryType::{Fifo, GNULongName, Link, Regular, Symlink};

use crate::bench::{Bench, assert_has, tar_of};

#[test]
fn add_unpacks_a_tar_by_its_contents_and_copy_does_not() {
    let bench = Bench::new("echo text >fake.tar; echo text | gzip >text.gz");
    let tar = tar_of(&[
        ("./d/empty", Regular, ""),
        ("d/f", Regular, "text"),
        ("a", Link, "d/f"),
        ("l", Symlink, "d"),
        ("l/g", Regular, "more"),
        ("pipe", Fifo, ""),
    ]);
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&tar).unwrap();
    fs::write(bench.path("context/bzip2"), bzip2.finish().unwrap()).unwrap();
    fs::write(bench.path("context/zstd"), zstd::encode_all(tar.as_slice(), 1).unwrap()).unwrap();
    fs::write(bench.path("context/plain"), tar).unwrap();
    bench.sh("gzip <plain >gzip; xz <plain >xz");
    for name in ["plain", "gzip", "bzip2", "xz", "zstd"] {
        let image = bench.build(&format!("FROM scratch\nADD {name} /to"));
        assert_eq!(
            bench.inside(&image, "cd to; ls; cat a d/*; stat -c %h a"),
            "a\nd\nl\ntexttextmore2\n",
            "{name}"
        );
    }
    assert_eq!(bench.listing("FROM scratch\nADD fake.tar text.gz /\nCOPY plain /"), "fake.tar plain text.gz");
}

#[test]
fn an_archive_reaches_nothing_of_the_host() {
    let bench = Bench::new("mkdir ../outside; echo secret >../outside/secret");
    let outside = bench.path("outside").display().to_string();
    let add = |members: &[_]| {
        fs::write(bench.path("context/a.tar"), tar_of(members)).unwrap();
        "FROM scratch\nADD a.tar /to/"
    };
    let listing = bench.listing(add(&[("out", Symlink, &outside), ("out/planted", Regular, "x")]));
    assert_has(&listing, &format!("{}/planted", &outside[1..]));
    assert_eq!(bench.sh("ls ../outside"), "secret\n");
    assert_has(&bench.refusal(add(&[("../up", Regular, "x")])), "cannot unpack a.tar: ../up has `..`");
    let hard_link = add(&[("out", Symlink, &outside), ("mine", Link, "out/secret")]);
    assert_has(&bench.refusal(hard_link), "mine is a hard link to no file of its own");
    assert_has(&bench.refusal(add(&[("long", GNULongName, &"n".repeat(2 << 20))])), "header is over 1 MiB");
}

#[test]
fn an_archive_that_is_cut_short_is_refused() {
    let bench = Bench::new("seq 9999 >f; tar -c f | head -c 9000 >a.tar");
    assert_has(&bench.refusal("FROM scratch\nADD a.tar /"), "cannot unpack a.tar");
}
