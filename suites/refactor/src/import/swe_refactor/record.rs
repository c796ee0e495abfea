//! One record, and the task that it makes.

use std::path::{Path, PathBuf};

use examroom_suite::Fault;
use examroom_suite::trees::Tree;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::import::writer::Entry;
use crate::scene::{content, has_extension};
use crate::stages::{REFACTORINGS, is_parsable};

const MAX_NEIGHBOURS: usize = 400;
const MAX_ENTRIES: usize = 2_000_000;

/// Of the fields that give the answer away, it has only the two that CodeBLEU needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    #[serde(default, rename = "projectName")]
    pub(super) project: String,
    unique_id: String,
    pub(super) commit_id: String,
    #[serde(rename = "type")]
    kind: String,
    file_path_before: PathBuf,
    method_name_before: String,
    source_code_before_refactoring: Option<String>,
    source_code_before_for_whole: String,
    file_path_after: PathBuf,
    source_code_after_for_whole: String,
    compile_command: Option<String>,
    #[serde(rename = "compileJDK")]
    compile_jdk: Value,
}

impl Record {
    /// PureRefactor's have their project only in their file's name.
    pub(super) fn read(row: &Value, project: Option<&str>) -> Result<Self, String> {
        let mut record = Self::deserialize(row).map_err(|error| format!("{error:.300}"))?;
        if record.project.is_empty() {
            record.project = project.ok_or("missing field `projectName`")?.into();
        }
        if !REFACTORINGS.contains(&&*record.kind) {
            return Err(format!("its type {:.60?} is none of the six", record.kind));
        }
        record.jdk().and_then(|_| record.method()).map(drop).map(|()| record)
    }

    pub(super) fn key(&self) -> String {
        format!("{}/{}", self.project, self.unique_id)
    }

    /// It may be a number or a string, and Java 8 may be 1.8.
    fn jdk(&self) -> Result<u16, String> {
        let text = self.compile_jdk.as_str().map_or_else(|| self.compile_jdk.to_string(), Into::into);
        let major = text.trim().strip_prefix("1.").unwrap_or(text.trim()).split('.').next();
        major
            .and_then(|it| it.parse().ok())
            .ok_or_else(|| format!("its `compileJDK`, {text:.20}, is no version of Java"))
    }

    fn method(&self) -> Result<(&str, &str), String> {
        self.method_name_before
            .rsplit_once('#')
            .ok_or_else(|| "its `methodNameBefore` is not CLASS#METHOD".into())
    }

    pub(super) fn entry(&self, base: &Tree, command: Option<&str>) -> Result<Entry, Fault> {
        let (file, whole) = (&self.file_path_before, &self.source_code_before_for_whole);
        // The records' line ends and encodings are not always the repositories'.
        let is_same = |bytes: Vec<u8>| {
            bytes.into_iter().filter(u8::is_ascii_graphic).eq(whole.bytes().filter(u8::is_ascii_graphic))
        };
        if !content(base, file)?.is_some_and(is_same) {
            return Err(Fault::input(format_args!(
                "the commit's parent does not have its version of {file:?}"
            )));
        }
        let given = command.or(self.compile_command.as_deref()).map(str::trim).filter(|it| !it.is_empty());
        let mut command = given.map_or_else(|| usual_command(base), |it| Ok(it.into()))?;
        let mut remarks = Vec::new();
        if !is_parsable(&command) && is_parsable(&format!("{command}'")) {
            command.push('\'');
            remarks.push("the build command was cut short, and got its closing quote");
        }
        let ((class, method), source) =
            (self.method().map_err(Fault::input)?, self.source_code_before_refactoring.as_deref());
        // A record of a method that is inlined elsewhere has its caller's file, and no source of the method.
        let home = (self.kind == "Move And Inline Method").then(|| home_of(class, base, file)).transpose()?;
        let source =
            source.filter(|_| home.as_ref().is_none_or(|home| home == file)).unwrap_or_default().trim();
        let params = json!({
            "project": self.project,
            "refactoring_type": self.kind,
            "file": home.as_ref().unwrap_or(file),
            "shown_file": file,
            "class": class,
            "method": method,
            "line": last_line(whole, source),
            "method_source": source,
            "file_source": whole.trim_end(),
            "neighbours": neighbours(base, file)?,
            "file_after": self.file_path_after,
            "command": command,
            "jdk": self.jdk().map_err(Fault::input)?,
        });
        Ok(Entry {
            params: serde_json::from_value(params).map_err(Fault::host)?,
            hidden: vec![("expected.java".into(), self.source_code_after_for_whole.clone().into())],
            remarks,
            ..Entry::default()
        })
    }
}

fn usual_command(base: &Tree) -> Result<String, Fault> {
    let commands = [
        ("pom.xml", "mvn clean package -Drat.skip=true -Dmaven.javadoc.skip=true"),
        ("gradlew", "./gradlew clean build"),
        ("build.gradle", "gradle clean build"),
        ("build.gradle.kts", "gradle clean build"),
    ];
    let found = commands.into_iter().find(|(file, _)| base.path().join(file).is_file());
    let none = || {
        Fault::input(
            "it has no `compileCommand`, and the project no pom or Gradle script; give --build-command",
        )
    };
    found.map(|(_, command)| command.into()).ok_or_else(none)
}

/// The source of a class, which may be nested. Of several, it is the one nearest to `near`.
fn home_of(class: &str, base: &Tree, near: &Path) -> Result<PathBuf, Fault> {
    let entries = base.list(&|folder| !folder.ends_with(".git"), MAX_ENTRIES)?;
    let sources = PathBuf::from(class.replace('.', "/"));
    let found = sources.ancestors().filter(|name| name.file_name().is_some()).find_map(|name| {
        let (name, paths) = (name.with_extension("java"), entries.iter().map(|entry| &entry.path));
        paths.filter(|path| path.ends_with(&name)).max_by_key(|path| shared_parts(path, near))
    });
    found
        .cloned()
        .ok_or_else(|| Fault::input(format_args!("the commit's parent has no source of {class:.200}")))
}

fn shared_parts(one: &Path, other: &Path) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

/// Where `part` ends in `whole`, if it is there just once.
fn last_line(whole: &str, part: &str) -> Option<usize> {
    let mut places = whole.match_indices(part).filter(|_| !part.is_empty());
    let (start, _) = places.next().filter(|_| places.next().is_none())?;
    Some(whole[..start + part.len()].lines().count())
}

/// The sources that share the first three parts of its path, the nearest first.
fn neighbours(base: &Tree, file: &Path) -> Result<Vec<String>, Fault> {
    let region = PathBuf::from_iter(file.parent().unwrap_or(file).iter().take(3));
    let entries =
        base.list(&|folder| folder.starts_with(&region) || region.starts_with(folder), MAX_ENTRIES)?;
    let paths = entries.into_iter().map(|entry| entry.path);
    let mut paths =
        Vec::from_iter(paths.filter(|it| it.starts_with(&region) && has_extension(it, "java") && it != file));
    paths.sort_by_key(|path| std::cmp::Reverse(shared_parts(path, file)));
    Ok(paths.iter().take(MAX_NEIGHBOURS).map(|path| path.to_string_lossy().into()).collect())
}
