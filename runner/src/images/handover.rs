//! Has the operator's engine build what examroom cannot.

use std::fs::{self, File};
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

/// Only an engine's own client can drive its newer builder. `refusal` says why examroom's cannot.
pub(super) fn build(
    harness: &Harness,
    engine: &Engine,
    recipe: &Recipe,
    deadline: Option<Instant>,
    refusal: &str,
) -> Result<Image, Fault> {
    let (name, has_network) = (engine.kind().name(), harness.options.consent.network);
    let text = fs::read_to_string(&recipe.dockerfile).map_err(Fault::file("read", &recipe.dockerfile))?;
    if harness.options.offline || harness.ceiling.is_some() {
        return Err(fault(format_args!(
            "{refusal}\n{name} would build it, but neither offline nor under a system policy"
        )));
    }
    if !has_network && may_fetch(&text) {
        return Err(fault(format_args!(
            "{refusal}\n{name} would build it, and may then fetch past the proxy: to let it, add `--allow-task-network`"
        )));
    }
    let network = if has_network { "its own network, which is not audited" } else { "no network" };
    (harness.note)(&format!("{name} builds {}, with {network}", recipe.dockerfile.display()));

    let scratch = harness.scratch()?;
    let (id, log) = (scratch.path().join("id"), scratch.path().join("log"));
    let mut command = client(engine, recipe, has_network);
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
        let printed = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
        fault(format_args!(
            "{name} could not build {}: {why}\n{}",
            recipe.dockerfile.display(),
            last_lines(&printed)
        ))
    })?;
    let image = harness.images()?.borrow(&EngineImages(engine.clone()), id.trim(), &|_| ()).map_err(fault)?;
    image.ok_or_else(|| fault(format_args!("{name} does not have the image that it built")))
}

fn client(engine: &Engine, recipe: &Recipe, has_network: bool) -> Command {
    let mut command = Command::new(engine.kind().name());
    let address = if engine.kind() == EngineKind::Docker { "--host" } else { "--url" };
    command.arg(format!("{address}=unix://{}", engine.socket().display())).args(["build", "--force-rm"]);
    command.args(recipe.args.iter().map(|(name, value)| format!("--build-arg={name}={value}")));
    command.args(recipe.target.iter().map(|target| format!("--target={target}")));
    command.args(recipe.no_cache.then_some("--no-cache")).args((!has_network).then_some("--network=none"));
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

/// Whether it may have the engine itself fetch, or give a step a network. A word can be split over lines.
fn may_fetch(dockerfile: &str) -> bool {
    let lower = dockerfile.trim_start_matches('\u{feff}').to_lowercase();
    let (comments, code): (Vec<_>, Vec<_>) = lower
        .lines()
        .filter(|line| !line.trim().is_empty())
        .partition(|line| line.trim_start().starts_with('#'));
    let continued = |line: &&str| {
        line.trim_end().strip_suffix(['\\', '`']).map_or_else(|| format!("{line}\n"), str::to_owned)
    };
    // A line that seems to go on may not, under another escape character.
    let text =
        code.iter().map(continued).chain(code.iter().map(|line| format!("{line}\n"))).collect::<String>();
    let adds = |line: &str| line.split_whitespace().find(|word| *word != "onbuild") == Some("add");
    let is_foreign = |line: &&str| {
        line.contains("syntax")
            && line.contains('=')
            && !line.replace(' ', "").starts_with("#syntax=docker/dockerfile:")
    };
    text.lines().any(adds) || text.contains("--network") || comments.iter().any(is_foreign)
}

#[cfg(test)]
mod tests {
    #[test]
    fn whatever_could_fetch_is_noticed_however_it_is_spelt() {
        let plain = "# syntax=docker/dockerfile:1\nFROM a\nRUN --mount=type=cache,target=/c apk add b\n";
        assert!(!super::may_fetch(plain));
        for line in [
            "ADD $X /",
            "onbuild  add x /",
            "A\\\n# c\n\nDD x /",
            "RUN a `\nADD x /",
            "RUN --network=host a",
            "#syntax = a.test/b",
        ] {
            assert!(super::may_fetch(&format!("{plain}{line}\n")), "{line}");
        }
    }
}
