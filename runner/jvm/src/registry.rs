//! Files of the operator's Maven repositories.

use examroom_grader::{Downloader, Fault, FaultKind};
use sha2::{Digest, Sha256};

/// The folder of an artifact's versions, unless its names could lead elsewhere.
pub fn folder(group: &str, artifact: &str) -> Option<String> {
    (group.split('.').all(is_name) && is_name(artifact))
        .then(|| format!("{}/{artifact}", group.replace('.', "/")))
}

/// `ending` is such as `.pom` or `-runtime.jar`.
pub fn path(group: &str, artifact: &str, version: &str, ending: &str) -> Option<String> {
    let folder = folder(group, artifact).filter(|_| is_name(version))?;
    Some(format!("{folder}/{version}/{artifact}-{version}{ending}"))
}

/// From the first repository that has it. The inner error says why none does.
pub fn get(downloader: &dyn Downloader, path: &str) -> Result<Result<Vec<u8>, String>, Fault> {
    let mut first = None;
    for registry in downloader.registries("maven") {
        match downloader.get(&format!("{}/{path}", registry.trim_end_matches('/'))) {
            Ok(Ok(bytes)) => return Ok(Ok(bytes)),
            // One that did not answer may have it.
            Err(fault) => first = Some(Err(fault)),
            Ok(Err(why)) => _ = first.get_or_insert(Ok(Err(why))),
        }
    }
    first.unwrap_or(Ok(Err("the policy has no Maven repository".into())))
}

/// A program of the grader's own, which must have this hash.
pub fn tool(downloader: &dyn Downloader, path: &str, sha256: &str) -> Result<Vec<u8>, Fault> {
    let is_pinned = |jar: &Vec<u8>| hex::encode(Sha256::digest(jar)) == sha256;
    get(downloader, path)?
        .and_then(|jar| Some(jar).filter(is_pinned).ok_or("it does not have the pinned hash".into()))
        .map_err(|why| Fault::new(FaultKind::Toolchain, format_args!("{path} cannot be had: {why}")))
}

fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    (1..200).contains(&text.len()) && !text.starts_with('.') && text.chars().all(is_plain)
}
