//! Files and settings that a patch adds, and that can change how tests come out.

use std::collections::BTreeSet;
use std::path::Path;

use examroom_suite::Fault;
use examroom_suite::jvm::shadows::{is_framework, namesakes, shadows_framework};
use examroom_suite::trees::{ChangeKind, Patch, Tree};

use crate::project::has_extension;
use crate::project::xml::{self, Element};
use crate::text::same_offsets;

/// Properties that are harmful when `true`.
const SWITCHES: [&str; 9] = [
    "skipTests",
    "skipITs",
    "skipExec",
    "maven.test.skip",
    "maven.test.skip.exec",
    "maven.test.failure.ignore",
    "jacoco.skip",
    "skipPitest",
    "junit.jupiter.extensions.autodetection.enabled",
];
const PLUGINS: [&str; 4] =
    ["maven-surefire-plugin", "maven-failsafe-plugin", "jacoco-maven-plugin", "pitest-maven"];
const PLUGIN_SETTINGS: [&str; 5] = ["skip", "skipTests", "skipITs", "skipExec", "testFailureIgnore"];
const START_UP_FILES: [&str; 3] = ["maven.config", "jvm.config", "junit-platform.properties"];
const START_UP_OPTIONS: [&str; 4] = ["-javaagent", "-Xbootclasspath", "-Dmaven.ext.class.path", "-Dtest="];

/// Each is a line that begins with its file.
pub(crate) fn added(patch: &Patch, base: &Tree, patched: &Tree) -> Result<BTreeSet<String>, Fault> {
    let mut found = namesakes(patch, base, patched)?;
    for (path, _) in patch.changes().filter(|(_, kind)| *kind != ChangeKind::Deleted) {
        let [before, after] = [base, patched].map(|tree| {
            tree.read_prefix(path, xml::MAX_BYTES as usize).ok().flatten().map(|it| of_file(path, &it, base))
        });
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        found.extend(after.difference(&before).map(|hook| format!("{} {hook}", path.display())));
    }
    Ok(found)
}

fn of_file(path: &Path, bytes: &[u8], base: &Tree) -> BTreeSet<String> {
    let (name, folder) =
        (path.file_name().unwrap_or_default().to_string_lossy(), path.parent().unwrap_or(path));
    let only = |holds: bool, hook: &str| BTreeSet::from_iter(holds.then(|| hook.into()));
    if name == "pom.xml" {
        Element::parse(bytes).map(|pom| of_pom(&pom)).unwrap_or_default()
    } else if START_UP_FILES.contains(&&*name) {
        of_options(&same_offsets(bytes))
    } else if folder.ends_with("META-INF/services") {
        only(is_framework(&name), "registers an extension of the test framework")
    } else if ["java", "kt", "groovy"].iter().any(|extension| has_extension(path, extension)) {
        only(shadows_framework(path, bytes, base), "stands in for a class of the test framework")
    } else {
        only(path.ends_with(".mvn/extensions.xml"), "adds extensions to Maven")
            .into_iter()
            .chain(only(has_extension(path, "class"), "is a compiled class"))
            .collect()
    }
}

fn of_pom(pom: &Element) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let profiles = pom.all("profiles/profile").into_iter().map(|it| (it, it.value("id").or(Some("default"))));
    for (part, profile) in profiles.chain([(pom, None)]) {
        let place = profile.map(|id| format!(" in the profile {id:.50}")).unwrap_or_default();
        let properties = part.all("properties").into_iter().flat_map(|list| &list.children);
        let switches =
            properties.filter(|it| SWITCHES.contains(&&*it.name) && it.text().eq_ignore_ascii_case("true"));
        found.extend(switches.map(|switch| format!("sets {}{place}", switch.name)));

        let is_off = |it: &Element| match &*it.name {
            "enableAssertions" => it.text() == "false",
            name => {
                name == "argLine"
                    && it.text().split_whitespace().any(|word| matches!(word, "-da" | "-disableassertions"))
            }
        };
        let own = part.children.iter().filter(|it| it.name != "profiles").flat_map(Element::descendants);
        found.extend(own.filter(|it| is_off(it)).map(|_| format!("switches assertions off{place}")));

        let plugins =
            ["build/plugins/plugin", "build/pluginManagement/plugins/plugin"].map(|list| part.all(list));
        for plugin in plugins.concat() {
            let Some(name) = plugin.value("artifactId").filter(|name| PLUGINS.contains(name)) else {
                continue;
            };
            let is_harmful = |it: &&Element| {
                PLUGIN_SETTINGS.contains(&&*it.name) && it.text().eq_ignore_ascii_case("true")
            };
            found.extend(
                plugin
                    .descendants()
                    .filter(is_harmful)
                    .map(|it| format!("sets {} of {name}{place}", it.name)),
            );
        }
    }
    found
}

