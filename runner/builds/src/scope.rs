//! A stage's variables and configuration, and what each instruction does with them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use examroom_images::Config;
use serde_json::{Map, Value, json};

use crate::chmod::Chmod;
use crate::copy::Copying;
use crate::dockerfile::{Argument, Command, Healthcheck, Instruction, Transfer};
use crate::error::{Refusal, wrong};
use crate::expand::{Expander, Variables, value_of};
use crate::lines::Document;
use crate::plan::Action;
use crate::{Run, paths};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
/// Where Docker has a here-document that starts with `#!`.
const SCRIPTS: &str = "/dev/pipes";
const MAX_VARIABLES: usize = 2000;

/// What all stages have in common.
pub(crate) struct Shared<'a> {
    pub(crate) escape: char,
    pub(crate) given: &'a BTreeMap<String, String>,
    pub(crate) bytes_left: Cell<usize>,
}

#[derive(Clone)]
pub(crate) struct Scope<'a> {
    shared: &'a Shared<'a>,
    pub(crate) config: Config,
    args: Variables,
    has_own_cmd: bool,
    base_is_unknown: bool,
    missed: Cell<bool>,
}

impl<'a> Scope<'a> {
    /// Before the first `FROM`.
    pub(crate) fn global(shared: &'a Shared<'a>) -> Self {
        let platform = format!("linux/{ARCHITECTURE}");
        let facts =
            [("PLATFORM", platform.as_str()), ("OS", "linux"), ("ARCH", ARCHITECTURE), ("VARIANT", "")];
        let named = |side| facts.map(|(name, value)| (format!("{side}{name}"), value.to_owned()));
        Scope { args: ["BUILD", "TARGET"].map(named).concat(), ..Scope::new(shared, Config::default()) }
    }

    pub(crate) fn on(
        shared: &'a Shared<'a>,
        mut config: Config,
        base_is_unknown: bool,
    ) -> Result<Self, Refusal> {
        if config.other.get("OnBuild").and_then(Value::as_array).is_some_and(|triggers| !triggers.is_empty())
        {
            return Err(Refusal::Unsupported("a base image with ONBUILD instructions".into()));
        }
        if value_of(&config.env, "PATH").is_none() {
            config.env.push(("PATH".into(), DEFAULT_PATH.into()));
        }
        Ok(Scope { base_is_unknown, ..Scope::new(shared, config) })
    }

    /// For a stage that starts from this one.
    pub(crate) fn child(&self) -> Self {
        Scope { has_own_cmd: false, ..self.clone() }
    }

    /// Whether a variable was taken to be unset that the base image may set.
    pub(crate) fn has_guessed(&self) -> bool {
        self.base_is_unknown && self.missed.get()
    }

    pub(crate) fn word(&self, word: &str) -> Result<String, Refusal> {
        self.expander().word(word)
    }

    pub(crate) fn check_platform(&self, platform: &str) -> Result<(), Refusal> {
        let asked = platform.to_ascii_lowercase().replace("x86_64", "amd64").replace("aarch64", "arm64");
        let architecture = asked.strip_prefix("linux/").unwrap_or(&asked).split('/').next();
        match asked == "linux" || architecture == Some(ARCHITECTURE) {
            true => Ok(()),
            false => {
                Err(Refusal::Unsupported(format!("`FROM --platform={platform}` on linux/{ARCHITECTURE}")))
            }
        }
    }

    pub(crate) fn declare(&mut self, arguments: &[Argument], globals: Option<&Scope>) -> Result<(), Refusal> {
        for (name, default) in arguments {
            let value = match (self.shared.given.get(name), default) {
                (Some(given), _) => Some(given.clone()),
                (None, Some(default)) => Some(self.word(default)?),
                (None, None) => globals.and_then(|globals| value_of(&globals.args, name)).map(Into::into),
            };
            if let Some(value) = value {
                self.expander().spend(value.len())?;
                set(&mut self.args, name.clone(), value)?;
            }
        }
        Ok(())
    }

