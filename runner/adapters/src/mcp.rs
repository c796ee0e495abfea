//! How a program is told of a task's MCP servers.

use examroom_grader::{McpServer, Transport};
use serde::Deserialize;

use crate::Manifest;
use crate::template::{fill, quote};

/// A template of one server for each transport that the program speaks.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Mcp {
    stdio: Option<String>,
    http: Option<String>,
    sse: Option<String>,
    /// Goes between two servers.
    separator: String,
}

impl Manifest {
    /// The value of `{{mcp_servers}}`. A server that the program cannot use is an error.
    pub fn mcp_servers(&self, servers: &[McpServer]) -> Result<String, String> {
        let entry = |server: &McpServer| {
            let (key, template) = match server.transport {
                Transport::Stdio => ("stdio", &self.mcp.stdio),
                Transport::Http => ("http", &self.mcp.http),
                Transport::Sse => ("sse", &self.mcp.sse),
            };
            let lacking = || {
                let (agent, name) = (&self.name, &server.name);
                format!(
                    "{agent} cannot use the MCP server {name:?}: its manifest has no `mcp.{key}`; choose another agent"
                )
            };
            describe(template.as_ref().ok_or_else(lacking)?, server)
        };
        Ok(servers.iter().map(entry).collect::<Result<Vec<_>, _>>()?.join(&self.mcp.separator))
    }
}

impl Mcp {
    pub(crate) fn check(&self) -> Result<(), String> {
        let mut templates = [&self.stdio, &self.http, &self.sse].into_iter().flatten();
        templates.try_for_each(|template| describe(template, &McpServer::default()).map(drop))
    }
}

fn describe(template: &str, server: &McpServer) -> Result<String, String> {
    let list = |first: Option<&String>| {
        format!("[{}]", Vec::from_iter(first.into_iter().chain(&server.args).map(|it| quote(it))).join(", "))
    };
    let table = |sign: &str| {
        let pairs = server.headers.iter().map(|(name, value)| quote(name) + sign + &quote(value));
        format!("{{{}}}", Vec::from_iter(pairs).join(", "))
    };
    fill(template, &|name| match name {
        "name" => Some(server.name.clone()),
        "url" => Some(server.url.clone()),
        "command" => Some(server.command.clone()),
        "args" => Some(list(None)),
        "argv" => Some(list(Some(&server.command))),
        "json_headers" => Some(table(": ")),
        "toml_headers" => Some(table(" = ")),
        _ => None,
    })
}
