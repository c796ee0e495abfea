//! Tells which toolchain a folder holds, and what of it a room needs, from its files alone. No program is run.

use std::io::BufReader;
use std::path::{Path, PathBuf};

use crate::Toolchain;
use crate::files::{children, is_binary, is_executable, name, named, open_regular, read_text, text, value};
use crate::kind::Kind;

const OLDEST_MAVEN: [u32; 3] = [3, 6, 3];
/// The version of a toolchain whose files do not state one.
const UNKNOWN: &str = "unknown";
/// What is granted of an installation prefix. The rest may hold credentials (`etc/npmrc`, `pip.conf`,
/// `.condarc`), a package cache (`pkgs`) or other environments (`envs`).
const PREFIX_PARTS: [&str; 7] = ["bin", "include", "lib", "lib64", "libexec", "share", "ssl"];
/// A program in one of these stores loads libraries from all over it, so it cannot be granted alone.
const PACKAGE_STORES: [&str; 3] = ["/home/linuxbrew", "/nix", "/snap"];

impl Kind {
    /// The toolchain at `home`, if it is one of this kind in a version that will do.
    pub(crate) fn inspect(self, home: &Path) -> Option<Toolchain> {
        let home = match self {
            Self::Uv => return uv(home),
            // A virtual environment's `python3` leads to the installation that it was made from.
            Self::Python => home.join("bin/python3").canonicalize().ok()?.parent()?.parent()?.to_owned(),
            _ => home.canonicalize().ok()?,
        };
        let bin = home.join("bin");
        if !is_executable(&bin.join(self.program())) {
            return None;
        }
        let (version, grants, variable) = match self {
            Self::Jdk(major) => (jdk_version(&home, major)?, jdk_grants(&home)?, Some("JAVA_HOME")),
            Self::Maven => (maven_version(&home)?, maven_grants(&home), Some("MAVEN_HOME")),
            Self::Maven39 => {
                let version = maven_version(&home).filter(|version| version.starts_with("3.9."))?;
                (version, maven_grants(&home), Some("MAVEN_HOME"))
            }
            Self::Gradle => (gradle_version(&home)?, gradle_grants(&home), None),
            Self::Python => (python_version(&home)?, prefix_grants(&home)?, None),
            Self::Node => (node_version(&home)?, prefix_grants(&home)?, None),
            Self::Rust => (rust_version(&home)?, prefix_grants(&home)?, None),
            Self::Go => (value(&text(&home.join("VERSION"))?, "go")?, go_grants(&home), None),
            Self::Uv => return None,
        };
        let path = home.to_str()?;
        let env = Vec::from_iter(variable.map(|variable| (variable.to_owned(), path.to_owned())));
        Some(Toolchain { name: self.name(), version, home, grants, bin, env, installed: false })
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

/// uv is two files, which usually lie among the user's other programs.
fn uv(home: &Path) -> Option<Toolchain> {
    let mut places = ["bin/uv", "uv"].into_iter().filter_map(|below| home.join(below).canonicalize().ok());
    let program = places.find(|path| name(path) == "uv" && is_executable(path) && is_binary(path))?;
    let bin = program.parent()?.to_owned();
    let uvx = Some(bin.join("uvx")).filter(|uvx| !uvx.is_symlink() && is_executable(uvx));
    Some(Toolchain {
        name: Kind::Uv.name(),
        version: conda_version(bin.parent()?, "uv").unwrap_or(UNKNOWN.into()),
        home: bin.clone(),
        grants: [program].into_iter().chain(uvx).collect(),
        bin,
        env: Vec::new(),
        installed: false,
    })
}

fn prefix_grants(home: &Path) -> Option<Vec<PathBuf>> {
    if PACKAGE_STORES.iter().any(|store| home.starts_with(store)) {
        return None;
    }
    // Every room has all of `/usr`.
    let parts = PREFIX_PARTS.iter().map(|part| home.join(part)).filter(|_| !home.starts_with("/usr"));
    Some(parts.filter(|part| part.symlink_metadata().is_ok_and(|part| part.is_dir())).collect())
}

/// conda's JDK, in `lib/jvm`, loads libraries from `lib`.
fn jdk_grants(home: &Path) -> Option<Vec<PathBuf>> {
    let in_conda = home.ends_with("lib/jvm") && home.join("../../conda-meta").is_dir();
    Some(vec![if in_conda { home.parent()? } else { home }.to_owned()])
}

/// `conf/settings.xml` may hold a site's passwords.
fn maven_grants(home: &Path) -> Vec<PathBuf> {
    let parts = ["bin", "boot", "lib", "conf/logging"].map(|part| home.join(part));
    parts.into_iter().filter(|part| part.exists()).collect()
}

/// `init.d` and `gradle.properties` are where a site keeps its repositories' passwords.
fn gradle_grants(home: &Path) -> Vec<PathBuf> {
    vec![home.join("bin"), home.join("lib")]
}

/// A `GOROOT` that doubles as `GOPATH` holds the module cache.
fn go_grants(home: &Path) -> Vec<PathBuf> {
    if !home.join("pkg/mod").exists() {
        return vec![home.to_owned()];
    }
    let parts = children(home).chain(children(&home.join("pkg")));
    parts.filter(|part| !part.is_symlink() && !["pkg", "mod", "sumdb"].contains(&name(part))).collect()
}

/// Some builds, conda-forge's of JDK 8 and 11 among them, have no `release` file.
fn jdk_version(home: &Path, major: Option<u8>) -> Option<String> {
    let release = || value(&text(&home.join("release"))?, "JAVA_VERSION=");
    let runtime =
        ["jre/lib/rt.jar", "lib/jrt-fs.jar"].iter().map(|jar| home.join(jar)).find(|jar| jar.is_file());
    let conda_record = || conda_version(home, "openjdk").filter(|_| runtime.is_some());
    let manifest =
        || value(&jar_entry(runtime.as_ref()?, "META-INF/MANIFEST.MF")?, "Implementation-Version:");
    let version = release().or_else(conda_record).or_else(manifest)?;
    let fits = major.is_none_or(|major| version_numbers(&version).first() == Some(&major.into()));
    (fits && is_executable(&home.join("bin/java"))).then_some(version)
}

fn maven_version(home: &Path) -> Option<String> {
    let entry = "META-INF/maven/org.apache.maven/maven-core/pom.properties";
    let version = value(&maven_resource(home, "maven-core", entry)?, "version=")?;
    let numbers = version_numbers(&version);
    (numbers.first() == Some(&3) && numbers.as_slice() >= OLDEST_MAVEN.as_slice()).then_some(version)
}

fn gradle_version(home: &Path) -> Option<String> {
    let start = "gradle-launcher-";
    named(&home.join("lib"), start)
        .find_map(|jar| Some(name(&jar).strip_prefix(start)?.strip_suffix(".jar")?.to_owned()))
}

/// `python3` is a link to `python3.N`, whose library has the same name, or else a copy of it.
fn python_version(home: &Path) -> Option<String> {
    let program = home.join("bin/python3").canonicalize().ok()?;
    let mut libraries = ["lib", "lib64"].into_iter().flat_map(|lib| {
        let folder = home.join(lib);
        [folder.join(name(&program))].into_iter().chain(named(&folder, "python3."))
    });
    let library = libraries.find(|library| library.join("os.py").is_file())?;
    let header = text(&home.join("include").join(name(&library)).join("patchlevel.h"));
    let exact = header.and_then(|header| value(&header, "#define PY_VERSION "));
    Some(exact.unwrap_or_else(|| name(&library).trim_start_matches("python").to_owned()))
}

/// Distributions ship the headers apart. A version manager's shim is a script, or has another real name.
fn node_version(home: &Path) -> Option<String> {
    let program = home.join("bin/node").canonicalize().ok()?;
    if !name(&program).starts_with("node") || !is_binary(&program) {
        return None;
    }
    let header = text(&home.join("include/node/node_version.h")).unwrap_or_default();
    let numbers =
        ["MAJOR", "MINOR", "PATCH"].map(|part| value(&header, &format!("#define NODE_{part}_VERSION ")));
    Some(numbers.into_iter().collect::<Option<Vec<_>>>().map_or(UNKNOWN.into(), |numbers| numbers.join(".")))
}

/// rustup's shims have no `rustlib` beside them.
fn rust_version(home: &Path) -> Option<String> {
    if !home.join("lib/rustlib").is_dir() || name(&home.join("bin/rustc").canonicalize().ok()?) == "rustup" {
        return None;
    }
    let manual = || {
        let title = value(&text(&home.join("share/man/man1/rustc.1"))?, ".TH ")?;
        let version = title.split_once("\"rustc ")?.1.split(['"', ' ']).next()?;
        version.starts_with(|c: char| c.is_ascii_digit()).then(|| version.to_owned())
    };
    Some(manual().or_else(|| conda_version(home, "rust")).unwrap_or(UNKNOWN.into()))
}

/// A record is named `package-version-build.json`.
fn conda_version(prefix: &Path, package: &str) -> Option<String> {
    children(&prefix.join("conda-meta")).find_map(|record| {
        let (own, version) = name(&record).rsplit_once('-')?.0.rsplit_once('-')?;
        (own == package).then(|| version.to_owned())
    })
}

fn jar_entry(jar: &Path, entry: &str) -> Option<String> {
    let mut archive = zip::ZipArchive::new(BufReader::new(open_regular(jar)?)).ok()?;
    read_text(archive.by_name(entry).ok()?)
}
