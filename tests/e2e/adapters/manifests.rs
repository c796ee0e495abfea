//! Finding, listing and refusing manifests.

use super::{add_tiny, manifest};
use crate::kit::{Desk, assert_lacks};

#[test]
fn the_binary_lists_its_own_adapters_and_the_users_but_not_a_repositorys() {
    let desk = Desk::new();
    for place in ["tiny.toml", ".config/examroom/agents/tiny.toml", "examroom/agents/tiny.toml"] {
        desk.write(&format!("project/{place}"), manifest("agent", "", ""));
    }
    let listed = desk.examroom(&["agents"]).ok().stdout;
    let names = Vec::from_iter(listed.lines().skip(1).filter_map(|line| line.split(' ').next()));
    assert_eq!(names, ["claude-code", "codex", "copilot", "mini-swe-agent", "opencode"]);
    desk.examroom(&["agents", "show", "tiny"])
        .exits(2)
        .complains("there is no adapter `tiny`; choose from claude-code");
    desk.examroom(&["agents", "show", "tiny.toml"]).ok().prints("name = \"tiny\"");

    add_tiny(&desk, "", "");
    let shown = desk.examroom(&["agents", "show", "codex"]).ok().stdout;
    let version = shown.lines().find(|line| line.starts_with("version = \"")).unwrap();
    desk.write("home/.config/examroom/agents/codex.toml", shown.replace(version, "version = \"9.8.7\""));
    desk.examroom(&["agents"]).ok().prints("tiny").prints("9.8.7");

    desk.write("home/.config/examroom/agents/other.toml", &shown);
    desk.examroom(&["agents"]).exits(2).prints("tiny").complains("other.toml: `name` is \"codex\"");
}

#[test]
fn a_mistake_in_a_manifest_is_named() {
    let desk = Desk::new();
    let with = |top: &str, tables: &str| manifest("agent", top, tables);
    let install = |package: &str, version: &str| {
        with("", &format!("[install]\nregistry = \"npm\"\npackage = {package:?}\nversion = {version:?}"))
    };
    let good = with("", "");
    let doubling = String::from_iter((10..38).map(|n| format!("v{} = '{{{{v{n}}}}}{{{{v{n}}}}}'\n", n + 1)));
    for (text, complaint) in [
        (String::new(), "starts with `version = 1`"),
        (good.replace("version = 1", "version = 2\nfuture = true"), "reads version 1, not 2"),
        (good.replace("protocols", "protocol"), "protocols"),
        (good.replace("[\"openai-chat\"]", "[]"), "`protocols` is empty"),
        (good.replace("\"tiny\"", "\"../tiny\""), "`name` is \"../tiny\""),
        (good.replace("\"tiny\"", "\"oracle\""), "the name of a built-in agent"),
        (good.replace("{{key}}", "{{secret}}"), "`{{secret}}` has no value"),
        (good.replace("{{key}}", "{{instruction}}"), "`{{instruction}}` has no value"),
        (good.replace("{{key}}", "{{key"), "a `{{` has no `}}`"),
        (good.replace("files.agent", "files.\"../agent\""), "from the room's home"),
        (with("setups = [\"s2\"]", ""), "the setups are s1, s1-lsp, s1-eval, s3"),
        (with("setups = [\"s3\"]", ""), "needs `subagent_tools`"),
        (with("", "[when.s1-lsp]"), "add \"s1-lsp\" to `setups`"),
        (with("", "[when.unatended]"), "unattended"),
        (with("", &format!("[when.api.values]\nv10 = 'x'\n{doubling}")), "over 64 MiB"),
        (install("tiny", "latest"), "one exact version"),
        (install("tiny", "1.2"), "one exact version"),
        (install("--force", "1.2.3"), "not a package's name"),
        (install("owner/repository", "1.2.3"), "not a package's name"),
        (format!("{good}#{}", " ".repeat(1 << 20)), "at most 1 MiB"),
        (format!("version = 1\na = {}", "[".repeat(100_000)), "manifest.toml"),
    ] {
        let refused = desk.examroom(&["agents", "show", &desk.write("manifest.toml", text)]).exits(2);
        assert_lacks(&refused.complains(complaint).stdout, "version");
    }
    for text in [install("@scope/tiny", "1.2.3-beta.1"), format!("\u{feff}{}", good.replace('\n', "\r\n"))] {
        desk.examroom(&["agents", "show", &desk.write("manifest.toml", text)]).ok();
    }
}
