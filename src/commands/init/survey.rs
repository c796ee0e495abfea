//! Learns what a project needs from its top two levels. Its files are hostile, so each read is bounded, no
//! link is followed, and all that is kept is a number, a parsed URL or a printable path.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::path::Path;

use examroom_policies::{RegistryUrl, printable};

use super::pom::Pom;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// For all files together.
const MAX_TOTAL_BYTES: u64 = 16 << 20;
/// In each folder.
const MAX_ENTRIES: usize = 5_000;
const MAX_FOLDERS: usize = 200;
const MAX_SECRETS: usize = 200;
const MAX_URLS: usize = 20;
const MAX_URL_BYTES: usize = 200;
const MAX_NOTES: usize = 10;

/// What is in these belongs to dependencies, or was generated.
const SKIPPED_FOLDERS: [&str; 7] = [".git", ".venv", "dist", "node_modules", "target", "vendor", "venv"];
const SECRET_NAMES: [&str; 14] = [
    ".aws",
    ".env",
    ".envrc",
    ".git-credentials",
    ".netrc",
    ".pypirc",
    ".ssh",
    "credentials.json",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "secrets.json",
    "secrets.yaml",
    "secrets.yml",
];
const SECRET_ENDINGS: [&str; 7] = [".env", ".key", ".p12", ".pem", ".pfx", ".tfstate", ".tfvars"];
const SAMPLE_WORDS: [&str; 4] = ["dist", "example", "sample", "template"];

#[derive(Default)]
pub(super) struct Project {
    pub(super) presets: BTreeSet<&'static str>,
    /// The highest Java level that a build file names.
    pub(super) java_level: Option<u8>,
    pub(super) uses_gradle: bool,
    pub(super) has_gradle_wrapper: bool,
    /// Paths relative to the project.
    pub(super) secrets: BTreeSet<String>,
    /// Maven repositories.
    pub(super) repositories: BTreeSet<String>,
    /// Other places that the build downloads from.
    pub(super) downloads: BTreeSet<String>,
    /// What was left out, and why.
    pub(super) notes: Vec<String>,
    bytes_read: u64,
}

impl Project {
    pub(super) fn survey(root: &Path) -> io::Result<Self> {
        let mut project = Self::default();
        let folders = project.visit(root, Path::new(""))?;
        if folders.len() > MAX_FOLDERS {
            project.note(format!("only the first {MAX_FOLDERS} folders were examined"));
        }
        for folder in folders.iter().take(MAX_FOLDERS).map(DirEntry::file_name) {
            if let Err(error) = project.visit(root, Path::new(&folder)) {
                project.note(format!("left out {}: {error}", folder.display()));
            }
        }
        Ok(project)
    }

    /// Examines one folder's entries, and returns those that are folders worth a look.
    fn visit(&mut self, root: &Path, folder: &Path) -> io::Result<Vec<DirEntry>> {
        let mut entries =
            fs::read_dir(root.join(folder))?.take(MAX_ENTRIES + 1).collect::<io::Result<Vec<_>>>()?;
        if entries.len() > MAX_ENTRIES {
            self.note(format!("only {MAX_ENTRIES} entries of {} were examined", root.join(folder).display()));
        }
        entries.sort_by_key(DirEntry::file_name);
        let mut folders = Vec::new();
        for entry in entries {
            let (name, kind) = (entry.file_name().to_string_lossy().into_owned(), entry.file_type()?);
            if is_secret(&name) && !(kind.is_dir() && entry.path().join("pyvenv.cfg").exists()) {
                self.hide(&folder.join(entry.file_name()));
            } else if kind.is_dir() && !SKIPPED_FOLDERS.contains(&&*name) {
                folders.push(entry);
            } else if kind.is_file()
                && let Err(why) = self.examine(&name, &entry.path(), folder)
            {
                self.note(format!("did not read {}: {why}", entry.path().display()));
            }
        }
        Ok(folders)
    }

