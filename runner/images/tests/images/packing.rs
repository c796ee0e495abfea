//! An upper folder as a layer.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Command;

use examroom_images::{Change, LayerLimits, pack_layer, unpack_layer};
use rustix::fs::{CWD, FileType, Mode, OFlags, XattrFlags};

use crate::support::{Machine, assert_refused, hash, is_deletion, is_opaque, mode};

#[test]
fn an_upper_folder_survives_a_round_trip() {
    let (machine, limits) = (Machine::new(), LayerLimits::default());
    let (upper, again, long) = (machine.path("upper"), machine.path("again"), "a//./b/".repeat(30));
    for name in ["locked/secret", "new/file", "proc/skipped", ".wh.fake"] {
        machine.write(&format!("upper/{name}"), name);
    }
    fs::hard_link(upper.join("new/file"), upper.join("twin")).unwrap();
    symlink(&long, upper.join("link")).unwrap();
    UnixListener::bind(upper.join("socket")).unwrap();
    rustix::fs::mknodat(CWD, upper.join("gone"), FileType::CharacterDevice, Mode::empty(), 0).unwrap();
    rustix::fs::setxattr(upper.join("locked"), "user.overlay.opaque", b"y", XattrFlags::empty()).unwrap();
    for name in ["locked/secret", "locked"] {
        fs::set_permissions(upper.join(name), Permissions::from_mode(0o000)).unwrap();
    }

    let mut tar = Vec::new();
    let packed = pack_layer(&upper, &["/proc".into()], &limits, &mut tar).unwrap();
    let expected = [
        ("gone", Change::Deleted),
        ("link", Change::Written),
        ("locked", Change::OpaqueFolder),
        ("locked/secret", Change::Written),
        ("new", Change::Folder),
        ("new/file", Change::Written),
        ("twin", Change::Written),
    ];
    assert_eq!(packed.changes, expected.map(|(path, change)| (PathBuf::from(path), change)));
    assert_eq!(packed.left_out, [".wh.fake", "socket"].map(PathBuf::from));
    assert_eq!((packed.sha256, packed.bytes, mode(&upper.join("locked"))), (hash(&tar), tar.len() as u64, 0));
    let listed = Command::new("tar").arg("-tvf").arg(machine.write("layer.tar", &tar)).output().unwrap();
    assert!(String::from_utf8_lossy(&listed.stdout).contains("twin link to new/file"), "{listed:?}");

    fs::create_dir(&again).unwrap();
    unpack_layer(&mut &tar[..], &again, &LayerLimits { bytes: packed.bytes, entries: 8 }).unwrap();
    assert!(is_deletion(&again.join("gone")) && is_opaque(&again.join("locked")));
    assert_eq!(fs::read_to_string(again.join("locked/secret")).unwrap(), "locked/secret");
    assert_eq!(fs::read_link(again.join("link")).unwrap().as_os_str(), long.as_str());
    assert_eq!(again.join("twin").metadata().unwrap().nlink(), 2);
    assert!(!unpack_layer(&mut &tar[..], &again, &limits).unwrap_err().blames_content());
    examroom_trees::remove_tree(&upper).unwrap();
}

#[test]
fn a_path_may_be_longer_than_the_kernel_takes() {
    let (machine, name) = (Machine::new(), "n".repeat(255));
    let upper = machine.write("upper/file", "").parent().unwrap().to_owned();
    let mut folder = rustix::fs::open(&upper, OFlags::DIRECTORY, Mode::empty()).unwrap();
    for _ in 0..40 {
        rustix::fs::mkdirat(&folder, &name, Mode::RWXU).unwrap();
        folder = rustix::fs::openat(&folder, &name, OFlags::DIRECTORY, Mode::empty()).unwrap();
    }
    rustix::fs::mknodat(&folder, &name, FileType::CharacterDevice, Mode::empty(), 0).unwrap();
    let mut tar = Vec::new();
    let first = pack_layer(&upper, &[], &LayerLimits::default(), &mut tar).unwrap();
    let layer = machine.images.add_layer(&mut &tar[..]).unwrap();
    assert_eq!(first.changes.len(), 42);
    assert_eq!(
        pack_layer(&layer.folder, &[], &LayerLimits::default(), &mut Vec::new()).unwrap().changes,
        first.changes
    );
}

#[test]
fn a_huge_sparse_file_is_refused_before_it_is_read() {
    let (machine, mut tar) = (Machine::new(), Vec::new());
    File::create(machine.write("upper/sparse", "")).unwrap().set_len(1 << 40).unwrap();
    assert_refused(
        pack_layer(&machine.path("upper"), &[], &LayerLimits::default(), &mut tar),
        "unpacked bytes",
    );
    assert!(tar.is_empty());
    pack_layer(&machine.path("upper"), &["sparse".into()], &LayerLimits::default(), &mut tar).unwrap();
}
