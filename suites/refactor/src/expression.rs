//! Prompts and pass expressions, both in Jinja.

use std::collections::BTreeMap;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;

/// Ends a template that loops for long.
const FUEL: u64 = 1_000_000;
const MAX_EXPRESSION_BYTES: usize = 1000;

fn environment<'a>() -> Environment<'a> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment
}

pub(crate) fn check_template(template: &str) -> Result<(), String> {
    environment().template_from_str(template).map(drop).map_err(|error| error.to_string())
}

pub(crate) fn render(template: &str, values: &Value) -> Result<String, String> {
    environment().render_str(template, Serde(values)).map_err(|error| error.to_string())
}

/// Refuses one that is anything but logic over these stages, or that holds when they all fail.
pub(crate) fn check(expression: &str, stages: &[&str]) -> Result<(), String> {
    if expression.len() > MAX_EXPRESSION_BYTES {
        return Err(format!("it is over {MAX_EXPRESSION_BYTES} bytes long"));
    }
    let mut words = expression.split(|c: char| c.is_whitespace() || "()".contains(c));
    let is_known = |word: &&str| ["", "and", "or", "not"].contains(word) || stages.contains(word);
    if let Some(word) = words.find(|word| !is_known(word)) {
        let stages = stages.join(", ");
        return Err(format!("{word:?} is neither `and`, `or` or `not`, nor a verify stage ({stages})"));
    }
    match holds(expression, &stages.iter().map(|name| (*name, false)).collect())? {
        true => Err("it holds even when every stage fails".into()),
        false => Ok(()),
    }
}

pub(crate) fn holds(expression: &str, stages: &BTreeMap<&str, bool>) -> Result<bool, String> {
    let environment = environment();
    let value = environment.compile_expression(expression).and_then(|it| it.eval(Serde(stages)));
    value.map(|value| value.is_true()).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_logic_over_stages_that_can_fail_is_an_expression() {
        assert_eq!(check("a and (b or not a)", &["a", "b"]), Ok(()));
        let deep = format!("{}a{}", "(".repeat(400), ")".repeat(400));
        for bad in ["a and c", "a && b", "true", "not a", "a and", "", "(a", "range(9)", &deep] {
            assert!(check(bad, &["a", "b"]).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_value_is_never_taken_for_a_template_and_an_unknown_name_is_refused() {
        let values = serde_json::json!({ "a": "{{ b }} <&>" });
        assert_eq!(render("{{ a }}", &values).unwrap(), "{{ b }} <&>");
        assert!(render("{{ b }}", &values).is_err());
        let endless = "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}";
        assert!(render(endless, &values).unwrap_err().contains("fuel"));
    }
}