    fn examine(&mut self, name: &str, path: &Path, folder: &Path) -> io::Result<()> {
        let is_requirements = name.starts_with("requirements") && name.ends_with(".txt");
        match name {
            "pom.xml" => {
                self.presets.insert("java");
                let pom = Pom::parse(&self.read(path)?)?;
                self.java_level = self.java_level.max(pom.java_level);
                pom.repositories.iter().for_each(|url| self.add_url(url, true));
            }
            "build.gradle" | "build.gradle.kts" | "settings.gradle" | "settings.gradle.kts" => {
                self.presets.insert("java");
                self.uses_gradle = true;
                let script = self.read(path)?;
                self.java_level = self.java_level.max(gradle_toolchain(&script));
                let is_repository =
                    |line: &&str| line.contains("maven") || line.trim_start().starts_with("url");
                script.lines().filter(is_repository).flat_map(urls).for_each(|url| self.add_url(url, true));
            }
            "gradlew" => self.has_gradle_wrapper = true,
            _ if is_requirements || name == "pyproject.toml" => {
                self.presets.insert("python");
                python_indexes(&self.read(path)?).into_iter().for_each(|url| self.add_url(url, false));
            }
            "setup.py" | "setup.cfg" | "Pipfile" => self.presets.extend(["python"]),
            "package.json" => self.presets.extend(["node"]),
            "Cargo.toml" => self.presets.extend(["rust"]),
            "go.mod" => self.presets.extend(["go"]),
            ".npmrc" | ".yarnrc.yml" => {
                let text = self.read(path)?;
                if ["_auth", "_password", "npmAuth"].iter().any(|key| text.contains(key)) {
                    self.hide(&folder.join(name));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read(&mut self, path: &Path) -> io::Result<String> {
        if self.bytes_read > MAX_TOTAL_BYTES {
            return Err(io::Error::other(format!(
                "the build files pass {} MiB together",
                MAX_TOTAL_BYTES >> 20
            )));
        }
        let mut bytes = Vec::new();
        self.bytes_read += File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn hide(&mut self, path: &Path) {
        let why = match path.to_str().filter(|path| printable(path) == *path && !path.contains('*')) {
            None => "a policy cannot spell its name",
            Some(_) if self.secrets.len() >= MAX_SECRETS => "there are too many",
            Some(path) => {
                // At the start of a path, these two would be taken for an expansion.
                let lead = if path.starts_with(['~', '$']) { "./" } else { "" };
                return self.secrets.extend([format!("{lead}{path}")]);
            }
        };
        self.note(format!("{} may be a secret, but is not hidden: {why}", path.display()));
    }

    /// A URL with a password or an unexpanded variable is dropped.
    fn add_url(&mut self, text: &str, is_repository: bool) {
        let url = RegistryUrl::parse(text).ok().filter(|_| !text.contains('$')).map(|url| url.to_string());
        let Some(url) = url.filter(|url| url.len() <= MAX_URL_BYTES && printable(url) == *url) else {
            return;
        };
        let list = if is_repository { &mut self.repositories } else { &mut self.downloads };
        if list.len() < MAX_URLS {
            list.insert(url);
        } else if !list.contains(&url) {
            self.note(format!("only the first {MAX_URLS} repositories are listed"));
        }
    }

    fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        } else if self.notes.len() == MAX_NOTES {
            self.notes.push("more was left out than is listed here".into());
        }
    }
}

fn is_secret(name: &str) -> bool {
    let likely = name.starts_with(".env.") || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending));
    SECRET_NAMES.contains(&name) || (likely && !name.split('.').any(|word| SAMPLE_WORDS.contains(&word)))
}

/// Only a declared toolchain counts: Gradle itself may need a newer JDK than `sourceCompatibility`.
fn gradle_toolchain(script: &str) -> Option<u8> {
    let calls =
        ["JavaLanguageVersion.of(", "jvmToolchain("].into_iter().flat_map(|call| script.split(call).skip(1));
    calls.filter_map(|rest| rest.split_once(')')?.0.trim().parse().ok()).max()
}

/// From pip's options, and from the index tables of uv, Poetry and PDM.
fn python_indexes(text: &str) -> Vec<&str> {
    let mut in_index_table = false;
    let is_index = |line: &&str| {
        if line.starts_with('[') {
            in_index_table = line.ends_with(".index]]") || line.ends_with(".source]]");
        }
        let option = line.trim_start_matches('-');
        in_index_table || ["i ", "index-url", "extra-index-url"].iter().any(|start| option.starts_with(start))
    };
    text.lines().map(str::trim).filter(is_index).flat_map(urls).collect()
}

fn urls(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "\"'=".contains(c)).filter(|word| word.starts_with("http"))
}
