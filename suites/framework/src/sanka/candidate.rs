//! `candidate.yaml`, and the overlay beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_suite::Fault;
use examroom_suite::trees::Tree;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contract::is_id;
use crate::files::{self, Files};
use crate::overlay::Overlay;
use crate::text::{self, bad};

pub(crate) const FILE: &str = "candidate.yaml";
const VERSIONS: [&str; 2] = ["sanka-bench/candidate/v0.1", "sanka-bench/candidate/v0.2"];
const OVERLAY: &str = "overlay";

/// Work to grade.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) id: String,
    pub(crate) overlay: Overlay,
    pub(super) digest: String,
    pub(super) stats: Option<BTreeMap<String, Value>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    schema_version: String,
    id: String,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    overlay: Option<PathBuf>,
    provenance: Provenance,
    #[serde(skip_serializing_if = "Option::is_none")]
    stats: Option<BTreeMap<String, Value>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Noop,
    Overlay,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Provenance {
    producer: String,
    revision: String,
    command: String,
}

impl Entry {
    pub(crate) fn of(id: &str, overlay: Overlay) -> Self {
        Self { id: id.into(), digest: files::digest(&overlay.files), overlay, stats: None }
    }

    pub(crate) fn read(folder: &Path, source: &Files) -> Result<Self, Fault> {
        let path = folder.join(FILE);
        if path.is_symlink() {
            return Err(bad(&path, "it is a link, which is never followed; put the file there"));
        }
        let Manifest { schema_version, id, kind, overlay, stats, .. } = text::read_yaml(&path)?;
        if !VERSIONS.contains(&schema_version.as_str()) {
            return Err(bad(&path, format_args!("schema_version must be {}", VERSIONS.join(" or "))));
        }
        if !is_id(&id) {
            return Err(bad(&path, "id must be lower-case letters, digits and hyphens"));
        }
        if let Some((key, value)) = stats.iter().flatten().find(|(key, value)| !is_stat(key, value)) {
            return Err(bad(
                &path,
                format_args!("stats.{key}: the schema has no such key, or none that may be {value}"),
            ));
        }
        let overlay = match (kind, overlay) {
            (Kind::Noop, _) => Overlay::default(),
            (Kind::Overlay, None) => {
                return Err(bad(&path, "a candidate of the kind `overlay` needs the key `overlay`"));
            }
            (Kind::Overlay, Some(name)) => {
                let tree = Tree::open_as_is(&super::within(&path, OVERLAY, &name)?)
                    .map_err(|why| bad(&path, why))?;
                Overlay::of_folder(&tree, source)?
            }
        };
        // One that is too large to read has failed already.
        let digest = super::digest(folder).unwrap_or_else(|_| files::digest(&overlay.files));
        Ok(Self { id, overlay, digest, stats })
    }

    /// The files of a candidate's folder.
    pub(crate) fn files(id: &str, overlay: &Files, revision: &str, command: &str) -> Result<Files, Fault> {
        let manifest = Manifest {
            schema_version: VERSIONS[1].into(),
            id: id.into(),
            kind: if overlay.is_empty() { Kind::Noop } else { Kind::Overlay },
            overlay: (!overlay.is_empty()).then(|| OVERLAY.into()),
            provenance: Provenance {
                producer: "examroom".into(),
                revision: revision.into(),
                command: command.into(),
            },
            stats: None,
        };
        let manifest = (FILE.into(), serde_yaml::to_string(&manifest).map_err(Fault::host)?.into());
        Ok(overlay
            .iter()
            .map(|(path, bytes)| (Path::new(OVERLAY).join(path), bytes.clone()))
            .chain([manifest])
            .collect())
    }
}

fn is_stat(key: &str, value: &Value) -> bool {
    let is_amount = value.as_f64().is_some_and(|number| number >= 0.0);
    match key {
        "turns" | "input_tokens" | "output_tokens" | "total_tokens" => value.is_u64(),
        "cache_creation_input_tokens" | "cache_read_input_tokens" => value.is_u64(),
        "duration_seconds" | "setup_seconds" | "evaluation_seconds" | "end_to_end_seconds" => is_amount,
        "cost_usd" | "reported_equivalent_cost_usd" => is_amount || value.is_null(),
        "requested_model_id" | "actual_model_id" | "cost_basis" => {
            value.as_str().is_some_and(|text| !text.is_empty())
        }
        "billing_mode" => ["subscription", "api_key", "unknown"].iter().any(|mode| value == mode),
        _ => false,
    }
}
