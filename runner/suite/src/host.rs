//! What the runner does for a suite's subcommand.

use std::fmt;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::{Council, Downloader, Fault, Rooms, Site, Trials};

/// The runner, as a suite's subcommand sees it.
pub trait Host: Trials + Sync {
    /// Grading rooms under the operator's policy plus this one. Installs the toolchains that it names.
    fn rooms(&self, policy: &str) -> Result<Box<dyn Rooms + '_>, Fault>;

    /// Downloads for the suite itself, from what the operator's policy plus this one allow.
    fn downloader(&self, policy: &str) -> Result<Box<dyn Downloader + '_>, Fault>;

    /// The models that these flags name, or else the policy's.
    fn council(&self, choice: &ModelChoice) -> Result<Box<dyn Council + '_>, Fault>;

    /// Copies a tree and gives it one fresh commit, as a task's workspace gets.
    fn base(&self, tree: &Path) -> Result<Base, Fault>;

    /// Fails unless the task in this folder is valid, as by `examroom validate`.
    fn validate(&self, task: &Path) -> Result<(), Fault>;

    /// The same, for a task whose base the suite has just seen to be green.
    fn validate_verdicts(&self, task: &Path) -> Result<(), Fault>;

    /// A private folder that is removed when dropped.
    fn scratch(&self) -> Result<Site, Fault>;

    /// A folder for logs, which is kept and is hidden from rooms.
    fn logs(&self) -> &Path;

    /// A folder for what tasks are made from, which outlasts the command and is hidden from rooms.
    fn sources(&self) -> PathBuf;

    /// Whether the operator has forbidden outside connections.
    fn is_offline(&self) -> bool;

    /// Tells the operator what is happening.
    fn note(&self, message: &str);
}

/// A tree with one commit and no other history, from which rooms get their copies.
#[derive(Debug)]
pub struct Base {
    /// The tree.
    pub path: PathBuf,
    /// The site that holds it.
    pub site: Site,
}

/// The flags by which a suite's subcommand is given a model.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Model options", about = None, long_about = None)]
pub struct ModelChoice {
    /// A provider or a protocol, as for `eval` [default: the policy's model rule]
    #[arg(long, value_name = "NAME")]
    pub model_provider: Option<String>,
    /// The model, as its provider names it
    #[arg(long, value_name = "ID")]
    pub model_id: Option<String>,
    /// Where the provider is
    #[arg(long, value_name = "URL")]
    pub model_base_url: Option<String>,
    /// The variable that holds the key [default: the provider's usual one]
    #[arg(long, value_name = "NAME")]
    pub model_key_env: Option<String>,
    /// A file of prices, or `provider` for those in the provider's list of models
    #[arg(long, value_name = "FILE")]
    pub prices: Option<String>,
    /// Other models of the same provider.
    #[arg(skip)]
    pub more_models: Vec<String>,
    /// A bearer token that is in no variable.
    #[arg(skip)]
    pub key: Option<Key>,
}

/// A secret, which is never shown.
#[derive(Clone)]
pub struct Key(pub String);

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key")
    }
}
