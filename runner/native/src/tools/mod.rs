//! The tools that every native agent has. All that they touch, they touch from inside the room.

mod capture;
mod files;
mod shell;

use examroom_suite::{Tool, ToolSpec};
use serde_json::{Value, json};

pub(crate) fn built_in<'a>() -> Vec<Box<dyn Tool + 'a>> {
    vec![Box::new(shell::Shell::default()), Box::new(files::Read), Box::new(files::Edit)]
}

pub(crate) fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec { name: name.into(), description: description.into(), parameters }
}
