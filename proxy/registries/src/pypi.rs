//! A project's page in Python's simple index, as JSON or as HTML.

use std::collections::BTreeSet;

use examroom_policies::{Filter, RegistryKind};
use quick_xml::Reader;
use quick_xml::escape::{escape, unescape};
use quick_xml::events::{BytesStart, Event};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::json::{Items, Members};
use crate::{Error, Filtered, Listed, MAX_NAME, MAX_RELEASES, MAX_URL, at_most, malformed, moment, text};

/// The most bytes in a page.
pub const MAX_BYTES: u64 = 64 << 20;
/// The media type of the JSON form.
pub const JSON: &str = "application/vnd.pypi.simple.v1+json";
/// What to ask an index for. Only the JSON form must have dates.
pub const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, text/html;q=0.1";

const ARCHIVES: [&str; 8] = [".whl", ".egg", ".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar"];
const MAX_HASHES: usize = 8;

/// The files of one project.
#[derive(Deserialize)]
pub struct Page {
    files: Items<File>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    filename: String,
    url: String,
    #[serde(default, deserialize_with = "few")]
    hashes: Members<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requires_python: Option<String>,
    #[serde(default, deserialize_with = "is_set")]
    core_metadata: bool,
    #[serde(default, deserialize_with = "is_set")]
    yanked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upload_time: Option<String>,
}

impl Page {
    /// Reads a page in either form. Links start from `address`, its own URL.
    pub fn parse(bytes: &[u8], address: &str) -> Result<Self, Error> {
        let (document, base) = (text(bytes)?.trim_start(), Url::parse(address).map_err(malformed)?);
        let mut page = match document.starts_with('<') {
            true => Self { files: Items(anchors(document)?) },
            false => serde_json::from_str(document).map_err(malformed)?,
        };
        for file in &mut page.files.0 {
            let mut url = base.join(&file.url).map_err(malformed)?;
            let hash = url.fragment().and_then(|fragment| fragment.split_once('='));
            if let (Some((name, value)), []) = (hash, &file.hashes.0[..]) {
                file.hashes.0.push((name.into(), value.into()));
            }
            url.set_fragment(None);
            file.url = url.into();
            at_most(file.url.len(), MAX_URL, "bytes in a URL")?;
            at_most(file.filename.len(), MAX_NAME, "bytes in a file's name")?;
        }
        Ok(page)
    }

    /// Filters the page of the project `name`, and writes it as JSON or else as HTML.
    pub fn filter(self, name: &str, as_json: bool, filter: &Filter) -> Result<Filtered, Error> {
        let (mut kept, mut versions, mut listed) = (Vec::new(), BTreeSet::new(), Vec::new());
        for file in &self.files.0 {
            let version = version_in(&file.filename, name).unwrap_or_default();
            let published = file.upload_time.as_deref().and_then(moment);
            listed.push(Listed::new(version, &file.url, published)?);
            if filter.check(name, version, published).is_ok() {
                versions.extend(Some(version).filter(|version| !version.is_empty()));
                kept.push(file);
            }
        }
        let body = match as_json {
            true => {
                // Version 1.1 promises each file's size.
                let api = if kept.iter().all(|file| file.size.is_some()) { "1.1" } else { "1.0" };
                let (meta, name, versions) = (json!({"api-version": api}), json!(name), json!(versions));
                let files = serde_json::to_string(&kept).map_err(malformed)?;
                format!(r#"{{"meta":{meta},"name":{name},"versions":{versions},"files":{files}}}"#)
            }
            false => {
                let links: String = kept.iter().map(|file| file.anchor()).collect();
                format!("<!DOCTYPE html>\n<html><body>\n{links}</body></html>\n")
            }
        };
        Ok(Filtered {
            body: (!kept.is_empty()).then(|| body.into()),
            withheld: listed.len() - kept.len(),
            listed,
        })
    }
}

impl File {
    fn of_anchor(anchor: &BytesStart) -> Option<Self> {
        let mut attributes = anchor.html_attributes();
        let attributes: Vec<_> = attributes.with_checks(false).take(32).flatten().collect();
        let value = |name: &str| {
            let raw = &attributes.iter().find(|it| it.key.into_inner().eq_ignore_ascii_case(name))?.value;
            Some(unescape(raw).map_or_else(|_| raw.to_string(), Into::into))
        };
        let url = value("href")?;
        let last = url.split(['#', '?']).next()?.rsplit('/').next().filter(|last| !last.is_empty())?;
        let metadata = value("data-core-metadata").or_else(|| value("data-dist-info-metadata"));
        Some(Self {
            filename: last.replace("%2B", "+").replace("%2b", "+").replace("%21", "!"),
            hashes: Members::default(),
            requires_python: value("data-requires-python"),
            core_metadata: metadata.is_some_and(|metadata| metadata != "false"),
            yanked: value("data-yanked").is_some(),
            size: None,
            upload_time: value("data-upload-time"),
            url,
        })
    }

    fn anchor(&self) -> String {
        let hash = self.hashes.0.iter().max_by_key(|(name, _)| name == "sha256");
        let href = hash.map_or(self.url.clone(), |(name, value)| format!("{}#{name}={value}", self.url));
        let attributes = [
            ("href", Some(href.as_str())),
            ("data-requires-python", self.requires_python.as_deref()),
            ("data-core-metadata", self.core_metadata.then_some("true")),
            ("data-yanked", self.yanked.then_some("")),
            ("data-upload-time", self.upload_time.as_deref()),
        ];
        let written = attributes.map(|(name, value)| Some(format!(" {name}=\"{}\"", escape(value?))));
        format!(
            "<a{}>{}</a><br/>\n",
            written.into_iter().flatten().collect::<String>(),
            escape(&*self.filename)
        )
    }
}

fn anchors(html: &str) -> Result<Vec<File>, Error> {
    let mut reader = Reader::from_str(html);
    let config = reader.config_mut();
    (config.check_end_names, config.allow_unmatched_ends, config.allow_dangling_amp) = (false, true, true);
    let mut files = Vec::new();
    // The reader remembers each open tag, and HTML need not close them.
    for _ in 0..16 * MAX_RELEASES {
        match reader.read_event().map_err(malformed)? {
            Event::Start(tag) | Event::Empty(tag) if tag.name().into_inner().eq_ignore_ascii_case("a") => {
                files.extend(File::of_anchor(&tag));
                at_most(files.len(), MAX_RELEASES, "files")?;
            }
            Event::Eof => return Ok(files),
            _ => {}
        }
    }
    Err(Error::TooLarge(16 * MAX_RELEASES, "tags and texts"))
}

/// What follows the project's name, however that is spelt.
fn version_in<'a>(filename: &'a str, project: &str) -> Option<&'a str> {
    let (stem, extension) = ARCHIVES.iter().find_map(|end| Some((filename.strip_suffix(end)?, *end)))?;
    let mut splits = stem.match_indices('-').map(|(at, _)| (&stem[..at], &stem[at + 1..]));
    let (_, rest) = splits.find(|(name, _)| RegistryKind::Pypi.normalise(name) == project)?;
    if matches!(extension, ".whl" | ".egg") { rest.split('-').next() } else { Some(rest) }
}

/// The reason for a yank is dropped: it often names the release to use instead.
fn is_set<'de, D: serde::Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Ok(!matches!(<&serde_json::value::RawValue>::deserialize(from)?.get(), "false" | "null"))
}

fn few<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Members<String>, D::Error> {
    let mut hashes = Members::deserialize(from)?;
    hashes.0.truncate(MAX_HASHES);
    hashes.0.shrink_to_fit();
    Ok(hashes)
}
