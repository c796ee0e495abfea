//! Has the operator's engine build what examroom cannot.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use examroom_builds::Recipe;
use examroom_grader::Fault;
use examroom_images::Image;
use examroom_sandbox::container::{Engine, EngineKind};
use examroom_sandbox::interrupt;

use super::workshop::last_lines;
use super::{EngineImages, fault};
use crate::Harness;

const TICK: Duration = Duration::from_millis(50);
const SHOWN_BYTES: u64 = 8 << 10;
/// As on the images of rooms, so that one command removes both.
const LABEL: &str = "--label=examroom.cache=built";

/// Only an engine's own client can drive its newer builder. `refusal` says why examroom's cannot.
pub(super) fn build(
    harness: &Harness,
    engine: &Engine,
    recipe: &Recipe,
    deadline: Option<Instant>,
    refusal: &str,
) -> Result<Image, Fault> {
    let name = engine.kind().name();
    // No reading of the file can rule out a fetch: a base image's ONBUILD is enough.
    let objections = [
        (
            harness.options.offline || harness.ceiling.is_some(),
            "but neither offline nor under a system policy",
        ),
        (
            reads_the_host(recipe),
            "but not from a link out of the context, nor from a name that ends in `.in`",
        ),
        (
            !harness.options.consent.network,
            "and may then fetch past the proxy: to let it, add `--allow-task-network`",
        ),
    ];
    if let Some((_, why)) = objections.iter().find(|(holds, _)| *holds) {
        return Err(fault(format_args!("{refusal}\n{name} would build it, {why}")));
    }
    (harness.note)(&format!(
        "{name} builds {}, with its own network, which is not audited",
        recipe.dockerfile.display()
    ));

    let scratch = harness.scratch()?;
    let (id, log) = (scratch.path().join("id"), scratch.path().join("log"));
    let mut command = client(engine, recipe);
    let out = File::create(&log)
        .and_then(|out| Ok((out.try_clone()?, out)))
        .map_err(Fault::file("create", &log))?;
    command
        .arg("--iidfile")
        .arg(&id)
        .arg("--")
        .arg(&recipe.context)
        .stdin(Stdio::null())
        .stdout(out.0)
        .stderr(out.1);
    let child = command.spawn().map_err(|cause| {
        fault(format_args!("{refusal}\nThe `{name}` program could build it, but: {cause}"))
    })?;
    let built =
        wait(child, deadline).and_then(|()| fs::read_to_string(&id).map_err(|_| "it named no image".into()));
    let id = built.map_err(|why| {
        let printed = end_of(&log).unwrap_or_default();
        fault(format_args!("{name} could not build {}: {why}\n{printed}", recipe.dockerfile.display()))
    })?;
    let image = harness.images()?.borrow(&EngineImages(engine.clone()), id.trim(), &|_| ()).map_err(fault)?;
    image.ok_or_else(|| fault(format_args!("{name} does not have the image that it built")))
}

fn client(engine: &Engine, recipe: &Recipe) -> Command {
    let mut command = Command::new(engine.kind().name());
    let address = if engine.kind() == EngineKind::Docker { "--host" } else { "--url" };
    command.arg(format!("{address}=unix://{}", engine.socket().display())).args([
        "build",
        "--force-rm",
        LABEL,
    ]);
    command.args(recipe.args.iter().map(|(name, value)| format!("--build-arg={name}={value}")));
    command.args(recipe.target.iter().map(|target| format!("--target={target}")));
    command.args(recipe.no_cache.then_some("--no-cache"));
    command.arg("--file").arg(&recipe.dockerfile);
    command
}

fn wait(mut child: Child, deadline: Option<Instant>) -> Result<(), String> {
    while !interrupt::requested() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
        match child.try_wait().map_err(|cause| cause.to_string())? {
            Some(status) => {
                return if status.success() { Ok(()) } else { Err(format!("it ended with {status}")) };
            }
            None => thread::sleep(TICK),
        }
    }
    let _ = child.kill().and_then(|()| child.wait());
    Err("its time was up".into())
}

/// An engine follows a link on the host, and Podman gives a name in `.in` to the host's C preprocessor.
fn reads_the_host(Recipe { dockerfile, context, .. }: &Recipe) -> bool {
    let is_inside = || Some(dockerfile.canonicalize().ok()?.starts_with(context.canonicalize().ok()?));
    dockerfile.as_os_str().as_encoded_bytes().ends_with(b".in")
        || (dockerfile.starts_with(context) && is_inside() != Some(true))
}

fn end_of(log: &Path) -> io::Result<String> {
    let (file, mut bytes) = (File::open(log)?, Vec::new());
    (&file).seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SHOWN_BYTES)))?;
    file.take(SHOWN_BYTES).read_to_end(&mut bytes)?;
    Ok(last_lines(&String::from_utf8_lossy(&bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dockerfile_that_leads_to_the_hosts_files_is_noticed() {
        let task = tempfile::tempdir().unwrap();
        let context = task.path().join("environment");
        fs::create_dir(&context).unwrap();
        for path in ["outside", "environment/Dockerfile", "environment/Dockerfile.in"] {
            fs::write(task.path().join(path), "").unwrap();
        }
        for (link, target) in [("near", "Dockerfile"), ("far", "../outside")] {
            std::os::unix::fs::symlink(target, context.join(link)).unwrap();
        }
        let reads = |name| {
            reads_the_host(&Recipe {
                dockerfile: context.join(name),
                context: context.clone(),
                ..Recipe::default()
            })
        };
        assert_eq!(["Dockerfile", "near", "far", "Dockerfile.in"].map(reads), [false, false, true, true]);
    }
}
