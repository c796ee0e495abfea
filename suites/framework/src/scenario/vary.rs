//! Seeded variations, so that no stored answer fits.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Request, Scenario};

const MAX_WORD: usize = 10_000;

/// A value that `${NAME}` stands for. It has one way of being drawn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Variable {
    default: Value,
    /// So many lower-case letters.
    #[serde(skip_serializing_if = "Option::is_none")]
    word: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    int: Option<[i64; 2]>,
    /// A string with two places.
    #[serde(skip_serializing_if = "Option::is_none")]
    decimal: Option<[Value; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    choice: Option<Vec<Value>>,
}

type Values<'a> = BTreeMap<&'a str, Value>;

impl Variable {
    /// `None` unless it has exactly one way, and a sound one.
    fn draw(&self, rng: &mut Rng) -> Option<Value> {
        let cents = |bound: &Value| {
            Some((bound.as_f64().or_else(|| bound.as_str()?.parse().ok())? * 100.0).round() as i64)
        };
        match (self.word, self.int, &self.decimal, &self.choice) {
            (Some(length @ 1..=MAX_WORD), None, None, None) => {
                Some(String::from_iter((0..length).map(|_| rng.lowercase())).into())
            }
            (None, Some([low, high]), None, None) if low <= high => Some(rng.i64(low..=high).into()),
            (None, None, Some([low, high]), None) => {
                let range = Some(cents(low)?..=cents(high)?).filter(|range| !range.is_empty())?;
                Some(format!("{:.2}", rng.i64(range) as f64 / 100.0).into())
            }
            (None, None, None, Some(choices)) => rng.choice(choices).cloned(),
            _ => None,
        }
    }
}

impl Scenario {
    /// With each variable's default.
    pub(crate) fn fixed(&self) -> Self {
        self.with(
            &self.vary.iter().map(|(name, variable)| (name.as_str(), variable.default.clone())).collect(),
        )
    }

    /// All that is played: each scenario in its fixed form, and then `draws` of each that varies.
    pub(crate) fn expand(scenarios: &[Self], draws: usize, seed: u32) -> Vec<Self> {
        let mut rng = Rng::with_seed(seed.into());
        let mut all = Vec::from_iter(scenarios.iter().map(Self::fixed));
        for scenario in scenarios.iter().filter(|scenario| !scenario.vary.is_empty()) {
            for draw in 1..=draws {
                let values =
                    scenario.vary.iter().filter_map(|(name, it)| Some((name.as_str(), it.draw(&mut rng)?)));
                let id = format!("{}~seed-{seed}-{draw}", scenario.id);
                all.push(Self { id, ..scenario.with(&values.collect()) });
            }
        }
        all
    }

    pub(super) fn check_variables(&self) -> Result<(), String> {
        if let Some((name, _)) =
            self.vary.iter().find(|(_, variable)| variable.draw(&mut Rng::with_seed(0)).is_none())
        {
            return Err(format!(
                "`vary.{name}` needs one of `word`: LENGTH, `int`: [LOW, HIGH], `decimal`: [LOW, HIGH] and `choice`: [...]"
            ));
        }
        let fixed = self.fixed();
        // A scenario with no variables may well send such text.
        let left = serde_json::to_string(&fixed).ok().filter(|_| !self.vary.is_empty()).unwrap_or_default();
        let unknown =
            BTreeSet::from_iter(left.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)));
        match unknown.first() {
            Some(name) => Err(format!("${{{name}}} is not in `vary`")),
            None => fixed.requests().try_for_each(Request::check_uploads),
        }
    }

    fn with(&self, values: &Values) -> Self {
        let each = |requests: &[Request]| requests.iter().map(|request| request.with(values)).collect();
        let (setup, concurrent, request) =
            (each(&self.setup), each(&self.concurrent), self.request.with(values));
        Self {
            id: self.id.clone(),
            fixture: self.fixture.clone(),
            vary: BTreeMap::new(),
            setup,
            concurrent,
            request,
        }
    }
}

impl Request {
    fn with(&self, values: &Values) -> Self {
        let mut request = self.clone();
        let mut texts = Vec::from_iter(request.headers.values_mut().map(|text| &mut text.0));
        texts.extend([&mut request.path].into_iter().chain(&mut request.raw_body));
        if let Some(form) = &mut request.multipart {
            texts.extend(form.fields.values_mut().map(|text| &mut text.0));
            for upload in &mut form.files {
                texts.extend(
                    [&mut upload.filename, &mut upload.content_b64]
                        .into_iter()
                        .chain(&mut upload.content_type),
                );
            }
        }
        texts.into_iter().for_each(|text| fill(text, values));
        request.body.iter_mut().for_each(|body| fill_json(body, values));
        request
    }
}

fn fill(text: &mut String, values: &Values) {
    for (name, value) in values {
        *text = text
            .replace(&format!("${{{name}}}"), &value.as_str().map_or_else(|| value.to_string(), Into::into));
    }
}

/// A string that is only a variable takes that variable's type.
fn fill_json(json: &mut Value, values: &Values) {
    match json {
        Value::String(text) => {
            match text.strip_prefix("${").and_then(|rest| values.get(rest.strip_suffix('}')?)) {
                Some(value) => *json = value.clone(),
                None => fill(text, values),
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill_json(item, values)),
        Value::Object(fields) => fields.values_mut().for_each(|field| fill_json(field, values)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::Scenario;

    #[test]
    fn a_seed_decides_the_draws_and_leaves_the_fixed_form_alone() {
        let scenarios = crate::scenario::parse(
            r#"[{"id": "a", "method": "PUT", "path": "/${w}/", "body": {"n": "${n}", "s": "${n} ${d}"}, "vary": {
                "w": {"default": "x", "word": 12}, "n": {"default": 7, "int": [10, 99]},
                "d": {"default": "1.50", "decimal": ["2.00", 2]}}}]"#,
        )
        .unwrap();
        let shown =
            |seed| Vec::from_iter(Scenario::expand(&scenarios, 1, seed).iter().map(|it| it.request.shown()));
        assert_eq!(shown(1)[0], r#"PUT /x/ {"n":7,"s":"7 1.50"}"#);
        assert!(shown(1)[1].ends_with(r#" 2.00"}"#) && !shown(1)[1].contains("/x/"), "{:?}", shown(1));
        assert_eq!(shown(1), shown(1));
        assert!(shown(1)[0] == shown(2)[0] && shown(1)[1] != shown(2)[1]);
    }
}
