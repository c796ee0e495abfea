//! Clean builds, with their dependencies at hand, in a room and outside.

use std::process::Command;

use crate::desk::{Desk, race, run};

const POM: &str = r"<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.bench</groupId><artifactId>bench</artifactId><version>1</version>
  <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
  <dependencies><dependency>
    <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope>
  </dependency></dependencies>
</project>";
const MANIFEST: &str = r#"[package]
name = "bench"
edition = "2021"
[dependencies]
serde = { version = "1", features = ["derive"] }
serde_json = "1"
[workspace]
"#;
const CLASSES: usize = 200;

pub(crate) fn measure(desk: &Desk) {
    let offline = write_maven_project(desk, CLASSES);
    compare(desk, "Maven", "java", "maven", &offline);

    desk.write("project/cargo/Cargo.toml", MANIFEST);
    desk.write("project/cargo/src/main.rs", "fn main() { println!(\"{}\", serde_json::json!([1])); }\n");
    let vendored = run(desk.shell(&format!("cd cargo; cargo vendor {}", desk.path("packages/cargo"))));
    desk.write("project/cargo/.cargo/config.toml", &vendored);
    compare(desk, "cargo", "rust", "cargo", "cargo build -q --offline --target-dir target");
}

/// A room starts with an empty local repository, so each of its builds downloads everything from the store.
pub(crate) fn measure_store(desk: &Desk) {
    desk.write("project/maven/.gitignore", "target/\n");
    for classes in [1, CLASSES] {
        let offline = write_maven_project(desk, classes);
        let room = |flags: &[&str]| {
            let args = [&["run", "--policy", "java"], flags, &["--", "mvn", "-B", "-q", "verify"]].concat();
            afresh(desk, "maven", desk.examroom(&args))
        };
        run(room(&[]));
        race(
            &format!("A Maven build of {classes} classes and their tests"),
            11,
            &[
                ("mvn -o, full repository, no sandbox", &|_| afresh(desk, "maven", desk.shell(&offline))),
                ("examroom, warm store", &|_| room(&[])),
                ("examroom --offline, warm store", &|_| room(&["--offline"])),
            ],
        );
    }
}

/// Also fills a local repository, and returns the command that builds from it.
fn write_maven_project(desk: &Desk, classes: usize) -> String {
    desk.write("project/maven/pom.xml", POM);
    for n in 0..classes {
        let methods: String =
            (0..40).map(|m| format!("  int m{m}(int x) {{ return x * {m} + {n}; }}\n")).collect();
        desk.write(
            &format!("project/maven/src/main/java/C{n}.java"),
            &format!("class C{n} {{\n{methods}}}\n"),
        );
        let test = format!("@org.junit.Test public void adds() {{ assert new C{n}().m1(0) == {n}; }}");
        desk.write(
            &format!("project/maven/src/test/java/C{n}Test.java"),
            &format!("public class C{n}Test {{ {test} }}\n"),
        );
    }
    let repository = format!("-Dmaven.repo.local={}", desk.path("packages/maven"));
    run(desk.shell(&format!("cd maven; mvn -B -q {repository} verify")));
    format!("mvn -B -q -o {repository} verify")
}

/// `command` in a project's folder, with the last build's output removed.
fn afresh(desk: &Desk, folder: &str, mut command: Command) -> Command {
    run(desk.shell(&format!("rm -rf {folder}/target")));
    command.current_dir(desk.path(&format!("project/{folder}")));
    command
}

fn compare(desk: &Desk, title: &str, preset: &str, folder: &str, build: &str) {
    let policy = desk.write(
        "policy.toml",
        &format!("version = 1\nextends = ['{preset}']\nfilesystem.read = ['packages']"),
    );
    let in_folder = |command| afresh(desk, folder, command);
    let room = |flags: &[&str]| {
        in_folder(
            desk.examroom(&[&["run", "--policy", &policy], flags, &["--", "sh", "-ec", build]].concat()),
        )
    };
    desk.write(&format!("project/{folder}/.gitignore"), "target/\n");
    race(
        &format!("A {title} build"),
        11,
        &[
            ("No sandbox", &|_| in_folder(desk.shell(build))),
            ("examroom", &|_| room(&[])),
            ("examroom --watch-opens", &|_| room(&["--watch-opens"])),
        ],
    );
}