    /// Returns the instruction's work on files, if it has any.
    pub(crate) fn apply(
        &mut self,
        instruction: &Instruction,
        globals: &Scope,
    ) -> Result<Option<Action>, Refusal> {
        match instruction {
            Instruction::Run(command, documents) => {
                return self.run(command, documents).map(Action::Run).map(Some);
            }
            Instruction::Copy(transfer) => return self.copying(transfer).map(Action::Copy).map(Some),
            Instruction::Workdir(path) => {
                let folder = self.in_workdir(&self.word(path)?);
                self.config.workdir = Some(format!("/{}", folder.display()));
                return Ok(Some(Action::MakeFolder(folder)));
            }
            Instruction::Arg(arguments) => self.declare(arguments, Some(globals))?,
            Instruction::Env(pairs) => {
                for (name, value) in self.pairs(pairs)? {
                    set(&mut self.config.env, name, value)?;
                }
            }
            Instruction::Label(pairs) => {
                let labels = self.pairs(pairs)?;
                self.config.labels.extend(labels);
            }
            Instruction::Cmd(command) => (self.config.cmd, self.has_own_cmd) = (self.argv(command), true),
            Instruction::Entrypoint(command) => {
                self.config.entrypoint = self.argv(command);
                if !self.has_own_cmd {
                    self.config.cmd.clear();
                }
            }
            Instruction::Shell(argv) => self.config.shell = argv.clone(),
            Instruction::User(user) => {
                self.config.user = Some(self.word(user)?).filter(|user| !user.is_empty())
            }
            Instruction::Expose(words) => {
                for word in words {
                    for port in self.word(word)?.split_whitespace() {
                        let ports = ports(port)?;
                        self.expander().spend(ports.len() * 16)?;
                        self.add_names("ExposedPorts", ports);
                    }
                }
            }
            Instruction::Volume(words) => {
                let paths = self.words(words)?;
                if paths.iter().any(String::is_empty) {
                    return wrong("a VOLUME's path is empty");
                }
                self.add_names("Volumes", paths);
            }
            Instruction::StopSignal(signal) => {
                let signal = self.word(signal)?;
                self.config.other.insert("StopSignal".into(), signal.into());
            }
            Instruction::Healthcheck(Healthcheck { test, settings }) => {
                let mut check =
                    Map::from_iter(settings.iter().map(|&(name, value)| (name.into(), value.into())));
                check.insert("Test".into(), json!(test));
                self.config.other.insert("Healthcheck".into(), check.into());
            }
            Instruction::Maintainer => {}
        }
        Ok(None)
    }

    fn new(shared: &'a Shared<'a>, config: Config) -> Self {
        Scope {
            shared,
            config,
            args: Vec::new(),
            has_own_cmd: false,
            base_is_unknown: false,
            missed: Cell::new(false),
        }
    }

