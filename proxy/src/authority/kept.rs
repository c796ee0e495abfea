//! An authority whose key is kept in a file, for a proxy whose clients outlive it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use sha2::{Digest, Sha256};
use time::Duration;

use super::{Authority, new_key};
use crate::Error;

const LIFETIME: Duration = Duration::days(3650);
const MAX_FILE_BYTES: u64 = 16 << 10;

impl Authority {
    /// The authority whose key is in `path`, where one is made if there is none. Its name follows from its key, so
    /// a client that trusts one of its certificates trusts them all.
    pub fn kept_in(path: &Path) -> Result<Authority, Error> {
        if path.symlink_metadata().is_err() {
            create(path, &new_key()?).map_err(Error::file("create the authority's key", path))?;
        }
        let key = read(path).map_err(Error::file("use the authority's key", path))?;
        let name = format!("examroom proxy {:.16}", hex::encode(Sha256::digest(key.public_key_raw())));
        Authority::with_key(key, &name, Some(LIFETIME))
    }
}

/// It appears whole, with mode 0600, and replaces none that appeared meanwhile.
fn create(path: &Path, key: &KeyPair) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    draft.write_all(key.serialize_pem().as_bytes())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}

fn read(path: &Path) -> io::Result<KeyPair> {
    if !path.metadata().map(|meta| meta.is_file() && meta.mode() & 0o077 == 0)? {
        return Err(io::Error::other("it must be a file that only you can read; `chmod 600` it"));
    }
    let mut text = String::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_string(&mut text)?;
    KeyPair::from_pkcs8_pem_and_sign_algo(&text, &PKCS_ECDSA_P256_SHA256)
        .map_err(|_| io::Error::other("it is not a P-256 key in PKCS #8 PEM; name a new file to get one"))
}
