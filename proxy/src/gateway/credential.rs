//! What the gateway presents to a provider.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use examroom_policies::{AWS_VARIABLES, ModelKey, ModelRule, Protocol};
use hyper::Request;
use hyper::header::{AUTHORIZATION, HeaderName};

use super::sigv4::Signer;
use crate::lock;
use crate::room::Room;
use crate::secret::{Mask, sensitive};

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const BETA: &str = "anthropic-beta";
/// A shorter key is a local server's dummy, such as `EMPTY`, and a word that a model may well write.
const SHORTEST_SECRET: usize = 8;
const MAX_MASKS: usize = 8;

/// A credential that is not in a variable, and may change while a room runs.
pub trait Credential: Debug + Send + Sync {
    /// Called for each request, on a thread that may block. An error says what the operator must do.
    fn read(&self) -> Result<Presented, String>;
}

/// A bearer token, and the headers that go with it.
pub struct Presented {
    /// Sent as `Authorization: Bearer`, and taken out of replies.
    pub secret: String,
    /// They replace the room's, but for `anthropic-beta`, which is added to.
    pub headers: Vec<(String, String)>,
}

/// The credential for one request.
pub(crate) enum Key {
    None,
    /// Sent as `x-api-key`.
    Plain(String),
    Bearer(Presented),
    Aws(Signer),
}

/// The masks of the latest credentials, which take too long to build for each request.
#[derive(Default)]
pub(crate) struct Masks(Mutex<Vec<(Vec<String>, Arc<Mask>)>>);

impl Key {
    pub(crate) async fn read(room: &Room, rule: &ModelRule) -> Result<Key, String> {
        if let Some(credential) = room.gateway.config.credential.clone() {
            let read = tokio::task::spawn_blocking(move || credential.read()).await;
            return read.map_err(|error| error.to_string())?.map(Key::Bearer);
        }
        let value =
            |name: &str| room.secrets.value(name).map(str::to_owned).ok_or(format!("{name} is not set"));
        Ok(match &rule.key {
            ModelKey::None => Key::None,
            // As in Anthropic's SDKs, the variable's name decides.
            ModelKey::Env(name)
                if rule.protocol == Protocol::AnthropicMessages && !name.ends_with("AUTH_TOKEN") =>
            {
                Key::Plain(value(name)?)
            }
            ModelKey::Env(name) => Key::Bearer(Presented { secret: value(name)?, headers: Vec::new() }),
            ModelKey::Aws { region } => {
                let [id, secret, token] = AWS_VARIABLES.map(value);
                Key::Aws(Signer { id: id?, secret: secret?, token: token.ok(), region: region.clone() })
            }
        })
    }

    /// Puts it on a request that is otherwise complete. `None` if no header can hold it.
    pub(crate) fn present<B>(&self, request: &mut Request<B>, body: &[u8]) -> Option<()> {
        let added = match self {
            Key::None => Vec::new(),
            Key::Plain(key) => vec![(API_KEY, key.clone())],
            Key::Aws(signer) => signer.headers(request, body, jiff::Timestamp::now())?,
            Key::Bearer(Presented { secret, headers }) => {
                let mut added = vec![(AUTHORIZATION, format!("Bearer {secret}"))];
                for (name, value) in headers {
                    let name = HeaderName::try_from(name).ok()?;
                    let own = request.headers().get_all(&name).iter().filter(|_| name == BETA);
                    let all: Vec<_> =
                        own.filter_map(|own| own.to_str().ok()).chain([value.as_str()]).collect();
                    added.push((name, all.join(",")));
                }
                added
            }
        };
        for (name, value) in added {
            request.headers_mut().insert(name, sensitive(value)?);
        }
        Some(())
    }

    fn secrets(&self) -> Vec<String> {
        match self {
            Key::None => Vec::new(),
            Key::Plain(secret) | Key::Bearer(Presented { secret, .. }) => vec![secret.clone()],
            Key::Aws(Signer { id, secret, token, .. }) => {
                [id, secret].into_iter().chain(token).cloned().collect()
            }
        }
    }
}

impl Masks {
    /// What to take out of a reply to a request with `key`.
    pub(crate) fn of(&self, key: &Key, is_error: bool) -> Result<Option<Arc<Mask>>, crate::Error> {
        let mut secrets = key.secrets();
        secrets.retain(|secret| secret.len() >= if is_error { 1 } else { SHORTEST_SECRET });
        if secrets.is_empty() {
            return Ok(None);
        }
        let mut masks = lock(&self.0);
        if let Some((_, mask)) = masks.iter().find(|(known, _)| *known == secrets) {
            return Ok(Some(mask.clone()));
        }
        let mask = Mask::of(secrets.iter().map(String::as_str))?;
        masks.truncate(MAX_MASKS - 1);
        masks.insert(0, (secrets, mask.clone()));
        Ok(Some(mask))
    }
}
