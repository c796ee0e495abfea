//! What tokens cost.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use examroom_policies::{printable, toml_error};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Usage;
use crate::json::{self, list, text};

const VERSION: u32 = 1;
const MILLION: f64 = 1e6;
const MAX_FILE: u64 = 16 << 20;
/// What providers that charge for writing to their cache ask, as a multiple of the input's price.
const CACHE_WRITE: f64 = 1.25;

/// Where a run's prices come from.
#[derive(Debug, Clone, Default)]
pub enum PriceSource {
    /// Nowhere, so cost is known only if replies state it.
    #[default]
    None,
    /// The operator's table.
    Table(Arc<Prices>),
    /// The provider's list of models.
    Provider,
}

/// A table of prices by model id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    version: u32,
    pub(crate) models: BTreeMap<String, Price>,
}

/// One model's prices, in US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `input` and `output`")]
pub struct Price {
    input: f64,
    output: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cached: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write: Option<f64>,
}

/// Why a file of prices is refused. It is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PriceError(String);

impl PriceSource {
    /// Reads the value of `--prices`: a file's path, or `provider`.
    pub fn from_flag(value: &str) -> Result<Self, PriceError> {
        if value == "provider" {
            return Ok(Self::Provider);
        }
        let mut contents = String::new();
        let read = File::open(value).and_then(|file| file.take(MAX_FILE + 1).read_to_string(&mut contents));
        match read.map_err(|error| invalid(value, format_args!("cannot read the prices: {error}")))? as u64 {
            ..=MAX_FILE => Ok(Self::Table(Arc::new(Prices::parse(value, &contents)?))),
            _ => Err(invalid(value, "a file of prices has at most 16 MiB")),
        }
    }
}

impl Prices {
    /// Parses a table in TOML or JSON, or a provider's saved list of models. `name` is for messages.
    pub fn parse(name: &str, contents: &str) -> Result<Self, PriceError> {
        let contents = contents.trim_start_matches('\u{feff}');
        let prices = if contents.trim_start().starts_with('{') {
            let json = json::parse(contents.as_bytes()).map_err(|error| invalid(name, error))?;
            match json["data"].is_array() {
                true => Self::of_list(&json),
                false => serde_json::from_str(contents).map_err(|error| invalid(name, error))?,
            }
        } else {
            toml::from_str(contents).map_err(|error| PriceError(toml_error(name, contents, &error)))?
        };
        if prices.version != VERSION {
            return Err(invalid(name, format_args!("this examroom reads only `version = {VERSION}`")));
        }
        match prices.models.iter().find(|(_, price)| !price.is_sound()) {
            Some((model, _)) => {
                Err(invalid(name, format_args!("each price of `{model}` must be zero or more")))
            }
            None if prices.models.is_empty() => Err(invalid(name, "it has no model's prices")),
            None => Ok(prices),
        }
    }

    /// The prices in the reply to `GET /models`, where they are for one token.
    pub fn of_list(reply: &Value) -> Self {
        let entry = |model: &Value| {
            let each = |key: &str| {
                let price = &model["pricing"][key];
                Some((price.as_f64().or(text(price).parse().ok())? * MILLION * 1e9).round() / 1e9)
            };
            let (cached, cache_write) = (each("input_cache_read"), each("input_cache_write"));
            let price = Price { input: each("prompt")?, output: each("completion")?, cached, cache_write };
            price.is_sound().then(|| (text(&model["id"]).to_owned(), price))
        };
        Self { version: VERSION, models: list(&reply["data"]).iter().filter_map(entry).collect() }
    }

    /// Each model's id and prices.
    pub fn all(&self) -> impl Iterator<Item = (&str, Price)> {
        self.models.iter().map(|(id, price)| (id.as_str(), *price))
    }

    /// The prices of the model with exactly this id.
    pub fn of(&self, model: &str) -> Option<Price> {
        self.models.get(model).copied()
    }
}

impl Default for Prices {
    fn default() -> Self {
        Self { version: VERSION, models: BTreeMap::new() }
    }
}

impl Price {
    /// In US dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let [cached, written] = [usage.cached, usage.cache_write].map(|tokens| tokens.unwrap_or(0) as f64);
        let millionths = (usage.input as f64 - cached - written).max(0.0) * self.input
            + cached * self.cached.unwrap_or(self.input)
            + written * self.cache_write.unwrap_or(self.input * CACHE_WRITE)
            + usage.output as f64 * self.output;
        millionths / MILLION
    }

    /// Whether each is a number, and none is negative.
    pub fn is_sound(&self) -> bool {
        let all = [Some(self.input), Some(self.output), self.cached, self.cache_write];
        all.into_iter().flatten().all(|price| price.is_finite() && price >= 0.0)
    }
}

fn invalid(name: &str, problem: impl std::fmt::Display) -> PriceError {
    PriceError(printable(&format!("{name}: {problem}")).into_owned())
}
