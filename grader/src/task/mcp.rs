//! The MCP servers that a task offers its agent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::phase::{Lookup, resolve};

/// One server. It is written as MCP clients' `mcpServers` have it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    /// Its name.
    #[serde(skip_serializing)]
    pub name: String,
    /// How it is spoken to.
    #[serde(default, rename(serialize = "type"))]
    pub transport: Transport,
    /// Where it listens.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// The program that the agent starts.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub command: String,
    /// That program's arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Headers for each request. Until [`McpServer::fill`], they may have `${NAME}` in them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

/// How an MCP server is spoken to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// By server-sent events.
    #[default]
    Sse,
    /// By streamable HTTP.
    #[serde(alias = "streamable-http")]
    Http,
    /// Through a child's standard streams.
    Stdio,
}

impl McpServer {
    /// Fills in the headers. One that needs a variable that is withheld is left out.
    pub fn fill(&mut self, lookup: &mut Lookup) {
        let fill = |(name, value): (String, String)| {
            let (mut filled, mut rest) = (String::new(), value.as_str());
            while let Some((before, (reference, after))) =
                rest.split_once("${").and_then(|(before, after)| Some((before, after.split_once('}')?)))
            {
                filled += before;
                filled += &resolve(reference, lookup)?;
                rest = after;
            }
            Some((name, filled + rest))
        };
        self.headers = std::mem::take(&mut self.headers).into_iter().filter_map(fill).collect();
    }

    /// Checks a task's list. Of two with one name, the later counts.
    pub(super) fn complete(all: &[Self]) -> Result<Vec<Self>, String> {
        for server in all {
            server.check().map_err(|why| format!("the MCP server `{:.100}` {why}", server.name))?;
        }
        let by_name = BTreeMap::from_iter(all.iter().map(|server| (&server.name, server)));
        Ok(by_name.into_values().cloned().collect())
    }

    fn check(&self) -> Result<(), &'static str> {
        let is_broken = |text: &String| text.contains(['\r', '\n']);
        match self.transport {
            Transport::Stdio if self.command.is_empty() => Err("needs a `command`"),
            Transport::Stdio if !self.headers.is_empty() => Err("takes no `headers` over stdio"),
            Transport::Sse | Transport::Http if self.url.is_empty() => {
                Err("needs a `url`, or transport = \"stdio\"")
            }
            _ if self.headers.keys().chain(self.headers.values()).any(is_broken) => {
                Err("has a line break in a header")
            }
            _ => Ok(()),
        }
    }
}
