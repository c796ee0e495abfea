//! Registries on loopback: Debian's real one, a scripted one, and a parent proxy that leads to either.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::kit::images::busybox;
use crate::kit::{Desk, Invoke, Origin, Running, marker, read, tool};

pub(super) const PASSWORD: &str = "open-sesame";
/// `me` and [`PASSWORD`], with bcrypt.
const USERS: &str = "me:$2b$04$T2rx18ZtngfLaG66zIx0YefriDixjP8Fa7aVvbvIxF3wGiOK3AVe6\n";
const HERE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// Pushes `app:1`, which is BusyBox with gzip; `app:2`, which has one more layer; and two indexes of them.
const PUSH: &str = r#"
    describe() { echo "\"mediaType\":\"application/vnd.$2\",\"size\":$(wc -c < $1),\"digest\":\"sha256:$(sha256sum < $1 | cut -c-64)\""; }
    blob() {
        place=$(curl -fsS -X POST -o /dev/null -D head $api/blobs/uploads/; sed -n 's/^Location: //p' head | tr -d '\r')
        curl -fsS -T $1 "$place&digest=sha256:$(sha256sum < $1 | cut -c-64)"
        echo "{$(describe $1 $2)}"
    }
    put() { echo "{\"schemaVersion\":2,\"mediaType\":\"application/vnd.$2\",$3}" > $1; curl -fsS -T $1 -H "Content-Type: application/vnd.$2" $api/manifests/$1; }
    id() { echo "\"sha256:$(sha256sum < $1 | cut -c-64)\""; }
    config() { echo "{\"os\":\"linux\",\"architecture\":\"$1\",\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[$2]}}" > config; blob config $3; }
    entry() { echo "{$(describe $1 $oci),\"platform\":{\"os\":\"linux\",\"architecture\":\"$2\"}}"; }
    oci=oci.image.manifest.v1+json
    gzip -1 < $root > root.gz; echo second > note; tar -cf top note
    put 1 docker.distribution.manifest.v2+json "\"config\":$(config $here $(id $root) docker.container.image.v1+json),
        \"layers\":[$(blob root.gz docker.image.rootfs.diff.tar.gzip)]"
    layers="\"layers\":[$(blob root.gz oci.image.layer.v1.tar+gzip),$(blob top oci.image.layer.v1.tar)]"
    put 2 $oci "\"config\":$(config $here $(id $root),$(id top) oci.image.config.v1+json),$layers"
    put foreign $oci "\"config\":$(config s390x $(id $root),$(id top) oci.image.config.v1+json),$layers"
    put both oci.image.index.v1+json "\"manifests\":[$(entry foreign s390x),$(entry 2 $here)]"
    put only-foreign oci.image.index.v1+json "\"manifests\":[$(entry foreign s390x)]"
"#;

/// `docker-registry`, with its files in the desk's `registry/`.
pub(super) struct Registry {
    pub(super) address: String,
    log: String,
    _running: Running,
}

/// A parent proxy that sends every tunnel to one place.
pub(super) struct Parent {
    address: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    /// One that is open to all, and filled by [`PUSH`].
    pub(super) fn filled(desk: &Desk) -> Self {
        let (registry, root) = (Self::start(desk, json!({})), tool("roots").join("busybox.tar"));
        let (api, root) = (format!("http://{}/v2/app", registry.address), root.display());
        desk.host(&format!("mkdir ../pushed; cd ../pushed; api={api} here={HERE} root={root}\n{PUSH}")).ok();
        registry
    }

    pub(super) fn with_password(desk: &Desk) -> Self {
        Self::start(
            desk,
            json!({ "auth": { "htpasswd": { "realm": "test", "path": desk.write("users", USERS) } } }),
        )
    }

    /// With the certificate of [`crate::kit::Server::desk`].
    pub(super) fn with_tls(desk: &Desk) -> Self {
        let tls = json!({ "certificate": desk.path("origin.pem"), "key": desk.path("origin.key") });
        Self::start(desk, json!({ "http": { "tls": tls } }))
    }

    pub(super) fn name(&self, version: &str) -> String {
        format!("{}/app{version}", self.address)
    }

    /// How often a pull has asked for a configuration or a layer.
    pub(super) fn downloads(&self) -> usize {
        read(&self.log).matches("\"GET /v2/app/blobs/").count()
    }

    fn start(desk: &Desk, mut settings: Value) -> Self {
        settings["version"] = json!("0.1");
        settings["http"]["addr"] = json!("127.0.0.1:0");
        settings["storage"]["filesystem"]["rootdirectory"] = json!(desk.path("registry"));
        let (file, log) = (desk.write(&marker(), settings.to_string()), desk.write(&marker(), ""));
        let program = tool("docker-registry").join("bin/docker-registry");
        let script = format!("exec {} serve {file} > {log} 2>&1", program.display());
        let mut running = desk.program("sh").args(["-c", &script]).start();
        let address = || Some(read(&log).split_once("listening on ")?.1.split_once([',', '"'])?.0.to_owned());
        running.until("the registry listens", || address().is_some());
        Self { address: address().unwrap(), log, _running: running }
    }
}

/// A registry of BusyBox. `script` gets each request's head and body, and may answer in its place, with a status
/// and headers, and a body.
pub(super) fn scripted(
    script: impl Fn(&str, &str) -> Option<(String, String)> + Send + Sync + 'static,
) -> Origin {
    let desk = Desk::new();
    desk.examroom(&["image", "save", &busybox(&desk), "--output", "saved"]).ok();
    desk.host("tar -xf saved").ok();
    let index: Value = serde_json::from_str(&read(desk.path("project/index.json"))).unwrap();
    let top = index["manifests"][0]["digest"].as_str().unwrap().to_owned();
    Origin::handling(None, move |head, body, out| {
        let path = head.split(' ').nth(1).unwrap();
        let digest = if path.contains("/manifests/") { &top } else { path.rsplit('/').next().unwrap() };
        let own = || {
            fs::read(desk.path(&format!("project/blobs/{}", digest.replace(':', "/")))).unwrap_or_default()
        };
        let answer = script(head, &String::from_utf8_lossy(&body));
        let (start, body) =
            answer.map_or_else(|| ("200 OK".into(), own()), |(start, body)| (start, body.into()));
        write!(out, "HTTP/1.1 {start}\r\ncontent-length: {}\r\n\r\n", body.len())?;
        out.write_all(&body)
    })
}

impl Parent {
    pub(super) fn leading_to(target: &str) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), target.to_owned());
        let parent = Self { address: listener.local_addr().unwrap().to_string(), heads: Arc::default() };
        let heads = Arc::clone(&parent.heads);
        let tunnel = move |mut near: TcpStream| {
            let lines = BufReader::new(&near).lines().map_while(Result::ok);
            heads.lock().unwrap().push(Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n"));
            let far = TcpStream::connect(&target)?;
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            for (mut from, mut to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
            io::Result::Ok(())
        };
        thread::spawn(move || listener.incoming().flatten().for_each(|near| drop(tunnel(near))));
        parent
    }

    /// A policy's line, with the password in `PROXY_PASSWORD`.
    pub(super) fn setting(&self) -> String {
        format!(
            "network.proxy = {{ url = 'http://{}', user = 'me', password_env = 'PROXY_PASSWORD' }}\n",
            self.address
        )
    }

    pub(super) fn heard(&self) -> String {
        self.heads.lock().unwrap().join("\n")
    }
}
