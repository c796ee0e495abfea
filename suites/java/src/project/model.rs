//! A pom with its ancestors, and the values that Maven would take from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::level::parse_level;
use super::xml::Element;
use crate::TARGET_JDK;
use crate::versions::numbers;

const MAX_EXPANSIONS: usize = 32;
const MAX_VALUE_BYTES: usize = 2000;
/// What projects call the level when a parent that cannot be had passes it to the compiler.
const USUAL_NAMES: [&str; 4] = ["java.version", "jdk.version", "java.level", "jdkLevel"];
/// Parents that a registry may lack, and the release that they set from one of their versions on.
const KNOWN_PARENTS: [(&str, [u64; 2], &str); 4] = [
    ("org.jenkins-ci.plugins:plugin", [5, 0], "17"),
    ("org.jenkins-ci.plugins:plugin", [4, 52], "11"),
    ("org.jenkins-ci.plugins:plugin", [4, 40], "8"),
    ("org.springframework.boot:spring-boot-starter-parent", [3, 0], "${java.version}"),
];

/// A module's pom, and then each ancestor's that could be had.
pub(super) struct Lineage {
    pub(super) poms: Vec<Arc<Element>>,
    /// `group:artifact` and the version of the parent that could not.
    pub(super) missing: Option<(String, String)>,
}

/// The parts of a lineage that are active, the one that wins first.
pub(super) struct Model<'a> {
    parts: Vec<&'a Element>,
    properties: BTreeMap<&'a str, &'a str>,
}

impl<'a> Model<'a> {
    /// As a build on the target's JDK has it. `defined` are the properties of the command line.
    pub(super) fn new(lineage: &'a Lineage, defined: &'a [(String, String)]) -> Self {
        let parts = Vec::from_iter(lineage.poms.iter().flat_map(|pom| active_parts(pom)));
        let known = lineage.missing.iter().filter_map(|(parent, version)| {
            KNOWN_PARENTS.iter().find(|(name, first, _)| name == parent && numbers(version)[..] >= first[..])
        });
        let assumed =
            known.flat_map(|(.., release)| [("java.version", "17"), ("maven.compiler.release", *release)]);
        let listed =
            parts.iter().rev().flat_map(|part| part.all("properties")).flat_map(|list| &list.children);
        let listed = listed.map(|property| (&*property.name, property.text()));
        let defined = defined.iter().map(|(name, value)| (&**name, &**value));
        Self { properties: assumed.chain(listed).chain(defined).collect(), parts }
    }

    /// The Java level of its main classes.
    pub(super) fn level(&self) -> Option<u16> {
        self.compiler_level()
            .or_else(|| USUAL_NAMES.iter().find_map(|name| self.level_in(self.properties.get(name)?)))
    }

    /// Those for snapshots alone are left out, and so is Maven's own default.
    pub(super) fn repositories(&self) -> impl Iterator<Item = String> {
        let lists = ["repositories/repository", "pluginRepositories/pluginRepository"];
        let declared =
            self.parts.iter().flat_map(move |part| lists.into_iter().flat_map(|list| part.all(list)));
        let useful = declared
            .filter(|it| it.value("releases/enabled") != Some("false") && it.value("id") != Some("central"));
        let is_plain = |url: &String| {
            let is_web = url.starts_with("https://") || url.starts_with("http://");
            is_web
                && url.len() <= 300
                && url.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/".contains(c))
        };
        let urls = useful.filter_map(|repository| self.expand(repository.value("url")?)).filter(is_plain);
        urls.map(|url| url.trim_end_matches('/').into())
    }

    fn expand(&self, value: &str) -> Option<String> {
        let mut value = value.to_owned();
        for _ in 0..MAX_EXPANSIONS {
            let Some((before, rest)) = value.split_once("${") else { return Some(value) };
            let (name, after) = rest.split_once('}')?;
            let own = self.properties.get(name).filter(|own| own.len() + value.len() <= MAX_VALUE_BYTES)?;
            value = [before, own, after].concat();
        }
        None
    }

    fn level_in(&self, value: &str) -> Option<u16> {
        parse_level(&self.expand(value)?)
    }

    fn compiler_level(&self) -> Option<u16> {
        let setting = |name: &str| {
            let property = || self.level_in(self.properties.get(&*format!("maven.compiler.{name}"))?);
            self.configured(name).map_or_else(property, |value| self.level_in(value).or_else(property))
        };
        setting("release").or_else(|| ["source", "target"].into_iter().filter_map(setting).min())
    }

    /// The main compilation's own setting wins over the plug-in's, and a plug-in over its managed defaults.
    fn configured(&self, name: &str) -> Option<&'a str> {
        let lists = ["build/plugins/plugin", "build/pluginManagement/plugins/plugin"].into_iter();
        let plugins = lists.flat_map(|list| self.parts.iter().flat_map(move |part| part.all(list)));
        let compilers =
            Vec::from_iter(plugins.filter(|it| it.value("artifactId") == Some("maven-compiler-plugin")));
        let executions = compilers.iter().flat_map(|plugin| plugin.all("executions/execution"));
        let main = executions.filter(|execution| execution.value("id") == Some("default-compile"));
        main.chain(compilers.iter().copied()).find_map(|it| it.value(&format!("configuration/{name}")))
    }
}

/// Its active profiles, later ones first, and then the pom itself. One that is active by default yields to any other.
pub(super) fn active_parts(pom: &Element) -> Vec<&Element> {
    let profiles = || pom.all("profiles/profile").into_iter().rev();
    let holds = |condition: &Element| match &*condition.name {
        "jdk" => jdk_matches(condition.text(), TARGET_JDK),
        "property" => condition.value("name").is_some_and(|name| name.starts_with('!')),
        _ => false,
    };
    let active = Vec::from_iter(profiles().filter(|profile| {
        let conditions = profile.all("activation").into_iter().flat_map(|it| &it.children);
        let conditions = Vec::from_iter(conditions.filter(|it| it.name != "activeByDefault"));
        !conditions.is_empty() && conditions.into_iter().all(holds)
    }));
    let by_default =
        profiles().filter(|it| active.is_empty() && it.value("activation/activeByDefault") == Some("true"));
    by_default.chain(active.iter().copied()).chain([pom]).collect()
}

/// A version, one after `!`, or a range such as `[9,)`.
fn jdk_matches(wanted: &str, jdk: u16) -> bool {
    let Some((low, high)) = wanted.split_once(',') else {
        return (parse_level(wanted.trim_start_matches('!')) == Some(jdk)) != wanted.starts_with('!');
    };
    let bound = |text: &str| parse_level(text.trim_matches(['[', ']', '(', ')', ' ']));
    bound(low).is_none_or(|low| low <= jdk) && bound(high).is_none_or(|most| jdk < most)
}
