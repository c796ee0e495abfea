//! Archives, git's formats, and what cannot be unpacked.

use std::io::{Cursor, Write};

use examroom_leaks::{Coding, Finding, Hit, Unread};
use flate2::Compression;
use proptest::prelude::*;
use zip::write::SimpleFileOptions;

use crate::{AFTER, BEFORE, Task, is_hit};

type Packer = fn(&[u8]) -> Vec<u8>;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    Task::unsolved().file("input", bytes).sh("xz -0c input")
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn tar(bytes: &[u8]) -> Vec<u8> {
    let name = format!("{}/member", "long".repeat(30));
    Task::unsolved().file(&name, bytes).sh(&format!("tar -c before {name}"))
}

fn zip(bytes: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [("broken.gz", &b"\x1f\x8b\x08 and no more"[..]), ("member", bytes)] {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn deb(bytes: &[u8]) -> Vec<u8> {
    let task =
        Task::unsolved().file("debian-binary", "2.0\n").file("odd", "x").file("data.tar.xz", xz(&tar(bytes)));
    task.sh("ar rc package.deb debian-binary odd data.tar.xz; cat package.deb")
}

/// A repository whose second commit has `file`, and whose third is longer and spoils it. Git stores the
/// largest version whole, and the second as a delta with few bytes of its own.
fn repository(file: &str) -> Task {
    let spoilt: String = file.lines().rev().map(|line| format!("{line}\n# note\n")).collect();
    let task = Task::new().file("second", file).file("third", spoilt);
    task.sh("git init -q repo; cd repo
        for version in before second third; do cp ../$version code; git add code; git commit --allow-empty -qm $version; done");
    task
}

#[test]
fn the_answer_is_found_in_each_format_and_in_any_nesting() {
    let scanner = Task::new().scanner();
    let packers: [(&str, Packer); 12] = [
        ("gzip in two members", |bytes| [gzip(&bytes[..500]), gzip(&bytes[500..])].concat()),
        ("tar.gz", |bytes| gzip(&tar(bytes))),
        ("tar.bz2", |bytes| bzip2(&tar(bytes))),
        ("tar.xz", |bytes| xz(&tar(bytes))),
        ("zip", zip),
        ("two tars", |bytes| gzip(&[tar(b"first"), tar(bytes)].concat())),
        ("script", |bytes| [b"#!/bin/sh\n", bytes].concat()),
        ("executable jar", |bytes| [b"#!/bin/sh\n", &b"# launch\n".repeat(1000)[..], &zip(bytes)].concat()),
        ("git archive --remote", |bytes| {
            repository(str::from_utf8(bytes).unwrap())
                .sh("printf '001aargument --format=tgz\\n0013argument HEAD~\\n0000' |
                 git -c uploadArchive.allowUnreachable=true upload-archive repo")
        }),
        ("deb", deb),
        ("conda", |bytes| zip(&zstd(&tar(bytes)))),
        ("a jar in a jar in a layer", |bytes| gzip(&tar(&zip(&zip(bytes))))),
    ];
    for (name, pack) in packers {
        assert!(is_hit(&scanner, pack(AFTER.as_bytes())), "{name}");
        assert!(!is_hit(&scanner, pack(BEFORE.as_bytes())), "{name}");
    }
    let inside = vec![format!("{}/member", "long".repeat(30)), "member".into()];
    let hit = Hit { inside, part: "src/ledger.py in solution/fix.patch".into() };
    assert_eq!(scanner.bytes(&gzip(&tar(&zip(AFTER.as_bytes())))).unwrap(), Finding::Hit(hit));
}

#[test]
fn content_codings_with_no_mark_of_their_own_are_undone() {
    let (scanner, inner) = (Task::new().scanner(), gzip(AFTER.as_bytes()));
    let mut deflate = flate2::write::DeflateEncoder::new(Vec::new(), Compression::default());
    deflate.write_all(AFTER.as_bytes()).unwrap();
    // One uncompressed meta-block, and an empty last one.
    let header = ((inner.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    let brotli = [&header[..3], &inner, &[3]].concat();
    for (coding, body) in [(Coding::Deflate, deflate.finish().unwrap()), (Coding::Brotli, brotli)] {
        let scan = |coding| scanner.download(Cursor::new(&body), [0; 32], coding).unwrap();
        assert_eq!(scan(Coding::Evident), Finding::Clean);
        assert!(matches!(scan(coding), Finding::Hit(_)), "{coding:?}");
    }
}

#[test]
fn the_answer_is_found_in_gits_objects_packs_bundles_and_replies() {
    let fetch = |capabilities: &str| {
        format!(
            "want=\"want $(git rev-parse HEAD){capabilities}\"
             printf '%04x%s00000009done\\n' $((${{#want}} + 4)) \"$want\" | git upload-pack --stateless-rpc ."
        )
    };
    for (file, expected) in [(AFTER, true), (&BEFORE.replace("whole", "all"), false)] {
        let task = repository(file);
        assert_eq!(task.survey("repo/.git").hit.is_some(), expected);
        for script in [
            "git pack-objects --all --stdout --delta-base-offset < /dev/null",
            "git pack-objects --all --stdout < /dev/null",
            "git bundle create - HEAD",
            &fetch(" side-band-64k ofs-delta"),
            &fetch(""),
        ] {
            assert_eq!(is_hit(&task.scanner(), task.sh(&format!("cd repo; {script}"))), expected, "{script}");
        }
    }
}

#[test]
fn an_answer_that_exists_only_as_a_delta_is_found_and_a_thin_pack_is_unread() {
    let fixed = BEFORE.replace("cents > minimum", "cents >= minimum");
    let task = Task::unsolved().patched("src/ledger.py", BEFORE, &fixed).file("fixed", fixed);
    task.sh("git init -q repo; cd repo; cat ../before ../after > code; git add code; git commit -qm 1
             cp ../fixed code; git commit -qam 2");
    for flag in ["--delta-base-offset", ""] {
        let pack =
            task.sh(&format!("cd repo; git pack-objects --all --stdout {flag} < /dev/null | tee ../x.pack"));
        task.sh(
            "git index-pack x.pack; git verify-pack -v x.idx | grep -q \"^$(git hash-object fixed) .* 1 \"",
        );
        assert!(is_hit(&task.scanner(), pack));
    }
    let thin = task.sh("cd repo; printf 'HEAD\\n^HEAD~\\n' | git pack-objects --revs --thin --stdout");
    assert!(matches!(task.scanner().bytes(&thin).unwrap(), Finding::Unread(Unread::Format(_))));
}

#[test]
fn bombs_deep_nesting_damage_and_closed_formats_are_unread() {
    let scanner = Task::new().scanner();
    let nested = |pack: Packer, depth| (0..depth).fold(BEFORE.into(), |bytes: Vec<u8>, _| pack(&bytes));
    let whole = gzip(&tar(BEFORE.repeat(50).as_bytes()));
    let mut encrypted = zip(BEFORE.as_bytes());
    let entry = encrypted.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    encrypted[entry + 8] |= 1;
    for (bytes, why) in [
        // 100 GiB of zeros.
        (gzip(&gzip(&vec![0; 1 << 20]).repeat(1024)).repeat(100), Unread::Bomb),
        (nested(gzip, 13), Unread::TooDeep),
        (nested(zip, 40), Unread::TooDeep),
        (nested(zstd, 3), Unread::TooDeep),
        // A frame that asks for a window of 1 GiB.
        (b"\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00".to_vec(), Unread::TooLarge),
        (whole[..whole.len() / 2].to_vec(), Unread::Damaged),
        (zip(BEFORE.as_bytes())[..300].to_vec(), Unread::Damaged),
        (tar(b"7z\xbc\xaf\x27\x1c"), Unread::Format("a 7z archive")),
        (tar(&zip(AFTER.as_bytes())[..300]), Unread::Format("a damaged zip archive")),
        (b"PAR1\x15\x04".to_vec(), Unread::Format("a Parquet table")),
        (encrypted, Unread::Format("an encrypted or unusual zip member")),
    ] {
        assert_eq!(scanner.bytes(&bytes).unwrap(), Finding::Unread(why));
    }
    assert!(!is_hit(&scanner, nested(gzip, 12)) && !is_hit(&scanner, nested(zstd, 2)));
}

#[test]
fn no_corruption_of_an_archive_panics_or_passes_for_the_answer() {
    let (task, text) = (repository(BEFORE), BEFORE.as_bytes());
    let pack = task.sh("cd repo; git pack-objects --all --stdout --delta-base-offset < /dev/null");
    let (scanner, samples) = (task.scanner(), [zip(text), deb(text), tar(text), xz(text), zstd(text), pack]);
    proptest!(|(edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4))| {
        for sample in &samples {
            let mut bytes = sample.clone();
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            prop_assert!(!matches!(scanner.bytes(&bytes).unwrap(), Finding::Hit(_)));
        }
    });
}
