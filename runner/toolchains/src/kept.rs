//! Toolchains in the package store: a lock that names exact packages, and those packages.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use examroom_store::{Key, Store, Stored};
use rattler_conda_types::{RepoDataRecord, Subdir};
use reqwest::Client;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::error::Failure;

const VERSION: u32 = 1;

/// A lock as the store has it. It is parsed only for an install.
pub(crate) struct Lock {
    pub(crate) text: String,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    packages: Vec<RepoDataRecord>,
}

impl Lock {
    pub(crate) fn find(store: &Store, key: &str) -> Option<Self> {
        store.note(&note_name(key)).map(|text| Self { text })
    }

    pub(crate) fn of(packages: Vec<RepoDataRecord>) -> Result<Self, Failure> {
        let has_login = |url: &Url| {
            !url.username().is_empty() || url.password().is_some() || url.path().starts_with("/t/")
        };
        if packages.iter().any(|package| has_login(&package.url)) {
            return Err("the channel's URL holds a credential, so its packages may not be stored".into());
        }
        Ok(Self { text: serde_json::to_string(&Contents { version: VERSION, packages })? })
    }

    /// Downloads the packages that the store lacks, and only then puts the lock there.
    pub(crate) async fn keep(&self, store: &Store, key: &str, client: &Client) -> Result<(), Failure> {
        for package in self.packages()? {
            if stored(store, &package).is_none() {
                download(store, &package, client).await?;
            }
        }
        Ok(store.set_note(&note_name(key), &self.text)?)
    }

    /// Copies the packages from the store into `folder`, and returns records that lead there.
    pub(crate) fn lay_out(&self, store: &Store, folder: &Path) -> Result<Vec<RepoDataRecord>, Failure> {
        fs::create_dir_all(folder)?;
        let mut packages = self.packages()?;
        for package in &mut packages {
            let name = &package.identifier;
            let missing = || format!("{name} is not in the package store; prefetch again");
            let mut stored = stored(store, package).ok_or_else(missing)?;
            let path = folder.join(name.to_string());
            io::copy(&mut stored.file, &mut File::create(&path)?)?;
            package.url = Url::from_file_path(&path).map_err(|()| "the cache's path is not absolute")?;
        }
        Ok(packages)
    }

    /// A lock may have come in a pack, and these names become those of files.
    fn packages(&self) -> Result<Vec<RepoDataRecord>, Failure> {
        let Contents { version, packages } = serde_json::from_str(&self.text)?;
        if version != VERSION {
            return Err("a later examroom stored it; upgrade".into());
        }
        let is_path = |package: &RepoDataRecord| {
            let record = &package.package_record;
            format!("{}{}{}", package.identifier, record.name.as_source(), record.build).contains('/')
        };
        match packages.iter().any(is_path) {
            true => Err("the name of one of its packages is a path".into()),
            false => Ok(packages),
        }
    }
}

fn note_name(key: &str) -> String {
    format!("toolchain/{}/{key}", Subdir::current().map_or("unknown".into(), |subdir| subdir.to_string()))
}

fn sha256(package: &RepoDataRecord) -> Option<[u8; 32]> {
    package.package_record.sha256.as_ref()?[..].try_into().ok()
}

fn key(package: &RepoDataRecord, sha256: &[u8; 32]) -> Key {
    Key::own(&format!("toolchain:{}#{:.16}", package.identifier, hex::encode(sha256)))
}

fn stored(store: &Store, package: &RepoDataRecord) -> Option<Stored> {
    let sha256 = sha256(package)?;
    store.find(&key(package, &sha256)).filter(|stored| stored.sha256 == sha256)
}

async fn download(store: &Store, package: &RepoDataRecord, client: &Client) -> Result<(), Failure> {
    let name = &package.identifier;
    let expected = sha256(package).ok_or_else(|| format!("the channel gives no SHA-256 for {name}"))?;
    let (mut deposit, mut hash) = (store.deposit(key(package, &expected), Vec::new())?, Sha256::new());
    let mut take = |chunk: &[u8]| {
        hash.update(chunk);
        deposit.write(chunk)
    };
    if package.url.scheme() == "file" {
        take(&fs::read(package.url.to_file_path().map_err(|()| "its URL is no path")?)?)?;
    } else {
        let mut reply = client.get(package.url.clone()).send().await?.error_for_status()?;
        while let Some(chunk) = reply.chunk().await? {
            take(&chunk)?;
        }
    }
    if hash.finalize()[..] != expected {
        return Err(format!("{name} does not have the SHA-256 that the channel gives").into());
    }
    Ok(deposit.commit(&expected)?)
}
