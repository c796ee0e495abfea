//! The policy language: parse, merge, decide, explain.
//!
//! Loading reads files. A decision reads nothing: it depends only on the policy and on a request that was
//! parsed into its one canonical form ([`Host`], [`UrlPath`]), which is also the form to forward.

#![forbid(unsafe_code)]

mod address;
mod ceiling;
mod decision;
mod egress;
mod endpoint;
mod error;
mod file;
mod glob;
mod host;
mod leak;
mod load;
mod model;
mod network;
mod ownership;
mod path;
mod policy;
mod ports;
mod quota;
mod registry;
mod review;
mod rule;
mod schema;
mod source;
mod units;

pub use ceiling::Ceiling;
pub use decision::{Decision, Denial, Grant, Reason, Request};
pub use egress::{Inject, ParentProxy, Tunnel};
pub use endpoint::{RegistryUrl, Upstream, UrlError};
pub use error::{Error, printable, toml_error};
pub use host::{Host, HostError, Name};
pub use leak::Leak;
pub use model::{AWS_VARIABLES, ModelKey, ModelRoute, ModelRule, Protocol};
pub use network::{Network, TaskHost};
pub use path::{PathError, UrlPath};
pub use policy::{Audit, Environment, Filesystem, Limits, Policy};
pub use ports::{PortError, PortMap, Ports};
pub use quota::{Quota, Rate};
pub use registry::{Filter, OwnPackage, Package, Registry, RegistryKind, Resource, crate_prefix};
pub use review::{Attempt, Draft, Explanation, JSON_SCHEMA, Warning};
pub use source::Source;
pub use units::{UnitError, parse_duration, parse_size};
