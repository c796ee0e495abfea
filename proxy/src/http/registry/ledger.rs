//! What one room's indexes have said. It saves look-ups: what it has forgotten is asked again.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use examroom_policies::{Host, Registry, RegistryKind, RegistryUrl};
use examroom_registries::{Listed, cargo};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use tokio::sync::Semaphore;

use crate::http::target::Target;
use crate::lock;

const MAX_BYTES: usize = 128 << 20;
/// What a date costs in its table, and a file beside its texts.
const DATE_BYTES: usize = 32;
const OFFER_BYTES: usize = 200;
/// Requests of one room that may have indexes in temporary files.
const PLACES: usize = 16;
/// It is above every date, so it prevails when a release's files are summed up.
const UNKNOWN: i64 = i64::MAX;
const METADATA: &str = ".metadata";

pub(crate) struct Ledger {
    pub(super) places: Arc<Semaphore>,
    /// The addresses of registries' hosts.
    pub(super) addresses: Mutex<HashMap<Host, Vec<IpAddr>>>,
    pub(super) cargo_configs: Mutex<HashMap<Option<RegistryUrl>, cargo::Config>>,
    hasher: RandomState,
    pages: Mutex<Pages>,
}

/// A file, as the index of `name` listed it.
#[derive(Clone)]
pub(super) struct Offer {
    pub(super) name: String,
    pub(super) file: Listed,
}

/// What is to be entered for one registry. It can be filled on any thread.
pub(super) struct Batch {
    hasher: RandomState,
    url: Option<RegistryUrl>,
    rule: String,
    pages: Pages,
}

/// The keys are keyed hashes, so a room cannot make two things look like one.
#[derive(Default)]
struct Pages {
    /// In milliseconds.
    dates: HashMap<u64, i64>,
    offers: HashMap<u64, Offer>,
    /// The hosts of those files, each with the rule of a registry that listed one.
    hosts: HashMap<Host, String>,
    bytes: usize,
}

impl Default for Ledger {
    fn default() -> Ledger {
        let places = Arc::new(Semaphore::new(PLACES));
        Ledger {
            places,
            addresses: Mutex::default(),
            cargo_configs: Mutex::default(),
            hasher: RandomState::new(),
            pages: Mutex::default(),
        }
    }
}

impl Ledger {
    pub(super) fn batch(&self, registry: &Registry) -> Batch {
        Batch {
            hasher: self.hasher.clone(),
            url: registry.url.clone(),
            rule: registry.rule.clone(),
            pages: Pages::default(),
        }
    }

    pub(super) fn enter(&self, Batch { pages: new, .. }: Batch) {
        let pages = &mut *lock(&self.pages);
        if pages.bytes + new.bytes > MAX_BYTES {
            *pages = new;
            return;
        }
        pages.bytes += new.bytes;
        pages.dates.extend(new.dates);
        pages.offers.extend(new.offers);
        pages.hosts.extend(new.hosts);
    }

    /// The rule under which this host may be asked for files.
    pub(crate) fn rule_for(&self, host: &Host) -> Option<String> {
        lock(&self.pages).hosts.get(host).cloned()
    }

    /// `None` if nothing is known of this entry of the index `name`.
    pub(super) fn date(&self, registry: &Registry, name: &str, entry: &str) -> Option<Option<Timestamp>> {
        let date = *lock(&self.pages).dates.get(&self.hasher.hash_one((&registry.url, name, entry)))?;
        Some(Timestamp::from_millisecond(date).ok())
    }

    /// Whether all of the index `name` was entered.
    pub(super) fn has_read(&self, registry: &Registry, name: &str) -> bool {
        self.date(registry, name, "").is_some()
    }

    pub(super) fn offer(&self, registry: &Registry, target: &Target) -> Option<Offer> {
        let find = |path| {
            lock(&self.pages).offers.get(&offer_key(&self.hasher, &registry.url, target, path)).cloned()
        };
        let path = target.path.as_str();
        find(path).or_else(|| {
            // Python's index gives one URL for a file and for its metadata.
            let mut offer =
                find(path.strip_suffix(METADATA).filter(|_| registry.kind == RegistryKind::Pypi)?)?;
            let url = &mut offer.file.url;
            url.insert_str(url.find('?').unwrap_or(url.len()), METADATA);
            Some(offer)
        })
    }
}

impl Batch {
    pub(super) fn add_date(&mut self, name: &str, entry: &str, published: Option<Timestamp>) {
        let date = self.pages.dates.entry(self.hasher.hash_one((&self.url, name, entry))).or_insert(i64::MIN);
        *date = published.map_or(UNKNOWN, Timestamp::as_millisecond).max(*date);
        self.pages.bytes += DATE_BYTES;
    }

    pub(super) fn add_offer(&mut self, target: &Target, offer: Offer) {
        self.pages.hosts.entry(target.origin.host.clone()).or_insert_with(|| self.rule.clone());
        self.pages.bytes += OFFER_BYTES + offer.name.len() + offer.file.version.len() + offer.file.url.len();
        self.pages.offers.insert(offer_key(&self.hasher, &self.url, target, target.path.as_str()), offer);
    }

    pub(super) fn mark_read(&mut self, name: &str) {
        self.add_date(name, "", None);
    }
}

/// Clients differ in what they escape. It is the index's own spelling that is fetched.
fn offer_key(hasher: &RandomState, registry: &Option<RegistryUrl>, target: &Target, path: &str) -> u64 {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    let Target { origin, tls, query, .. } = target;
    hasher.hash_one((registry, origin, tls, decoded(path), query.as_deref().map(decoded)))
}
