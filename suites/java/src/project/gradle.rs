//! The Java levels that a Gradle build names. Its scripts are programs, so only their usual forms are read.

use std::collections::{BTreeMap, BTreeSet};

use examroom_suite::Fault;

use super::level::{Files, parse_level};
use crate::text::pattern;

const MAX_PROJECTS: usize = 500;
const VALUE: &str = r#"(?:\s*=\s*|\s*\(\s*|\s+)(?:(?:Java\w+\.(?:of|toVersion)|project\.property|property)\s*\(\s*)*["']?\$?\{?([\w.]+)"#;

pub(super) fn levels(files: &mut dyn Files) -> Result<Option<BTreeSet<u16>>, Fault> {
    let comment = pattern(r"(?s)(?:^|\s)(?://[^\n]*|/\*.*?\*/)")?;
    let mut read = |path: &str| -> Result<Option<String>, Fault> {
        let bytes =
            files.read(path)?.map_or_else(|| files.read(&format!("{path}.kts")), |it| Ok(Some(it)))?;
        Ok(bytes.map(|bytes| comment.replace_all(&String::from_utf8_lossy(&bytes), " ").into_owned()))
    };
    let (root, settings) = (read("build.gradle")?, read("settings.gradle")?);
    if root.is_none() && settings.is_none() {
        return Ok(None);
    }
    let (settings, shared) = (settings.unwrap_or_default(), read("gradle.properties")?.unwrap_or_default());
    let mut scripts = Vec::from_iter(root);
    let (include, quoted) =
        (pattern(r#"include\b[\s(]*((?:["'][^"']+["'][\s,]*)+)"#)?, pattern(r#"["']:?([^"']+)["']"#)?);
    let lists = include.captures_iter(&settings).map(|it| it.extract::<1>().1[0]);
    for project in lists.flat_map(|list| quoted.captures_iter(list)).take(MAX_PROJECTS) {
        scripts.extend(read(&format!("{}/build.gradle", project[1].replace(':', "/")))?);
    }

    let assignment = pattern(r#"(\w+)\s*=\s*["']?([\w.]+)"#)?;
    let assigned = scripts.iter().chain([&shared]).flat_map(|text| assignment.captures_iter(text));
    let variables = BTreeMap::from_iter(assigned.map(|it| it.extract::<2>().1.into()));
    let level = |value: &str| {
        let value = value.rsplit('.').next().and_then(|name| variables.get(name)).copied().unwrap_or(value);
        parse_level(&value.rsplit("VERSION_").next()?.replace('_', "."))
    };
    // A toolchain only sets the level where nothing else does.
    let ways = [
        r"options\.release(?:\.set)?",
        "targetCompatibility",
        "sourceCompatibility",
        r"languageVersion(?:\.set)?|jvmToolchain",
    ];
    let ways: Vec<_> =
        ways.iter().map(|way| pattern(&format!(r"\b(?:{way}){VALUE}"))).collect::<Result<_, _>>()?;
    let of_script =
        |script: &String| ways.iter().find_map(|way| way.captures_iter(script).find_map(|it| level(&it[1])));
    Ok(Some(scripts.iter().filter_map(of_script).collect()))
}
