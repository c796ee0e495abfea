use std::os::unix::fs::symlink;

use examroom_policies::Policy;
use tempfile::TempDir;

use super::*;

fn project(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// The draft's text, and what it loads as.
fn drafted(folder: &TempDir) -> (String, Policy) {
    init(folder.path(), None, true).unwrap();
    let path = folder.path().join(FILE_NAME);
    let policy = Policy::load(&[path.to_str().unwrap().into()], &[]).unwrap();
    policy.check_supported().unwrap();
    (fs::read_to_string(path).unwrap(), policy)
}

fn repository(url: &str) -> String {
    format!("<repositories><repository><url>{url}</url></repository></repositories>")
}

#[test]
fn build_files_at_the_top_two_levels_choose_the_toolchains() {
    let plugin = "<project><properties><v>1.8</v></properties><build><plugins><plugin><artifactId>\
        maven-compiler-plugin</artifactId><configuration><target>${v}</target></configuration></plugin></plugins></build></project>";
    let level =
        "<project><properties><maven.compiler.release>16</maven.compiler.release></properties></project>";
    for (files, toolchains) in [
        (&[("README", "")][..], &[][..]),
        (&[("pom.xml", "<project/>")], &["jdk", "maven"]),
        (&[("pom.xml", plugin)], &["jdk-8", "maven"]),
        (&[("pom.xml", plugin), ("a/pom.xml", level)], &["jdk-17", "maven"]),
        (&[("build.gradle.kts", "kotlin { jvmToolchain(21) }")], &["jdk-21", "maven", "gradle"]),
        (&[("build.gradle", ""), ("gradlew", "")], &["jdk", "maven"]),
        (&[("setup.py", ""), ("web/package.json", "")], &["node", "python"]),
        (
            &[("go.mod", ""), ("a/Cargo.toml", ""), ("a/b/setup.py", ""), ("vendor/package.json", "")],
            &["go", "rust"],
        ),
    ] {
        let (_, policy) = drafted(&project(files));
        assert_eq!(policy.toolchains, toolchains, "{files:?}");
        assert!(policy.limits.memory.is_some() && policy.limits.time.is_some());
    }
}

#[test]
fn likely_secrets_are_hidden_and_samples_are_not() {
    let names =
        [".env", ".env.example", "api/.env.local", "~/a.pem", "q\"]\\.key", "a\nb.key", "*.key", "a/.npmrc"];
    let mut files = names.map(|name| (name, "")).to_vec();
    files.push((".npmrc", "//a.test/:_authToken=x"));
    let folder = project(&files);
    let hidden = ["~/a.pem", ".env", ".npmrc", "api/.env.local", "q\"]\\.key"];
    assert_eq!(drafted(&folder).1.filesystem.hide, hidden.map(Path::new));
    assert_eq!(Project::survey(folder.path()).unwrap().notes.len(), 2);
}

#[test]
fn what_the_project_would_open_is_only_a_comment() {
    let urls = [
        "https://one.test/m2/",
        "https://user:secret@two.test/m2",
        "https://three.test/\"&#10;[[network.allow]]&#10;host = \"evil.test",
    ];
    let (text, policy) = drafted(&project(&[
        ("pom.xml", &format!("<project>{}</project>", urls.map(repository).concat())),
        ("build.gradle", "maven { url 'https://four.test/m2' }"),
        ("requirements.txt", "--extra-index-url=https://five.test/simple"),
        (
            "pyproject.toml",
            "[[tool.uv.index]]\nurl = 'https://six.test'\n[project.urls]\nhome = 'https://evil.test'",
        ),
    ]));
    assert_eq!(policy.network, Policy::load(&["java".into(), "python".into()], &[]).unwrap().network);
    assert!(
        ["one.test", "four.test", "five.test", "six.test"].iter().all(|host| text.contains(host)),
        "{text}"
    );
    assert!(!text.contains("secret") && !text.contains("evil"), "{text}");
    let opened =
        text.replace("# [[network.registry]]\n# kind", "[[network.registry]]\nkind").replace("# url", "url");
    assert_eq!(Policy::parse("draft", &opened).unwrap().network.registries.len(), 4);
}

#[test]
fn a_hostile_pom_is_left_out_with_a_note() {
    let many: String = (0..100).map(|number| repository(&format!("https://a.test/{number}"))).collect();
    for pom in [
        "<a>".repeat(100_000),
        " ".repeat(2 << 20),
        "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>".into(),
        format!("<a><properties><java.version>${{java.version}}</java.version></properties>{many}</a>"),
    ] {
        let folder = project(&[("pom.xml", &pom)]);
        assert_eq!(Project::survey(folder.path()).unwrap().notes.len(), 1);
        assert_eq!(drafted(&folder).1.toolchains, ["jdk", "maven"]);
    }
}

#[test]
fn no_link_is_followed() {
    let (folder, outside) = (project(&[]), project(&[("go.mod", ""), ("kept", "kept")]));
    assert_eq!(drafted(&outside).1.toolchains, ["go"]);
    symlink(outside.path(), folder.path().join("below")).unwrap();
    symlink(outside.path().join("go.mod"), folder.path().join("go.mod")).unwrap();
    assert!(Project::survey(folder.path()).unwrap().presets.is_empty());
    symlink(outside.path().join("kept"), folder.path().join(FILE_NAME)).unwrap();
    assert!(init(folder.path(), None, true).is_err());
    assert_eq!(fs::read_to_string(outside.path().join("kept")).unwrap(), "kept");
}

#[test]
fn only_force_overwrites() {
    let folder = project(&[(FILE_NAME, "mine")]);
    assert!(init(folder.path(), None, false).unwrap_err().to_string().contains("--force"));
    init(folder.path(), Some(Path::new("-")), false).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join(FILE_NAME)).unwrap(), "mine");
    assert!(drafted(&folder).0.contains("version = 1"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
