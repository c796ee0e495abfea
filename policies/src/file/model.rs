//! A policy's `[[network.model]]` tables.

use toml::Spanned;

use super::{Document, variable};
use crate::{Error, ModelKey, ModelRule, Policy, Protocol, RegistryUrl, Upstream, schema};

impl Document<'_> {
    pub(super) fn add_model(&self, table: &Spanned<schema::Model>, policy: &mut Policy) -> Result<(), Error> {
        let raw = table.get_ref();
        let id =
            |id: &String| if id.is_empty() { Err("a model's id cannot be empty") } else { Ok(id.clone()) };
        let rule = ModelRule {
            rule: self.label(table.span()),
            protocol: raw.protocol,
            url: self.one(&raw.url, |url| RegistryUrl::parse(url))?,
            upstream: self.optional(&raw.upstream, |upstream| Upstream::parse(upstream))?,
            key: self.model_key(raw)?,
            models: self.list(&raw.models, id)?,
        };
        if rule.exposes_key() && !raw.plain_http {
            let problem =
                "the key would cross the network in the clear: use `https://`, or set `plain_http = true`";
            return Err(self.invalid(raw.url.span(), problem));
        }
        if rule.key == ModelKey::None || self.may_use_host(table.span(), "a model's key", policy) {
            policy.network.models.push(rule);
        }
        Ok(())
    }

    fn model_key(&self, raw: &schema::Model) -> Result<ModelKey, Error> {
        let from_env = self.optional(&raw.key_env, |name| variable(name))?;
        let region = self.optional(&raw.aws_region, |region| {
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            match region {
                _ if raw.protocol != Protocol::BedrockConverse => {
                    Err("only `bedrock-converse` takes `aws_region`")
                }
                _ if from_env.is_some() => {
                    Err("give `key_env` for an API key or `aws_region` to sign, not both")
                }
                _ if region.is_empty() || !region.chars().all(is_plain) => {
                    Err("expected a region, such as `us-east-1`")
                }
                _ => Ok(region.clone()),
            }
        })?;
        Ok(from_env
            .map(ModelKey::Env)
            .or(region.map(|region| ModelKey::Aws { region }))
            .unwrap_or(ModelKey::None))
    }
}
