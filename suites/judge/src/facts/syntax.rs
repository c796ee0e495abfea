//! Whether a file parses.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use quick_xml::Reader;
use quick_xml::events::Event;
use serde::de::IgnoredAny;
use tree_sitter::{Language, ParseOptions, ParseState, Parser};

use crate::fix::Fix;

/// Recovery from errors can take far longer than a file's size suggests.
const TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub(super) enum Grammar {
    Java,
    Python,
    Xml,
    Json,
}

impl Grammar {
    /// The extension decides, since Kai guesses a language from the content.
    pub(super) fn of(fix: &Fix) -> Option<Self> {
        let extension = Some(fix.extension()).filter(|extension| !extension.is_empty());
        match &*extension.or(fix.language.as_ref().map(|language| language.to_lowercase()))? {
            "java" => Some(Self::Java),
            "py" | "python" => Some(Self::Python),
            "xml" | "xhtml" | "xsd" | "wsdl" => Some(Self::Xml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }

    /// The first fault in `text`. The error says why that is not known.
    pub(super) fn fault(self, text: &str) -> Result<Option<String>, String> {
        let text = text.trim_start_matches('\u{feff}');
        match self {
            Self::Java => in_code(&tree_sitter_java::LANGUAGE.into(), text),
            Self::Python => in_code(&tree_sitter_python::LANGUAGE.into(), text),
            Self::Xml => Ok(in_xml(text)),
            Self::Json => Ok(serde_json::from_str::<IgnoredAny>(text).err().map(|error| error.to_string())),
        }
    }
}

fn in_code(language: &Language, text: &str) -> Result<Option<String>, String> {
    let (mut parser, deadline) = (Parser::new(), Instant::now() + TIME);
    parser.set_language(language).map_err(|error| error.to_string())?;
    let mut watch = |_: &ParseState| {
        if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut watch);
    let mut read = |at: usize, _| text.as_bytes().get(at..).unwrap_or_default();
    let tree = parser.parse_with_options(&mut read, None, Some(options));
    let tree = tree.ok_or_else(|| format!("the parser took over {} s", TIME.as_secs()))?;
    let (mut node, mut cursor) = (tree.root_node(), tree.walk());
    if !node.has_error() {
        return Ok(None);
    }
    while let Some(inner) = node.children(&mut cursor).find(|child| child.has_error()) {
        node = inner;
    }
    let what = match text.get(node.byte_range()).and_then(|text| text.lines().next()) {
        _ if node.is_missing() => format!("`{}` is missing", node.kind()),
        start => format!("`{:.60}` does not parse", start.unwrap_or_default()),
    };
    Ok(Some(format!("line {}: {what}", node.start_position().row + 1)))
}

/// A lone comment passes: it is how Kai says that a file is to be deleted.
fn in_xml(text: &str) -> Option<String> {
    let (mut reader, mut depth, mut roots) = (Reader::from_str(text), 0_usize, 0);
    let fault = loop {
        let event = match reader.read_event() {
            Ok(event) => event,
            Err(error) => break error.to_string(),
        };
        if let Event::Start(tag) | Event::Empty(tag) = &event {
            // The check for repeated attributes would take quadratic time.
            if let Some(error) = tag.attributes().with_checks(false).find_map(Result::err) {
                break error.to_string();
            }
            roots += usize::from(depth == 0);
        }
        match event {
            _ if roots > 1 => break "there is a second root element".into(),
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::Text(words) if depth == 0 && !words.trim().is_empty() => {
                break "there is text outside the root element".into();
            }
            Event::Eof if depth > 0 => break "it ends inside an element".into(),
            Event::Eof => return None,
            _ => {}
        }
    };
    let line = text.bytes().take(reader.buffer_position() as usize).filter(|byte| *byte == b'\n').count() + 1;
    Some(format!("line {line}: {fault}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_grammar_takes_sound_text_and_places_a_fault() {
        for (grammar, sound, broken, expected) in [
            (
                Grammar::Java,
                "record A(int b) {\n int c() { return b; } }",
                ("b; }", "b }"),
                "line 2: `;` is missing",
            ),
            (Grammar::Python, "def f(a):\n    return [a]\n", ("[a]", "[a)"), "line 2: "),
            (Grammar::Xml, "<?xml version='1.0'?>\n<a b='c'>&d;<e/></a>", ("</a>", "</b>"), "line 2: "),
            (Grammar::Xml, "<!-- Delete this file. -->", ("<!--", ""), "outside the root"),
            (Grammar::Xml, "<a b='c'></a>", ("'c'", "c"), "line 1: "),
            (Grammar::Json, "{\"a\": [1]}", ("]", ""), "line 1"),
        ] {
            assert_eq!(grammar.fault(sound), Ok(None));
            let fault = grammar.fault(&sound.replace(broken.0, broken.1)).unwrap().unwrap();
            assert!(fault.contains(expected), "{fault}");
        }
    }

    #[test]
    fn deep_nesting_is_no_crash() {
        for (grammar, opening) in
            [(Grammar::Java, "{"), (Grammar::Python, "("), (Grammar::Xml, "<a>"), (Grammar::Json, "[")]
        {
            assert!(grammar.fault(&opening.repeat(50_000)).unwrap().is_some());
        }
    }
}