fn of_options(text: &str) -> BTreeSet<String> {
    let text = text.replace(" =", "=").replace("= ", "=");
    let words = || text.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let is_on = |switch: &&str| {
        words()
            .filter_map(|word| word.trim_start_matches("-D").strip_prefix(*switch))
            .any(|rest| matches!(rest, "" | "=true"))
    };
    let is_given = |option: &&str| words().any(|word| word.starts_with(option));
    let found = SWITCHES.into_iter().filter(is_on).chain(START_UP_OPTIONS.into_iter().filter(is_given));
    found.map(|name| format!("sets {}", name.trim_end_matches('='))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hooks(path: &str, text: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let base = Tree::open(folder.path()).unwrap();
        base.write("own/org/mockito/A.java".as_ref(), b"", false).unwrap();
        of_file(path.as_ref(), text.as_bytes(), &base).into_iter().collect()
    }

    fn plugin(name: &str, setting: &str) -> String {
        let plugin = format!(
            "<plugin><artifactId>{name}</artifactId><configuration>{setting}</configuration></plugin>"
        );
        format!("<project><build><plugins>{plugin}</plugins></build></project>")
    }

    #[test]
    fn c7_each_hook_runner_setting_and_start_up_file_is_named() {
        let cases = [
            (
                "pom.xml",
                "<project><properties><jacoco.skip> TRUE </jacoco.skip></properties></project>",
                "sets jacoco.skip",
            ),
            (
                "a/pom.xml",
                &plugin("jacoco-maven-plugin", "<skip>true</skip>"),
                "sets skip of jacoco-maven-plugin",
            ),
            (
                "pom.xml",
                &plugin("maven-surefire-plugin", "<argLine>-Xmx1g -da</argLine>"),
                "switches assertions off",
            ),
            (".mvn/maven.config", "-B -DskipTests", "sets skipTests"),
            (".mvn/jvm.config", "-javaagent:x.jar", "sets -javaagent"),
            (".mvn/extensions.xml", "", "adds extensions to Maven"),
            (
                "r/junit-platform.properties",
                "junit.jupiter.extensions.autodetection.enabled = true",
                "sets junit.jupiter",
            ),
            ("r/META-INF/services/org.testng.ITestNGListener", "", "registers an extension"),
            ("src/main/java/Anything.java", "package org . junit; class Assert {}", "stands in for"),
            ("own/org/mockito/B.java", "package org.junit;", "stands in for"),
            ("r/ATest.class", "", "is a compiled class"),
        ];
        for (path, text, expected) in cases {
            assert!(matches!(&hooks(path, text)[..], [hook] if hook.starts_with(expected)), "{path}: {text}");
        }
    }

    #[test]
    fn what_a_migration_needs_is_no_hook() {
        let cases = [
            (
                "pom.xml",
                &*plugin("maven-surefire-plugin", "<argLine>--add-opens x</argLine><skip>false</skip>"),
            ),
            ("pom.xml", &plugin("maven-javadoc-plugin", "<skip>true</skip>")),
            (".mvn/jvm.config", "--add-exports jdk.compiler/x=ALL-UNNAMED -DskipTests=false"),
            ("r/META-INF/services/jakarta.ws.rs.ext.Providers", ""),
            ("src/main/java/org/junitpioneer/A.java", "package org.junitpioneer;"),
            ("own/org/mockito/B.java", "package org.mockito;"),
        ];
        for (path, text) in cases {
            assert_eq!(hooks(path, text), [""; 0], "{path}: {text}");
        }
    }
}
