//! Turns the text of one policy into a `Policy`, checking every value.

mod model;
mod network;
mod registry;

use std::env;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use toml::{Spanned, Value};

use crate::ceiling::System;
use crate::error::{line_number, render, unknown};
use crate::ownership::account_home;
use crate::policy::is_jdk;
use crate::schema::{self, List, Text};
use crate::{
    Audit, Environment, Error, Filesystem, Leak, Limits, Policy, PortError, PortMap, Ports, parse_duration,
    parse_size, printable, toml_error,
};

const TOOLCHAINS: [&str; 8] = ["jdk", "maven", "maven-3.9", "gradle", "python", "node", "rust", "go"];

/// What lies under `/dev` but would share files or terminals with the host.
const NOT_DEVICES: [&str; 4] = ["/dev/fd", "/dev/mqueue", "/dev/pts", "/dev/shm"];

/// The text of one policy, and where it came from.
pub(crate) struct Document<'a> {
    pub(crate) name: &'a str,
    pub(crate) text: &'a str,
    pub(crate) origin: Origin<'a>,
    /// Whether it is part of the system policy.
    pub(crate) ceiling: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Preset,
    File { folder: &'a Path },
    Text,
}

impl Document<'_> {
    /// The document's `extends`, and what it says itself.
    pub(crate) fn read(&self) -> Result<(Vec<Text>, Policy, System), Error> {
        let file = self.deserialize()?;
        let mut policy = Policy {
            filesystem: Filesystem {
                read: self.each(&file.filesystem.read, |path| self.host_path(path))?,
                write: self.each(&file.filesystem.write, |path| self.host_path(path))?,
                sockets: self.each(&file.filesystem.sockets, |path| self.host_path(path))?,
                devices: self.each(&file.filesystem.devices, |path| {
                    device(self.host_path(path)?).map_err(String::from)
                })?,
                hide: self.each(&file.filesystem.hide, |path| hidden_path(self.expand(path)?))?,
            },
            environment: self.environment(&file.environment)?,
            limits: self.limits(&file.limits)?,
            toolchains: self.each(&file.toolchains, |name| toolchain(name))?,
            ports: self.ports(&file.ports)?,
            audit: Audit { opens: file.audit.opens },
            leak: Leak {
                answers: self.each(&file.leak.answers, |path| self.host_path(path))?,
                ignore: self.each(&file.leak.ignore, |path| hidden_path(self.expand(path)?))?,
                uninspectable: file.leak.uninspectable,
            },
            ..Policy::default()
        };
        self.add_network(&file.network, &mut policy)?;
        for registry in &file.network.registry {
            policy.network.registries.push(self.registry(registry)?);
        }
        for model in &file.network.model {
            self.add_model(model, &mut policy)?;
        }
        let system = file.system.as_ref().map(|raw| self.system(raw)).transpose()?;
        Ok((file.extends, policy, system.unwrap_or_default()))
    }

    pub(crate) fn invalid(&self, span: Range<usize>, problem: impl Display) -> Error {
        Error::Invalid(render(self.name, self.text, span, &problem.to_string()))
    }

    /// An absolute path of the host.
    pub(crate) fn host_path(&self, text: &str) -> Result<PathBuf, String> {
        match (self.expand(text)?, self.origin) {
            (path, _) if path.is_absolute() => Ok(path),
            (path, Origin::File { folder }) => Ok(folder.join(path).components().collect()),
            _ => Err("this policy has no folder to resolve a relative path against: make it absolute".into()),
        }
    }

    /// A user can set `HOME`, so the system policy does not go by it.
    fn expand(&self, text: &str) -> Result<PathBuf, String> {
        match self.ceiling {
            true => {
                expand(text, account_home, "`~` needs this user to have a home folder in the user database")
            }
            false => expand(text, env::home_dir, "`~` needs HOME to be set to an absolute path"),
        }
    }

    fn system(&self, table: &Spanned<schema::System>) -> Result<System, Error> {
        if !self.ceiling {
            let problem = "`[system]` belongs only in the administrator's system policy: remove it";
            return Err(self.invalid(table.span(), problem));
        }
        let raw = table.get_ref();
        Ok(System {
            forbids_in_place: raw.in_place == Some(false),
            without: self.each(&raw.without, |name| {
                variable(name).map_err(|_| "expected the name of one protection, such as `landlock`")
            })?,
        })
    }

    fn deserialize(&self) -> Result<schema::File, Error> {
        let broken = |error| Error::Invalid(toml_error(self.name, self.text, &error));
        let header: schema::Header = toml::from_str(self.text).map_err(broken)?;
        self.optional(&header.version, |version| match version {
            Value::Integer(1) => Ok(()),
            Value::Integer(other) => {
                Err(format!("this is a version {other} policy, and this examroom reads only version 1"))
            }
            _ => Err("write `version = 1`, as a whole number with no quotes".into()),
        })?;
        let file: schema::File = toml::from_str(self.text).map_err(broken)?;
        match file.version {
            Some(_) => Ok(file),
            None => Err(self.invalid(0..0, "missing key `version`: start the policy with `version = 1`")),
        }
    }

    fn environment(&self, raw: &schema::Environment) -> Result<Environment, Error> {
        let set = raw.set.iter().map(|(name, value)| match value.get_ref().contains('\0') {
            true => Err(self.invalid(value.span(), "a variable's value cannot contain NUL")),
            false => Ok((self.one(name, |name| variable(name))?, value.get_ref().clone())),
        });
        Ok(Environment {
            pass: self.each(&raw.pass, |name| variable(name))?,
            set: set.collect::<Result<_, _>>()?,
        })
    }

    fn ports(&self, raw: &schema::Ports) -> Result<Ports, Error> {
        let ports =
            Ports { host: self.each(&raw.host, port_map)?, publish: self.each(&raw.publish, port_map)? };
        match (ports.conflict(), raw.publish.last().or(raw.host.last())) {
            // A ceiling lists what may be asked for, not what holds at once.
            (Some(conflict), Some(last)) if !self.ceiling => Err(self.invalid(last.span(), conflict)),
            _ => Ok(ports),
        }
    }

    fn limits(&self, raw: &schema::Limits) -> Result<Limits, Error> {
        let size = |value: &Value| parse_size(value.as_str().unwrap_or_default());
        Ok(Limits {
            memory: self.optional(&raw.memory, size)?,
            processes: self.optional(&raw.processes, |value| {
                positive(value).ok_or("expected a whole number above zero, such as 1024")
            })?,
            cpus: self.optional(&raw.cpus, |value| {
                let cpus = value.as_float().or(positive::<u32>(value).map(f64::from));
                cpus.filter(|cpus| cpus.is_finite() && *cpus > 0.0)
                    .ok_or("expected a number above zero, such as 2 or 0.5")
            })?,
            disk: self.optional(&raw.disk, size)?,
            output: self.optional(&raw.output, size)?,
            time: self.optional(&raw.time, |value| parse_duration(value.as_str().unwrap_or_default()))?,
        })
    }

    /// The agent sees labels, so they do not say where the file is.
    fn label(&self, span: Range<usize>) -> String {
        if let Origin::Preset = self.origin {
            return self.name.to_owned();
        }
        let file = self.name.rsplit('/').next().unwrap_or_default();
        format!("{}:{}", printable(file), line_number(self.text, span.start))
    }

    fn one<T, U, E: Display>(
        &self,
        raw: &Spanned<T>,
        parse: impl Fn(&T) -> Result<U, E>,
    ) -> Result<U, Error> {
        parse(raw.get_ref()).map_err(|problem| self.invalid(raw.span(), problem))
    }

    fn optional<T, U, E: Display>(
        &self,
        raw: &Option<Spanned<T>>,
        parse: impl Fn(&T) -> Result<U, E>,
    ) -> Result<Option<U>, Error> {
        raw.as_ref().map(|raw| self.one(raw, parse)).transpose()
    }

    fn each<T, U, E: Display>(
        &self,
        raw: &[Spanned<T>],
        parse: impl Fn(&T) -> Result<U, E>,
    ) -> Result<Vec<U>, Error> {
        raw.iter().map(|raw| self.one(raw, &parse)).collect()
    }

    /// A list that narrows a rule. An empty one could be taken for "any" or for "none", so it is refused.
    fn list<T, U, E: Display>(
        &self,
        raw: &List<T>,
        parse: impl Fn(&T) -> Result<U, E>,
    ) -> Result<Option<Vec<U>>, Error> {
        match raw {
            None => Ok(None),
            Some(list) if list.get_ref().is_empty() => {
                Err(self
                    .invalid(list.span(), "the list is empty: fill it, or remove the key to get its default"))
            }
            Some(list) => self.each(list.get_ref(), parse).map(Some),
        }
    }
}

