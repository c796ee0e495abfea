//! The pulling half of the OCI distribution API, and its ways to sign in.
//!
//! A credential is looked for only once the registry has refused to go without, so that what is public is known
//! to be.

use docker_credential::DockerCredential;
use examroom_toolchains::Search;
use http_auth::ChallengeParser;
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use url::Url;

use super::credentials::{self, Login};
use super::transport::Transport;
use super::{Sink, Source};
use crate::digest::Digest;
use crate::error::plain;
use crate::manifest::{OCI_INDEX, OCI_MANIFEST, Part};
use crate::name::Name;
use crate::{Error, Images};

const DOCKER_TYPES: &str = "application/vnd.docker.distribution.manifest.list.v2+json, \
                            application/vnd.docker.distribution.manifest.v2+json";
/// Registries hide a private repository behind any of the first three, and ration strangers with the last.
const LOGIN_MAY_HELP: [u16; 4] = [401, 403, 404, 429];

pub(super) struct Registry<'a> {
    name: &'a Name,
    /// Ends in `/v2/`.
    api: Url,
    transport: Transport,
    search: Search,
    challenge: Option<Challenge>,
    login: Option<Login>,
    token: Option<String>,
}

enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String> },
}

impl<'a> Registry<'a> {
    pub(super) fn reach(images: &Images, name: &'a Name) -> Result<Self, Error> {
        let api = |scheme| {
            Url::parse(&format!("{scheme}://{}/v2/", name.reference.resolve_registry()))
                .map_err(|cause| Error::BadName { name: name.to_string(), why: cause.to_string() })
        };
        let search = Search::of_this_process();
        let transport = Transport::new(&api("https")?, &images.route, &search, images.interrupt)?;
        let mut registry =
            Self { name, api: api("https")?, transport, search, challenge: None, login: None, token: None };
        let greet = |it: &Self| it.transport.send(it.transport.client.get(it.api.clone()));
        let reply = match greet(&registry) {
            // One that shows a certificate speaks TLS, and what is wrong with that is the error to give.
            Err(Error::Unavailable { why })
                if registry.transport.is_local && !why.contains("certificate") =>
            {
                registry.api = api("http")?;
                greet(&registry)?
            }
            other => other?,
        };
        registry.heed_challenge(&reply);
        Ok(registry)
    }

    fn get(&mut self, kind: &str, version: &str) -> Result<Response, Error> {
        let url = format!("{}{}/{kind}/{version}", self.api, self.name.reference.repository());
        let mut reply = self.ask(&url)?;
        if LOGIN_MAY_HELP.contains(&reply.status().as_u16())
            && self.challenge.is_some()
            && self.login.is_none()
        {
            (self.login, self.token) = (credentials::find(&self.search, &self.name.reference)?, None);
            if self.login.is_some() {
                reply = self.ask(&url)?;
            }
        }
        if reply.status() == StatusCode::OK { Ok(reply) } else { Err(self.refusal(reply)) }
    }

    /// Gets a new token if the registry wants one. The reply may be the token server's refusal.
    fn ask(&mut self, url: &str) -> Result<Response, Error> {
        let reply = self.send(url)?;
        let Some(Challenge::Bearer { realm, service }) = self.heed_challenge(&reply) else {
            return Ok(reply);
        };
        let (realm, service) = (realm.clone(), service.clone());
        let reply = self.ask_for_token(&realm, service.as_deref())?;
        if reply.status() != StatusCode::OK {
            return Ok(reply);
        }
        let answer = self.transport.json(reply)?;
        let token =
            ["token", "access_token"].iter().find_map(|key| answer[key].as_str().filter(|it| !it.is_empty()));
        let missing = || Error::Unavailable { why: "the registry's token server gave no token".into() };
        self.token = Some(token.ok_or_else(missing)?.into());
        self.send(url)
    }

    fn send(&self, url: &str) -> Result<Response, Error> {
        let request = self
            .transport
            .client
            .get(url)
            .header(ACCEPT, format!("{OCI_INDEX}, {OCI_MANIFEST}, {DOCKER_TYPES}"));
        self.transport.send(match (&self.challenge, &self.token, self.credential()) {
            (_, Some(token), _) => request.bearer_auth(token),
            (Some(Challenge::Basic), _, Some(DockerCredential::UsernamePassword(user, password))) => {
                request.basic_auth(user, Some(password))
            }
            _ => request,
        })
    }

