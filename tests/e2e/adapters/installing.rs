//! Install on first use, with the real npm and pip, from a registry of the test's own.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{AGENT, HOST, Keyed, desk, manifest};
use crate::kit::{
    Desk, Invoke, Model, Origin, Protocol, Ran, Reply, Turn, assert_has, assert_lacks, marker, names, read,
    shared_cache, tool,
};

const REGISTRY: &str = "packages.example.test";
/// It holds for the task's packages. An install under it would be refused, since the registry gives no dates.
const DATE: &str = "as_of = \"2020-01-01\"";
/// What the agent does to solve its task, and to look at its own files.
const WORK: &str =
    "echo right > answer.txt; cd /run/examroom/agent; ls; touch changed || echo it is read-only";

/// A desk with a model, and a registry that has `tiny` 1.0.0.
struct Shop {
    desk: Desk,
    registry: Origin,
    keyed: Keyed,
    kind: &'static str,
    _model: Model,
}

impl Shop {
    fn new(desk: Desk, kind: &'static str, serve: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Self {
        let (registry, model) = (desk.https(REGISTRY, serve), desk.https_model(HOST, |_| Turn::text(WORK)));
        let rule = format!(
            "kind = {kind:?}\nurl = \"https://{REGISTRY}/index\"\nupstream = \"{}\"",
            registry.address
        );
        let keyed =
            Keyed::new(&desk, &model, Protocol::Chat, &format!("[[network.registry]]\n{rule}\n{DATE}"));
        desk.task("one");
        Self { desk, registry, keyed, kind, _model: model }
    }

    /// Its install script tries to write `outside`, and says in the package's folder that it ran.
    fn npm(outside: &str) -> Self {
        let desk = desk();
        let script = format!(
            "touch {outside}; touch ../../../script-ran; ln -s {outside} ../../../.examroom-finished"
        );
        let mut package = json!({"name": "tiny", "version": "1.0.0", "bin": {"tiny": "agent"}, "scripts": {"postinstall": script}});
        desk.write("project/package/package.json", package.to_string());
        desk.write("project/package/agent", AGENT);
        desk.host("tar czf ../tiny.tgz package").ok();
        let archive = fs::read(desk.path("tiny.tgz")).unwrap();
        package["dist"] = json!({"tarball": format!("https://{REGISTRY}/index/tiny/-/tiny-1.0.0.tgz")});
        let index = json!({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}});
        Self::new(desk, "npm", move |path| match path {
            "/index/tiny" => Reply(200, index.to_string().into()),
            "/index/tiny/-/tiny-1.0.0.tgz" => Reply(200, archive.clone()),
            _ => Reply(404, Vec::new()),
        })
    }

    /// `more` has further keys of `[install]`.
    fn eval(&self, version: &str, more: &str, flags: &[&str]) -> Ran {
        let install = format!(
            "[install]\nregistry = {:?}\npackage = \"tiny\"\nversion = {version:?}\n{more}",
            self.kind
        );
        let path = self.desk.write("tiny.toml", manifest("{{bin}}/tiny", "", &install));
        let task = self.desk.path("tasks/one");
        self.keyed.command(&self.desk, &[&["eval", &task, "--agent", &path], flags].concat()).run()
    }

    fn cache(&self) -> String {
        self.desk.path("home/.cache/examroom/toolchains/v1")
    }

    fn installs(&self) -> Vec<String> {
        names(self.cache())
            .into_iter()
            .filter(|name| name.starts_with("tiny-") && !name.ends_with(".lock"))
            .collect()
    }

    /// Asserts that the latest trial passed, and returns what it printed.
    fn passed(&self) -> String {
        self.desk.latest().assert_outcome("passed");
        self.desk.latest().text("agent/terminal.log")
    }
}

