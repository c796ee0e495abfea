//! Registry rules and the package store.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::kit::{Answer, Rig, Setup, allow, ask, get};
use super::origin::{Origin, Wire, header, read_body, read_head, replying, say, serving};
use crate::{Kind, Store};

const HOST: &str = "repo.test";
const JAR: &str = "/m2/org/acme/widget/1.0/widget-1.0.jar";
const METADATA: &str = "/m2/org/acme/widget/maven-metadata.xml";

fn registry(origin: &Origin) -> String {
    format!(
        "[[network.registry]]\nkind = \"maven\"\nurl = \"https://{HOST}/m2\"\nupstream = \"{}\"\n",
        origin.address
    )
}

fn room(origin: &Origin, store: &Path, offline: bool) -> Rig {
    Setup { rules: registry(origin), store: Some(Store::open(store).unwrap()), offline, ..Setup::default() }
        .start()
}

/// One fetch in a room of its own.
fn fetch(origin: &Origin, store: &Path, offline: bool, path: &str) -> Answer {
    room(origin, store, offline).fetch(HOST, path)
}

fn below(folder: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    children.flat_map(|path| below(&path).into_iter().chain([path])).collect()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    below(folder).into_iter().filter(|path| path.is_file()).collect()
}

#[test]
fn a_later_room_gets_an_immutable_file_from_the_store() {
    let content = "jar".repeat(200_000);
    let (origin, store) = (Origin::tls(HOST, serving(&content)), tempfile::tempdir().unwrap());
    let first = room(&origin, store.path(), false);
    assert!(first.fetch(HOST, JAR).body.unwrap() == content);
    let second = room(&origin, store.path(), false);
    let mut client = second.https(HOST);
    let head = ask(&mut client, &get(HOST, JAR).replace("GET", "HEAD")).head;
    assert_eq!(
        (header(&head, "content-length"), header(&head, "x-checksum-sha1")),
        (Some("600000"), Some("abc"))
    );
    assert!(ask(&mut client, &get(HOST, JAR)).body.unwrap() == content);
    assert_eq!(origin.heads().len(), 1);

    let (first, second) = (first.stop(), second.stop());
    let (miss, hit) = (first.of(Kind::Http)[0], second.of(Kind::Http)[1]);
    assert_eq!((miss.cached, hit.cached, &miss.sha256), (false, true, &hit.sha256));
    assert_eq!(
        (hit.package.as_deref(), hit.package_version.as_deref()),
        (Some("org.acme:widget"), Some("1.0"))
    );
    assert_eq!(second.reasons(Kind::Http), ["allowed"; 2]);
    assert!(
        below(store.path()).iter().all(|path| fs::metadata(path).unwrap().permissions().mode() & 0o077 == 0)
    );
}

#[test]
fn offline_serves_the_last_good_copy_and_names_what_is_missing() {
    let turn = AtomicUsize::new(0);
    let origin =
        Origin::tls(HOST, move |head: &str, wire: &mut Wire| match turn.fetch_add(1, Ordering::SeqCst) {
            0 => serving("old")(head, wire),
            1 => serving("new")(head, wire),
            _ => replying("HTTP/1.1 503 Busy\r\ncontent-length: 4\r\n\r\nbusy")(head, wire),
        });
    let store = tempfile::tempdir().unwrap();
    assert_eq!(
        [(); 3].map(|()| fetch(&origin, store.path(), false, METADATA).body.unwrap()),
        ["old", "new", "busy"]
    );

    let rules = registry(&origin) + &allow("api.test", &origin);
    let rig =
        Setup { rules, store: Store::open(store.path()).ok(), offline: true, ..Setup::default() }.start();
    assert_eq!(rig.fetch(HOST, METADATA).body.unwrap(), "new");
    let miss = rig.fetch(HOST, JAR);
    assert!(miss.head.lines().next().unwrap().contains("org.acme:widget:1.0 is not in the package store"));
    assert_eq!((miss.status, rig.fetch("api.test", "/").status), (403, 403));
    let outcome = rig.stop();
    assert_eq!(outcome.reasons(Kind::Http), ["allowed", "offline_miss", "offline"]);
    assert_eq!(outcome.traffic.refused_packages, ["org.acme:widget:1.0"]);
    assert_eq!(origin.connections(), 3);
}

