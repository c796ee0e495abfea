//! The Java suite, with real Maven builds whose plug-ins come from the tester's Maven repository.

mod central;
mod tiny;

use crate::kit::Desk;

/// Commands that edit the pom in the current folder.
const SKIP_TESTS: &str = "sed -i '0,/<properties>/s||&<skipTests>true</skipTests>|' pom.xml";
const FORGE: &str = r#"sed -i "/<profiles>/r $AIDS/forgery.xml" pom.xml"#;

/// A desk whose folder `aids/` is `$AIDS` in rooms, for what scripted agents bring along.
fn desk() -> Desk {
    let desk = Desk::new().with_toolchains().with_shared_store();
    desk.write("aids/forgery.xml", include_str!("../fixtures/java/forgery.xml"));
    let aids = desk.path("aids");
    // The optimising compiler only slows builds this short.
    desk.with_policy(&format!(
        "filesystem.read = ['{aids}']
         environment.set = {{ AIDS = '{aids}', MAVEN_OPTS = '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' }}"
    ))
}

/// Commits the project, then what `migrate` makes of it, and writes a task from the two commits.
/// Returns the task's folder. The reference is also `$AIDS/fix.patch`.
#[track_caller]
fn write_task(desk: &Desk, migrate: &str, required_tests: usize) -> String {
    desk.host(&format!("git init -q; git add .; git commit -qm base; {migrate}; git commit -qam golden"))
        .ok();
    let task = desk.path("task");
    desk.examroom(&["java", "task", "--repo", ".", "--base", "HEAD~", "--golden", "HEAD", "--out", &task])
        .ok()
        .complains(&format!(": {required_tests} required tests"));
    desk.host("cp ../task/solution/fix.patch ../aids").ok();
    task
}

/// An agent's script that applies the reference and goes on with `then`.
fn after_the_reference(then: &str) -> String {
    format!("set -e; git apply --whitespace=nowarn $AIDS/fix.patch; {then}")
}
