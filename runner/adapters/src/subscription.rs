//! A vendor's plan: how its own program logs in, and where that leaves the token.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use examroom_policies::{ModelKey, ModelRule, Protocol};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::manifest::Layer;
use crate::template::fill;
use crate::{Error, Launch, Manifest};

/// The `[subscription]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    /// Its name for `login --provider`.
    pub name: String,
    protocol: Protocol,
    /// The only place that the gateway sends the token to.
    pub url: String,
    /// What the program may reach while it logs in, as `--allow` takes it.
    pub hosts: Vec<String>,
    /// The JSON file in which the program keeps its login, from its home.
    pub file: PathBuf,
    /// A JSON pointer to the access token.
    token: String,
    /// One to its end, in milliseconds since 1970. Without it, the token is a JWT that says.
    expires: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    pub(crate) steps: BTreeMap<Step, Layer>,
}

/// Something that the vendor's program does with a login.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// Makes one.
    Login,
    /// Describes it.
    Status,
    /// Gets a new access token.
    Renew,
    /// Ends it.
    Logout,
}

/// What the vendor's program saved.
#[derive(Clone)]
pub struct Login {
    /// The whole file.
    pub saved: Value,
    /// The access token.
    pub token: String,
    /// Its end, if that is known.
    pub expires: Option<Timestamp>,
    /// What each request needs beside it.
    pub headers: Vec<(String, String)>,
}

impl Subscription {
    /// The gateway's rule for it, which has no key.
    pub fn rule(&self) -> Result<ModelRule, Error> {
        if !self.url.starts_with("https://") {
            return Err(Error("`subscription.url` must start with https://".into()));
        }
        ModelRule::new(&format!("subscription {}", self.name), self.protocol, &self.url, ModelKey::None)
            .map_err(|error| Error(format!("`subscription.url`: {error}")))
    }

    /// Finds the token in the program's file. No error quotes the file.
    pub fn read(&self, saved: Value) -> Result<Login, Error> {
        let lacks = |what: &str| Error(format!("{} has no {what}", self.file.display()));
        let is_header =
            |text: &String| !text.is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        let token = pick(&saved, &self.token).filter(is_header).ok_or_else(|| lacks("access token"))?;
        let expires = match &self.expires {
            Some(pointer) => saved.pointer(pointer).and_then(Value::as_i64).map(Timestamp::from_millisecond),
            None => claims(&token).and_then(|claims| claims["exp"].as_i64()).map(Timestamp::from_second),
        };
        let header = |(name, template): (&String, &String)| {
            let value = fill(template, &|pointer| pick(&saved, pointer)).ok().filter(is_header);
            Ok((name.clone(), value.ok_or_else(|| lacks(&format!("value for the header {name}")))?))
        };
        let headers = self.headers.iter().map(header).collect::<Result<_, Error>>()?;
        Ok(Login { saved, token, expires: expires.and_then(Result::ok), headers })
    }
}

impl Manifest {
    /// The command for a step, with the login's file among its files. `None` if the manifest has no such step.
    pub fn step(
        &self,
        step: Step,
        login: Option<&Login>,
        runtime: Option<&Path>,
    ) -> Result<Option<Launch>, Error> {
        let Some(subscription) = &self.subscription else { return Ok(None) };
        let Some(layer) = subscription.steps.get(&step) else { return Ok(None) };
        let from_login = |pointer: &str| pick(&login?.saved, pointer);
        let mut launch = Launch::new(&[layer], self.program_values(runtime), &from_login)
            .map_err(|why| Error(format!("{}: {why}", self.source)))?;
        launch.files.extend(login.map(|login| (subscription.file.clone(), login.saved.to_string())));
        Ok(Some(launch))
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("expires", &self.expires).finish_non_exhaustive()
    }
}

/// A string, or a list of them with spaces between.
fn pick(saved: &Value, pointer: &str) -> Option<String> {
    match saved.pointer(pointer)? {
        Value::Array(items) => Some(items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(" ")),
        other => other.as_str().map(str::to_owned),
    }
}

/// Unverified: they only say when to renew.
fn claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}
