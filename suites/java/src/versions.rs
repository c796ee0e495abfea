//! The table of newest versions, and `examroom java versions`, which makes one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::trees::Tree;
use examroom_suite::{Downloader, Fault, Host, Task, check_all_done, in_parallel, printable};

use crate::project::xml::Element;
use crate::text::{decode, some_of};
use crate::{Tools, project, published, registry};

const MAX_BYTES: u64 = 16 << 20;
const LOOKUPS_AT_ONCE: NonZeroUsize = NonZeroUsize::MIN.saturating_add(3);
const UNSTABLE: [&str; 11] = ["a", "alpha", "b", "beta", "cr", "dev", "ea", "m", "preview", "rc", "snapshot"];
/// A first number above this is a date.
const MAX_MAJOR: u64 = 9999;

/// Versions by `group:artifact`.
pub(crate) type Table = BTreeMap<String, String>;

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The last day whose releases count, such as 2024-10-01
    #[arg(long, value_name = "DATE", value_parser = date)]
    as_of: String,
    /// The new table
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// Look up the artifacts of this table [default, with no --tasks-dir: MigrationBench's]
    #[arg(long, value_name = "FILE")]
    versions: Option<PathBuf>,
    /// Look up the dependencies that these tasks declare
    #[arg(long, value_name = "DIR")]
    tasks_dir: Option<PathBuf>,
}

pub(crate) fn write_table(arguments: &Arguments, host: &dyn Host) -> Result<(), Fault> {
    let Arguments { as_of, output, versions, tasks_dir } = arguments;
    let mut wanted = BTreeSet::new();
    match (versions, tasks_dir) {
        (Some(file), _) => wanted.extend(read(file)?.into_keys()),
        (None, None) => wanted.extend(published::versions(host)?.into_keys()),
        (None, Some(_)) => {}
    }
    for task in tasks_dir.as_deref().map(Task::find).transpose()?.unwrap_or_default() {
        let Some(workspace) = Task::load(&task)?.workspace() else { continue };
        wanted.extend(declared(&Tree::open_as_is(&workspace)?)?);
    }
    let dated = format!("[[network.registry]]\nkind = \"maven\"\nas_of = \"{as_of}\"\n");
    let downloader = host.downloader(&(Tools::NEW.policy() + &dated))?;
    let found = in_parallel(Vec::from_iter(&wanted), LOOKUPS_AT_ONCE, |_, name| newest(&*downloader, name));
    check_all_done()?;
    let (mut table, mut missing) = (Table::new(), Vec::new());
    for (name, version) in wanted.iter().zip(found) {
        match version? {
            Ok(version) => _ = table.insert(name.clone(), version),
            Err(why) => missing.push(format!("{name} ({why})")),
        }
    }
    let missing = some_of(missing);
    if table.is_empty() {
        let why = missing.unwrap_or("there is nothing to look up".into());
        return Err(Fault::input(printable(&format!("no version was found: {why}"))));
    }
    missing.inspect(|missing| host.note(&format!("left out {missing}")));
    let json = serde_json::to_string_pretty(&table).map_err(Fault::host)? + "\n";
    fs::write(output, json).map_err(Fault::file("write", output))?;
    host.note(&format!("wrote {}: {} of {} artifacts", output.display(), table.len(), wanted.len()));
    Ok(())
}

/// The operator's table, or else MigrationBench's if it can be had.
pub(crate) fn choose(file: Option<&Path>, host: &dyn Host) -> Result<Option<Table>, Fault> {
    let usual = || {
        let warn = |fault: &Fault| host.note(&format!("warning: `maximal` will not be measured: {fault}"));
        published::versions(host).inspect_err(warn).ok()
    };
    file.map_or_else(|| Ok(usual()), |file| read(file).map(Some))
}

pub(crate) fn read(file: &Path) -> Result<Table, Fault> {
    let bad = |why: String| Fault::input(printable(&format!("the version table {}: {why}", file.display())));
    parse(&crate::read_given(file, MAX_BYTES).map_err(bad)?).map_err(bad)
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Table, String> {
    let form = r#"write it as {"group:artifact": "1.2.3"}"#;
    let table: Table = serde_json::from_str(&decode(bytes)).map_err(|error| format!("{error}; {form}"))?;
    let table =
        Table::from_iter(table.iter().map(|(name, version)| (name.trim().into(), version.trim().into())));
    let is_sound = |(name, version): &(&String, &String)| {
        let path =
            name.split_once(':').and_then(|(group, artifact)| registry::path(group, artifact, version, ""));
        path.is_some() && !numbers(version).is_empty()
    };
    match table.iter().find(|entry| !is_sound(entry)) {
        Some((name, version)) => Err(format!("\"{name:.100}\": \"{version:.100}\" is no entry; {form}")),
        None => Ok(table),
    }
}

/// The dependencies that a project's modules name.
pub(crate) fn declared(tree: &Tree) -> Result<BTreeSet<String>, Fault> {
    Ok(project::poms(tree)?
        .iter()
        .flat_map(|pom| pom.root.dependencies())
        .filter_map(|(name, _)| name)
        .collect())
}

/// The runs of digits in a version.
pub(crate) fn numbers(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

pub(crate) fn major(version: &str) -> u64 {
    numbers(version).first().copied().unwrap_or_default()
}

fn newest(downloader: &dyn Downloader, name: &str) -> Result<Result<String, String>, Fault> {
    let Some(folder) = name.split_once(':').and_then(|(group, artifact)| registry::folder(group, artifact))
    else {
        return Ok(Err("it is not a literal name".into()));
    };
    let list = registry::get(downloader, &format!("{folder}/maven-metadata.xml"))?;
    Ok(list.and_then(|list| Element::parse(&list)).and_then(|list| {
        let versions = list.all("versioning/versions/version").into_iter().map(Element::text);
        newest_stable(versions).map(Into::into).ok_or("it had no stable release by then".into())
    }))
}

fn newest_stable<'a>(versions: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let is_stable = |version: &&str| {
        !version.to_lowercase().split(|c: char| !c.is_ascii_alphabetic()).any(|word| UNSTABLE.contains(&word))
    };
    versions.filter(is_stable).max_by_key(|version| (major(version) <= MAX_MAJOR, numbers(version)))
}

fn date(text: &str) -> Result<String, &'static str> {
    match text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || "-:+TZ".contains(c))
    {
        true => Ok(text.into()),
        false => Err("expected a date such as 2024-10-01"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_version_is_a_release_and_no_date() {
        let of = |versions: &'static str| newest_stable(versions.split(' '));
        assert_eq!(of("1.9 1.10 2.0-RC1 2.0-beta-3 2.0.0.M2 2.0-SNAPSHOT"), Some("1.10"));
        assert_eq!(of("3.2.2 20040616"), Some("3.2.2"));
        assert_eq!(of("20231013 20240303"), Some("20240303"));
        assert_eq!(of("4.1.99.Final 4.1.113.Final 5.0.0.Alpha2"), Some("4.1.113.Final"));
        assert_eq!(of("1.0-alpha"), None);
    }

    #[test]
    fn a_table_names_what_is_wrong_with_it() {
        assert_eq!(parse(b"\xef\xbb\xbf{\" a.b:c\": \"3.30.2-GA \"}\r\n").unwrap()["a.b:c"], "3.30.2-GA");
        for table in
            [r#"{"junit": "4"}"#, r#"{"a:b": "latest"}"#, r#"{"a:b": "1</version>"}"#, r#"{"a:b": 4}"#, "[]"]
        {
            assert!(parse(table.as_bytes()).unwrap_err().contains("write it as"), "{table}");
        }
    }
}