/// The store of commit 07d70bf wrote the files in `first-store.json`. Never write them anew.
#[test]
fn a_store_of_the_first_release_is_served_replayed_and_packed_whole() {
    let folder = tempfile::tempdir().unwrap();
    let written: BTreeMap<PathBuf, String> = serde_json::from_str(include_str!("first-store.json")).unwrap();
    for (path, content) in written {
        let path = folder.path().join("old").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let [old, new] = ["old", "new"].map(|name| Store::open(&folder.path().join(name)).unwrap());
    let pack = folder.path().join("pack");
    assert_eq!((old.pack(&pack).unwrap().left_out.len(), new.unpack(&pack).unwrap().size.files), (0, 2));

    for store in [old.at(jiff::Timestamp::now()), old, new] {
        let rules = format!("[[network.registry]]\nkind = 'maven'\nurl = 'https://{HOST}/m2'");
        let rig = Setup { rules, store: Some(store), offline: true, ..Setup::default() }.start();
        for (path, content) in [(JAR, "jar"), (METADATA, "<metadata/>")] {
            let answer = rig.fetch(HOST, path);
            assert_eq!(header(&answer.head, "last-modified"), Some("Mon, 01 Jan 2018 00:00:00 GMT"));
            assert_eq!(answer.body.unwrap(), content);
        }
    }
}

#[test]
fn one_upstream_cannot_plant_a_file_for_another() {
    let (evil, honest) = (Origin::tls(HOST, serving("evil")), Origin::tls(HOST, serving("honest")));
    let store = tempfile::tempdir().unwrap();
    assert_eq!(fetch(&evil, store.path(), false, JAR).body.unwrap(), "evil");
    assert_eq!(fetch(&honest, store.path(), true, JAR).status, 403);
    assert_eq!(fetch(&honest, store.path(), false, JAR).body.unwrap(), "honest");
    assert_eq!(fetch(&evil, store.path(), true, JAR).body.unwrap(), "evil");
}

#[test]
fn a_denied_package_is_not_served_from_the_store() {
    let (origin, store) = (Origin::tls(HOST, serving("jar")), tempfile::tempdir().unwrap());
    assert_eq!(fetch(&origin, store.path(), false, JAR).status, 200);
    let rules = registry(&origin) + "deny_packages = [\"org.acme:widget\"]";
    let rig = Setup { rules, store: Store::open(store.path()).ok(), ..Setup::default() }.start();
    assert_eq!([(); 2].map(|()| rig.fetch(HOST, JAR).status), [403; 2]);
    assert_eq!(rig.stop().traffic.refused_packages, ["org.acme:widget:1.0"]);
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_mended() {
    let (origin, store) = (Origin::tls(HOST, serving("jar")), tempfile::tempdir().unwrap());
    fetch(&origin, store.path(), false, JAR);
    assert_eq!(files(store.path()).len(), 2);
    for file in files(store.path()) {
        fs::write(file, "bad").unwrap();
        assert_eq!(fetch(&origin, store.path(), true, JAR).status, 403);
        assert_eq!(fetch(&origin, store.path(), false, JAR).body.unwrap(), "jar");
        assert_eq!(fetch(&origin, store.path(), true, JAR).body.unwrap(), "jar");
    }
}

#[test]
fn only_a_complete_plain_200_is_kept() {
    let replies = [
        ("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\njar", false),
        ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n3\r\njar\r\n", false),
        ("HTTP/1.1 200 OK\r\n\r\njar", false),
        ("HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: 3\r\n\r\njar", false),
        ("HTTP/1.1 206 Part\r\ncontent-range: bytes 0-2/9\r\ncontent-length: 3\r\n\r\njar", false),
        ("HTTP/1.1 404 None\r\ncontent-length: 3\r\n\r\njar", false),
        ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n3\r\njar\r\n0\r\n\r\n", true),
        ("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n", true),
    ];
    for (reply, kept) in replies {
        let (origin, store) = (Origin::tls(HOST, replying(reply)), tempfile::tempdir().unwrap());
        let rig = room(&origin, store.path(), false);
        let mut client = rig.https(HOST);
        say(&mut client, &get(HOST, JAR));
        read_head(&mut client).map(|head| read_body(&head, &mut client));
        rig.stop();
        assert_eq!(files(store.path()).len(), if kept { 2 } else { 0 }, "{reply}");
    }
}

#[test]
fn a_store_that_cannot_be_written_does_not_break_the_download() {
    let origin = Origin::tls(HOST, serving("jar"));
    for blocked in ["v1/partial", "v1/objects", "v1/urls"] {
        let store = tempfile::tempdir().unwrap();
        let rig = room(&origin, store.path(), false);
        let _ = fs::remove_dir(store.path().join(blocked));
        fs::write(store.path().join(blocked), "").unwrap();
        assert_eq!([(); 2].map(|()| rig.fetch(HOST, JAR).body.unwrap()), ["jar"; 2]);
        assert!(rig.stop().records.iter().all(|record| !record.cached));
    }
}

#[test]
fn rooms_that_fill_the_store_at_once_all_get_the_file() {
    let content = "jar".repeat(100_000);
    let (origin, store) = (Origin::tls(HOST, serving(&content)), tempfile::tempdir().unwrap());
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert!(fetch(&origin, store.path(), false, JAR).body.unwrap() == content));
        }
    });
    assert!(fetch(&origin, store.path(), true, JAR).body.unwrap() == content);
    assert_eq!(files(store.path()).len(), 2);
}