#[test]
fn a_package_is_installed_once_is_read_only_and_comes_from_the_store_offline() {
    let shop = Shop::npm("/nowhere");
    shop.eval("1.0.0", "", &[]).ok().complains("Installing tiny 1.0.0");
    assert_has(&shop.passed(), "it is read-only");
    assert_lacks(&shop.passed(), "script-ran");
    assert_eq!(shop.desk.latest().result()["agent_info"]["version"], "1.0.0");
    let install = format!("{}/{}", shop.cache(), shop.installs()[0]);
    assert_has(&read(format!("{install}/audit.jsonl")), "tiny-1.0.0.tgz");

    let connections = shop.registry.connections();
    assert_lacks(&shop.eval("1.0.0", "", &[]).ok().stderr, "Installing");
    fs::remove_dir_all(install).unwrap();
    shop.eval("1.0.0", "", &["--offline"]).ok().complains("Installing tiny 1.0.0");
    shop.passed();
    assert_eq!(shop.registry.connections(), connections);

    // Another store gets the package, though it is installed.
    let prefetch = [
        "store",
        "prefetch",
        "--agent",
        &shop.desk.path("tiny.toml"),
        "--store",
        "other",
        "--host-toolchains",
    ];
    shop.desk.examroom(&[&prefetch[..], &["--policy", &shop.keyed.policy]].concat()).ok();
    shop.desk.examroom(&["store", "status", "--list", "--store", "other"]).ok().prints("tiny-1.0.0.tgz");
}

#[test]
fn an_install_script_runs_only_if_the_manifest_says_and_only_in_a_room() {
    let victim = Desk::new();
    let outside = victim.path(&marker());
    let shop = Shop::npm(&outside);
    shop.eval("1.0.0", "scripts = true", &[]).ok();
    assert_has(&shop.passed(), "script-ran");
    assert!(!Path::new(&outside).exists());

    let npm = tool("npm").join("bin");
    let install = "npm install --global --prefix ../plain --offline --ignore-scripts=false ../tiny.tgz";
    shop.desk.host(&format!("PATH={}:$PATH {install}", npm.display())).ok();
    assert!(Path::new(&outside).exists());
}

#[test]
fn a_failed_install_says_why_starts_no_trial_and_keeps_nothing() {
    let shop = Shop::npm("/nowhere");
    shop.eval("2.0.0", "", &[])
        .exits(1)
        .complains("cannot install tiny 2.0.0")
        .complains("No matching version");
    shop.eval("1.0.0", "", &["--offline", "--store", "empty"]).exits(1).complains("store prefetch --agent");
    assert_eq!((shop.installs(), names(shop.desk.path("project/bundles"))), (vec![], vec![]));
}

#[test]
fn a_python_package_is_installed_with_the_runtime_that_it_names() {
    const WHEEL: &str = "tiny-1.0.0-py3-none-any.whl";
    let desk = desk();
    // The runtime is the tests' own Python.
    fs::create_dir_all(desk.path("home/.cache/examroom/toolchains/v1")).unwrap();
    let shared = shared_cache().join("toolchains/v1");
    desk.host(&format!("ln -s {}/python-*/ ../home/.cache/examroom/toolchains/v1/", shared.display())).ok();
    desk.write("project/tiny-1.0.0.data/scripts/tiny", AGENT);
    desk.write(
        "project/tiny-1.0.0.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0.0\n",
    );
    desk.write(
        "project/tiny-1.0.0.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    desk.write("project/tiny-1.0.0.dist-info/RECORD", "");
    let zip = "import sys, zipfile; zipfile.main(sys.argv[1:])";
    desk.python(zip, &["-c", WHEEL, "tiny-1.0.0.data", "tiny-1.0.0.dist-info"]).ok();
    let wheel = fs::read(desk.path(&format!("project/{WHEEL}"))).unwrap();
    let shop = Shop::new(desk, "pypi", move |path| match path.strip_prefix("/index/tiny/") {
        Some("") => Reply(200, format!("<!DOCTYPE html><a href=\"{WHEEL}\">{WHEEL}</a>").into()),
        Some(WHEEL) => Reply(200, wheel.clone()),
        _ => Reply(404, Vec::new()),
    });
    shop.eval("1.0.0", "runtime = \"python 3.13.*\"", &[]).ok();
    assert_has(&shop.passed(), "pyvenv.cfg");
}
