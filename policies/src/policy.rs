//! A policy, and how two of them combine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use crate::glob::Effect;
use crate::load::Loader;
use crate::rule::Rule;
use crate::source::Sources;
use crate::{Decision, Error, Host, Leak, Network, Ports, Request, printable};

/// What a room may see, use and reach. The default grants nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    /// Paths that are granted or hidden.
    pub filesystem: Filesystem,
    /// The variables that the room gets.
    pub environment: Environment,
    /// Limits on resources.
    pub limits: Limits,
    /// The names of toolchains. At most one is a JDK.
    pub toolchains: Vec<String>,
    /// The network rules.
    pub network: Network,
    /// Loopback ports that cross the room's wall.
    pub ports: Ports,
    /// What is recorded beyond the default.
    pub audit: Audit,
    /// What must not reach the agent.
    pub leak: Leak,
    /// One error for each thing that was asked for and cannot be enforced.
    pub(crate) unsupported: Vec<Error>,
    /// The labels of the presets that are merged in.
    pub(crate) presets: BTreeSet<String>,
    /// For each toolchain that only a preset asked for, that preset's label.
    pub(crate) preset_toolchains: BTreeMap<String, String>,
    pub(crate) sources: Sources,
}

/// The `[filesystem]` table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filesystem {
    /// Absolute paths of the host that the room sees read-only.
    pub read: Vec<PathBuf>,
    /// Absolute paths of the host that the room may really change.
    pub write: Vec<PathBuf>,
    /// Absolute paths of the host's Unix sockets that the room may connect to.
    pub sockets: Vec<PathBuf>,
    /// Device nodes, or folders of them, under `/dev`.
    pub devices: Vec<PathBuf>,
    /// Paths that the room must not see. A relative one is inside the workspace.
    pub hide: Vec<PathBuf>,
}

/// The `[environment]` table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Environment {
    /// Variables inherited from the operator.
    pub pass: Vec<String>,
    /// Variables with fixed values.
    pub set: BTreeMap<String, String>,
}

/// The `[audit]` table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Audit {
    /// Whether every file that is opened is recorded, which is slow.
    pub opens: bool,
}

/// The `[limits]` table. `None` means that the policy sets no such limit.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    /// Bytes of memory.
    pub memory: Option<u64>,
    /// Processes and threads.
    pub processes: Option<u32>,
    /// Processors, or a fraction of one.
    pub cpus: Option<f64>,
    /// Bytes written to disk.
    pub disk: Option<u64>,
    /// Bytes of terminal output.
    pub output: Option<u64>,
    /// Wall-clock time.
    pub time: Option<Duration>,
}

impl Policy {
    /// Merges `sources`, each a preset's name or a file's path, in order, and then the `--allow` values.
    pub fn load(sources: &[String], allow: &[String]) -> Result<Self, Error> {
        let mut loader = Loader::default();
        for source in sources {
            loader.add_source(source)?;
        }
        let mut policy = loader.finish()?;
        for value in allow {
            let rule = Rule::from_flag(value).map_err(|problem| Error::Allow {
                value: printable(value).into_owned(),
                problem: printable(&problem).into_owned(),
            })?;
            policy.sources.add(&rule.label, value);
            add_new(&mut policy.network.rules, [rule]);
        }
        Ok(policy)
    }

