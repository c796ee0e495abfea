use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_policies::{Error, Limits, Policy, parse_duration, parse_size, printable};
use proptest::prelude::*;

use crate::{check, policy};

fn error(text: &str) -> String {
    Policy::parse("p.toml", text).unwrap_err().to_string()
}

fn load(path: &Path) -> Result<Policy, Error> {
    Policy::load(&[path.to_str().unwrap().into()], &[])
}

fn write(folder: &Path, name: &str, body: &str) -> PathBuf {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("version = 1\n{body}")).unwrap();
    path
}

fn documented() -> &'static str {
    let manual = include_str!("../../../docs/policies.md");
    manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn the_example_in_the_manual_is_read_in_full_however_it_is_saved() {
    let policy = Policy::parse("p.toml", documented()).unwrap();
    policy.check_supported().unwrap();
    assert_eq!(policy.toolchains, ["jdk-8", "maven"]);
    assert_eq!(policy.filesystem.read, [Path::new("/opt/data")]);
    assert_eq!(policy.filesystem.hide, [Path::new(".env")]);
    assert_eq!((&*policy.environment.pass[0], &*policy.environment.set["CI"]), ("LANG", "1"));
    let limits = Limits {
        memory: Some(4 << 30),
        processes: Some(1024),
        cpus: Some(2.0),
        disk: Some(10 << 30),
        output: Some(64_000_000),
        time: Some(Duration::from_secs(1800)),
    };
    assert_eq!(policy.limits, limits);
    let windows = format!("\u{feff}{}", documented().replace('\n', "\r\n"));
    assert_eq!(Policy::parse("p.toml", &windows).unwrap(), policy);
}

#[test]
fn an_error_shows_the_line_and_the_key_that_was_meant() {
    let expected =
        "p.toml:3:3: unknown key `memroy`; did you mean `memory`?\n 3 |   memroy = '1GiB'\n   |   ^^^^^^";
    assert_eq!(error("version = 1\n[limits]\n  memroy = '1GiB'\n"), expected);
    assert_eq!(error("\u{feff}version = 1\r\n[limits]\r\n  memroy = '1GiB'\r\n"), expected);
}

#[test]
fn each_mistake_is_placed_and_explained() {
    for (body, place, hint) in [
        ("extends = ['jvaa']", "2:12", "did you mean `java`?"),
        ("extends = ['./base.toml']", "2:12", "only presets"),
        ("extends = 'java'", "2:11", "a list in brackets"),
        ("toolchains = ['maven', 'java17']", "2:24", "did you mean `jdk-17`?"),
        ("toolchains = ['mavn']", "2:15", "did you mean `maven`?"),
        ("zzz = 1", "2:1", "expected one of `version`, `extends`"),
        ("[[network.registry]]\nkind = 'mavne'", "3:8", "did you mean `maven`?"),
        ("[[network.registry]]\nkind = 'maven'\ndeny_packages = ['g:a:1']", "4:18", "group:artifact"),
        ("[[network.registry]]\nkind = 'maven'\nas_of = '2024-13-01'", "4:9", "a date"),
        ("[[network.registry]]\nkind = 'apt'\nas_of = 2024-03-01", "4:9", "signed and has no dates"),
        ("[[network.registry]]\nkind = 'pypi'\ndeny_packages = ['six==1.0']", "4:18", "`>VERSION`"),
        (
            "[[network.registry]]\nkind = 'npm'\ndeny_packages = ['a>next']",
            "4:18",
            "a version, as npm writes them",
        ),
        ("[network.allow]\nhost = 'a.test'", "2:1", "double brackets"),
        ("[[network.allow]]\nports = [80]", "2:1", "missing key `host`"),
        ("[[network.allow]]\nhost = 'https://a.test'", "3:8", "no scheme"),
        ("[[network.allow]]\nhost = 'a.test'\nports = [80, 65536]", "4:14", "1 to 65535"),
        ("[[network.allow]]\nhost = 'a.test'\npaths = ['guide']", "4:10", "start with `/`"),
        ("[[network.allow]]\nhost = 'a.test'\nupstream = 'b.test'", "4:12", "host:port"),
        ("[[network.deny]]\nhost = 'a.test'\nupstream = 'b.test:1'", "4:12", "deny rule"),
        ("limits.memory = 4096", "2:17", "with its unit"),
        ("limits.time = 30", "2:15", "\"30m\""),
        ("limits.cpus = nan", "2:15", "above zero"),
        ("limits.processes = 0", "2:20", "above zero"),
        ("environment.set = { 'A=B' = 'c' }", "2:21", "one variable"),
        ("filesystem.read = ['data']", "2:20", "make it absolute"),
        ("filesystem.hide = ['../x']", "2:20", "no `..`"),
        ("filesystem.hide = ['*.pem']", "2:20", "globs"),
        ("version = 1", "2:1", "duplicate"),
    ] {
        let error = error(&format!("version = 1\n{body}"));
        assert!(error.starts_with(&format!("p.toml:{place}: ")) && error.contains(hint), "{error}");
    }
}

