//! Puts the base's tests back over a patched tree.

use examroom_suite::jvm::bodies::with_bodies;
use examroom_suite::trees::Tree;
use examroom_suite::{Fault, FaultKind, is_executable};

use crate::requirements::Requirements;
use crate::source;

const MAX_FILE_BYTES: u64 = 1 << 30;

/// Returns whether that changed anything.
pub(super) fn trusted_tests(requirements: &Requirements, base: &Tree, tree: &Tree) -> Result<bool, Fault> {
    let original = |path| {
        let lost = || {
            Fault::new(
                FaultKind::BrokenTask,
                format_args!("the task's workspace lacks the trusted test {path:?}"),
            )
        };
        base.read(path, MAX_FILE_BYTES)?.ok_or_else(lost)
    };
    let mut has_changed = false;
    for path in &requirements.trusted {
        let bytes = original(path)?;
        has_changed |= tree.read(path, bytes.len() as u64).ok().flatten().as_ref() != Some(&bytes);
        tree.write(path, &bytes, is_executable(&base.path().join(path)))?;
    }
    for (path, methods) in &requirements.trusted_bodies {
        let (before, Some(after)) = (original(path)?, tree.read(path, source::MAX_BYTES)?) else { continue };
        let restored = with_bodies(&before, &after, methods.iter().map(String::as_str));
        if restored != after {
            has_changed = true;
            tree.write(path, &restored, false)?;
        }
    }
    Ok(has_changed)
}
