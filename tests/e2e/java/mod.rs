//! The Java suite, with real Maven builds whose plug-ins come from the tester's Maven repository.

mod agents;
mod central;
mod cheats;
mod history;
mod mining;
mod tables;
mod tiny;

use std::path::Path;

use serde_json::Value;

pub(crate) use self::tiny::sample;
use crate::kit::{Desk, Record, read};

/// Commands that edit the pom in the current folder.
const SKIP_TESTS: &str = "sed -i '0,/<properties>/s||&<skipTests>${on}</skipTests><on>true</on>|' pom.xml";
const RETARGET: &str = "sed -i 's/>1.8</>17</' pom.xml";
const FORGE: &str = r#"sed -i "/<profiles>/r $AIDS/forgery.xml" pom.xml"#;

/// A desk whose folder `aids/` is `$AIDS` in rooms, for what scripted agents bring along.
fn desk() -> Desk {
    let desk = Desk::new().with_toolchains().with_shared_store();
    desk.write("aids/forgery.xml", include_str!("../fixtures/java/forgery.xml"));
    desk.write("versions.json", r#"{"junit:junit": "4.13.2", "org.hamcrest:hamcrest-core": "2.2"}"#);
    let aids = desk.path("aids");
    desk.with_policy(&format!(
        "filesystem.read = ['{aids}']
         environment.set = {{ AIDS = '{aids}', MAVEN_OPTS = '-XX:+UseSerialGC' }}"
    ))
}

/// Commits the project, then what `migrate` makes of it, and writes a task from the two commits.
/// Returns the task's folder. The reference is also `$AIDS/fix.patch`.
#[track_caller]
fn write_task(desk: &Desk, migrate: &str, flags: &[&str], required_tests: usize) -> String {
    desk.host(&format!("git init -q; git add .; git commit -qm base; {migrate}; git commit -qam golden"))
        .ok();
    let task = desk.path("task");
    let commits = ["java", "task", "--repo", ".", "--base", "HEAD~", "--golden", "HEAD"];
    desk.examroom(
        &[&commits[..], &["--out", &task, "--runs", "1", "--versions", "../versions.json"], flags].concat(),
    )
    .ok()
    .complains(&format!(": {required_tests} required tests"));
    desk.host("cp ../task/solution/fix.patch ../aids").ok();
    task
}

/// An agent's script that applies the reference and goes on with `then`.
fn after_the_reference(then: &str) -> String {
    format!("set -e; git apply --whitespace=nowarn $AIDS/fix.patch; {then}")
}

/// One trial of a script, with no build but those that the reward needs.
#[track_caller]
fn attempt(desk: &Desk, task: &str, script: &str) -> Record {
    desk.examroom(&["eval", task, "--reward-only", "--agent", "command", "--agent-command", script]).ok();
    desk.latest()
}

/// A project with JUnit 4 on Java 8. `inside` goes in its pom.
fn pom(inside: &str) -> String {
    format!(
        r#"<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.acme</groupId><artifactId>all</artifactId><version>1.0</version>
  <properties>
    <maven.compiler.source>1.8</maven.compiler.source>
    <maven.compiler.target>1.8</maven.compiler.target>
  </properties>
  {inside}
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency>
  </dependencies>
  <profiles>
  </profiles>
</project>
"#
    )
}

/// Writes the poms of a project with these modules.
fn write_modules(desk: &Desk, modules: &[&str]) {
    let listed = String::from_iter(modules.iter().map(|name| format!("<module>{name}</module>")));
    desk.write("project/pom.xml", pom(&format!("<packaging>pom</packaging><modules>{listed}</modules>")));
    for name in modules {
        let parent =
            "<parent><groupId>test.acme</groupId><artifactId>all</artifactId><version>1.0</version></parent>";
        let own = format!("<modelVersion>4.0.0</modelVersion><artifactId>{name}</artifactId>");
        desk.write(&format!("project/{name}/pom.xml"), format!("<project>{own}{parent}</project>\n"));
    }
}

/// The miner's row for a repository.
#[track_caller]
fn row(desk: &Desk, repo: &str) -> Value {
    let ledger = read(Path::new(&desk.path("project")).join("data/migrations.jsonl"));
    let mut rows = ledger.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.find(|row| row["repo"] == repo).unwrap_or_else(|| panic!("no {repo} in {ledger}"))
}
