//! Tells which toolchain a folder holds, from its files alone. No program is run.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::Toolchain;

const OLDEST_MAVEN: [u32; 3] = [3, 6, 3];
const MAX_TEXT: u64 = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Jdk(u8),
    Maven,
}

impl Kind {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let kind = match name.strip_prefix("jdk-") {
            Some(major) => Self::Jdk(major.parse().ok().filter(|&major| major > 0)?),
            None => Self::Maven,
        };
        (kind.name() == name).then_some(kind)
    }

    /// The program that marks a home. A JRE has `java`, but no `javac`.
    pub(crate) fn program(self) -> &'static str {
        match self {
            Self::Jdk(_) => "javac",
            Self::Maven => "mvn",
        }
    }

    /// The toolchain at `home`, if it is one of this kind in a version that will do.
    pub(crate) fn inspect(self, home: &Path) -> Option<Toolchain> {
        let home = home.canonicalize().ok()?;
        let bin = home.join("bin");
        if !is_executable(&bin.join(self.program())) {
            return None;
        }
        let mut grants = vec![home.clone()];
        let (version, variable) = match self {
            Self::Jdk(major) => {
                let version = jdk_version(&home).filter(|_| is_executable(&bin.join("java")))?;
                if version_numbers(&version).first() != Some(&major.into()) {
                    return None;
                }
                // conda's JDK, in `lib/jvm`, loads libraries from `lib`.
                if home.ends_with("lib/jvm") && home.join("../../conda-meta").is_dir() {
                    grants = vec![home.parent()?.into()];
                }
                (version, "JAVA_HOME")
            }
            Self::Maven => {
                let version = maven_version(&home)?;
                let numbers = version_numbers(&version);
                if numbers.first() != Some(&3) || numbers.as_slice() < OLDEST_MAVEN.as_slice() {
                    return None;
                }
                (version, "MAVEN_HOME")
            }
        };
        let env = vec![(variable.to_owned(), home.to_str()?.to_owned())];
        Some(Toolchain { name: self.name(), version, home, grants, bin, env, installed: false })
    }

    fn name(self) -> String {
        match self {
            Self::Jdk(major) => format!("jdk-{major}"),
            Self::Maven => "maven".into(),
        }
    }
}

/// The numbers of a version, major first. Up to JDK 8, that means without the leading `1.`.
pub(crate) fn version_numbers(version: &str) -> Vec<u32> {
    let version = version.strip_prefix("1.").unwrap_or(version);
    version.split(['.', '_', '-', '+']).map_while(|number| number.parse().ok()).collect()
}

/// A text file inside one of Maven's own jars. Distributions put different versions in the jars' names.
pub(crate) fn maven_resource(home: &Path, library: &str, entry: &str) -> Option<String> {
    named(&home.join("lib"), library).find_map(|jar| jar_entry(&jar, entry))
}

fn maven_version(home: &Path) -> Option<String> {
    let entry = "META-INF/maven/org.apache.maven/maven-core/pom.properties";
    value(&maven_resource(home, "maven-core", entry)?, "version=")
}

/// Some builds of JDK 8, conda-forge's among them, have no `release` file.
fn jdk_version(home: &Path) -> Option<String> {
    let release = || value(&read_text(open_regular(&home.join("release"))?)?, "JAVA_VERSION=");
    let runtime = home.join("jre/lib/rt.jar");
    let conda_record = || {
        let record = named(&home.join("conda-meta"), "openjdk-").next().filter(|_| runtime.is_file())?;
        Some(record.file_name()?.to_str()?.split('-').nth(1)?.to_owned())
    };
    let manifest = || value(&jar_entry(&runtime, "META-INF/MANIFEST.MF")?, "Implementation-Version:");
    release().or_else(conda_record).or_else(manifest)
}

fn named(folder: &Path, start: &str) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(start))
        .map(|entry| entry.path())
}

fn jar_entry(jar: &Path, entry: &str) -> Option<String> {
    let mut archive = zip::ZipArchive::new(BufReader::new(open_regular(jar)?)).ok()?;
    read_text(archive.by_name(entry).ok()?)
}

/// Opening a named pipe would wait for ever.
fn open_regular(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

fn read_text(source: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    source.take(MAX_TEXT).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn value(text: &str, key: &str) -> Option<String> {
    text.lines()
        .find_map(|line| line.strip_prefix(key))
        .map(|value| value.trim().trim_matches('"').to_owned())
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
