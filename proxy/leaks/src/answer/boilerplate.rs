//! What unrelated projects have in common, and so says nothing about an answer.

use std::path::Path;

/// How the names of files start that tools generate or that are copied from project to project.
const STOCK_NAMES: [&str; 8] = [
    "code_of_conduct",
    "copying",
    "gradlew",
    "licence",
    "license",
    "mavenwrapperdownloader",
    "mvnw",
    "notice",
];
const STOCK_ENDINGS: [&str; 7] =
    ["-lock.json", "-lock.yaml", "-wrapper.properties", ".lock", ".lockfile", ".min.js", "go.sum"];
const MANIFEST_ENDINGS: [&str; 16] = [
    ".csproj",
    ".gradle",
    ".gradle.kts",
    "cargo.toml",
    "dockerfile",
    "environment.yml",
    "gemfile",
    "go.mod",
    "package.json",
    "pom.xml",
    "pyproject.toml",
    "requirements.txt",
    "setup.cfg",
    "setup.py",
    "tox.ini",
    "tsconfig.json",
];
const IMPORTS: [&str; 9] =
    ["#!", "#include", "<?xml", "extern crate ", "import ", "package ", "pub use ", "use ", "using "];
const LEGAL_WORDS: [&str; 10] = [
    "copyright",
    "damage",
    "dealings in",
    "liability",
    "licence",
    "license",
    "merchantab",
    "permission is hereby",
    "redistribut",
    "warrant",
];
/// Lines between two with a legal word belong to the notice, if they are no further apart than this.
const NOTICE_GAP: usize = 6;
/// A longer line is more than a declaration.
const SHORT_LINE: usize = 200;

/// Whether nothing in the file counts. That includes the settings of editors, linters and CI.
pub(super) fn is_stock(path: &Path) -> bool {
    let name = lower_name(path);
    let stem = name.trim_end_matches(".java").split(['.', '-']).next().unwrap_or_default();
    let is_source = [".c", ".go", ".js", ".py", ".rs", ".ts"].iter().any(|ending| name.ends_with(ending));
    let is_source = is_source || (name.ends_with(".java") && !stem.starts_with("maven"));
    (STOCK_NAMES.contains(&stem) && !is_source)
        || STOCK_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || path.iter().any(|part| matches!(part.as_encoded_bytes(), [b'.', second, ..] if *second != b'.'))
}

pub(super) fn is_manifest(path: &Path) -> bool {
    let name = lower_name(path);
    MANIFEST_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The runs of lines that are left of `text` without its licence notices, imports and version numbers.
pub(super) fn passages(text: &str, is_manifest: bool) -> Vec<String> {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let (mut dropped, mut last_legal, mut in_imports) = (Vec::new(), None, false);
    for (index, line) in lines.iter().enumerate() {
        let line =
            Some(line.trim()).filter(|line| line.len() < SHORT_LINE).unwrap_or_default().to_lowercase();
        let is_import = in_imports || is_import(&line);
        // A list of imports may go on over several lines.
        in_imports = is_import && (line.ends_with(['(', '{']) || (in_imports && !line.contains([')', '}'])));
        dropped.push(is_import || is_version(&line, is_manifest));
        if LEGAL_WORDS.iter().any(|word| line.contains(word)) && !is_statement(&line) {
            let start = last_legal.replace(index).filter(|last| index - last <= NOTICE_GAP);
            dropped[start.unwrap_or(index)..].fill(true);
        }
    }
    let lines: Vec<_> = lines.into_iter().zip(dropped).collect();
    lines.split(|(_, dropped)| *dropped).map(|run| run.iter().map(|(line, _)| *line).collect()).collect()
}

fn is_import(line: &str) -> bool {
    IMPORTS.iter().any(|start| line.starts_with(start))
        || (line.starts_with("from ") && line.contains(" import "))
        || ["= require(", "xmlns", "schemalocation"].iter().any(|word| line.contains(word))
}

fn is_version(line: &str, is_manifest: bool) -> bool {
    let is_dotted = |word: &str| word.split('.').filter(|number| !number.is_empty()).count() >= 3;
    line.contains(|c: char| c.is_ascii_digit())
        && (is_manifest
            || line.contains("version")
            || line.split(|c: char| !c.is_ascii_digit() && c != '.').any(is_dotted))
}

/// Code may be about licences or damage too.
fn is_statement(line: &str) -> bool {
    let is_comment = line.starts_with(['*', '/', '#', '~', '-', ';']);
    !is_comment && (line.contains('=') || line.ends_with('{'))
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