    fn run(&self, command: &Command, documents: &[Document]) -> Result<Run, Refusal> {
        let mut files = BTreeMap::new();
        let argv = match (command, documents) {
            (Command::Exec(argv), _) => argv.clone(),
            (Command::Shell(line), [only]) if *line == only.word && only.text().starts_with("#!") => {
                let path =
                    format!("{SCRIPTS}/{}", only.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
                files.insert(path.clone().into(), only.text().into());
                self.in_shell(path)
            }
            (Command::Shell(line), [only]) if *line == only.word => self.in_shell(only.text()),
            (Command::Shell(line), _) => {
                let bodies = documents.iter().flat_map(|document| ["\n", &document.raw, &document.name]);
                self.in_shell([line.as_str()].into_iter().chain(bodies).collect())
            }
        };
        let args = self.args.iter().filter(|(name, _)| value_of(&self.config.env, name).is_none());
        let env = Vec::from_iter(self.config.env.iter().chain(args).cloned());
        let inherited = env.iter().flat_map(|(name, value)| [name, value]).chain(&self.config.shell);
        self.expander().spend(inherited.map(String::len).sum())?;
        let workdir = Path::new("/").join(self.in_workdir(""));
        Ok(Run { argv, env, user: self.config.user.clone(), workdir, files })
    }

    fn copying(&self, transfer: &Transfer) -> Result<Copying, Refusal> {
        let patterns = self.words(&transfer.sources)?;
        let is_remote = |source: &&String| source.contains("://") || source.starts_with("git@");
        match patterns.iter().find(is_remote) {
            Some(_) if transfer.is_add => {
                return Err(Refusal::Unsupported("`ADD` of a URL or a git repository".into()));
            }
            Some(url) => return wrong(format!("COPY cannot fetch {url}: use RUN")),
            None => {}
        }
        let document = |document: &Document| {
            let text =
                if document.quoted { document.text() } else { self.expander().document(&document.text())? };
            Ok((document.name.clone(), text))
        };
        let destination = self.word(&transfer.destination)?;
        Ok(Copying {
            patterns,
            documents: transfer.documents.iter().map(document).collect::<Result<_, _>>()?,
            into_folder: matches!(destination.rsplit('/').next(), Some("" | "." | "..")),
            destination: self.in_workdir(&destination),
            chmod: transfer
                .chmod
                .as_ref()
                .map_or(Ok(Chmod::default()), |mode| Chmod::parse(&self.word(mode)?))?,
            unpacks: transfer.is_add,
        })
    }

    /// `ENV` comes before an `ARG` of the same name.
    fn expander(&self) -> Expander<'_> {
        let Shared { escape, bytes_left, .. } = self.shared;
        Expander { escape: *escape, scopes: [&self.config.env, &self.args], missed: &self.missed, bytes_left }
    }

    fn words(&self, words: &[String]) -> Result<Vec<String>, Refusal> {
        words.iter().map(|word| self.word(word)).collect()
    }

    /// All see the variables as they were before the instruction.
    fn pairs(&self, pairs: &[(String, String)]) -> Result<Variables, Refusal> {
        pairs.iter().map(|(name, value)| Ok((self.word(name)?, self.word(value)?))).collect()
    }

    fn argv(&self, command: &Command) -> Vec<String> {
        match command {
            Command::Exec(argv) => argv.clone(),
            Command::Shell(text) => self.in_shell(text.clone()),
        }
    }

    fn in_shell(&self, text: String) -> Vec<String> {
        match &self.config.shell[..] {
            [] => vec!["/bin/sh".into(), "-c".into(), text],
            shell => [shell, &[text]].concat(),
        }
    }

    fn in_workdir(&self, path: &str) -> PathBuf {
        paths::clean(&Path::new(self.config.workdir.as_deref().unwrap_or("/")).join(path))
    }

    /// A configuration has a set as an object of empty objects.
    fn add_names(&mut self, key: &str, names: Vec<String>) {
        let mut set = match self.config.other.remove(key) {
            Some(Value::Object(set)) => set,
            _ => Map::new(),
        };
        set.extend(names.into_iter().map(|name| (name, json!({}))));
        self.config.other.insert(key.into(), set.into());
    }
}

fn set(variables: &mut Variables, name: String, value: String) -> Result<(), Refusal> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return wrong(format!("`{name}` cannot be a variable's name"));
    }
    match variables.iter().position(|(own, _)| *own == name) {
        Some(at) => variables[at].1 = value,
        None if variables.len() < MAX_VARIABLES => variables.push((name, value)),
        None => return wrong(format!("over the limit of {MAX_VARIABLES} variables")),
    }
    Ok(())
}

/// `80`, `53/udp` or `8000-8010`. Docker drops a host's part, as in `8080:80`.
fn ports(word: &str) -> Result<Vec<String>, Refusal> {
    let own = word.rsplit(':').next().unwrap_or(word).to_ascii_lowercase();
    let (range, protocol) = own.split_once('/').unwrap_or((&own, "tcp"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    match (first.parse::<u16>(), last.parse(), protocol) {
        (Ok(first), Ok(last), "tcp" | "udp" | "sctp") if first <= last => {
            Ok((first..=last).map(|port| format!("{port}/{protocol}")).collect())
        }
        _ => wrong(format!("`{word}` is not a port, such as 80, 53/udp or 8000-8010")),
    }
}