    fn ask_for_token(&self, realm: &str, service: Option<&str>) -> Result<Response, Error> {
        let no_url = |_| Error::Unavailable { why: "the registry's token server has no URL".into() };
        let (realm, client) = (Url::parse(realm).map_err(no_url)?, &self.transport.client);
        self.transport.check(&realm)?;
        let scope = format!("repository:{}:pull", self.name.reference.repository());
        let mut fields = Vec::from_iter(service.map(|service| ("service", service)));
        fields.push(("scope", &scope));
        self.transport.send(match self.credential() {
            None => client.get(realm).query(&fields),
            Some(DockerCredential::UsernamePassword(user, password)) => {
                client.get(realm).query(&fields).basic_auth(user, Some(password))
            }
            Some(DockerCredential::IdentityToken(token)) => {
                fields.extend([
                    ("grant_type", "refresh_token"),
                    ("client_id", "examroom"),
                    ("refresh_token", token),
                ]);
                client.post(realm).form(&fields)
            }
        })
    }

    /// Only the registry itself may say where a credential goes, and not a host that it redirects to.
    fn heed_challenge(&mut self, reply: &Response) -> Option<&Challenge> {
        if reply.status() != StatusCode::UNAUTHORIZED || reply.url().origin() != self.api.origin() {
            return None;
        }
        let headers =
            reply.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let offered =
            headers.flat_map(|text| ChallengeParser::new(text).map_while(Result::ok)).filter_map(|it| {
                let field = |name| it.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                let field = |name| field(name).map(|(_, value)| value.to_unescaped());
                match it.scheme.to_ascii_lowercase().as_str() {
                    "bearer" => Some(Challenge::Bearer { realm: field("realm")?, service: field("service") }),
                    "basic" => Some(Challenge::Basic),
                    _ => None,
                }
            });
        let best = offered.min_by_key(|challenge| matches!(challenge, Challenge::Basic))?;
        Some(self.challenge.insert(best))
    }

    fn credential(&self) -> Option<&DockerCredential> {
        self.login.as_ref().map(|login| &login.credential)
    }

    fn refusal(&self, reply: Response) -> Error {
        let (status, host) = (reply.status(), self.name.reference.registry());
        let body = self.transport.json(reply).unwrap_or_default();
        let message = body["errors"][0]["message"].as_str().map(|text| format!(", \"{}\"", plain(text)));
        let said = format!("{host} answered {status}{}", message.unwrap_or_default());
        let log_in = format!("`docker login {host}` or `podman login {host}`");
        match (status.as_u16(), &self.login) {
            (401 | 403, None) => Error::Refused { why: format!("{said}: check the name, or use {log_in}") },
            (401 | 403, Some(Login { file, .. })) => Error::Refused {
                why: format!(
                    "{said} to the login in {}: check the name, or renew it with {log_in}",
                    file.display()
                ),
            },
            (404, _) => Error::Refused { why: format!("{said}: check the name and the tag") },
            _ => Error::Unavailable { why: said },
        }
    }
}

impl Source for Registry<'_> {
    fn has_used_credential(&self) -> bool {
        self.login.is_some()
    }

    fn top(&mut self, sink: &mut Sink<'_>) -> Result<(), Error> {
        let reply = self.get("manifests", self.name.version())?;
        let claimed =
            reply.headers().get("docker-content-digest").and_then(|it| Digest::parse(it.to_str().ok()?).ok());
        let mut content = Vec::new();
        self.transport.receive(reply, &mut |chunk| {
            content.extend_from_slice(chunk);
            sink(chunk)
        })?;
        claimed.map_or(Ok(()), |claimed| claimed.check("its manifest", Digest::of(content)))
    }

    fn part(&mut self, part: Part, digest: &Digest, sink: &mut Sink<'_>) -> Result<(), Error> {
        let reply =
            self.get(if part == Part::Manifest { "manifests" } else { "blobs" }, &digest.to_string())?;
        self.transport.receive(reply, sink)
    }
}
