//! `maven-metadata.xml`.

use quick_xml::escape::escape;
use sha2::Digest;

use crate::xml::Texts;
use crate::{Error, malformed, text};

/// The most bytes in a document.
pub const MAX_BYTES: u64 = 4 << 20;

const PLUGIN: &str = "/metadata/plugins/plugin";

/// An artifact's versions, or a group's plugins, or both.
#[derive(Debug)]
pub struct Metadata {
    /// Oldest first.
    pub versions: Vec<String>,
    /// What it says besides, which tells of no release.
    rest: String,
}

impl Metadata {
    /// Reads a document.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let texts = Texts::parse(text(bytes)?)?;
        texts.first("/metadata").ok_or_else(|| malformed("its root is not `metadata`"))?;
        let (mut rest, mut plugins, mut plugin) = (String::new(), String::new(), String::new());
        for (path, text) in &texts.0 {
            match path.rsplit_once('/').unwrap_or_default() {
                ("/metadata", name @ ("groupId" | "artifactId")) => rest += &element(name, text),
                (PLUGIN, name @ ("name" | "prefix" | "artifactId")) => plugin += &element(name, text),
                _ if path == PLUGIN => {
                    plugins += &format!("<plugin>{}</plugin>", std::mem::take(&mut plugin))
                }
                _ => {}
            }
        }
        if !plugins.is_empty() {
            rest += &format!("<plugins>{plugins}</plugins>");
        }
        Ok(Self {
            versions: texts.all("/metadata/versioning/versions/version").map(Into::into).collect(),
            rest,
        })
    }

    /// The document, whose `latest` and `release` are among the versions that are left.
    pub fn write(&self) -> Vec<u8> {
        let release = self.versions.iter().rfind(|version| !version.ends_with("SNAPSHOT"));
        let newest = [("latest", self.versions.last()), ("release", release)];
        let newest: String =
            newest.iter().filter_map(|(name, version)| Some(element(name, (*version)?))).collect();
        let versions: String = self.versions.iter().map(|version| element("version", version)).collect();
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<metadata>\n{}<versioning>\n{newest}<versions>\n{versions}\
             </versions>\n</versioning>\n</metadata>\n",
            self.rest
        )
        .into_bytes()
    }
}

/// The content of a document's checksum file. `None` if that extension names no hash.
pub fn checksum(extension: &str, document: &[u8]) -> Option<Vec<u8>> {
    let digest = match extension {
        "md5" => md5::Md5::digest(document).to_vec(),
        "sha1" => sha1::Sha1::digest(document).to_vec(),
        "sha256" => sha2::Sha256::digest(document).to_vec(),
        "sha512" => sha2::Sha512::digest(document).to_vec(),
        _ => return None,
    };
    Some(hex::encode(digest).into_bytes())
}

fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>\n", escape(text))
}
