//! What a layer's tar becomes, and which tars are refused.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use examroom_images::LayerLimits;
use tar::EntryType;

use crate::support::{Machine, TIME, Tar, assert_refused, gzip, hash, is_deletion, is_opaque, mode};

#[test]
fn entries_keep_what_a_room_can_use_and_lose_the_rest() {
    let tar = Tar::new()
        .entry(EntryType::Directory, "./locked/", 0o2050, "", b"")
        .entry(EntryType::XHeader, "pax", 0o644, "", b"38 SCHILY.xattr.user.overlay.opaque=y\n")
        .entry(EntryType::Directory, "tmp/", 0o1777, "", b"")
        .entry(EntryType::Regular, "locked/su", 0o4111, "", b"program")
        .entry(EntryType::Char, "null", 0o666, "", b"")
        .entry(EntryType::Fifo, "pipe", 0o044, "", b"")
        .hard_link("implied/again", "./locked/su")
        .symlink("link", "/etc//passwd")
        .file("/absolute", "first")
        .file("absolute", "second")
        .bytes();
    let machine = Machine::new();
    let layer = machine.images.add_layer(&mut &tar[..]).unwrap();
    let at = |name| layer.folder.join(name);
    assert_eq!(layer.diff_id, format!("sha256:{}", hash(&tar)));
    let modes = ["locked", "tmp", "locked/su", "pipe", "implied"].map(|name| mode(&at(name)));
    assert_eq!(modes, [0o750, 0o1777, 0o711, 0o644, 0o755]);
    for name in ["locked", "locked/su", "link"] {
        assert_eq!(at(name).symlink_metadata().unwrap().mtime(), TIME as i64);
    }
    assert_eq!(at("implied/again").metadata().unwrap().nlink(), 2);
    assert_eq!(fs::read_link(at("link")).unwrap().as_os_str(), "/etc//passwd");
    assert_eq!(fs::read_to_string(at("absolute")).unwrap(), "second");
    assert!(at("pipe").metadata().unwrap().file_type().is_fifo());
    assert!(!at("null").exists() && !is_opaque(&at("tmp")));
}

#[test]
fn whiteouts_hide_lower_layers_and_spare_their_own() {
    let tar =
        Tar::new().file("a/.wh.gone", "").file("b/.wh..wh..opq", "").file("own", "x").file(".wh.own", "");
    let tar = tar.file(".wh.c", "").file("c/new", "").folder("d").file(".wh.d", "").bytes();
    let machine = Machine::new();
    let folder = machine.images.add_layer(&mut &tar[..]).unwrap().folder;
    assert!(is_deletion(&folder.join("a/gone")) && folder.join("own").is_file());
    assert_eq!(["a", "b", "c", "d"].map(|name| is_opaque(&folder.join(name))), [false, true, true, true]);
}

#[test]
fn nothing_outside_the_layer_is_written_or_linked() {
    let machine = Machine::new();
    let victim = machine.write("outside/victim", "kept");
    let (outside, whole) = (victim.parent().unwrap().to_str().unwrap(), victim.to_str().unwrap());
    let door = || Tar::new().symlink("door", outside);
    let climb = "../../../../../outside/victim";
    for (tar, why) in [
        (Tar::new().file(climb, "changed"), "`..`"),
        (Tar::new().file("a/.wh...", ""), "`..`"),
        (Tar::new().file("a/.wh.", ""), "deletes no name"),
        (door().file("door/victim", "changed"), "through a symbolic link"),
        (door().file("door/.wh.new", ""), "through a symbolic link"),
        (door().file("door/.wh..wh..opq", ""), "through a symbolic link"),
        (Tar::new().file("door/x", "").symlink("door", outside).file("door/victim", ""), "symbolic link"),
        (Tar::new().hard_link("copy", climb), "`..`"),
        (Tar::new().hard_link("copy", whole), "hard link to no file"),
        (door().hard_link("copy", "door/victim"), "hard link to no file"),
        (Tar::new().folder("a").hard_link("copy", "a"), "hard link to no file"),
        (Tar::new().symlink(".", outside), "root must be a folder"),
    ] {
        assert_refused(machine.images.add_layer(&mut &tar.bytes()[..]), why);
        machine.assert_empty();
    }
    // These replace the link, and do not follow it.
    let tar =
        door().symlink("file", whole).file("file", "new").entry(EntryType::Directory, "door", 0o777, "", b"");
    let layer = machine.images.add_layer(&mut &tar.bytes()[..]).unwrap();
    assert_eq!(fs::read_to_string(layer.folder.join("file")).unwrap(), "new");
    assert_eq!(fs::read_to_string(&victim).unwrap(), "kept");
    assert_eq!((fs::read_dir(outside).unwrap().count(), victim.metadata().unwrap().nlink()), (1, 1));
    assert_ne!(mode(outside.as_ref()), 0o777);

    // The control: a link of this layer does lead there.
    let layer = machine.images.add_layer(&mut &door().bytes()[..]).unwrap();
    assert_eq!(fs::read_to_string(layer.folder.join("door/victim")).unwrap(), "kept");
}

#[test]
fn bombs_are_refused_and_zeros_take_no_space() {
    let machine = Machine::new();
    let small = machine.images.clone().with_limits(LayerLimits { bytes: 1 << 20, entries: 3 });
    let zeros = gzip(&Tar::new().file("zeros", vec![0; 4 << 20]).bytes());
    let tail = gzip(&[Tar::new().file("a", "").bytes(), vec![0; 2 << 20]].concat());
    let deep = Tar::new().file("a/b/c/d", "").bytes();
    for (tar, why) in [(&zeros, "unpacked bytes"), (&tail, "unpacked bytes"), (&deep, "entries (3)")] {
        assert_refused(small.add_layer(&mut &tar[..]), why);
    }
    let name = Tar::new().entry(EntryType::GNULongName, "long", 0, "", &vec![b'a'; 2 << 20]).file("a", "");
    assert_refused(machine.images.add_layer(&mut &name.bytes()[..]), "an entry's headers");
    machine.assert_empty();

    let [zeros, ..] = [zeros, tail, deep].map(|tar| machine.images.add_layer(&mut &tar[..]).unwrap());
    let meta = zeros.folder.join("zeros").metadata().unwrap();
    assert!(meta.len() == 4 << 20 && meta.blocks() < 1024, "{meta:?}");
}

#[test]
fn a_tar_that_is_cut_anywhere_before_its_end_mark_is_refused() {
    let (machine, plain) = (Machine::new(), Tar::new().file("a", [7; 700]).file("b", "b").bytes());
    let packed = gzip(&plain);
    let cuts = (0..plain.len() - 512).step_by(128).map(|end| &plain[..end]);
    for mut cut in cuts.chain((0..packed.len()).map(|end| &packed[..end])) {
        assert_refused(machine.images.add_layer(&mut cut), "truncated");
    }
    machine.assert_empty();
    machine.images.add_layer(&mut &packed[..]).unwrap();
}
