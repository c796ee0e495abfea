use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use examroom_store::{Access, Size};
use jiff::Timestamp;
use serde_json::Value;

use crate::{get, key, object, put, scratch, sha256, snapshot};

#[test]
fn a_reader_of_the_first_version_takes_no_404_for_a_file() {
    let (folder, store) = scratch();
    put(&store, "a", "jar");
    store.put_status(key("b"), 404, Vec::new()).unwrap();
    assert_eq!(["a", "b"].map(|name| store.find(&key(name)).unwrap().status), [200, 404]);
    let entries = snapshot(&folder.path().join("store/v1/urls")).into_values();
    let entries = entries.filter_map(|text| serde_json::from_slice::<Value>(&text).ok());
    let first: Vec<_> =
        entries.filter(|entry| entry["version"] == 1).map(|it| it["sha256"].clone()).collect();
    assert_eq!(first, [sha256("jar")]);
}

#[test]
fn what_a_reference_brought_is_a_miss_for_agents_until_a_base_uses_it() {
    let (_folder, agent) = scratch();
    let [reference, base] = [Access::Reference, Access::Base].map(|access| agent.with_access(access));
    put(&agent, "old", "1");
    put(&reference, "old", "1");
    put(&reference, "new", "2");
    assert_eq!((get(&reference, "new").unwrap(), get(&agent, "new")), ("2".into(), None));
    assert_eq!(Vec::from_iter(agent.list().unwrap().iter().map(|listed| listed.withheld)), [true, false]);

    assert_eq!(get(&base, "new").unwrap(), "2");
    assert_eq!(get(&agent, "new").unwrap(), "2");
    assert!(agent.list().unwrap().iter().all(|listed| !listed.withheld));
}

#[test]
fn a_changing_file_is_found_as_it_was_at_any_time() {
    let (_folder, agent) = scratch();
    let reference = agent.with_access(Access::Reference);
    let mut times = vec![Timestamp::now()];
    for (store, content) in [(&agent, "a"), (&reference, "b"), (&reference, "a"), (&agent, "c")] {
        put(store, "index", content);
        times.push(Timestamp::now());
    }
    let seen = |store: &examroom_store::Store| -> String {
        times.iter().map(|time| get(&store.at(*time), "index").unwrap()).collect()
    };
    assert_eq!((seen(&reference), seen(&agent)), ("aabac".into(), "aaaac".into()));
    assert_eq!(get(&reference, "index").unwrap(), "c");
}

#[test]
fn pruning_removes_what_was_used_longest_ago_and_no_note() {
    let (folder, store) = scratch();
    store.set_note("fact", "n").unwrap();
    for (days, content) in [(9, "n"), (4, "used"), (3, "idle"), (2, "late")] {
        if content != "n" {
            put(&store, content, content);
        }
        let then = SystemTime::now() - Duration::from_secs(days * 86_400);
        File::open(object(&folder, content)).unwrap().set_modified(then).unwrap();
    }
    get(&store, "used").unwrap();
    assert_eq!(store.prune(13).unwrap(), Size::default());
    assert_eq!(store.prune(12).unwrap(), Size { files: 1, bytes: 4 });
    assert_eq!(["used", "idle", "late"].map(|name| get(&store, name).is_some()), [true, false, true]);

    store.prune(0).unwrap();
    assert_eq!((store.size().unwrap(), store.list().unwrap().len()), (Size { files: 1, bytes: 1 }, 1));
    assert_eq!(store.note("fact").unwrap(), "n");
}

#[test]
fn a_file_that_could_not_be_kept_is_named() {
    let (folder, store) = scratch();
    put(&store, "a", "kept");
    assert_eq!(store.first_loss(), None);
    fs::write(folder.path().join("store/v1/withheld"), "").unwrap();
    store.with_access(Access::Reference).put(key("b"), Vec::new(), b"lost").unwrap_err();
    assert!(store.first_loss().unwrap().starts_with(&key("b").url));
}
