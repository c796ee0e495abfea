//! Origins that are real programs, with certificates from an authority that only a policy names.

use std::fs;

use super::process::Running;
use super::{Desk, Invoke, tool};

const CERTIFICATES: &str = "cd ..
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    $new -keyout ca.key -out ca.pem -subj /CN=company -addext keyUsage=keyCertSign
    for name in origin client; do
        $new -keyout $name.key -out $name.pem -subj /CN=$name -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=DNS:a.test,DNS:b.test -addext basicConstraints=CA:FALSE
    done";

/// A program that serves `a.test` and `b.test` on loopback until it is dropped.
pub(crate) struct Server {
    pub(crate) port: u16,
    _running: Running,
}

impl Server {
    /// A desk with `ca.pem`, `origin.pem`, `client.pem` and their keys. Its rooms have Python's libraries.
    pub(crate) fn desk(tools: &[&str]) -> Desk {
        let desk = Desk::new().with_tools(&[tools, &["npm", "openssl", "python"]].concat());
        desk.host(CERTIFICATES).ok();
        desk.write("site.mjs", include_str!("../fixtures/site.mjs"));
        let (libraries, ca) = (tool("python-libraries"), desk.path("ca.pem"));
        desk.with_policy(&format!(
            "filesystem.read = [{libraries:?}]\nenvironment.set.PYTHONPATH = {libraries:?}\nnetwork.ca_files = [{ca:?}]"
        ))
    }

    /// Starts a command that writes its port to `../port`.
    pub(crate) fn start(desk: &Desk, command: &str) -> Self {
        let file = desk.write("port", "");
        let mut shell = desk.program("sh");
        shell.env("PYTHONPATH", tool("python-libraries")).env("PYTHONDONTWRITEBYTECODE", "1");
        let mut running = shell.args(["-c", &format!("exec {command}")]).start();
        let port = || fs::read_to_string(&file).ok()?.strip_suffix('\n')?.parse().ok();
        running.until("the server listens", || port().is_some());
        Self { port: port().unwrap(), _running: running }
    }

    /// `fixtures/site.mjs`.
    pub(crate) fn site(desk: &Desk) -> Self {
        Self::start(desk, "node ../site.mjs 127.0.0.1 0")
    }

    /// A policy's rule that allows `host` and leads it here. More keys of the rule may follow.
    pub(crate) fn rule(&self, host: &str) -> String {
        format!("[[network.allow]]\nhost = \"{host}\"\nupstream = \"127.0.0.1:{}\"\n", self.port)
    }
}
