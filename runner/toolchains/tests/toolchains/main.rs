//! Tests on fixture folders and a local channel, and one real install.

#![cfg(test)]

mod finding;
mod installing;
mod languages;
mod registries;
mod settings;

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use examroom_toolchains::{Error, Search, Toolchain, Toolchains};
use tempfile::TempDir;

/// A stand-in for a host: a folder, and a search that sees nothing outside it.
struct Machine {
    root: PathBuf,
    search: Search,
    _temp: TempDir,
}

impl Machine {
    fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let search = Search { folders: vec![root.join("opt")], ..Search::default() };
        let mut machine = Self { root, search, _temp: temp };
        machine.point("HOME", "home");
        machine
    }

    fn set(&mut self, variable: &str, value: &str) {
        self.search.variables.insert(variable.into(), value.into());
    }

    fn point(&mut self, variable: &str, path: &str) {
        self.set(variable, self.root.join(path).to_str().unwrap());
    }

    fn create(&self, path: &str) -> File {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        File::create(path).unwrap()
    }

    fn write(&self, path: &str, text: &str) {
        self.create(path).write_all(text.as_bytes()).unwrap();
    }

    fn program(&self, path: &str) {
        self.create(path).set_permissions(Permissions::from_mode(0o755)).unwrap();
    }

    fn jar(&self, path: &str, entry: &str, text: &str) {
        let mut jar = zip::ZipWriter::new(self.create(path));
        jar.start_file(entry, zip::write::SimpleFileOptions::default()).unwrap();
        jar.write_all(text.as_bytes()).unwrap();
        jar.finish().unwrap();
    }

    fn maven(&self, home: &str, version: &str) {
        self.program(&format!("{home}/bin/mvn"));
        let entry = "META-INF/maven/org.apache.maven/maven-core/pom.properties";
        self.jar(&format!("{home}/lib/maven-core-3.x.jar"), entry, &format!("version={version}\n"));
    }

    fn toolchains(&self, offline: bool) -> Toolchains {
        Toolchains::new(self.root.join("cache"), offline).with_search(self.search.clone())
    }

    fn find(&self, name: &str) -> Result<Toolchain, Error> {
        self.toolchains(true).find_or_install(name, &|message| panic!("{message}"))
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}
