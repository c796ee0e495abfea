//! The verdict of a task that brings its own `tests/test.sh`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_sandbox::trees::{CopyOptions, Tree};
use examroom_sandbox::{Command, Ending, Mount, Site};

use crate::{
    Candidate, Check, Failure, Fault, Judge, Phase, Reason, Stage, Task, Verdict, VerdictKind, collect,
};

const MAX_SCRIPT_BYTES: u64 = 16 << 20;
const MAX_REWARD_BYTES: u64 = 64 << 10;

type Rewards = BTreeMap<String, f64>;

/// Runs `test.sh` in a fresh room and believes the reward that it writes, as Harbor does.
#[derive(Debug)]
pub struct ScriptJudge {
    /// With none, the image has the tests.
    tests: Vec<PathBuf>,
    phase: Phase,
}

impl ScriptJudge {
    /// The task's variables must be filled in.
    pub fn new(task: &Task) -> Self {
        let is_bundled = task.separate.as_ref().is_some_and(|separate| separate.image.is_some());
        Self {
            tests: if is_bundled { Vec::new() } else { task.test_folders() },
            phase: task.verifier.clone(),
        }
    }

    /// Like [`ScriptJudge::new`], for the task's `tests/public/test.sh`, if it has one.
    pub fn public(task: &Task) -> Option<Self> {
        let has_script = |tests: &PathBuf| !tests.is_symlink() && tests.join("test.sh").is_file();
        let tests = task.test_folders().iter().rev().map(|it| it.join("public")).find(has_script)?;
        Some(Self { tests: vec![tests], phase: task.verifier.clone() })
    }

    /// Puts the tests in the site's folder `tests`, and returns their mount and their command.
    pub fn set_out(&self, site: &Site) -> Result<(Option<Mount>, Command), Fault> {
        let (mount, script) = match self.tests.is_empty() {
            true => (None, Command::shell("chmod +x /tests/test.sh; exec /tests/test.sh")),
            false => script_folder(site, &self.tests, "tests", "test.sh").map(|(it, run)| (Some(it), run))?,
        };
        Ok((mount, Command { env: self.phase.env.clone(), ..script }))
    }

    /// The verdict of a script that left `outputs` in a room that is now stopped. They are kept under `logs`.
    pub fn verdict(outputs: &Path, ending: &Ending, logs: &Path) -> Result<Verdict, Fault> {
        collect(outputs, &logs.join("files"))?;
        let rewards = match Failure::of_limit("tests/test.sh", ending) {
            Some(failure) => Err(failure),
            None => read_rewards(&Tree::open(outputs)?)?.map_err(|why| {
                Failure::new(Reason::NoReward, format_args!("tests/test.sh {ending}, and {why}"))
            }),
        };
        let mut verdict = Verdict::binary(VerdictKind::TaskScript, rewards.clone().err(), Vec::new());
        if let Ok(rewards) = rewards {
            verdict.rewards = rewards;
            let reward = verdict.reward();
            verdict.failure = (reward < 1.0)
                .then(|| Failure::new(Reason::LowReward, format_args!("tests/test.sh gave {reward}")));
        }
        let message =
            verdict.failure.as_ref().map_or("tests/test.sh gave a full reward", |failure| &failure.detail);
        verdict.checks.push(Check::new("task_script", verdict.failure.is_none(), message));
        Ok(verdict)
    }
}

impl Judge for ScriptJudge {
    fn judge(&self, candidate: &Candidate) -> Result<Verdict, Fault> {
        let (site, run) = candidate.run_unseen(|site| {
            let (tests, command) = self.set_out(site)?;
            let logs = [
                Mount { source: site.folder("logs")?, target: "/logs".into(), writable: true },
                Mount { source: site.folder("verifier")?, target: "/logs/verifier".into(), writable: true },
            ];
            let mounts = tests.into_iter().chain(logs).collect();
            Ok(Stage {
                log: "test-stdout.txt".into(),
                command,
                mounts,
                time: self.phase.time,
                ..Stage::default()
            })
        })?;
        Self::verdict(&site.folder("verifier")?, &run.ending, candidate.logs())
    }
}

/// Copies a task's folders over each other into a site, to appear at `/NAME`, and returns the command for
/// their script.
pub fn script_folder(
    site: &Site,
    from: &[PathBuf],
    name: &str,
    script: &str,
) -> Result<(Mount, Command), Fault> {
    from.iter().try_for_each(|folder| site.copy(folder, name, CopyOptions::default()).map(drop))?;
    let source = site.folder(name)?;
    let copy = Tree::open(&source)?;
    let missing = || Fault::input(format_args!("the task's {name}/{script} is missing"));
    copy.write(script.as_ref(), &copy.read(script.as_ref(), MAX_SCRIPT_BYTES)?.ok_or_else(missing)?, true)?;
    let target = Path::new("/").join(name);
    Ok((Mount { source, target: target.clone(), writable: true }, Command::new([target.join(script)])))
}

/// The inner error says what is wrong with the reward files.
fn read_rewards(outputs: &Tree) -> Result<Result<Rewards, String>, Fault> {
    for (name, parse) in [("reward.json", parse_json as fn(&str) -> _), ("reward.txt", parse_text)] {
        match outputs.read(name.as_ref(), MAX_REWARD_BYTES) {
            Ok(None) => {}
            Ok(Some(bytes)) => {
                let finite = |rewards: &Rewards| {
                    !rewards.is_empty() && rewards.values().all(|value| value.is_finite())
                };
                let rewards = parse(&String::from_utf8_lossy(&bytes)).filter(finite);
                return Ok(rewards.ok_or_else(|| format!("its {name} holds no finite number")));
            }
            Err(error) if error.blames_content() => return Ok(Err(error.to_string())),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Err("it wrote no /logs/verifier/reward.txt".into()))
}

fn parse_text(text: &str) -> Option<Rewards> {
    Some([("reward".into(), text.trim().parse().ok()?)].into())
}

fn parse_json(text: &str) -> Option<Rewards> {
    let values: BTreeMap<String, serde_json::Value> = serde_json::from_str(text).ok()?;
    values
        .into_iter()
        .map(|(name, value)| Some((name, value.as_f64().or(value.as_bool().map(f64::from))?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)]) -> Result<Vec<(String, f64)>, String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        read_rewards(&Tree::open(folder.path()).unwrap()).unwrap().map(Vec::from_iter)
    }

    #[test]
    fn json_wins_over_text() {
        assert_eq!(read(&[("reward.txt", " 0.5\n")]), Ok(vec![("reward".into(), 0.5)]));
        assert_eq!(
            read(&[("reward.txt", "0"), ("reward.json", r#"{"a": true}"#)]),
            Ok(vec![("a".into(), 1.0)])
        );
    }

    #[test]
    fn only_finite_numbers_are_rewards() {
        for file in [
            ("reward.txt", ""),
            ("reward.txt", "NaN"),
            ("reward.txt", "inf"),
            ("reward.json", "{}"),
            ("reward.json", r#"{"a": null}"#),
        ] {
            assert!(read(&[file]).unwrap_err().contains("no finite number"), "{file:?}");
        }
        assert!(read(&[]).unwrap_err().contains("wrote no"));
    }
}
