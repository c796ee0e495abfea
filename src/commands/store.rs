//! `examroom store`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, Subcommand};
use examroom_grader::Fault;
use examroom_runner::{Adapter, Extra, Folders, Prefetch, image_fault};
use examroom_setups::Language;
use examroom_store::{Error, Listed, Size, Store};
use indicatif::HumanBytes;
use serde_json::json;

use super::eval::concurrency;
use super::grade::say_finding;
use super::{DONE, FAILED, agents, harness};
use crate::cli::RoomFlags;
use crate::terminal::{count, note, say, table};

#[derive(Subcommand)]
pub(crate) enum StoreAction {
    /// Gather the toolchains and packages that tasks need with --offline
    Prefetch(Box<PrefetchFlags>),
    /// Write the store as one checked file
    Pack {
        /// The file to write
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        store: StoreName,
    },
    /// Check a pack and add it to the store, all of it or none
    Unpack {
        /// What `store pack` wrote
        file: PathBuf,
        #[command(flatten)]
        store: StoreName,
    },
    /// Show how much the store holds
    Status {
        /// Also show each URL
        #[arg(long)]
        list: bool,
        /// Print JSON, with each URL
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        store: StoreName,
    },
    /// Remove the files that were used longest ago
    Prune {
        /// How much may stay, such as 10GiB
        #[arg(long, value_name = "SIZE", value_parser = examroom_policies::parse_size)]
        max_size: u64,
        #[command(flatten)]
        store: StoreName,
    },
}

#[derive(Args)]
pub(crate) struct StoreName {
    /// The package store [default: in your cache folder]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("wanted").required(true).multiple(true))]
pub(crate) struct PrefetchFlags {
    /// Tasks, or folders of them
    #[arg(value_name = "TASK", group = "wanted")]
    tasks: Vec<PathBuf>,
    /// Add a package and its dependencies: maven:GROUP:ARTIFACT:VERSION, pypi:NAME==VERSION, npm:NAME@VERSION,
    /// cargo:NAME@VERSION or go:MODULE@VERSION
    #[arg(long = "package", value_name = "KIND:PACKAGE", group = "wanted")]
    packages: Vec<Extra>,
    /// Add what this shell command downloads, in a room with each task's workspace
    #[arg(long = "command", value_name = "SHELL", group = "wanted")]
    commands: Vec<String>,
    /// Add an adapter's program: its name, or a manifest's path
    #[arg(long = "agent", value_name = "NAME", group = "wanted")]
    agents: Vec<String>,
    /// Add an image that its registry gives to anyone
    #[arg(long = "pull", value_name = "IMAGE", group = "wanted")]
    images: Vec<String>,
    /// Add a language server for `--setup s1-lsp`: pylsp or jdtls
    #[arg(long = "language-server", value_name = "NAME", group = "wanted")]
    languages: Vec<Language>,
    /// Let agents have what only the reference needs, although its versions hint at the answer
    #[arg(long)]
    share_reference: bool,
    /// Build with this machine's toolchains and store none; the other machine must have the same
    #[arg(long)]
    host_toolchains: bool,
    /// Tasks at a time [default: the number of processors, at most 4]
    #[arg(short = 'n', long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    #[command(flatten)]
    room: RoomFlags,
}

pub(super) fn store(action: StoreAction) -> Result<u8, Fault> {
    match action {
        StoreAction::Prefetch(flags) => return prefetch(*flags),
        StoreAction::Pack { output, store } => {
            let packed = store.existing()?.pack(&output).map_err(fault)?;
            packed.left_out.iter().for_each(|url| note(&format!("left out {url}, which is damaged or gone")));
            say(format_args!("Packed {}. The pack's hash is {}.", amount(packed.size), packed.sha256))
        }
        StoreAction::Unpack { file, store } => {
            let unpacked =
                Store::open(&store.path()?).and_then(|store| store.unpack(&file)).map_err(fault)?;
            say(format_args!("Unpacked {}. The pack's hash is {}.", amount(unpacked.size), unpacked.sha256))
        }
        StoreAction::Status { list, json, store } => status(&store.existing()?, list, json),
        StoreAction::Prune { max_size, store } => {
            let store = store.existing()?;
            let removed = store.prune(max_size).map_err(fault)?;
            say(format_args!("Removed {}.", amount(removed))).and_then(|()| status(&store, false, false))
        }
    }
    .map(|()| DONE)
}

fn prefetch(flags: PrefetchFlags) -> Result<u8, Fault> {
    let mut harness = harness(&flags.room)?;
    if !flags.host_toolchains {
        harness.gather_toolchains();
    }
    harness.gather_images();
    if flags.share_reference {
        harness.share_reference();
    }
    flags.agents.iter().try_for_each(|name| Adapter::fetch(&harness, &agents::find(name)?))?;
    for name in &flags.images {
        harness.images()?.get(name, &note).map_err(image_fault)?;
    }
    let (is_complete, concurrency) = (AtomicBool::new(true), concurrency(flags.concurrency));
    let PrefetchFlags { tasks, packages, commands, languages, .. } = flags;
    Prefetch { tasks, packages, commands, languages, concurrency }.run(&harness, &|finding| {
        is_complete.fetch_and(finding.holds, Ordering::Relaxed);
        say_finding("", finding)
    })?;
    if let Some(loss) = harness.store().first_loss() {
        return Err(Fault::host(format_args!("the store is incomplete, since it could not keep {loss}")));
    }
    status(harness.store(), false, false)?;
    Ok(if is_complete.into_inner() { DONE } else { FAILED })
}

fn status(store: &Store, list: bool, json: bool) -> Result<(), Fault> {
    let (size, urls) = (store.size().map_err(fault)?, store.list().map_err(fault)?);
    if json {
        return say(json!({ "format_version": 1, "files": size.files, "bytes": size.bytes, "urls": urls }));
    }
    let (all, withheld) = (count(urls.len() as u64, "URL"), urls.iter().filter(|url| url.withheld).count());
    if list {
        say(table(["FOR AGENTS", "STATUS", "BYTES", "URL", "UPSTREAM"], urls.into_iter().map(row)))?;
    }
    say(format_args!(
        "The store holds {} under {all}, {withheld} of them withheld from agents.",
        amount(size)
    ))
}

fn row(Listed { key, status, bytes, withheld, .. }: Listed) -> [String; 5] {
    let access = if withheld { "withheld" } else { "shared" };
    [access.into(), status.to_string(), bytes.to_string(), key.url, key.upstream]
}

fn amount(size: Size) -> String {
    format!("{} ({})", count(size.files, "file"), HumanBytes(size.bytes))
}

fn fault(error: Error) -> Fault {
    if error.blames_input() { Fault::input(error) } else { Fault::host(error) }
}

impl StoreName {
    fn path(&self) -> Result<PathBuf, Fault> {
        self.store.clone().map_or_else(|| Ok(Folders::find()?.store()), Ok)
    }

    /// A misspelt `--store` must not be packed as an empty one.
    fn existing(&self) -> Result<Store, Fault> {
        let open = if self.store.is_some() { Store::open_existing } else { Store::open };
        open(&self.path()?).map_err(fault)
    }
}
