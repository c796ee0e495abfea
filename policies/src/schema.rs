//! The file format as it is written. Values keep their places, so that errors can point at them.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::leak::Uninspectable;
use crate::{RegistryKind, Tunnel};

pub(crate) type Text = Spanned<String>;
pub(crate) type List<T> = Option<Spanned<Vec<Spanned<T>>>>;

/// Read first and alone, since another version may have keys that this one does not know.
#[derive(Deserialize)]
pub(crate) struct Header {
    pub(crate) version: Option<Spanned<Value>>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct File {
    pub(crate) version: Option<i64>,
    pub(crate) extends: Vec<Text>,
    pub(crate) toolchains: Vec<Text>,
    pub(crate) filesystem: Filesystem,
    pub(crate) environment: Environment,
    pub(crate) limits: Limits,
    pub(crate) network: Network,
    pub(crate) ports: Ports,
    pub(crate) audit: Audit,
    pub(crate) system: Option<Spanned<System>>,
    pub(crate) leak: Leak,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Filesystem {
    pub(crate) read: Vec<Text>,
    pub(crate) write: Vec<Text>,
    pub(crate) sockets: Vec<Text>,
    pub(crate) devices: Vec<Text>,
    pub(crate) hide: Vec<Text>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Ports {
    pub(crate) host: Vec<Spanned<Value>>,
    pub(crate) publish: Vec<Spanned<Value>>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Audit {
    pub(crate) opens: bool,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct System {
    pub(crate) in_place: Option<bool>,
    pub(crate) without: Vec<Text>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Environment {
    pub(crate) pass: Vec<Text>,
    pub(crate) set: BTreeMap<Text, Text>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Limits {
    pub(crate) memory: Option<Spanned<Value>>,
    pub(crate) processes: Option<Spanned<Value>>,
    pub(crate) cpus: Option<Spanned<Value>>,
    pub(crate) disk: Option<Spanned<Value>>,
    pub(crate) output: Option<Spanned<Value>>,
    pub(crate) time: Option<Spanned<Value>>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Network {
    pub(crate) allow: Vec<Spanned<Rule>>,
    pub(crate) deny: Vec<Spanned<Rule>>,
    pub(crate) registry: Vec<Spanned<Registry>>,
    pub(crate) model: Vec<Spanned<Model>>,
    pub(crate) quota: Option<Spanned<Quota>>,
    pub(crate) proxy: Option<Spanned<Proxy>>,
    pub(crate) ca_files: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `host`")]
pub(crate) struct Rule {
    pub(crate) host: Text,
    pub(crate) ports: List<Value>,
    pub(crate) methods: List<String>,
    pub(crate) paths: List<String>,
    pub(crate) upstream: Option<Text>,
    pub(crate) inject: Option<Spanned<Inject>>,
    pub(crate) tunnel: Option<Spanned<Tunnel>>,
    pub(crate) addresses: List<String>,
    pub(crate) quota: Option<Spanned<Quota>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `header` and a `from_env`")]
pub(crate) struct Inject {
    pub(crate) header: Text,
    pub(crate) value: Option<Text>,
    pub(crate) from_env: Text,
    #[serde(default)]
    pub(crate) plain_http: bool,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Quota {
    pub(crate) requests: Option<Spanned<Value>>,
    pub(crate) rate: Option<Spanned<Value>>,
    pub(crate) bytes_up: Option<Spanned<Value>>,
    pub(crate) bytes_down: Option<Spanned<Value>>,
    pub(crate) connections: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
pub(crate) struct Proxy {
    pub(crate) url: Text,
    pub(crate) user: Option<Text>,
    pub(crate) password_env: Option<Text>,
    #[serde(default)]
    pub(crate) bypass: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `kind`")]
pub(crate) struct Registry {
    pub(crate) kind: Spanned<RegistryKind>,
    pub(crate) url: Option<Text>,
    pub(crate) upstream: Option<Text>,
    pub(crate) quota: Option<Spanned<Quota>>,
    pub(crate) as_of: Option<Spanned<Value>>,
    #[serde(default)]
    pub(crate) deny_packages: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `protocol` and a `url`")]
pub(crate) struct Model {
    pub(crate) protocol: crate::Protocol,
    pub(crate) url: Text,
    pub(crate) upstream: Option<Text>,
    pub(crate) key_env: Option<Text>,
    pub(crate) aws_region: Option<Text>,
    #[serde(default)]
    pub(crate) plain_http: bool,
    pub(crate) models: List<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Leak {
    pub(crate) answers: Vec<Text>,
    pub(crate) ignore: Vec<Text>,
    pub(crate) uninspectable: Option<Uninspectable>,
}