    /// Parses a policy that has no file of its own, so it can extend only presets. `name` is for messages.
    ///
    /// Such a text may come from a task, so it gets no `inject`, `[network.proxy]` or `ca_files`.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let mut loader = Loader::default();
        loader.add_text(name, text)?;
        loader.finish()
    }

    /// Grants and denials add up. A later limit, variable, JDK or Maven replaces an earlier one. A preset that
    /// both policies extend counts once.
    pub fn merge(&mut self, mut later: Self) {
        add_new(&mut self.filesystem.read, later.filesystem.read);
        add_new(&mut self.filesystem.write, later.filesystem.write);
        add_new(&mut self.filesystem.sockets, later.filesystem.sockets);
        add_new(&mut self.filesystem.devices, later.filesystem.devices);
        add_new(&mut self.ports.host, later.ports.host);
        add_new(&mut self.ports.publish, later.ports.publish);
        self.audit.opens |= later.audit.opens;
        self.leak.merge(later.leak);
        add_new(&mut self.filesystem.hide, later.filesystem.hide);
        add_new(&mut self.environment.pass, later.environment.pass);
        self.environment.set.extend(later.environment.set);
        self.limits = later.limits.or(&self.limits);
        for name in later.toolchains {
            let preset = later.preset_toolchains.remove(&name);
            self.add_toolchain(name, preset);
        }
        // A preset's registry may have had its URL filled in on one side, so equality would miss it.
        later.network.registries.retain(|registry| !self.presets.contains(&registry.rule));
        self.network.merge(later.network);
        self.unsupported.extend(later.unsupported);
        self.presets.extend(later.presets);
        self.sources.extend(later.sources);
    }

    /// Judges a request. A denial wins over every grant.
    pub fn decide(&self, request: &Request) -> Decision<'_> {
        self.network.decide(request)
    }

    /// Allows a connection if some request on it could be allowed. Each request must still be judged.
    pub fn decide_connection(&self, host: &Host, port: u16) -> Decision<'_> {
        self.network.decide_connection(host, port)
    }

    /// Whether a connection may be passed on unread. `None` if no rule asks for that. Without a grant, the
    /// connection is intercepted as any other, and its requests are judged.
    pub fn decide_tunnel(&self, host: &Host, port: u16) -> Option<Decision<'_>> {
        self.network.decide_tunnel(host, port)
    }

    /// The same policy with no way out but its registries. Denials and devices are kept. Writable paths,
    /// sockets and ports go, since state could cross through them from one room to the next. So do the
    /// operator's quotas, which are the agent's budget.
    #[must_use]
    pub fn registries_only(&self) -> Self {
        let mut policy = self.clone();
        policy.network.rules.retain(|rule| rule.effect == Effect::Deny);
        policy.network.models.clear();
        policy.network.quota = None;
        policy.network.registries.iter_mut().for_each(|registry| registry.quota = None);
        policy.filesystem.write.clear();
        policy.filesystem.sockets.clear();
        policy.ports = Ports::default();
        policy
    }

    /// Refuses a policy that asks for something that this version cannot enforce, or whose ports came to
    /// conflict in a merge. Call it before any room starts.
    pub fn check_supported(&self) -> Result<(), Error> {
        self.unsupported.first().cloned().map_or(Ok(()), Err)?;
        self.check_ports()
    }

    pub(crate) fn check_ports(&self) -> Result<(), Error> {
        self.ports.conflict().map_or(Ok(()), |conflict| Err(Error::Invalid(conflict)))
    }

    fn add_toolchain(&mut self, name: String, preset: Option<String>) {
        match preset {
            Some(preset) if self.presets.contains(&preset) => return,
            Some(preset) => self.preset_toolchains.insert(name.clone(), preset),
            None => self.preset_toolchains.remove(&name),
        };
        let replaced = |own: &&mut String| own.split('-').next() == name.split('-').next();
        match self.toolchains.iter_mut().find(replaced) {
            Some(own) => *own = name,
            None => self.toolchains.push(name),
        }
    }
}

impl Limits {
    /// The smaller of each pair of limits. One that only one side sets applies as it is.
    #[must_use]
    pub fn capped(&self, ceiling: &Self) -> Self {
        fn smaller<T: PartialOrd + Copy>(own: Option<T>, ceiling: Option<T>) -> Option<T> {
            own.filter(|own| ceiling.is_none_or(|ceiling| *own < ceiling)).or(ceiling)
        }
        Self {
            memory: smaller(self.memory, ceiling.memory),
            processes: smaller(self.processes, ceiling.processes),
            cpus: smaller(self.cpus, ceiling.cpus),
            disk: smaller(self.disk, ceiling.disk),
            output: smaller(self.output, ceiling.output),
            time: smaller(self.time, ceiling.time),
        }
    }

    fn or(self, earlier: &Self) -> Self {
        Self {
            memory: self.memory.or(earlier.memory),
            processes: self.processes.or(earlier.processes),
            cpus: self.cpus.or(earlier.cpus),
            disk: self.disk.or(earlier.disk),
            output: self.output.or(earlier.output),
            time: self.time.or(earlier.time),
        }
    }
}

pub(crate) fn is_jdk(toolchain: &str) -> bool {
    let number = toolchain.strip_prefix("jdk-").unwrap_or_default();
    toolchain == "jdk" || (!number.starts_with(['0', '+']) && number.parse::<u8>().is_ok())
}

pub(crate) fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
