//! MigrationBench's dataset and version table (Amazon Science, Apache-2.0), downloaded once and pinned by hash.

use std::fs;

use examroom_suite::{Downloader, Fault, FaultKind, Host, printable};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::miner::dataset::{self, Entry};
use crate::versions::{self, Table};

const VERSIONS_HOST: &str = "raw.githubusercontent.com";
const VERSIONS_PATH: &str = "amazon-science/MigrationBench/d705e9b1a8b6fb24212248a373dfd3fbae614d07/src/\
                             migration_bench/reference/dependency_version.json";
const VERSIONS_SHA256: &str = "82bb5131cb6cea44eacb4109276ef92c2e51e3cc3f1546b3dea1a1c1f66c7169";
const DATASET_HOST: &str = "datasets-server.huggingface.co";
const DATASET_PATH: &str =
    "rows?dataset=AmazonScience/migration-bench-java-selected&config=default&split=test";
const DATASET_ROWS: usize = 300;
const ROWS_PER_PAGE: usize = 100;
/// Of the sorted lines `REPO BASE_COMMIT NUM_TEST_CASES`, since the server's own bytes may change.
const DATASET_SHA256: &str = "38c6ccbc18375a533c2cd7aa35aa3849299b1cf9ef422d0d1df02d7ec4f77674";

/// One of the two.
struct Publication<T> {
    what: &'static str,
    flag: &'static str,
    host: &'static str,
    sha256: &'static str,
    download: fn(&dyn Downloader) -> Result<Vec<u8>, String>,
    read: fn(&[u8]) -> Option<Content<T>>,
}

/// With the bytes that the hash is of.
type Content<T> = (T, Vec<u8>);

pub(crate) fn versions(host: &dyn Host) -> Result<Table, Fault> {
    let table = Publication {
        what: "version table",
        flag: "--versions",
        host: VERSIONS_HOST,
        sha256: VERSIONS_SHA256,
        download: |downloader| get(downloader, &format!("https://{VERSIONS_HOST}/{VERSIONS_PATH}")),
        read: |bytes| Some((versions::parse(bytes).ok()?, bytes.into())),
    };
    table.obtain(host)
}

pub(crate) fn dataset(host: &dyn Host) -> Result<Vec<Entry>, Fault> {
    let dataset = Publication {
        what: "dataset",
        flag: "--dataset",
        host: DATASET_HOST,
        sha256: DATASET_SHA256,
        download: download_rows,
        read: read_rows,
    };
    dataset.obtain(host)
}

impl<T> Publication<T> {
    fn obtain(&self, host: &dyn Host) -> Result<T, Fault> {
        let Self { what, flag, sha256, .. } = self;
        let checked = |bytes: &[u8]| {
            (self.read)(bytes)
                .filter(|(_, pinned)| hex::encode(Sha256::digest(pinned)) == *sha256)
                .map(|it| it.0)
        };
        let (folder, file) = (host.sources(), host.sources().join(format!("{sha256}.json")));
        if let Some(kept) = fs::read(&file).ok().and_then(|bytes| checked(&bytes)) {
            return Ok(kept);
        }
        host.note(&format!("downloading the {what} of MigrationBench, by Amazon Science, under Apache-2.0"));
        let rule = format!(
            "version = 1\n[[network.allow]]\nhost = \"{}\"\nports = [443]\nmethods = [\"GET\"]\n",
            self.host
        );
        let failed = |why: String| {
            let message = format!("MigrationBench's {what} cannot be had: {why}. Give a copy as {flag}");
            Fault::new(FaultKind::RegistryUnavailable, printable(&message))
        };
        let bytes = (self.download)(&*host.downloader(&rule)?).map_err(failed)?;
        let content =
            checked(&bytes).ok_or_else(|| failed(format!("it does not have the pinned hash {sha256}")))?;
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&file, bytes))
            .map_err(Fault::file("write", &file))?;
        Ok(content)
    }
}

fn get(downloader: &dyn Downloader, url: &str) -> Result<Vec<u8>, String> {
    downloader.get(url).map_err(|fault| fault.message)?
}

fn download_rows(downloader: &dyn Downloader) -> Result<Vec<u8>, String> {
    let mut rows = Vec::new();
    for offset in (0..DATASET_ROWS).step_by(ROWS_PER_PAGE) {
        let url = format!("https://{DATASET_HOST}/{DATASET_PATH}&offset={offset}&length={ROWS_PER_PAGE}");
        let page: Value =
            serde_json::from_slice(&get(downloader, &url)?).map_err(|error| error.to_string())?;
        rows.extend(page["rows"].as_array().into_iter().flatten().map(|entry| entry["row"].clone()));
    }
    Ok(Value::Array(rows).to_string().into_bytes())
}

fn read_rows(bytes: &[u8]) -> Option<Content<Vec<Entry>>> {
    let rows: Vec<Value> = serde_json::from_slice(bytes).ok()?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let entries = Vec::from_iter(rows.iter().map(|row| dataset::entry(&|column| row.get(column).map(text))));
    let line = |it: &Entry| format!("{} {} {}\n", it.repo, it.base, it.facts.tests.unwrap_or_default());
    let mut lines = Vec::from_iter(entries.iter().map(line));
    lines.sort();
    Some((entries, lines.concat().into_bytes()))
}