#[test]
fn a_registry_is_sent_nothing_of_the_agents_but_the_path_and_a_range() {
    let origin = Origin::tls(HOST, serving("jar"));
    let request = format!(
        "GET {JAR}?marker HTTP/1.1\r\nHost: {HOST}\r\nCookie: marker\r\nAuthorization: marker\r\n\
         User-Agent: marker\r\nX-Other: marker\r\nRange: bytes=1-\r\nContent-Length: 6\r\n\r\nmarker"
    );
    let rig = Rig::new(registry(&origin));
    assert_eq!(ask(&mut rig.https(HOST), &request).status, 200);
    assert_eq!(rig.fetch(HOST, JAR).status, 200);
    assert_eq!(ask(&mut rig.https(HOST), &request.replace("GET", "PUT")).status, 403);
    assert!(!origin.heads().concat().contains("marker"));
    assert_eq!(header(&origin.heads()[0], "range"), Some("bytes=1-"));
    assert_eq!(header(&origin.heads()[0], "content-length"), None);
    assert!(rig.stop().traffic.refused_packages.is_empty());

    ask(&mut Rig::new(allow(HOST, &origin)).https(HOST), &request);
    assert_eq!(origin.heads()[2].matches("marker").count(), 5);
}

#[test]
fn a_registrys_faults_are_summed_up() {
    let traffic = |origin: Origin| {
        let rig = Rig::new(registry(&origin));
        let mut client = rig.https(HOST);
        say(&mut client, &get(HOST, JAR));
        read_head(&mut client).map(|head| read_body(&head, &mut client));
        rig.stop().traffic
    };
    let errors = |reply| traffic(Origin::tls(HOST, replying(reply))).registry_server_errors;
    assert_eq!(errors("HTTP/1.1 503 Busy\r\ncontent-length: 9\r\n\r\n"), 1);
    assert_eq!(errors("HTTP/1.1 429 Slow\r\ncontent-length: 0\r\n\r\n"), 1);
    assert_eq!(errors("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\njar"), 1);
    assert_eq!(errors("HTTP/1.1 404 None\r\ncontent-length: 0\r\n\r\n"), 0);
    let unreachable = traffic(Origin::tls("other.test", serving("jar"))).registry_unreachable.unwrap();
    assert!(unreachable.starts_with("cannot set up TLS with repo.test"), "{unreachable}");
}
