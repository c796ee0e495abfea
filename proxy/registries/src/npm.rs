//! npm's document of a package.

use std::collections::HashMap;

use examroom_policies::Filter;
use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::json::Members;
use crate::{Error, Filtered, Listed, malformed, moment};

/// The most bytes in a document.
pub const MAX_BYTES: u64 = 128 << 20;

/// What is left out, such as the README and the description, is copied from the newest release.
#[derive(Deserialize, Serialize)]
struct Document<'a> {
    name: String,
    #[serde(rename = "dist-tags", default)]
    tags: Members<String>,
    #[serde(borrow, default)]
    versions: Members<&'a RawValue>,
    /// Not all are times: `unpublished` is an object.
    #[serde(borrow, default)]
    time: Members<&'a RawValue>,
}

#[derive(Deserialize)]
struct Manifest {
    dist: Option<Dist>,
}

#[derive(Deserialize)]
struct Dist {
    tarball: Option<String>,
}

/// Filters the document of the package `name`. With a version or a tag as `wanted`, gives that release's part.
pub fn filter(bytes: &[u8], name: &str, wanted: Option<&str>, filter: &Filter) -> Result<Filtered, Error> {
    let mut document: Document = serde_json::from_slice(bytes).map_err(malformed)?;
    let listed = document.listed()?;
    let kept = listed.iter().filter(|it| filter.check(name, &it.version, it.published).is_ok());
    document.keep(&kept.map(|it| (it.version.as_str(), it.published)).collect());
    let withheld = listed.len() - document.versions.0.len();
    let body = match wanted {
        Some(wanted) => document.release(wanted).map(|release| release.get().into()),
        None if document.versions.0.is_empty() => None,
        None if !filter.narrows(name) => Some(bytes.into()),
        None => Some(serde_json::to_vec(&document).map_err(malformed)?),
    };
    Ok(Filtered { body, withheld, listed })
}

impl Document<'_> {
    fn listed(&self) -> Result<Vec<Listed>, Error> {
        let times: HashMap<_, _> = self.time.0.iter().map(|(version, time)| (version, time.get())).collect();
        let describe = |(version, manifest): &(String, &RawValue)| {
            let Manifest { dist } = serde_json::from_str(manifest.get()).map_err(malformed)?;
            let published = times.get(version).and_then(|time| moment(time.trim_matches('"')));
            Listed::new(version, &dist.and_then(|dist| dist.tarball).unwrap_or_default(), published)
        };
        self.versions.0.iter().map(describe).collect()
    }

    fn keep(&mut self, kept: &HashMap<&str, Option<Timestamp>>) {
        let latest = self.tags.0.iter().find(|(tag, _)| tag == "latest").map(|(_, version)| version.as_str());
        let latest =
            latest.filter(|it| kept.contains_key(it)).or_else(|| stand_in(latest, kept)).map(str::to_owned);
        self.tags.0.retain(|(tag, version)| tag != "latest" && kept.contains_key(version.as_str()));
        self.tags.0.extend(latest.map(|version| ("latest".into(), version)));
        self.versions.0.retain(|(version, _)| kept.contains_key(version.as_str()));
        self.time.0.retain(|(key, _)| key == "created" || kept.contains_key(key.as_str()));
    }

    fn release(&self, wanted: &str) -> Option<&RawValue> {
        let tagged = self.tags.0.iter().find(|(tag, _)| tag == wanted).map_or(wanted, |(_, version)| version);
        self.versions.0.iter().find(|(version, _)| version == tagged).map(|(_, release)| *release)
    }
}

/// Tags have no history. The highest release that is not above today's `latest` is the best guess at it.
fn stand_in<'a>(latest: Option<&str>, kept: &HashMap<&'a str, Option<Timestamp>>) -> Option<&'a str> {
    let latest = latest.and_then(|latest| Version::parse(latest).ok());
    let rank =
        |version: Version| (version.pre.is_empty(), latest.as_ref().is_none_or(|it| version <= *it), version);
    kept.keys().copied().max_by_key(|version| (Version::parse(version).ok().map(rank), *version))
}
