use std::fs;
use std::os::unix::fs::symlink;

use crate::Machine;

impl Machine {
    fn binary(&self, path: &str) {
        self.program(path);
        self.write(path, "\x7fELF");
    }

    fn link(&self, path: &str, target: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(self.root.join(target), path).unwrap();
    }

    fn on_path(&mut self, folders: &[&str]) {
        let folders: Vec<_> =
            folders.iter().map(|folder| self.root.join(folder).display().to_string()).collect();
        self.set("PATH", &folders.join(":"));
    }

    /// Lays out the toolchain `name` at `home`.
    fn install(&self, name: &str, home: &str, version: &str) {
        let at = |below: &str| format!("{home}/{below}");
        match name {
            "python" => {
                let short = format!("python{}", version.rsplit_once('.').unwrap().0);
                self.binary(&at(&format!("bin/{short}")));
                self.link(&at("bin/python3"), &at(&format!("bin/{short}")));
                self.write(&at(&format!("lib/{short}/os.py")), "");
                let header = format!("#define PY_VERSION     \"{version}\"\n");
                self.write(&at(&format!("include/{short}/patchlevel.h")), &header);
            }
            "node" => {
                self.binary(&at("bin/node"));
                let parts = ["MAJOR", "MINOR", "PATCH"].into_iter().zip(version.split('.'));
                let lines: Vec<_> =
                    parts.map(|(part, n)| format!("#define NODE_{part}_VERSION {n}")).collect();
                self.write(&at("include/node/node_version.h"), &lines.join("\n"));
            }
            "rust" => {
                self.binary(&at("bin/rustc"));
                self.write(&at("lib/rustlib/components"), "");
                self.write(
                    &at("share/man/man1/rustc.1"),
                    &format!(".TH RUSTC \"1\" \"May\" \"rustc {version}\""),
                );
            }
            "go" => {
                self.binary(&at("bin/go"));
                self.write(&at("VERSION"), &format!("go{version}\ntime 2024\n"));
            }
            "gradle" => {
                self.program(&at("bin/gradle"));
                self.write(&at(&format!("lib/gradle-launcher-{version}.jar")), "");
            }
            _ => {
                self.program(&at("bin/java"));
                self.program(&at("bin/javac"));
                self.write(&at("release"), &format!("JAVA_VERSION=\"{version}\""));
            }
        }
    }

    fn version(&self, name: &str) -> String {
        self.find(name).unwrap().version
    }

    fn grants(&self, name: &str) -> Vec<String> {
        let grants = self.find(name).unwrap().grants;
        let mut below: Vec<_> = grants
            .iter()
            .map(|grant| grant.strip_prefix(&self.root).unwrap().display().to_string())
            .collect();
        below.sort();
        below
    }

    fn resolve(&self, names: &[&str]) -> Vec<String> {
        let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        self.toolchains(true).resolve(&names, &|_| ()).unwrap().into_iter().map(|found| found.name).collect()
    }
}

#[test]
fn a_managers_choice_beats_a_newer_install() {
    let mise = ".config/mise/config.toml";
    for (name, homes, file, choice) in [
        ("python", ".pyenv/versions/@", ".pyenv/version", "3.9\n3.10\n"),
        ("python", ".asdf/installs/python/@", ".tool-versions", "ruby 3.10\npython 3.9.1 # old"),
        ("python", ".local/share/mise/installs/python/@", mise, "tools.python = [{ version = '3.9' }]"),
        ("node", ".nvm/versions/node/v@", ".nvm/alias/default", "3.9\n"),
        (
            "node",
            ".volta/tools/image/node/@",
            ".volta/tools/user/platform.json",
            r#"{"node":{"runtime":"3.9.1"}}"#,
        ),
        ("node", ".local/share/mise/installs/node/@", ".tool-versions", "nodejs 3.9"),
        ("rust", ".rustup/toolchains/@-host", ".rustup/settings.toml", "default_toolchain = '3.9.1'"),
        ("go", ".asdf/installs/golang/@/go", ".tool-versions", "golang 3.9.1"),
        ("gradle", ".local/share/mise/installs/gradle/@/gradle-@", mise, "[tools]\ngradle = '3.9'"),
        ("jdk", ".asdf/installs/java/vendor-@", ".tool-versions", "java vendor-3.9.1"),
    ] {
        let machine = Machine::new();
        for version in ["3.9.1", "3.10.2"] {
            machine.install(name, &format!("home/{}", homes.replace('@', version)), version);
        }
        assert_eq!(machine.version(name), "3.10.2", "{homes}");
        machine.write(&format!("home/{file}"), choice);
        assert_eq!(machine.version(name), "3.9.1", "{homes}");
    }
}

#[test]
fn a_default_that_is_a_link_or_an_alias_is_followed() {
    for (name, homes, link) in [
        ("node", ".local/share/fnm/node-versions/v@/installation", ".local/share/fnm/aliases/default"),
        ("jdk", ".sdkman/candidates/java/@", ".sdkman/candidates/java/current"),
    ] {
        let machine = Machine::new();
        let home = |version| format!("home/{}", homes.replace('@', version));
        machine.install(name, &home("20.1.0"), "20.1.0");
        machine.install(name, &home("21.0.0"), "21.0.0");
        machine.link(&format!("home/{link}"), &home("20.1.0"));
        assert_eq!(machine.version(name), "20.1.0");
    }
    let machine = Machine::new();
    machine.install("node", "home/.nvm/versions/node/v20.1.0", "20.1.0");
    machine.install("node", "home/.nvm/versions/node/v21.0.0", "21.0.0");
    machine.write("home/.nvm/alias/default", "lts/*");
    for (target, version) in [("v20.1.0", "20.1.0"), ("default", "21.0.0")] {
        machine.write("home/.nvm/alias/lts/*", target);
        assert_eq!(machine.version("node"), version);
    }
}

