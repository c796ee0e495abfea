//! The operator's Ed25519 key, in the PEM forms that OpenSSL reads and writes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use examroom_grader::Fault;
use pem::{EncodeConfig, LineEnding, Pem};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use sha2::{Digest, Sha256};

use crate::Folders;

/// The DER of RFC 8410 up to the key's 32 bytes: PKCS #8, and SubjectPublicKeyInfo.
const PRIVATE_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
const PUBLIC_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const MAX_FILE_BYTES: u64 = 16 << 10;

/// The key that signs this user's seals.
pub struct SealKey(Ed25519KeyPair);

/// A key whose seals may be trusted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(Vec<u8>);

impl SealKey {
    /// This user's key, which is made on first use.
    pub fn open(folders: &Folders) -> Result<Self, Fault> {
        if let Some(key) = Self::existing(folders)? {
            return Ok(key);
        }
        let path = folders.seal_key();
        create(&path).map_err(Fault::file("create", &path))?;
        Self::existing(folders)?.ok_or_else(|| unusable(&path, "is a link to nothing; remove it"))
    }

    /// This user's key, if there is one yet.
    pub fn existing(folders: &Folders) -> Result<Option<Self>, Fault> {
        let path = folders.seal_key();
        let meta = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(Fault::file("read", &path))?,
        };
        // Only the state folder is kept from rooms.
        if path.is_symlink() || !meta.is_file() {
            return Err(unusable(&path, "must be a file of its own, not a link; copy the key there"));
        }
        if meta.mode() & 0o077 != 0 {
            return Err(unusable(
                &path,
                "is open to other users; `chmod 600` it, or remove it to get a new key",
            ));
        }
        let pair = pem::parse(read(&path)?).ok();
        match pair.and_then(|pem| Ed25519KeyPair::from_pkcs8_maybe_unchecked(pem.contents()).ok()) {
            Some(pair) => Ok(Some(Self(pair))),
            None => Err(unusable(
                &path,
                "is not an Ed25519 key in PEM; restore it, or remove it to get a new key",
            )),
        }
    }

    /// Its public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().to_vec())
    }

    pub(super) fn sign(&self, message: &[u8]) -> impl AsRef<[u8]> + use<> {
        self.0.sign(message)
    }

    #[cfg(test)]
    pub(super) fn from_seed(seed: [u8; 32]) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(&seed).unwrap())
    }
}

impl PublicKey {
    /// Reads each key in a PEM file.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, Fault> {
        let blocks = pem::parse_many(read(path).map_err(Fault::input)?).unwrap_or_default();
        let keys = blocks.iter().map(|block| {
            let key = block.contents().strip_prefix(PUBLIC_PREFIX).filter(|key| key.len() == 32);
            key.map(|key| Self(key.to_vec()))
        });
        keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty()).ok_or_else(|| {
            Fault::input(format_args!(
                "{} is not an Ed25519 public key in PEM; its owner gets one from `examroom audit key`",
                path.display()
            ))
        })
    }

    /// Its PEM text.
    pub fn pem(&self) -> String {
        encode("PUBLIC KEY", PUBLIC_PREFIX, &self.0)
    }

    /// Its id, as the libraries of in-toto and TUF derive it.
    pub fn id(&self) -> String {
        let public = hex::encode(&self.0);
        let canonical =
            format!(r#"{{"keytype":"ed25519","keyval":{{"public":"{public}"}},"scheme":"ed25519"}}"#);
        hex::encode(Sha256::digest(canonical))
    }

    pub(super) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.0).verify(message, signature).is_ok()
    }
}

/// The key appears whole, with mode 0600. Of several first runs, one places its key and all use that.
fn create(path: &Path) -> io::Result<()> {
    let mut seed = [0; 32];
    SystemRandom::new().fill(&mut seed).map_err(|_| io::Error::other("the system gave no random bytes"))?;
    let folder = path.parent().unwrap_or(path);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(encode("PRIVATE KEY", PRIVATE_PREFIX, &seed).as_bytes())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => File::open(folder)?.sync_all(),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(Fault::file("read", path))
}

fn encode(tag: &str, prefix: &[u8], key: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(tag, [prefix, key].concat()), config)
}

fn unusable(path: &Path, why: &str) -> Fault {
    Fault::host(format_args!("the signing key {} {why}", path.display()))
}
