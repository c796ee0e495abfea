//! `examroom view`: its API through curl, and its pages in Chromium.

mod guards;
mod launches;
mod pages;
mod reading;

use std::process::Command;

use serde_json::Value;

use crate::kit::{Desk, Invoke, Running, wait_for};

struct View<'a> {
    desk: &'a Desk,
    server: Running,
    /// As it was printed.
    url: String,
}

impl<'a> View<'a> {
    fn start(desk: &'a Desk, flags: &[&str]) -> Self {
        Self::of(desk, desk.command(&[&["view", "bundles", "--no-open"], flags].concat()))
    }

    fn of(desk: &'a Desk, mut command: Command) -> Self {
        let mut server = command.start();
        server.until_it_complains("Ctrl-C stops it");
        Self { desk, url: server.printed().trim().into(), server }
    }

    fn token(&self) -> &str {
        self.url.split_once("#token=").unwrap().1
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = self.desk.program("curl");
        curl.args([
            "-sN",
            "--path-as-is",
            "--max-time",
            "600",
            &format!("{}{path}", self.url.split_once("/#").unwrap().0),
        ]);
        curl
    }

    /// The status and the body.
    fn raw(&self, path: &str, flags: &[&str]) -> (u16, String) {
        let printed = self.curl(path).args(flags).args(["-w", "%{http_code}"]).run().ok().stdout;
        let (body, status) = printed.split_at(printed.len() - 3);
        (status.parse().unwrap(), body.into())
    }

    fn call(&self, path: &str, flags: &[&str]) -> (u16, String) {
        let header = format!("Authorization: Bearer {}", self.token());
        self.raw(&format!("/api{path}"), &[&["-H", &header], flags].concat())
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (status, body) = self.call(path, &[]);
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    fn post(&self, path: &str, body: &Value) -> (u16, String) {
        self.call(path, &["--data-binary", &body.to_string()])
    }

    /// Asks until `holds`, and returns that answer.
    #[track_caller]
    fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut answer = Value::Null;
        wait_for(path, || {
            answer = self.get(path);
            holds(&answer)
        });
        answer
    }

    /// The route of the latest run that the query finds, once there is one.
    #[track_caller]
    fn run(&self, query: &str) -> String {
        let list = self.until(&format!("/runs?{query}"), |list| list["total"] != 0);
        format!("/runs/{}", list["runs"][0]["id"].as_str().unwrap())
    }
}

/// A policy under which an agent's `gate NAME` waits for the test to write `gates/NAME`, and that function.
fn gates(desk: &Desk) -> (String, String) {
    desk.write("gates/open", "");
    let folder = desk.path("gates");
    (
        desk.policy(&format!("filesystem.read = ['{folder}']")),
        format!("gate() {{ until [ -e {folder}/$1 ]; do sleep 0.05; done; }}; "),
    )
}

/// One key of each member of a list.
fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|member| member[key].clone()).collect()
}