#[test]
fn a_shim_on_the_path_stands_for_the_chosen_version() {
    let mut machine = Machine::new();
    machine.install("python", "home/.pyenv/versions/3.9.1", "3.9.1");
    machine.install("python", "system", "3.11.2");
    machine.program("home/.pyenv/shims/python3");
    machine.write("home/.pyenv/version", "3.9.1");
    machine.on_path(&["system/bin", "home/.pyenv/shims"]);
    assert_eq!(machine.version("python"), "3.11.2");
    machine.on_path(&["home/.pyenv/shims", "system/bin"]);
    assert_eq!(machine.version("python"), "3.9.1");
    machine.set("PYENV_VERSION", "system");
    assert_eq!(machine.version("python"), "3.11.2");
}

#[test]
fn rustup_gives_one_toolchain_and_nothing_of_cargos_home() {
    let mut machine = Machine::new();
    machine.install("rust", "r/toolchains/nightly-host", "1.99.0");
    machine.install("rust", "r/toolchains/nightly-2020-01-01-host", "1.42.0");
    machine.install("rust", "r/toolchains/stable-host", "1.90.0");
    machine.write("r/settings.toml", "default_toolchain = 'stable-host'");
    machine.binary("c/bin/rustup");
    machine.link("c/bin/rustc", "c/bin/rustup");
    machine.point("RUSTUP_HOME", "r");
    machine.point("CARGO_HOME", "c");
    machine.on_path(&["c/bin"]);
    assert_eq!(
        machine.grants("rust"),
        ["bin", "lib", "share"].map(|part| format!("r/toolchains/stable-host/{part}"))
    );
    machine.set("RUSTUP_TOOLCHAIN", "nightly");
    assert_eq!(machine.version("rust"), "1.99.0");
}

#[test]
fn settings_and_caches_beside_a_toolchain_are_not_granted() {
    for (name, home, private) in [
        ("python", "home/miniforge3", &["pkgs/x", "envs/y/z", ".condarc", "pip.conf"][..]),
        ("python", "home/.local/share/uv/python/cpython-3.1.2", &["pip.conf"]),
        ("node", "opt/node", &["etc/npmrc"]),
        ("gradle", "opt/gradle", &["init.d/site.gradle", "gradle.properties"]),
        ("go", "home/sdk/go", &["pkg/mod/x", "pkg/sumdb/x"]),
    ] {
        let machine = Machine::new();
        machine.install(name, home, "3.1.2");
        private.iter().for_each(|file| machine.write(&format!("{home}/{file}"), ""));
        let grants = machine.find(name).unwrap().grants;
        let shown =
            |file: &str| grants.iter().any(|grant| machine.root.join(home).join(file).starts_with(grant));
        assert!(shown("bin") && !private.iter().copied().any(shown), "{grants:?}");
    }
}

#[test]
fn what_is_installed_among_the_users_own_files_is_passed_over() {
    for name in ["python", "node", "rust", "go", "gradle", "jdk"] {
        for (home, found) in
            [("home/own", true), ("home", false), ("home/.local", false), ("home/.cargo", false)]
        {
            let mut machine = Machine::new();
            machine.install(name, home, "3.1.2");
            machine.on_path(&[&format!("{home}/bin")]);
            assert_eq!(machine.find(name).is_ok(), found, "{name} in {home}");
        }
    }
}

#[test]
fn a_projects_virtual_environment_does_not_choose_the_python() {
    let mut machine = Machine::new();
    machine.install("python", "project/.venv", "3.9.1");
    machine.install("python", "system", "3.11.2");
    machine.on_path(&["project/.venv/bin", "system/bin"]);
    assert_eq!(machine.version("python"), "3.9.1");
    machine.write("project/.venv/pyvenv.cfg", "");
    assert_eq!(machine.version("python"), "3.11.2");
}

#[test]
fn python_is_granted_under_the_name_of_a_linked_home() {
    let machine = Machine::new();
    machine.install("python", "disk/.pyenv/versions/3.9.1", "3.9.1");
    machine.link("home", "disk");
    assert_eq!(machine.grants("python")[0], "home/.pyenv/versions/3.9.1/bin");
}

#[test]
fn uv_and_gradle_come_along_only_if_the_host_has_them() {
    let machine = Machine::new();
    machine.install("python", "opt/python", "3.9.1");
    machine.install("jdk", "opt/jdk", "21.0.1");
    assert_eq!(machine.resolve(&["python", "jdk"]), ["python", "jdk"]);
    for program in ["uv", "uvx", "other"] {
        machine.binary(&format!("home/.local/bin/{program}"));
    }
    machine.install("gradle", "opt/gradle", "8.5");
    assert_eq!(machine.resolve(&["python", "jdk"]), ["python", "jdk", "uv", "gradle"]);
    assert_eq!(machine.resolve(&["gradle", "jdk-21"]), ["gradle", "jdk-21"]);
    assert_eq!(machine.grants("uv"), ["home/.local/bin/uv", "home/.local/bin/uvx"]);
}

#[test]
fn jdk_is_the_users_own_or_else_17() {
    let mut machine = Machine::new();
    assert!(machine.find("jdk").unwrap_err().to_string().starts_with("jdk-17 is not installed"));
    machine.install("jdk", "eight", "1.8.0_392");
    machine.install("jdk", "mine", "11.0.1");
    machine.point("JAVA_HOME_8", "eight");
    assert_eq!(machine.version("jdk"), "1.8.0_392");
    machine.on_path(&["mine/bin"]);
    assert_eq!(machine.version("jdk"), "11.0.1");
}
