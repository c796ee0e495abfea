//! The proxy's clients, from its flags or from its file.

use std::collections::HashSet;
use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_grader::Fault;
use examroom_policies::Policy;
use examroom_policies::{printable, toml_error};
use examroom_proxy::Tenant;
use examroom_runner::{Folders, complete_policy};
use serde::Deserialize;

use super::{Address, ProxyFlags};
use crate::commands::policy::load;

const MAX_BYTES: u64 = 1 << 20;
const MAX_CLIENTS: usize = 1000;
const MIN_TOKEN: usize = 16;
/// These mean something else as the `room` of a record.
const RESERVED: [&str; 3] = ["grading", "log", "unknown"];

/// Read first and alone, since another version may have other keys.
#[derive(Deserialize)]
struct Header {
    version: Option<toml::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    client: Vec<Client>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `name`")]
struct Client {
    name: String,
    token_file: Option<PathBuf>,
    token_env: Option<String>,
    #[serde(default)]
    policy: Vec<String>,
    #[serde(default)]
    allow: Vec<String>,
}

pub(super) fn read(flags: &ProxyFlags, folders: &Folders) -> Result<Vec<Tenant>, Fault> {
    if let Some(file) = &flags.config {
        return read_file(file, folders);
    }
    let policy = enforceable(load(&flags.sources.policy, &flags.sources.allow)?, folders)?;
    let token = flags.token_env.as_deref().map(variable).transpose().map_err(Fault::input)?;
    let is_open = token.is_none() && flags.listen.iter().any(|address| matches!(address, Address::Tcp(_)));
    if let Some(secret) = policy.network.secrets().next().filter(|_| is_open) {
        return Err(Fault::input(format_args!(
            "any user of this machine could have the proxy use ${secret}; give --token-env, or listen on unix:PATH"
        )));
    }
    Ok(vec![Tenant { name: "client".into(), token, policy: Arc::new(policy) }])
}

fn read_file(file: &Path, folders: &Folders) -> Result<Vec<Tenant>, Fault> {
    let shown = printable(&file.to_string_lossy()).into_owned();
    let bad = |why: &str| Fault::input(format_args!("{shown}: {why}"));
    let text = read_text(file).map_err(|error| bad(&error.to_string()))?;
    // The usual message quotes the line, which may hold a token that has no place here.
    let broken = |error| Fault::input(toml_error(&shown, &text, &error).lines().next().unwrap_or_default());
    if toml::from_str::<Header>(&text).map_err(broken)?.version != Some(1.into()) {
        return Err(bad("start the file with `version = 1`, the only version that this examroom reads"));
    }
    let clients = toml::from_str::<Config>(&text).map_err(broken)?.client;
    if clients.len() > MAX_CLIENTS {
        return Err(bad("a proxy has at most 1,000 clients"));
    }
    let (folder, mut names, mut tokens) = (file.parent().unwrap_or(file), HashSet::new(), HashSet::new());
    let tenants = clients.iter().map(|client| {
        let bad = |why: &str| bad(&format!("client `{:.64}`: {why}", printable(&client.name)));
        let tenant = client.resolve(folder, folders).map_err(|why| bad(&why))?;
        match (names.insert(tenant.name.clone()), tokens.insert(tenant.token.clone())) {
            (true, true) => Ok(tenant),
            (false, _) => Err(bad("an earlier client has this name")),
            (_, false) => Err(bad("an earlier client has the same token")),
        }
    });
    tenants.collect()
}

impl Client {
    /// Paths start at `folder`.
    fn resolve(&self, folder: &Path, folders: &Folders) -> Result<Tenant, String> {
        let name = &self.name;
        if !(1..=64).contains(&name.len()) || !is_plain(name) || RESERVED.contains(&name.as_str()) {
            return Err(format!(
                "a name is 1 to 64 letters, digits or `-._~`, and none of {}",
                RESERVED.join(", ")
            ));
        }
        let token = match (&self.token_file, &self.token_env) {
            (None, Some(name)) => variable(name)?,
            (Some(file), None) => {
                let file = folder.join(file);
                token(&read_text(&file).map_err(|error| format!("cannot read {}: {error}", file.display()))?)?
            }
            _ => return Err("give one of `token_file` and `token_env`".into()),
        };
        let locate = |source: &String| match folder.join(source) {
            path if source.contains(['/', '.']) => path.to_string_lossy().into_owned(),
            _ => source.clone(),
        };
        let policy = load(&Vec::from_iter(self.policy.iter().map(locate)), &self.allow);
        let policy = policy.and_then(|policy| enforceable(policy, folders)).map_err(|fault| fault.message)?;
        Ok(Tenant { name: name.clone(), token: Some(token), policy: Arc::new(policy) })
    }
}

fn variable(name: &str) -> Result<String, String> {
    token(&env::var(name).map_err(|_| "the variable that is named for the token is not set")?)
}

/// It must stand in a URL as it is.
fn token(text: &str) -> Result<String, String> {
    let token = text.trim();
    match (MIN_TOKEN..=1024).contains(&token.len()) && is_plain(token) {
        true => Ok(token.into()),
        false => {
            Err("a token is 16 to 1,024 letters, digits or `-._~`; make one with `openssl rand -hex 32`"
                .into())
        }
    }
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
}

fn read_text(path: &Path) -> io::Result<String> {
    // Opening a named pipe would wait for ever.
    if !path.metadata().map(|meta| meta.is_file() && meta.len() <= MAX_BYTES)? {
        return Err(io::Error::other("it must be a regular file of at most 1 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| io::Error::other("it is not UTF-8 text: save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// A fingerprint is what an answer adds to a workspace, and the proxy alone has none.
fn enforceable(policy: Policy, folders: &Folders) -> Result<Policy, Fault> {
    match policy.leak.answers.is_empty() {
        true => complete_policy(policy, folders),
        false => Err(Fault::input(
            "the proxy alone cannot enforce `leak.answers`; remove it, or use `examroom run`",
        )),
    }
}