#[test]
fn the_version_is_required_and_is_checked_before_the_keys() {
    assert!(error("").contains("start the policy with `version = 1`"));
    assert!(error("verison = 1").contains("did you mean `version`?"));
    assert!(error("version = 2\nnew_key = 1").contains("reads only version 1"));
    assert!(error("version = '1'").contains("no quotes"));
}

#[test]
fn what_is_not_enforced_parses_but_is_refused_and_grants_nothing() {
    let inject = "inject = { header = 'Authorization', value = 'Bearer {}', from_env = 'KEY' }";
    let model = "protocol = 'openai-chat'\nurl = 'https://a.test/v1'\nkey_env = 'KEY'\nmodels = ['x']";
    for (body, start) in [
        (&*format!("[[network.allow]]\nhost = 'a.test'\n{inject}"), "4:10: `inject`"),
        (&*format!("[[network.model]]\n{model}"), "2:1: a model's key"),
    ] {
        let mut merged = Policy::default();
        merged.merge(policy(body));
        let error = merged.check_supported().unwrap_err().to_string();
        assert!(error.starts_with(&format!("some/folder/policy.toml:{start}")), "{error}");
        check(&merged, &[("GET https://a.test/v1/x", "no_rule")]);
    }
}

#[test]
fn later_values_replace_and_a_preset_counts_once() {
    let mut merged = policy("extends = ['java']\ntoolchains = ['jdk-8']\nlimits = { cpus = 1, time = '1m' }");
    merged.merge(policy("extends = ['java', 'java']\nlimits.cpus = 0.5"));
    assert_eq!(merged.toolchains, ["jdk-8", "maven"]);
    assert_eq!(merged.network.registries.len(), 1);
    assert_eq!((merged.limits.cpus, merged.limits.time), (Some(0.5), Some(Duration::from_secs(60))));
    merged.merge(policy("extends = ['java']\ntoolchains = ['jdk-17']"));
    assert_eq!(merged.toolchains, ["jdk-17", "maven"]);
}

#[test]
fn paths_resolve_against_the_file_that_names_them() {
    let temp = tempfile::tempdir().unwrap();
    let root = temp.path().canonicalize().unwrap();
    write(&root, "shared/base.toml", "filesystem.read = ['./data', '~/tools']\nlimits.cpus = 1");
    write(&root, "a.toml", "extends = ['shared/base.toml']\nlimits.cpus = 2");
    write(&root, "b.toml", "extends = ['./shared/base.toml']\nfilesystem.hide = ['./.env']");
    let policy = load(&write(&root, "top.toml", "extends = ['a.toml', 'b.toml']")).unwrap();
    assert_eq!(
        policy.filesystem.read,
        [root.join("shared/data"), std::env::home_dir().unwrap().join("tools")]
    );
    assert_eq!(policy.filesystem.hide, [Path::new(".env")]);
    assert_eq!(policy.limits.cpus, Some(2.0));
}

