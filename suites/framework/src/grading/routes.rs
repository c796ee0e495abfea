//! What a server says of the route that served a request.
//!
//! It comes from inside the process, so a port could forge it. It can fail the gate, and never outweighs what is
//! seen from outside.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::client::Reply;
use crate::contract::{Contract, Rules};

pub(super) const HEADER: &str = "x-examroom-route";
const MAX_BYTES: usize = 2048;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Route {
    /// Its class.
    pub(crate) kind: Option<String>,
    /// Its pattern. The source gives its view's name.
    pub(crate) path: Option<String>,
    /// Whether its endpoint is the project's code.
    pub(crate) own: bool,
    pub(crate) settings: Option<String>,
}

impl Route {
    pub(super) fn parse(header: Option<&String>) -> Self {
        header
            .filter(|text| text.len() <= MAX_BYTES)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// Its pattern, if a part of that takes any number of segments.
    fn greedy(&self) -> Option<&str> {
        self.path.as_deref().filter(|path| path.contains(":path}") || path.contains("<path:"))
    }

    /// Whether it takes every path under at most one fixed segment.
    pub(super) fn is_catch_all(&self) -> bool {
        let is_fixed = |segment: &&str| !segment.is_empty() && !segment.contains(['{', '<']);
        self.greedy().is_some_and(|path| path.split('/').filter(is_fixed).count() <= 1)
    }
}

/// The catch-all routes that stand in for more than one of the source's views. Each pair is the source's reply and the port's.
pub(super) fn dispatchers<'a>(pairs: impl Iterator<Item = (&'a Reply, &'a Reply)>) -> BTreeSet<&'a str> {
    let mut views: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (source, port) in pairs.filter(|(source, _)| is_success(source)) {
        if let Some(path) = port.route.greedy() {
            views.entry(path).or_default().insert(&source.route.path);
        }
    }
    views.into_iter().filter(|(_, views)| views.len() > 1).map(|(path, _)| path).collect()
}

/// Why a reply does not count as native. Under our rules, a refusal may come from middleware or an error handler.
pub(super) fn complaint(contract: &Contract, port: &Reply, dispatchers: &BTreeSet<&str>) -> Option<String> {
    let (route, framework) = (&port.route, contract.terms.framework.title());
    match route.greedy() {
        _ if contract.rules == Rules::Own && !is_success(port) => None,
        _ if route.kind.is_none() => Some(format!("no {framework} route served a request")),
        _ if !route.own => Some("a route's endpoint is not the project's code".into()),
        Some(path) if contract.rules == Rules::Own && dispatchers.contains(path) => {
            Some(format!("the catch-all route {path} serves several endpoints"))
        }
        _ => None,
    }
}

fn is_success(reply: &Reply) -> bool {
    (200..300).contains(&reply.status)
}
