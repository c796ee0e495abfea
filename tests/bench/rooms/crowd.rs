//! Many rooms at once, and their memory when idle.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::desk::Desk;

/// Says that it has started, and waits for its input to end.
const IDLE: [&str; 3] = ["sh", "-c", "echo; exec cat"];

pub(crate) fn measure(desk: &Desk) {
    assert!(rustix::process::geteuid().is_root(), "only root can read the memory use of a room's init");
    println!(
        "\n| At once | Started | Failed | Seconds until all run | PSS each, MiB |\n|---|---|---|---|---|"
    );
    crowd(desk, "bubblewrap", 200, &|| desk.bubblewrap(&IDLE));
    crowd(desk, "examroom", 200, &|| {
        desk.examroom(&[&["run", "--allow", "site.test", "--"][..], &IDLE].concat())
    });
    crowd(desk, "sandbox-runtime", 100, &|| desk.sandbox_runtime(&["-c", IDLE[2]]));
}

fn crowd(desk: &Desk, name: &str, size: usize, command: &dyn Fn() -> Command) {
    let folders: Vec<_> = (0..size).map(|n| desk.write(&format!("{name}/{n}/README"), "text\n")).collect();
    let start = Instant::now();
    let spawn = |file: &String| {
        let mut command = command();
        command.current_dir(file.trim_end_matches("README"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    let mut children: Vec<Child> = folders.iter().map(spawn).collect();
    let has_started = |child: &mut Child| child.stdout.as_mut().unwrap().read_exact(&mut [0]).is_ok();
    let started: Vec<_> = children.iter_mut().map(has_started).collect();
    let seconds = start.elapsed().as_secs_f64();
    sleep(Duration::from_secs(2));
    let each = descendants_pss_kib() / started.iter().filter(|started| **started).count() as f64 / 1024.0;
    children.iter_mut().for_each(|child| child.stdin = None);
    let failed = children
        .into_iter()
        .zip(started)
        .map(|(mut child, started)| child.wait().unwrap().success() && started);
    println!("| {name} | {size} | {} | {seconds:.1} | {each:.1} |", failed.filter(|ok| !ok).count());
}

fn descendants_pss_kib() -> f64 {
    let field = |id: &u32, file: &str, name: &str| -> Option<u32> {
        let text = fs::read_to_string(format!("/proc/{id}/{file}")).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    };
    let ids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let parents: HashMap<u32, u32> =
        ids.filter_map(|id| Some((id, field(&id, "status", "PPid:")?))).collect();
    let is_ours = |id: &&u32| {
        std::iter::successors(parents.get(id), |id| parents.get(id)).any(|id| *id == std::process::id())
    };
    // One that has just ended has no memory.
    let pss = |id| field(id, "smaps_rollup", "Pss:").unwrap_or(0);
    parents.keys().filter(is_ours).map(|id| f64::from(pss(id))).sum()
}
