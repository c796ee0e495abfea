//! Reads the Java level and the repositories from a `pom.xml`.

use std::collections::HashMap;
use std::{io, thread};

use roxmltree::{Document, Node, ParsingOptions};

const MAX_NODES: u32 = 20_000;
/// The parser recurses for each level of nesting, and a hostile file can nest all of its nodes.
const STACK_BYTES: usize = MAX_NODES as usize * 8 * 1024;
/// A property may be defined by another.
const MAX_REFERENCES: usize = 8;
const LEVEL_PROPERTIES: [&str; 4] =
    ["maven.compiler.release", "maven.compiler.target", "maven.compiler.source", "java.version"];

pub(super) struct Pom {
    pub(super) java_level: Option<u8>,
    pub(super) repositories: Vec<String>,
}

impl Pom {
    pub(super) fn parse(text: &str) -> io::Result<Self> {
        let options = || ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
        let parse = || Document::parse_with_options(text, options()).map(|pom| Self::of(pom.root_element()));
        thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, parse)?;
            let parsed = parser.join().map_err(|_| io::Error::other("the XML parser failed"))?;
            parsed.map_err(|error| io::Error::other(format!("{:.200}", error.to_string())))
        })
    }

    fn of(project: Node) -> Self {
        let defined = named(project, "properties").flat_map(|table| table.children());
        let properties: HashMap<_, _> =
            defined.filter_map(|node| Some((node.tag_name().name(), text(node)?))).collect();
        let expand = |value| {
            let refer = |value: &&str| properties.get(value.strip_prefix("${")?.strip_suffix('}')?).copied();
            std::iter::successors(Some(value), refer).take(MAX_REFERENCES).last()
        };
        let is_compiler =
            |plugin: &Node| named(*plugin, "artifactId").any(|id| text(id) == Some("maven-compiler-plugin"));
        let configured = project
            .descendants()
            .filter(is_compiler)
            .flat_map(|plugin| named(plugin, "configuration"))
            .flat_map(|table| {
                ["release", "target", "source"].into_iter().flat_map(move |key| named(table, key))
            })
            .filter_map(text);
        let levels =
            configured.chain(LEVEL_PROPERTIES.iter().filter_map(|name| properties.get(name).copied()));
        // Those in `distributionManagement` are for uploads.
        let lists = project
            .descendants()
            .filter(|node| matches!(node.tag_name().name(), "repositories" | "pluginRepositories"));
        let urls = lists.flat_map(|list| list.children()).flat_map(|repository| named(repository, "url"));
        Self {
            java_level: levels.filter_map(|level| expand(level)?.trim_start_matches("1.").parse().ok()).max(),
            // A long value is no URL, and one that many repositories refer to would be copied for each.
            repositories: urls
                .filter_map(text)
                .filter_map(expand)
                .filter(|url| url.len() < 1024)
                .map(String::from)
                .collect(),
        }
    }
}

fn named<'a, 'x>(parent: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    parent.children().filter(move |child| child.tag_name().name() == name)
}

fn text<'a>(node: Node<'a, '_>) -> Option<&'a str> {
    node.text().map(str::trim)
}
