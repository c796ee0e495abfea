use std::fs;

use examroom_store::{Access, Error, Store};
use jiff::Timestamp;
use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::{get, key, object, put, scratch, sha256, snapshot};

fn packed(store: &Store) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    store.pack(file.path()).unwrap();
    fs::read(file.path()).unwrap()
}

fn unpack(store: &Store, pack: &[u8]) -> Result<(), Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), pack).unwrap();
    store.unpack(file.path()).map(drop)
}

/// A member that claims `size` bytes, whatever it has.
fn member(name: &str, kind: EntryType, size: u64, content: &str) -> Vec<u8> {
    let mut header = Header::new_ustar();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content.as_bytes()].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn file(name: &str, content: &str) -> Vec<u8> {
    member(name, EntryType::Regular, content.len() as u64, content)
}

/// A real pack of one file, with `more` after that and the hash made right.
fn forged(more: &[u8]) -> Vec<u8> {
    let (_folder, store) = scratch();
    put(&store, "good", "good");
    let pack = packed(&store);
    let (members, trailer) = pack.split_at(pack.len() - 2048);
    let members = [members, more].concat();
    [&members, &trailer[..512], sha256(&members).as_bytes(), &trailer[576..]].concat()
}

#[test]
fn a_pack_carries_files_history_notes_and_what_is_withheld() {
    let ((_near_folder, near), (_far_folder, far)) = (scratch(), scratch());
    put(&near, "index", "first");
    let then = Timestamp::now();
    put(&near, "index", "second");
    put(&near.with_access(Access::Reference), "answer", &"x".repeat(200_000));
    near.put_status(key("absent"), 404, Vec::new()).unwrap();
    near.set_note("fact", "value").unwrap();

    unpack(&far, &packed(&near)).unwrap();
    assert_eq!([&far, &far.at(then)].map(|store| get(store, "index").unwrap()), ["second", "first"]);
    assert_eq!(far.find(&key("index")).unwrap().headers, [("etag".into(), "index".into())]);
    assert_eq!((get(&far, "answer"), far.note("fact").unwrap()), (None, "value".into()));
    assert_eq!(get(&far.with_access(Access::Reference), "answer").unwrap().len(), 200_000);
    assert!(packed(&far) == packed(&near));
}

#[test]
fn a_newer_pack_changes_nothing_for_earlier_trials_and_an_older_one_nothing_at_all() {
    let ((_near_folder, near), (_far_folder, far)) = (scratch(), scratch());
    let packs = ["old", "new"].map(|content| {
        put(&near, "index", content);
        packed(&near)
    });
    unpack(&far, &packs[0]).unwrap();
    let trial = Timestamp::now();
    for pack in packs.iter().rev() {
        unpack(&far, pack).unwrap();
        assert_eq!([&far, &far.at(trial)].map(|store| get(store, "index").unwrap()), ["new", "old"]);
    }
}

#[test]
fn any_changed_byte_and_any_cut_is_refused_with_the_store_intact() {
    let (pack, (folder, store)) = (forged(&[]), scratch());
    put(&store, "own", "own");
    let before = snapshot(folder.path());
    for at in (0..pack.len()).step_by(7) {
        let mut changed = pack.clone();
        changed[at] ^= 1;
        for bad in [&changed, &pack[..at]] {
            assert!(matches!(unpack(&store, bad), Err(Error::BadPack { .. })), "at {at}");
        }
    }
    assert!(snapshot(folder.path()) == before);
    unpack(&store, &pack).unwrap();
    assert_eq!(get(&store, "good").unwrap(), "good");
}

#[test]
fn a_pack_with_a_right_hash_and_a_wrong_member_is_refused_with_the_store_intact() {
    let (folder, store) = scratch();
    let outside = folder.path().join("outside").display().to_string();
    let object = format!("objects/{}", sha256("x"));
    let url = format!("urls/{}", sha256(format!("{}\n{}", key("a").upstream, key("a").url)));
    let entry = |name, content: &str| {
        let (sha256, bytes) = (sha256(content), content.len());
        json!({"version": 1, "key": key(name), "sha256": sha256, "bytes": bytes, "headers": []}).to_string()
    };
    let cases = [
        (file("../../../../outside", "x"), "is no file of a store"),
        (file(&outside, "x"), "is no file of a store"),
        (file(&format!("../{}", sha256("x")), "x"), "is no file of a store"),
        (file("\x1b[2J", "x"), "`\\x1b[2J` is no file"),
        (member(&object, EntryType::Symlink, 0, ""), "is no file of a store"),
        (member(&object, EntryType::GNUSparse, 0, ""), "is no file of a store"),
        (member("././@LongLink", EntryType::GNULongName, 1 << 32, "x"), "is no file of a store"),
        (member(&object, EntryType::Regular, 1 << 32, "x"), "may have 2147483648"),
        (member(&url, EntryType::Regular, 1 << 20, "x"), "may have 262144"),
        (file(&object, "y"), "is not what its name says"),
        (file(&url, &"[".repeat(200_000)), "is not what its name says"),
        (file(&url, &entry("b", "good")), "is not what its name says"),
        (file(&url, &entry("a", "not in the pack")), "is not what its name says"),
        (vec![0; 4096], "does not match its hash"),
    ];
    let before = snapshot(folder.path());
    for (more, why) in cases {
        let error = unpack(&store, &forged(&more)).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
        assert!(snapshot(folder.path()) == before, "{why}");
    }
    unpack(&store, &forged(&file(&url, &entry("a", "good")))).unwrap();
    assert_eq!(get(&store, "a").unwrap(), "good");
}

#[test]
fn a_later_version_is_named() {
    let mut pack = forged(&[]);
    pack[512..526].copy_from_slice(b"{\"version\":2}\n");
    let error = unpack(&scratch().1, &pack).unwrap_err().to_string();
    assert!(error.contains("version 2; upgrade"), "{error}");
}

#[test]
fn packing_names_damage_and_replaces_only_a_pack() {
    let (folder, store) = scratch();
    let output = folder.path().join("pack");
    put(&store, "a", "sound");
    put(&store, "b", "rotten");
    assert_eq!(store.pack(&output).unwrap().size.files, 2);
    fs::write(object(&folder, "rotten"), "ROTTEN").unwrap();
    let carried = store.pack(&output).unwrap();
    assert_eq!((carried.size.files, carried.left_out), (1, vec![key("b").url]));

    let mut files = snapshot(&folder.path().join("store/v1/urls")).into_iter();
    let (entry, _) = files.find(|(_, text)| String::from_utf8_lossy(text).contains(&key("a").url)).unwrap();
    fs::write(&entry, "{").unwrap();
    assert!(store.pack(&output).unwrap().left_out.contains(&entry.display().to_string()));

    fs::write(&output, "a thesis").unwrap();
    assert!(matches!(store.pack(&output), Err(Error::Occupied(_))));
    assert_eq!(fs::read_to_string(&output).unwrap(), "a thesis");
}

#[test]
fn unpacking_frees_what_a_killed_one_left_and_disturbs_no_download_or_other_unpacking() {
    let (pack, (folder, store)) = (forged(&[]), scratch());
    let left = folder.path().join("store/v1/partial/.tmpkilled");
    fs::create_dir_all(left.join("objects")).unwrap();
    let download = store.deposit(key("empty"), Vec::new()).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| unpack(&store, &pack).unwrap()));
        }
    });
    download.commit(&Sha256::digest("").into()).unwrap();
    assert_eq!((left.exists(), get(&store, "good").unwrap()), (false, "good".into()));
}
