//! `examroom proxy`.

mod address;
mod clients;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use clap::Args;
use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_proxy::{Authority, ProxyConfig, Standalone, Store, Tenant};
use examroom_runner::{Folders, ProxyRecord};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::address::Address;
use super::DONE;
use super::policy::Sources;
use crate::terminal::{complain, count, note, say};

/// How often signals and the log's health are looked at.
const POLL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(
    after_help = "SIGHUP reloads the clients and their policies. SIGINT and SIGTERM stop it, and seal its log."
)]
pub(crate) struct ProxyFlags {
    /// The file of clients, each with a token and a policy. Without it there is one client
    #[arg(long, value_name = "FILE", conflicts_with_all = ["policy", "allow", "token_env"])]
    config: Option<PathBuf>,
    #[command(flatten)]
    sources: Sources,
    /// The variable that holds the one client's token [default: ask for none]
    #[arg(long, value_name = "NAME")]
    token_env: Option<String>,
    /// A loopback ADDRESS:PORT, or unix:PATH. Repeat for more
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:3128")]
    listen: Vec<Address>,
    /// Serve Prometheus metrics there, at /metrics
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<Address>,
    /// Write the certificate that clients must trust here too, besides ca.pem in the record
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Keep the authority's key in this file, so that the certificate outlives a restart [default: in memory]
    #[arg(long, value_name = "FILE")]
    ca_key: Option<PathBuf>,
    /// A new folder for the record [default: in your state folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep registries' files in this package store
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Open no outside connection: serve packages from the store alone
    #[arg(long, requires = "store")]
    offline: bool,
}

pub(super) fn proxy(flags: &ProxyFlags) -> Result<u8, Fault> {
    let [reload, stop] = [&[SIGHUP][..], &[SIGINT, SIGTERM]].map(flag);
    let (reload, stop, folders) = (reload?, stop?, Folders::find()?);
    let tenants = clients::read(flags, &folders)?;
    let is_guarded = tenants.iter().all(|tenant| tenant.token.is_some());
    let bound = flags.listen.iter().map(|address| address.bind(is_guarded));
    let (listeners, places): (Vec<_>, Vec<_>) = bound.collect::<Result<_, _>>()?;
    let (metrics, metrics_place) =
        flags.metrics.as_ref().map(|address| address.bind(true)).transpose()?.unzip();
    let authority = flags.ca_key.as_deref().map_or_else(Authority::generate, Authority::kept_in);
    let authority = Arc::new(authority.map_err(Fault::input)?);
    let store = flags.store.as_deref().map(Store::open).transpose().map_err(Fault::host)?;

    let mut record = ProxyRecord::create(flags.out.as_deref(), &folders)?;
    let config = ProxyConfig {
        gateway: Default::default(),
        policy: Arc::default(),
        authority: authority.clone(),
        audit: record.audit(),
        room: String::new(),
        store,
        offline: flags.offline,
        scanner: None,
    };
    tenants.iter().for_each(|tenant| record.add_policy(&tenant.name, &tenant.policy));
    let mut proxy = Standalone::start(config, &tenants, listeners, metrics).map_err(Fault::input)?;
    let certificates = Vec::from_iter(flags.ca_cert.iter().cloned().chain([record.path().join("ca.pem")]));
    certificates.iter().try_for_each(|path| write_certificate(path, &authority))?;

    let mut lines = vec![format!("record: {}", record.path().display())];
    lines.extend(certificates.first().map(|path| format!("certificate: {}", path.display())));
    lines.extend(metrics_place.iter().map(|place| format!("metrics: {place}")));
    lines.extend(places.iter().map(|place| format!("listening: {place}")));
    say(lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"))?;

    while !stop.load(Ordering::SeqCst) && proxy.is_sound() {
        if reload.swap(false, Ordering::SeqCst) {
            let outcome =
                clients::read(flags, &folders).and_then(|new| replace(&mut proxy, &new, &mut record));
            proxy.note_reload(outcome.is_ok());
            match outcome {
                Ok(summary) => note(&summary),
                Err(fault) => {
                    complain(&format!("not reloaded; the old configuration stays in force:\n{fault}"))
                }
            }
        }
        thread::sleep(POLL);
    }
    drop(proxy);
    record.finish().map(|()| DONE)
}

fn replace(proxy: &mut Standalone, tenants: &[Tenant], record: &mut ProxyRecord) -> Result<String, Fault> {
    let changed = proxy.reload(tenants).map_err(Fault::input)?;
    for tenant in tenants.iter().filter(|tenant| changed.contains(&tenant.name)) {
        record.add_policy(&tenant.name, &tenant.policy);
    }
    Ok(format!("reloaded: {}, {} new or changed", count(tenants.len() as u64, "client"), changed.len()))
}

/// It replaces only a certificate, lest a slip of the hand cost a key.
fn write_certificate(path: &Path, authority: &Authority) -> Result<(), Fault> {
    let is_certificate =
        |old: &str| old.matches("-----BEGIN").count() == 1 && old.starts_with("-----BEGIN CERTIFICATE");
    let is_other = |old: String| !old.is_empty() && !is_certificate(&old);
    if path.exists() && (!path.is_file() || fs::read_to_string(path).map_or(true, is_other)) {
        let path = path.display();
        return Err(Fault::input(format_args!(
            "{path} exists and is not one certificate; choose another --ca-cert"
        )));
    }
    fs::write(path, authority.certificate_pem()).map_err(Fault::file("write", path))
}

fn flag(signals: &[i32]) -> Result<Arc<AtomicBool>, Fault> {
    let flag = Arc::<AtomicBool>::default();
    for signal in signals {
        signal_hook::flag::register(*signal, flag.clone()).map_err(Fault::host)?;
    }
    Ok(flag)
}
