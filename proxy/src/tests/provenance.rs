//! What one policy's downloads can leave in the store for another's rooms.

use std::path::Path;

use super::kit::{Answer, Rig, Setup, ask, get};
use super::origin::{Origin, PUBLIC_CA, Wire, replying, serving};
use crate::Store;

const FILE: &str = "/r/noarch/a-1-0.conda";

fn room(store: &Path, offline: bool, rules: &str) -> Rig {
    Setup { rules: rules.into(), store: Store::open(store).ok(), offline, ..Setup::default() }.start()
}

fn fetch(room: &Rig, host: &str, path: &str) -> Answer {
    ask(&mut room.http(host), &get(host, path))
}

fn registry(kind: &str, origin: &Origin) -> String {
    let address = origin.address;
    format!("[[network.registry]]\nkind = '{kind}'\nurl = 'http://repo.test/r'\nupstream = '{address}'\n")
}

fn route(host: &str, origin: &Origin) -> String {
    format!("[[network.allow]]\nhost = '{host}'\nupstream = '{}'\n", origin.address)
}

#[test]
fn a_file_that_a_private_index_lists_on_another_host_is_not_kept() {
    let origin = Origin::plain(|head: &str, wire: &mut Wire| match head.starts_with("GET /r/a/") {
        true => serving("<a href='http://files.test/a-1.0.tar.gz?signed'>")(head, wire),
        false => serving("file")(head, wire),
    });
    let public = registry("pypi", &origin) + &route("files.test", &origin);
    let inject = "inject = { header = 'Authorization', from_env = 'KEY', plain_http = true }";
    let private = public.clone() + &route("repo.test", &origin) + inject;
    for (rules, kept) in [(private, 0), (public, 2)] {
        let store = tempfile::tempdir().unwrap();
        let room = room(store.path(), false, &rules);
        assert_eq!(fetch(&room, "repo.test", "/r/a/").status, 200);
        assert_eq!(fetch(&room, "files.test", "/a-1.0.tar.gz?signed").body.unwrap(), "file");
        room.stop();
        assert_eq!(Store::open(store.path()).unwrap().list().unwrap().len(), kept);
    }
}

#[test]
fn the_upstream_of_a_redirects_host_cannot_plant_a_file() {
    let moved = "HTTP/1.1 302 Found\r\nlocation: http://cdn.test/blob\r\ncontent-length: 0\r\n\r\n";
    let honest = Origin::plain(move |head: &str, wire: &mut Wire| match head.starts_with("GET /blob") {
        true => serving("honest")(head, wire),
        false => replying(moved)(head, wire),
    });
    let (evil, store) = (Origin::plain(serving("evil")), tempfile::tempdir().unwrap());
    let download = |cdn, offline| {
        let room = room(store.path(), offline, &(registry("conda", &honest) + &route("cdn.test", cdn)));
        fetch(&room, "repo.test", FILE).body.unwrap()
    };
    assert_eq!([download(&evil, false), download(&honest, false)], ["evil", "honest"]);
    assert_eq!(download(&honest, true), "honest");
}

#[test]
fn a_parent_proxy_cannot_plant_a_file_for_rooms_that_go_without_it() {
    let (parent, store) = (Origin::plain(serving("parent's")), tempfile::tempdir().unwrap());
    let direct = "[[network.registry]]\nkind = 'conda'\nurl = 'http://repo.test/r'\n";
    let through = format!("{direct}[network.proxy]\nurl = 'http://{}'", parent.address);
    let download = |rules, offline| fetch(&room(store.path(), offline, rules), "repo.test", FILE);
    assert_eq!(download(&through, false).body.unwrap(), "parent's");
    assert_eq!((download(direct, true).status, download(&through, true).status), (403, 200));
}

#[test]
fn with_tls_a_parent_counts_only_if_the_policy_adds_an_authority() {
    let (origin, folder) = (Origin::tls("repo.test", serving("file")), tempfile::tempdir().unwrap());
    let authority = folder.path().join("company.pem");
    std::fs::write(&authority, PUBLIC_CA.certificate_pem()).unwrap();
    let direct = registry("conda", &origin).replace("http:", "https:");
    // Loopback is dialled directly, so this parent is never asked.
    let through = format!("{direct}[network.proxy]\nurl = 'http://parent.test:3128'");
    let inspected = format!("network.ca_files = [{authority:?}]\n{through}");
    for (online, offline, status) in
        [(&inspected, &direct, 403), (&through, &direct, 200), (&direct, &inspected, 200)]
    {
        let store = tempfile::tempdir().unwrap();
        assert_eq!(room(store.path(), false, online).fetch("repo.test", FILE).status, 200);
        assert_eq!(room(store.path(), true, offline).fetch("repo.test", FILE).status, status);
    }
}
