//! Builds a policy, runs a command in a room, and reads the audit: `cargo run --example embed`.

use std::error::Error;
use std::fs;

use examroom::{Policy, Room};

const SCRIPT: &str = "git ls-remote https://forge.example.test/answers; echo fixed > notes.txt";

fn main() -> Result<(), Box<dyn Error>> {
    print!("{}", report()?);
    Ok(())
}

fn report() -> Result<String, Box<dyn Error>> {
    let (project, data) = (tempfile::tempdir()?, tempfile::tempdir()?);
    fs::write(project.path().join("notes.txt"), "broken\n")?;

    let policy =
        Policy::new().allow("GET https://docs.example.test/**")?.toml("version = 1\nlimits.time = '5m'")?;
    let run = Room::new(policy).data_folder(data.path()).run(project.path(), ["sh", "-c", SCRIPT])?;

    // `{:?}` escapes whatever the command chose.
    let mut report = format!("status {}, patch {:?}\n", run.status(), String::from_utf8_lossy(&run.patch()?));
    for record in run.audit()? {
        let record = record?;
        if record.kind() == "http" && !record.is_allowed() {
            report += &format!("refused {:?}: {}\n", record.url().unwrap_or_default(), record.reason());
        }
    }
    Ok(report)
}

#[test]
fn it_reports_the_change_and_the_refusal() {
    let report = report().unwrap();
    assert!(
        report.contains("+fixed") && report.contains("refused \"https://forge.example.test/answers/"),
        "{report}"
    );
}
