//! The file format's JSON Schema, and the test that holds it to the parser.

/// The JSON Schema of a policy file, for editors and linters.
pub const JSON_SCHEMA: &str = include_str!("../../policy.schema.json");

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};

    use super::JSON_SCHEMA;
    use crate::schema::File;

    /// Puts a value in its place in an otherwise valid file.
    type Place<'a> = &'a dyn Fn(Value) -> Value;

    /// What the parser says that it expected instead of `value`, or `None` if it takes it.
    fn complaint(place: Place, value: Value) -> Option<String> {
        let text = toml::to_string(&place(value)).unwrap();
        toml::from_str::<File>(&text).err().map(|error| error.message().to_owned())
    }

    fn quoted(message: &str) -> BTreeSet<&str> {
        message.split('`').skip(1).step_by(2).filter(|word| *word != "?").collect()
    }

    fn words(list: &Value) -> BTreeSet<&str> {
        list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
    }

    fn resolve<'a>(root: &'a Value, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |link| root.pointer(&link[1..]).unwrap())
    }

    /// Returns how many tables it compared.
    fn compare(root: &Value, node: &Value, name: &str, place: Place) -> usize {
        let node = resolve(root, node);
        if node["type"] == "array" {
            return compare(root, &node["items"], name, &|item| place(json!([item])));
        }
        let unknown =
            complaint(place, if node["type"] == "object" { json!({ "?": "" }) } else { json!("?") });
        let unknown = unknown.filter(|message| message.starts_with("unknown"));
        let Some(keys) = node["properties"].as_object() else {
            assert_eq!(quoted(&unknown.unwrap_or_default()), words(&node["enum"]), "the values of {name}");
            return 0;
        };
        let described = keys.keys().map(String::as_str).collect();
        assert_eq!(quoted(&unknown.unwrap()), described, "policy.schema.json must list the keys of {name}");
        assert_eq!(node["additionalProperties"], false, "{name}");

        let example = |key: &str| resolve(root, &keys[key])["examples"][0].clone();
        let table = |omit: &str| -> serde_json::Map<_, _> {
            words(&node["required"])
                .into_iter()
                .filter(|key| *key != omit)
                .map(|key| (key.into(), example(key)))
                .collect()
        };
        assert_eq!(complaint(place, table("").into()), None, "{name} needs more than its required keys");
        // The version is checked apart, for a better message.
        for key in words(&node["required"]).into_iter().filter(|key| *key != "version") {
            assert!(complaint(place, table(key).into()).is_some(), "{name} does not need {key}");
        }
        let nested = keys.iter().filter(|(_, node)| **node != false).map(|(key, inner)| {
            assert!(inner["description"].is_string(), "{name}.{key} has no description");
            compare(root, inner, &format!("{name}.{key}"), &|value| {
                let mut table = table("");
                table.insert(key.clone(), value);
                place(table.into())
            })
        });
        1 + nested.sum::<usize>()
    }

    #[test]
    fn it_has_the_parsers_keys_and_values() {
        let root: Value = serde_json::from_str(JSON_SCHEMA).unwrap();
        assert!(compare(&root, &root, "policy", &|file| file) > 15);
    }
}
