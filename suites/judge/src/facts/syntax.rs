//! Whether a file parses.

use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use quick_xml::Reader;
use quick_xml::events::Event;
use regex::Regex;
use serde::de::IgnoredAny;
use tree_sitter::{Language, ParseOptions, ParseState, Parser};

use crate::fix::Fix;
use crate::text::pattern;

/// Recovery from errors can take far longer than a file's size suggests.
const TIME: Duration = Duration::from_secs(20);
/// The scanner for Python writes past its buffer at about 380 levels, and each level takes a column.
const MAX_INDENT: usize = 350;
/// Sound code that the grammars lack: newer patterns, module imports, code before `super`, annotations within a
/// type, and defaults for type parameters.
static UNKNOWN_FORM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\b(?:case|instanceof) +\w+(?:\.\w+)+ *\(|\bcase +(?:final |[\w.]+ _ *,)|\bimport module |\.@\w|@\w+ *\.\.\.|",
        r"\b(?:super|this) *\(.*\);|\b(?:def|class|type) \w+\[[^\]]*=",
    ))
});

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
            Self::Python if widest_indent(text) > MAX_INDENT => {
                Err(format!("it is indented by over {MAX_INDENT} columns"))
            }
            Self::Python => in_code(&tree_sitter_python::LANGUAGE.into(), text),
            Self::Xml => Ok(in_xml(text)),
            Self::Json => in_json(text),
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
    let line = text.lines().nth(node.start_position().row).unwrap_or_default();
    if UNKNOWN_FORM.is_match(line) {
        return Err(format!("the grammar may not know `{:.60}`", line.trim()));
    }
    let what = match text.get(node.byte_range()).and_then(|text| text.lines().next()) {
        _ if node.is_missing() => format!("`{}` is missing", node.kind()),
        start => format!("`{:.60}` does not parse", start.unwrap_or_default()),
    };
    Ok(Some(format!("line {}: {what}", node.start_position().row + 1)))
}

/// As the scanner counts: a backslash carries an indent over to the next line.
fn widest_indent(text: &str) -> usize {
    let step = |(width, is_joined): &mut (usize, bool), byte| {
        *width = match byte {
            b' ' => *width + 1,
            b'\t' => *width + 8,
            b'\\' | b'\r' => *width,
            b'\n' if *is_joined => *width,
            _ => 0,
        };
        *is_joined = byte == b'\\' || (*is_joined && byte == b'\r');
        Some(*width)
    };
    text.bytes().scan((0, false), step).max().unwrap_or(0)
}

fn in_json(text: &str) -> Result<Option<String>, String> {
    let Err(error) = serde_json::from_str::<IgnoredAny>(text) else { return Ok(None) };
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    match line.as_bytes().get(error.column().saturating_sub(1)..) {
        Some([b'/', b'/' | b'*', ..]) => Err("it has comments, which some readers of JSON take".into()),
        _ => Ok(Some(error.to_string())),
    }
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
    fn sound_code_that_a_grammar_lacks_is_no_fault() {
        for (grammar, text) in [
            (Grammar::Java, "class A { boolean f(Object o) { return o instanceof Shape.Circle(var r); } }"),
            (Grammar::Java, "class A { void f(String @Nullable ... a) {} }"),
            (Grammar::Java, "class A extends B { A(int x) {\n check(x);\n super(x);\n } }"),
            (Grammar::Java, "import module java.base;\nclass A {}"),
            (Grammar::Python, "def f[T = int](x): pass\n"),
            (Grammar::Json, "{\n // why\n \"a\": 1 }"),
        ] {
            assert!(!matches!(grammar.fault(text), Ok(Some(_))), "{text}");
        }
    }

    #[test]
    fn deep_nesting_is_no_crash() {
        for step in [" ", " \\\n"] {
            let blocks = String::from_iter((0..600).map(|depth| step.repeat(depth) + "if x:\n"));
            assert!(Grammar::Python.fault(&(blocks + "y = 'a'")).unwrap_err().contains("indented"));
        }
        for (grammar, opening) in
            [(Grammar::Java, "{"), (Grammar::Python, "("), (Grammar::Xml, "<a>"), (Grammar::Json, "[")]
        {
            assert!(grammar.fault(&opening.repeat(50_000)).unwrap().is_some());
        }
    }
}
