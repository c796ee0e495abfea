//! Cargo's sparse index.

use examroom_policies::{Filter, crate_prefix};
use serde::{Deserialize, Serialize};

use crate::{Error, Filtered, Listed, MAX_RELEASES, MAX_URL, at_most, malformed, moment, text};

/// The most bytes in a document.
pub const MAX_BYTES: u64 = 64 << 20;

/// Of `config.json`, what a room is told. The web API is for searching and publishing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Config {
    dl: String,
}

#[derive(Deserialize)]
struct Release {
    name: String,
    vers: String,
    #[serde(default)]
    cksum: String,
    pubtime: Option<String>,
}

impl Config {
    /// Reads a document.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let config: Self = serde_json::from_slice(bytes).map_err(malformed)?;
        at_most(config.dl.len(), MAX_URL / 4, "bytes in `dl`").map(|()| config)
    }

    /// The document.
    pub fn write(&self) -> Vec<u8> {
        serde_json::json!(self).to_string().into_bytes()
    }

    /// Filters the index file of the crate `name`.
    pub fn filter(&self, bytes: &[u8], name: &str, filter: &Filter) -> Result<Filtered, Error> {
        let (mut body, mut withheld, mut listed) = (Vec::new(), 0, Vec::new());
        for line in text(bytes)?.lines().filter(|line| !line.trim().is_empty()) {
            let release: Release = serde_json::from_str(line).map_err(malformed)?;
            let published = release.pubtime.as_deref().and_then(moment);
            listed.push(Listed::new(&release.vers, &self.url_of(&release)?, published)?);
            at_most(listed.len(), MAX_RELEASES, "versions")?;
            match filter.check(name, &release.vers, published) {
                Ok(()) => body.extend(line.bytes().chain(*b"\n")),
                Err(_) => withheld += 1,
            }
        }
        Ok(Filtered { body: Some(body).filter(|body| !body.is_empty()), withheld, listed })
    }

    fn url_of(&self, Release { name, vers, cksum, .. }: &Release) -> Result<String, Error> {
        at_most(name.len() + vers.len() + cksum.len(), MAX_URL / 4, "bytes in the name of a release")?;
        let prefix = crate_prefix(name);
        let markers = [
            ("{crate}", name),
            ("{version}", vers),
            ("{prefix}", &prefix),
            ("{lowerprefix}", &prefix.to_lowercase()),
            ("{sha256-checksum}", cksum),
        ];
        if markers.iter().all(|(marker, _)| !self.dl.contains(marker)) {
            return Ok(format!("{}/{name}/{vers}/download", self.dl));
        }
        markers.iter().try_fold(self.dl.clone(), |url, (marker, value)| {
            at_most(url.len(), MAX_URL, "bytes in a URL").map(|()| url.replace(marker, value))
        })
    }
}
