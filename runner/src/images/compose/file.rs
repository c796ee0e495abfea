//! The part of the Compose specification that a task may use. Any other key is refused by its name.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_yaml::Value;

use super::size;
use super::text::interpolate;

const MAX_SERVICES: usize = 16;

/// A key that has no bearing on a room, or that the room's own limits replace.
type Unused = Option<IgnoredAny>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "it names the keys that are accepted")]
pub(super) struct File {
    pub(super) services: BTreeMap<String, Option<Service>>,
    pub(super) networks: Option<BTreeMap<String, Option<Network>>>,
    volumes: Option<BTreeMap<String, Option<Nothing>>>,
    version: Unused,
    name: Unused,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Service {
    pub(super) image: Option<String>,
    pub(super) build: Option<Either<String, Build>>,
    pub(super) entrypoint: Option<Either<String, Vec<Scalar>>>,
    pub(super) command: Option<Either<String, Vec<Scalar>>>,
    pub(super) environment: Option<Pairs>,
    pub(super) user: Option<Scalar>,
    pub(super) working_dir: Option<String>,
    pub(super) depends_on: Option<Named<Dependency>>,
    pub(super) healthcheck: Option<Healthcheck>,
    pub(super) volumes: Vec<Either<String, Volume>>,
    pub(super) networks: Option<Named<Option<Membership>>>,
    pub(super) hostname: Option<String>,
    pub(super) container_name: Option<String>,
    cpus: Unused,
    deploy: Unused,
    expose: Unused,
    init: Unused,
    labels: Unused,
    logging: Unused,
    mem_limit: Unused,
    platform: Unused,
    ports: Unused,
    pull_policy: Unused,
    restart: Unused,
    shm_size: Unused,
    stdin_open: Unused,
    stop_grace_period: Unused,
    stop_signal: Unused,
    tmpfs: Unused,
    tty: Unused,
    ulimits: Unused,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Build {
    pub(super) context: Option<String>,
    pub(super) dockerfile: Option<String>,
    pub(super) target: Option<String>,
    pub(super) args: Option<Pairs>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Dependency {
    pub(super) condition: Option<Condition>,
    required: Unused,
    restart: Unused,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Condition {
    #[serde(rename = "service_started")]
    Started,
    #[serde(rename = "service_healthy")]
    Healthy,
    #[serde(rename = "service_completed_successfully")]
    Completed,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Healthcheck {
    pub(super) test: Option<Either<String, Vec<Scalar>>>,
    pub(super) interval: Option<String>,
    pub(super) timeout: Option<String>,
    pub(super) start_period: Option<String>,
    pub(super) retries: Option<u32>,
    pub(super) disable: bool,
    start_interval: Unused,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Volume {
    pub(super) source: Option<String>,
    pub(super) target: String,
    r#type: Unused,
    read_only: Unused,
    bind: Unused,
    tmpfs: Unused,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Network {
    pub(super) driver: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Membership {
    pub(super) aliases: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// A short form or a long one. Unlike serde's untagged enums, it keeps the error of the form that was meant.
pub(super) enum Either<Short, Long> {
    Short(Short),
    Long(Long),
}

/// A list of names, or a table of them.
pub(super) type Named<T> = Either<Vec<String>, BTreeMap<String, T>>;

/// `NAME=value` lines, or a table. A name alone asks for the host's variable.
pub(super) type Pairs = Named<Option<Scalar>>;

/// Text, which YAML may have taken for a number or a truth value.
pub(super) struct Scalar(pub(super) String);

impl File {
    /// `known` gives the variables that every part of the file may use. Those of `environment` are left for later.
    pub(super) fn parse(text: &str, known: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        size::check(text)?;
        let mut tree: Value = serde_yaml::from_str(text).map_err(|error| error.to_string())?;
        tree.apply_merge().map_err(|error| error.to_string())?;
        prepare(&mut tree, 0, known)?;
        let file: Self = serde_path_to_error::deserialize(tree).map_err(|error| error.to_string())?;
        match file.services.len() {
            ..=MAX_SERVICES => Ok(file),
            _ => Err(format!("it has more than {MAX_SERVICES} services")),
        }
    }
}

impl Pairs {
    /// Each name, with `${NAME}` for a value that is left out.
    pub(super) fn list(self) -> Vec<(String, String)> {
        let pair = |name: &str, value: Option<String>| {
            (name.into(), value.unwrap_or_else(|| format!("${{{name}}}")))
        };
        match self {
            Self::Short(lines) => {
                let split = |line: &String| {
                    line.split_once('=')
                        .map_or_else(|| pair(line, None), |(name, value)| pair(name, Some(value.into())))
                };
                lines.iter().map(split).collect()
            }
            Self::Long(table) => {
                table.into_iter().map(|(name, value)| pair(&name, value.map(|it| it.0))).collect()
            }
        }
    }
}

/// Drops the extension keys, and fills in variables.
fn prepare(value: &mut Value, depth: usize, known: &dyn Fn(&str) -> Option<String>) -> Result<(), String> {
    match value {
        Value::String(text) => *text = interpolate(text, &mut |name| known(name))?,
        Value::Sequence(items) => items.iter_mut().try_for_each(|item| prepare(item, depth + 1, known))?,
        Value::Mapping(table) => {
            // At depth 1 the keys are the names of services.
            table.retain(|key, _| depth == 1 || !key.as_str().is_some_and(|key| key.starts_with("x-")));
            let mut values = table.iter_mut().filter(|(key, _)| depth != 2 || *key != "environment");
            values.try_for_each(|(_, value)| prepare(value, depth + 1, known))?;
        }
        _ => {}
    }
    Ok(())
}

impl<'a, Short: Deserialize<'a>, Long: Deserialize<'a>> Deserialize<'a> for Either<Short, Long> {
    fn deserialize<D: serde::Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        let long = |_| Long::deserialize(value.clone()).map(Self::Long);
        Short::deserialize(value.clone()).map(Self::Short).or_else(long).map_err(serde::de::Error::custom)
    }
}

impl<'a> Deserialize<'a> for Scalar {
    fn deserialize<D: serde::Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string())),
            Value::Bool(truth) => Ok(Self(truth.to_string())),
            _ => Err(serde::de::Error::custom("expected text")),
        }
    }
}
