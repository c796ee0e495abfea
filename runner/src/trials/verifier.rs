//! Where a task's tests run: on the frozen work, on its artifacts alone, or in the agent's own room.

use examroom_grader::{Artifact, Collect, Task};
use examroom_policies::printable;

use super::Consent;
use crate::images::Source;

/// Leaves `task.separate` set only if the verifier gets the artifacts alone, and returns whether the tests run
/// in place. `changes_image` is false for a task with a workspace, whose patch is always what is graded.
pub(super) fn arrange(task: &mut Task, changes_image: bool, consent: &Consent) -> Result<bool, String> {
    let is_apart = task.separate.is_some() || task.suite.is_some();
    let is_in_place = consent.grades_in_place && !is_apart;
    match &task.separate {
        Some(separate) if changes_image => task.verifier = separate.phase.clone(),
        _ if !changes_image && !task.collect.is_empty() && !is_in_place => {
            return Err(
                "`verifier.collect` needs the task's own image, since only a workspace's patch is graded"
                    .into(),
            );
        }
        _ => {
            task.separate = None;
            task.check_test_script()?;
        }
    }
    if !is_in_place {
        return match task.needs_live_room {
            true if is_apart => {
                Err("`examroom_grade_in_place` does not go with a separate verifier or a suite".into())
            }
            true => {
                Err("its tests need the agent's live processes; to run them in its room, for an untrusted \
                         verdict, add `--grade-in-place`"
                    .into())
            }
            false => Ok(false),
        };
    }
    let has_two_users =
        task.image.as_ref().is_some_and(|it| changes_image && it.agent_user != it.verifier_user);
    match task.agent.reach.hosts() != task.verifier.reach.hosts() || has_two_users {
        true => {
            Err("--grade-in-place has one room, so the agent and the verifier need the same network and user"
                .into())
        }
        false => Ok(true),
    }
}

/// Refuses to collect from a service that `source` lacks.
pub(super) fn check_services(task: &Task, source: Option<&Source>) -> Result<(), String> {
    let mut named = task
        .collect
        .iter()
        .filter_map(Collect::sidecar)
        .chain(task.artifacts.iter().filter_map(Artifact::sidecar));
    match named.find(|name| !source.is_some_and(|source| source.has_sidecar(name))) {
        Some(name) => {
            Err(format!("it collects from the service `{:.100}`, which it does not start", printable(name)))
        }
        None => Ok(()),
    }
}