#[test]
fn loading_is_bounded_and_says_why_it_stops() {
    let temp = tempfile::tempdir().unwrap();
    let root = temp.path();
    let refusal = |path: &Path| load(path).unwrap_err().to_string();

    write(root, "b.toml", "extends = ['a.toml']");
    assert!(
        refusal(&write(root, "a.toml", "extends = ['b.toml']"))
            .contains("b.toml:2:12: `extends` forms a cycle")
    );
    write(root, "0.toml", "");
    for depth in 1..=16 {
        write(root, &format!("{depth}.toml"), &format!("extends = ['{}.toml']", depth - 1));
    }
    assert!(load(&root.join("15.toml")).is_ok());
    assert!(refusal(&root.join("16.toml")).contains("nested 16 deep"));
    let wide: Vec<_> = (0..64).map(|n| write(root, &format!("wide{n}.toml"), "")).collect();
    assert!(refusal(&write(root, "wide.toml", &format!("extends = {wide:?}"))).contains("at most 64 files"));
    assert!(refusal(&write(root, "big.toml", &"#".repeat(256 * 1024))).contains("larger than 256 KiB"));
    assert!(refusal(&write(root, "c.toml", "extends = ['gone.toml']")).contains("c.toml:2:12: cannot read"));
    fs::write(root.join("utf16.toml"), b"\xff\xfev\0").unwrap();
    assert!(refusal(&root.join("utf16.toml")).contains("save it as UTF-8"));
    assert!(refusal(root).contains("not a regular file"));
    assert!(refusal(Path::new("ofline")).contains("did you mean `offline`?"));
    assert!(error(&format!("version = 1\nx = {}", "[".repeat(100_000))).len() < 1000);
}

#[test]
fn sizes_and_times_need_a_clear_unit() {
    for (text, bytes) in [("4GiB", 4 << 30), ("512MB", 512_000_000), ("1.5 kib", 1536), ("1B", 1)] {
        assert_eq!(parse_size(text), Ok(bytes));
    }
    for text in ["", "4", "4G", "GiB", "0MB", "-1MB", "1,5GB", "1.2.3GB", "99999999999TiB"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
    for (text, seconds) in [("90s", 90), ("30m", 1800), ("5M", 300), ("1h30m", 5400), ("1h 30min", 5400)] {
        assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)));
    }
    for text in ["", "30", "0s", "-1s", "1:30", "366d", "99999999999999999999h"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn hostile_text_stays_one_plain_line() {
    assert_eq!(printable("naïve 名前"), "naïve 名前");
    assert_eq!(printable("a\n\x1b[0m\u{9b}\u{202e}\u{2028}"), r"a\n\u{1b}[0m\u{9b}\u{202e}\u{2028}");
    let error = error("version = 1\n\"\\u001b[2J\\n\u{202e}\" = 1");
    assert!(error.lines().count() == 3 && !error.contains(['\x1b', '\u{202e}']), "{error:?}");
}

proptest! {
    #[test]
    fn a_damaged_policy_is_read_or_gets_a_printable_error(at in 0..documented().len(), junk in "(?s).{0,4}") {
        let (front, back) = documented().split_at(at);
        if let Err(error) = Policy::parse("p.toml", &format!("{front}{junk}{back}")) {
            let error = error.to_string();
            prop_assert!(error.starts_with("p.toml:") && error.lines().all(|line| printable(line) == line));
        }
    }
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (text, cause) in [
        ("```toml\nversion = 1\n```\n", "Markdown code fence"),
        ("version =\u{a0}1\n", "U+00A0"),
        ("version\u{a0}= 1\n", "U+00A0"),
        ("version = 1\nextends = [\u{201c}java\u{201d}]\n", "typographic quote"),
        ("version = 1\rextends = []\r", "carriage return alone"),
        ("version = 1\naudit.opens = 'true'\n", "true or false"),
        ("version = 1\nextends = '\u{a0}'\n", "a list in brackets"),
    ] {
        let message = Policy::parse("p.toml", text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
