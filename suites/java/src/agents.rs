//! The suite's own agents: the native loop with a prompt, a tool, or a first edit.

use std::path::PathBuf;

use examroom_suite::trees::Tree;
use examroom_suite::{Fault, Persona, Tool, ToolError, ToolSpec, Workroom, tool_arguments};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::TARGET_JDK;
use crate::project::xml::{Element, splice};
use crate::project::{self, Pom};
use crate::versions::{Table, numbers};

pub(crate) const NAMES: [&str; 4] = ["baseline", "pe", "rag", "hybrid"];
const LEVEL_PROPERTIES: [&str; 3] = ["maven.compiler.source", "maven.compiler.target", "java.version"];

const BUILD: &str = "You are moving a Maven project from Java 8 to Java 17. Run `mvn clean verify`, read its first \
    error, mend the cause, and run it again.";
const STOP: &str = "Change only what the build needs, and stop as soon as it passes.";
const UPGRADE: &str = "Also raise every dependency to its newest version that works on Java 17, across major \
    versions too, and adapt the code to it. You are done when the build passes with them all raised.";
const LOOK_UP: &str = "Look up each dependency with `search_dependency_version` before you choose its version. Where \
    that has no entry, go by what you know.";
const REPAIR: &str = "A tool has already set the Java level in each pom and raised the dependencies' versions; `git \
    diff` shows what it did. Repair what that broke. Do not lower any version.";

struct Lookup<'a>(&'a Table);

pub(crate) fn persona<'a>(
    name: &str,
    table: Option<&'a Table>,
    workspace: &Tree,
) -> Result<Persona<'a>, Fault> {
    let table = || {
        let advice = "write the task again with --versions";
        table.ok_or_else(|| Fault::input(format_args!("the agent `{name}` needs a version table; {advice}")))
    };
    let told = |parts: &[&str]| Persona { guidance: parts.join(" "), ..Persona::default() };
    Ok(match name {
        "baseline" => told(&[BUILD, STOP]),
        "pe" => told(&[BUILD, UPGRADE]),
        "rag" => Persona { tools: vec![Box::new(Lookup(table()?))], ..told(&[BUILD, UPGRADE, LOOK_UP]) },
        "hybrid" => {
            let table = table()?;
            let edits = project::poms(workspace)?.into_iter().filter_map(|pom| raise(pom, table)).collect();
            Persona { edits, ..told(&[BUILD, REPAIR]) }
        }
        _ => return Err(Fault::input(format_args!("its suite has no agent `{name}`"))),
    })
}

/// The pom with its level at the target and its literal versions no lower than the table's, if that changes it.
fn raise(Pom { path, bytes, root }: Pom, table: &Table) -> Option<(PathBuf, Vec<u8>)> {
    let properties = root.descendants().filter(|it| it.name == "properties").flat_map(|list| &list.children);
    let levels =
        properties.filter(|it| LEVEL_PROPERTIES.contains(&&*it.name)).map(|it| (it, TARGET_JDK.to_string()));
    let versions = root.dependencies().filter_map(|(name, dependency)| {
        let (own, newest) = (*dependency.all("version").first()?, table.get(&name?)?);
        let is_literal = own.text().starts_with(|c: char| c.is_ascii_digit()) && !own.text().contains('$');
        (is_literal && numbers(own.text()) < numbers(newest)).then(|| (own, newest.clone()))
    });
    let edit = |(element, text): (&Element, String)| {
        Some((element.content.clone().filter(|_| element.children.is_empty())?, text.into_bytes()))
    };
    let raised = splice(&bytes, levels.chain(versions).filter_map(edit).collect());
    (raised != bytes).then_some((path, raised))
}

impl Tool for Lookup<'_> {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "search_dependency_version".into(),
            description: "Gives the version to use of one Maven dependency.".into(),
            parameters: json!({
                "type": "object",
                "properties": { "dependency_coordinate": { "type": "string", "description": "groupId:artifactId" } },
                "required": ["dependency_coordinate"],
            }),
        }
    }

    fn call(&mut self, arguments: &Value, _: &mut dyn Workroom) -> Result<String, ToolError> {
        #[derive(Deserialize)]
        struct Arguments {
            dependency_coordinate: String,
        }
        let Arguments { dependency_coordinate: name } = tool_arguments(arguments)?;
        Ok(match self.0.get(name.trim()) {
            Some(version) => format!("{}:{version}", name.trim()),
            None => {
                "There is no entry for that. Give exactly groupId:artifactId, or choose the version yourself."
                    .into()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_levels_and_lower_literal_versions_are_raised() {
        let table = Table::from([("g:a".into(), "2.10".into())]);
        let raised = |inside: &str| {
            let bytes = format!("<project>\r\n{inside}</project>").into_bytes();
            let pom = Pom { path: PathBuf::new(), root: Element::parse(&bytes).unwrap(), bytes };
            raise(pom, &table).map(|(_, bytes)| String::from_utf8(bytes).unwrap())
        };
        let dependency = |name: &str, version: &str| {
            format!(
                "<dependency><groupId>g</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
            )
        };
        let level =
            |level: &str| format!("<properties><java.version>{level}</java.version><x>1.8</x></properties>");
        let expected = format!("<project>\r\n{}{}</project>", level("17"), dependency("a", "2.10"));
        assert_eq!(raised(&(level("1.8") + &dependency("a", "2.9"))), Some(expected));
        for (name, version) in [("a", "3.0"), ("a", "${a.version}"), ("a", "[1,2)"), ("b", "1.0")] {
            assert_eq!(raised(&dependency(name, version)), None, "{name} {version}");
        }
    }
}
