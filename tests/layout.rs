//! The rules on how the source is laid out.

// Clippy's exemption for tests does not reach their helpers.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use toml::{Table, Value};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const CORE: [&str; 5] = ["policies", "sandbox", "proxy", "grader", "runner"];
const SYSTEM_CALLS: &str = "sandbox/src/sys/";
/// Benchmarks, and vendors' agents, in lower case with nothing between their words.
const OUTSIDE_NAMES: [&str; 15] = [
    "claudecode",
    "codex",
    "copilot",
    "geminicli",
    "humaneval",
    "konveyor",
    "migrationbench",
    "opencode",
    "openhands",
    "refactorbench",
    "sanka",
    "sweagent",
    "swebench",
    "swerefactor",
    "terminalbench",
];

#[test]
fn a_folder_uses_only_those_below_it() {
    let workspace = manifest(".")["workspace"].clone();
    let members = workspace["members"].as_array().unwrap().iter().map(|member| member.as_str().unwrap());
    let folders: BTreeMap<_, _> = members
        .map(|folder| (manifest(folder)["package"]["name"].as_str().unwrap().to_owned(), folder))
        .collect();
    let mut edges = 0;
    for user in folders.values() {
        for used in dependencies(&manifest(user)).iter().filter_map(|name| folders.get(name)) {
            assert!(may_use(user, used), "{user} must not depend on {used}");
            edges += 1;
        }
    }
    assert!(edges >= folders.len(), "only {edges} dependencies were found");
}

#[test]
fn only_the_system_call_module_opts_out_of_memory_safety() {
    let sources = [&CORE[..], &["suites", "src", "tests"]].concat().into_iter().flat_map(files);
    let has_keyword = |text: &str| {
        let code = text.lines().map(|line| line.split("//").next().unwrap_or_default());
        let outside_strings = code.flat_map(|line| line.split('"').step_by(2));
        outside_strings
            .flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .any(|word| word == "unsafe")
    };
    let found = sources.filter(|(path, text)| path.ends_with(".rs") && has_keyword(text));
    let paths = Vec::from_iter(found.map(|(path, _)| path));
    assert!(!paths.is_empty() && paths.iter().all(|path| path.starts_with(SYSTEM_CALLS)), "{paths:?}");
}

#[test]
fn the_core_names_no_benchmark_and_no_vendors_agent() {
    assert_eq!(outside_name("as in SWE-bench Verified"), Some("swebench"));
    assert_eq!(outside_name("struct ClaudeCode;"), Some("claudecode"));
    assert_eq!(outside_name("an open code path, a code x"), None);
    for folder in CORE {
        let files = files(folder);
        assert!(!files.is_empty(), "{folder} is empty");
        for (path, text) in files {
            assert_eq!(outside_name(&format!("{path} {text}")), None, "in {path}");
        }
    }
}

#[test]
fn a_test_follows_each_guide() {
    let tests = fs::read_to_string(Path::new(ROOT).join("tests/e2e/guides.rs")).unwrap();
    for (path, text) in files("docs/guides") {
        let name = Path::new(&path).file_stem().unwrap().display();
        let call = if text.contains("```") { format!("guide(\"{name}\")") } else { format!("\"{name}\"") };
        assert!(tests.contains(&call), "tests/e2e/guides.rs lacks {call}, for {path}");
    }
}

fn may_use(user: &str, used: &str) -> bool {
    let top = |folder: &str| folder.split('/').next().unwrap().to_owned();
    let below: &[&str] = match top(user).as_str() {
        "suites" => return used == "runner/suite",
        "sandbox" | "proxy" => &["policies"],
        "grader" => &["policies", "sandbox"],
        "runner" => &["policies", "sandbox", "proxy", "grader"],
        _ => &[],
    };
    top(user) == top(used) || below.contains(&top(used).as_str())
}

fn outside_name(text: &str) -> Option<&'static str> {
    let squeezed = text.to_lowercase().replace(['-', '_'], "").replace("claude code", "claudecode");
    OUTSIDE_NAMES.into_iter().find(|name| squeezed.contains(name))
}

fn manifest(folder: &str) -> Table {
    fs::read_to_string(Path::new(ROOT).join(folder).join("Cargo.toml")).unwrap().parse().unwrap()
}

/// The packages in every table of dependencies, for any target.
fn dependencies(table: &Table) -> Vec<String> {
    let tables = table.iter().filter_map(|(key, value)| Some((key, value.as_table()?)));
    let package = |(name, spec): (&String, &Value)| {
        spec.get("package").and_then(Value::as_str).unwrap_or(name).to_owned()
    };
    let listed = |(key, table): (&String, &Table)| match key.ends_with("dependencies") {
        true => table.iter().map(package).collect(),
        false => dependencies(table),
    };
    tables.flat_map(listed).collect()
}

/// The path and text of each file under a folder of the checkout.
fn files(path: &str) -> Vec<(String, String)> {
    let full = Path::new(ROOT).join(path);
    if !full.is_dir() {
        return vec![(path.into(), String::from_utf8_lossy(&fs::read(full).unwrap()).into_owned())];
    }
    let names = fs::read_dir(full).unwrap().map(|entry| entry.unwrap().file_name());
    names.flat_map(|name| files(&format!("{path}/{}", name.display()))).collect()
}