fn expand(text: &str, home: fn() -> Option<PathBuf>, homeless: &str) -> Result<PathBuf, String> {
    if text.is_empty() || text.contains('\0') {
        return Err("a path cannot be empty or contain NUL".into());
    }
    // Taken literally, a glob in `hide` would hide nothing and say nothing.
    if text.contains('*') || text.starts_with('$') {
        return Err("globs and variables are not expanded here: write out each file or folder".into());
    }
    match Path::new(text).strip_prefix("~") {
        Ok(below) => match home().filter(|home| home.is_absolute()) {
            Some(home) => Ok(home.join(below).components().collect()),
            None => Err(homeless.into()),
        },
        Err(_) if text.starts_with('~') => Err("only `~/` is expanded: write this path in full".into()),
        Err(_) => Ok(Path::new(text).components().collect()),
    }
}

fn hidden_path(path: PathBuf) -> Result<PathBuf, String> {
    let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    match path.file_name().is_none() || path.components().any(|part| part == Component::ParentDir) {
        true => Err("name a file or folder inside the workspace, or an absolute one, with no `..`".into()),
        false => Ok(path),
    }
}

fn device(path: PathBuf) -> Result<PathBuf, &'static str> {
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if climbs || !path.parent().is_some_and(|folder| folder.starts_with("/dev")) {
        return Err("name a device, or a folder of devices, under /dev, such as `/dev/dri`, with no `..`");
    }
    match NOT_DEVICES.iter().any(|shared| path.starts_with(shared)) {
        true => Err("this holds the host's shared files or terminals, and cannot be granted as a device"),
        false => Ok(path),
    }
}

fn port_map(value: &Value) -> Result<PortMap, PortError> {
    match value {
        Value::String(text) => text.parse(),
        _ => positive(value).map(|port| PortMap { host: port, room: port }).ok_or(PortError),
    }
}

fn variable(name: &str) -> Result<String, &'static str> {
    match !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
        true => Ok(name.to_owned()),
        false => Err("expected the name of one variable, such as `LANG`"),
    }
}

fn toolchain(name: &str) -> Result<String, String> {
    if TOOLCHAINS.contains(&name) || is_jdk(name) {
        return Ok(name.to_owned());
    }
    let jdk =
        format!("jdk-{}", name.trim_start_matches(|c: char| !c.is_ascii_digit()).trim_start_matches("1."));
    let lower = name.to_lowercase();
    match is_jdk(&jdk) && (lower.contains("jdk") || lower.contains("java")) {
        true => Err(format!("unknown toolchain `{name}`; did you mean `{jdk}`?")),
        false => Err(unknown("toolchain", name, &[TOOLCHAINS.as_slice(), &["jdk-N"]].concat())),
    }
}

fn positive<T: TryFrom<i64>>(value: &Value) -> Option<T> {
    value.as_integer().filter(|&number| number > 0)?.try_into().ok()
}
