//! SWE-Refactor and PureRefactor: records that each name a commit, and a method that it refactored.

mod record;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_suite::clap::{self, Args};
use examroom_suite::trees::Tree;
use examroom_suite::{Draft, Fault, Host, Repository, Revisions, given};
use serde_json::Value;

use self::record::Record;
use super::Common;
use super::listed::obtain;
use super::writer::{Entry, Writer};

const DATA: &str = "pure_refactoring_data.json";
const MAX_DATA_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 1_000_000;
/// Each project's repository, whose last name is the project's.
const REPOSITORIES: [&str; 18] = [
    "apache/commons-io",
    "apache/commons-lang",
    "apache/hertzbeat",
    "apache/shardingsphere-elasticjob",
    "apache/shenyu",
    "apache/shiro",
    "checkstyle/checkstyle",
    "google/gson",
    "google/guava",
    "hibernate/hibernate-orm",
    "hibernate/hibernate-search",
    "javaparser/javaparser",
    "junit-team/junit4",
    "junit-team/junit5",
    "mockito/mockito",
    "pmd/pmd",
    "skylot/jadx",
    "zxing/zxing",
];

#[derive(Args)]
pub(crate) struct Arguments {
    /// A file of records, or a folder that has some: the unpacked release, or a clone of SPEAR-SE/PureRefactor
    #[arg(value_name = "SOURCE")]
    source: PathBuf,
    /// What OWNER/NAME is cloned from under
    #[arg(long, value_name = "URL_OR_DIR", default_value = super::GIT_BASE)]
    git_base: String,
    /// Where one project is cloned from. Repeat for more
    #[arg(long, value_name = "PROJECT=URL_OR_DIR", value_parser = pair)]
    repo: Vec<(String, String)>,
    /// The command that builds, in place of each record's
    #[arg(long, value_name = "SHELL")]
    build_command: Option<String>,
}

/// The last commit that was read. Its records come one after another.
struct Checkout {
    of: (String, String),
    read: Result<(Revisions, String), Fault>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(project, source)| (project.into(), source.into()))
        .ok_or("write it as PROJECT=URL_OR_DIR")
}

pub(super) fn import(arguments: &Arguments, common: &Common, writer: &mut Writer) -> Result<(), Fault> {
    let (out, host, mut records) = (writer.out, writer.host, Vec::new());
    for file in data_files(&arguments.source)? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let project = name.strip_suffix(DATA).and_then(|start| start.strip_suffix('_'));
        if project.is_some_and(|project| !common.wants(project)) {
            continue;
        }
        let rows = given::read_up_to(&file, MAX_DATA_BYTES)
            .and_then(|text| serde_json::from_str::<Vec<Value>>(&text).map_err(|why| given::bad(&file, why)));
        for (number, row) in (1..).zip(rows.map_err(|fault| writer.skip("a file", fault)).unwrap_or_default())
        {
            match (
                row["projectName"].as_str().or(project).is_none_or(|it| common.wants(it)),
                Record::read(&row, project),
            ) {
                (false, _) => {}
                (true, Ok(record)) => records.push(record),
                (true, Err(why)) => writer.skip(&format!("record {number} of {name}"), why),
            }
        }
    }
    records.sort_by_cached_key(|record| (record.project.clone(), record.commit_id.clone()));

    let (mut clones, mut last) = (BTreeMap::new(), None::<Checkout>);
    for record in &records {
        writer.add(&record.key(), || {
            let of = (record.project.clone(), record.commit_id.clone());
            let checkout = last.take().filter(|last| last.of == of).unwrap_or_else(|| {
                let clone = clones.entry(of.0.clone()).or_insert_with(|| arguments.clone_of(&of.0, host));
                let read = clone
                    .as_ref()
                    .map_err(Fault::clone)
                    .and_then(|clone| check_out(clone, record, out, host));
                Checkout { of, read }
            });
            let (revisions, workspace) = last.insert(checkout).read.as_ref().map_err(Fault::clone)?;
            let entry =
                record.entry(&Tree::open_as_is(&revisions.base)?, arguments.build_command.as_deref())?;
            Ok(Entry { workspace: workspace.clone(), solution: Some(revisions.patch.clone()), ..entry })
        })?;
    }
    Ok(())
}

impl Arguments {
    fn clone_of(&self, project: &str, host: &dyn Host) -> Result<Repository, Fault> {
        let named = self.repo.iter().rfind(|(name, _)| name == project).map(|(_, source)| source.clone());
        let known = REPOSITORIES.iter().find(|name| Path::new(name).ends_with(project));
        let source = named.or(known.map(|name| format!("{}/{name}", self.git_base.trim_end_matches('/'))));
        let unknown =
            || Fault::input(format_args!("its project is unknown; add `--repo {project}=URL_OR_DIR`"));
        Repository::kept(&source.ok_or_else(unknown)?, host)
    }
}

/// The record's commit is the one after the change.
fn check_out(
    clone: &Repository,
    record: &Record,
    out: &Path,
    host: &dyn Host,
) -> Result<(Revisions, String), Fault> {
    let commit = obtain(clone, &record.commit_id)?;
    let revisions = Revisions::of(clone, &format!("{commit}^"), &commit, host)?;
    Draft::share(out, &record.project, &revisions.base).map(|workspace| (revisions, workspace))
}

/// The release has the whole in one file, and an older part of it in one for each project.
fn data_files(source: &Path) -> Result<Vec<PathBuf>, Fault> {
    if source.extension().is_some_and(|it| it == "zip") {
        return Err(given::bad(source, "unpack it, and give the folder"));
    }
    if !source.is_dir() {
        return source.metadata().map(|_| vec![source.into()]).map_err(|cause| given::bad(source, cause));
    }
    let entries = Tree::open_as_is(source)?.list(&|folder| !folder.ends_with(".git"), MAX_ENTRIES)?;
    let paths = entries.into_iter().map(|entry| source.join(entry.path));
    let (mut whole, parts): (Vec<_>, Vec<_>) =
        paths.filter(|path| path.to_string_lossy().ends_with(DATA)).partition(|path| path.ends_with(DATA));
    whole.sort_by_key(|path| path.components().count());
    match (whole.into_iter().next(), parts.is_empty()) {
        (Some(whole), _) => Ok(vec![whole]),
        (None, false) => Ok(parts),
        (None, true) => Err(given::bad(source, format_args!("it has no {DATA}, nor any PROJECT_{DATA}"))),
    }
}
