//! The names of images, by Docker's rules.

use std::fmt;

use oci_spec::distribution::Reference;

use crate::Error;
use crate::digest::Digest;

/// The shortest start of an id that is taken for one.
const SHORT_ID: usize = 12;
const MAX_BYTES: usize = 1024;

/// A repository with a tag or a digest, but not both.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub(crate) reference: Reference,
    pub(crate) digest: Option<Digest>,
    /// The shortest spelling that has the tag or digest. Images are kept under it.
    short: String,
}

impl Name {
    pub(crate) fn parse(text: &str) -> Result<Name, Error> {
        let refuse = |why: &str| Error::BadName { name: text.into(), why: why.into() };
        if as_id(text).is_some() {
            return Err(refuse("it has the form of an id, and a name is needed"));
        }
        let parsed = (text.len() <= MAX_BYTES && text.is_ascii()).then(|| text.parse::<Reference>().ok());
        let mut reference = parsed.flatten().ok_or_else(|| {
            refuse("write [REGISTRY/]NAME[:TAG] or [REGISTRY/]NAME@sha256:DIGEST, with NAME in lower case")
        })?;
        let digest = reference.digest().map(Digest::parse).transpose();
        let digest = digest.map_err(|_| refuse("only SHA-256 digests are supported"))?;
        if let Some(digest) = digest {
            reference = reference.clone_with_digest(digest.to_string());
        }
        let whole = reference.whole();
        let mut ends = whole.match_indices('/').take(2).map(|(slash, _)| &whole[slash + 1..]);
        let same = [ends.next(), ends.next()].into_iter().rev().flatten().find(|end| {
            as_id(end).is_none() && end.parse::<Reference>().is_ok_and(|other| other == reference)
        });
        Ok(Name { short: same.unwrap_or(&whole).into(), reference, digest })
    }

    /// A name that may be given to an image. One with a digest would lie about its content.
    pub(crate) fn parse_tag(text: &str) -> Result<Name, Error> {
        let name = Name::parse(text)?;
        match name.digest {
            None => Ok(name),
            Some(_) => {
                Err(Error::BadName { name: text.into(), why: "only a pull gives a digest; use a tag".into() })
            }
        }
    }

    /// The tag or digest, as a registry is asked for it.
    pub(crate) fn version(&self) -> &str {
        self.reference.digest().or(self.reference.tag()).unwrap_or_default()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short)
    }
}

/// The hex digits of an id or of its start.
pub(crate) fn as_id(text: &str) -> Option<&str> {
    let digits = text.strip_prefix("sha256:").unwrap_or(text);
    let is_hex = digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    (is_hex && (SHORT_ID..=64).contains(&digits.len())).then_some(digits)
}
