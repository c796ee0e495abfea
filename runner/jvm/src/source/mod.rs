//! The outline of a Java test source: its methods, whether they are switched on, and what they do.

mod body;
mod lexer;
mod roll;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

pub use body::Body;
use examroom_trees::{self as trees, Tree};

use self::lexer::Token;
pub use self::roll::roll_call;
use crate::text::same_offsets;

/// The largest source that is read.
pub const MAX_BYTES: u64 = 16 << 20;
const MAX_METHODS: usize = 20_000;
const TEST_ANNOTATIONS: [&str; 7] =
    ["Test", "ParameterizedTest", "RepeatedTest", "TestFactory", "TestTemplate", "Theory", "Property"];

/// One source.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The comments before the first line of code.
    pub header: String,
    /// Its package.
    pub package: Option<String>,
    /// What it imports, static or not.
    pub imports: Vec<String>,
    /// The simple names that its types extend or implement.
    pub supertypes: Vec<String>,
    /// The names of its outermost types.
    pub types: Vec<String>,
    /// The methods of all of its named types, up to a limit.
    pub methods: Vec<Method>,
}

/// A method with a body.
#[derive(Clone, Debug)]
pub struct Method {
    /// Its name.
    pub name: String,
    /// Whether it has a test framework's annotation.
    pub marked_as_test: bool,
    /// Whether an annotation on it, or on a type around it, can keep it from running.
    pub disabled: bool,
    /// How much it does.
    pub body: Body,
    /// The bytes of its body, from its opening brace up to its closing one.
    pub span: Range<usize>,
}

/// What has been read of one member, up to its body or its semicolon.
#[derive(Default)]
struct Declaration<'a> {
    annotations: Vec<&'a str>,
    switched_off: bool,
    words: Vec<&'a str>,
    /// The word before the first parenthesis.
    method: Option<&'a str>,
    has_initialiser: bool,
}

impl Outline {
    /// `None` if the file is absent.
    pub fn read(tree: &Tree, path: &Path) -> Result<Option<Self>, trees::Error> {
        Ok(tree.read(path, MAX_BYTES)?.map(|bytes| Self::parse(&same_offsets(&bytes))))
    }

    /// Its method of this name, unless it has several.
    pub fn only(&self, name: &str) -> Option<&Method> {
        let mut named = self.methods.iter().filter(|method| method.name == name);
        named.next().filter(|_| named.next().is_none())
    }

    /// Outlines any text.
    pub fn parse(source: &str) -> Self {
        let (tokens, offsets) = lexer::tokens(source);
        let offset = |token: usize| offsets.get(token).copied().unwrap_or(source.len());
        let mut outline = Self { header: header(source).into(), ..Self::default() };
        // For each type that is open, whether it is disabled.
        let mut types: Vec<bool> = Vec::new();
        let mut declaration = Declaration::default();
        let mut rest = &tokens[..];
        while let Some((token, after)) = rest.split_first() {
            rest = after;
            match token {
                Token::Symbol('@') => rest = declaration.read_annotation(rest),
                Token::Symbol('=') => declaration.has_initialiser = true,
                Token::Symbol('(') => {
                    declaration.method = declaration.method.or(declaration.words.last().copied());
                    rest = split_group(rest, '(', ')').1;
                }
                Token::Symbol('{') if declaration.has_initialiser => rest = split_group(rest, '{', '}').1,
                Token::Symbol('{') => {
                    let member = std::mem::take(&mut declaration);
                    let disabled = member.switched_off || types.last() == Some(&true);
                    if member.is_type() {
                        outline.supertypes.extend(member.supertypes());
                        outline.types.extend(member.type_name().filter(|_| types.is_empty()));
                        types.push(disabled);
                        continue;
                    }
                    let (first, (body, after)) = (tokens.len() - rest.len(), split_group(rest, '{', '}'));
                    rest = after;
                    let is_listed = outline.methods.len() < MAX_METHODS;
                    outline.methods.extend(member.method.filter(|_| is_listed).map(|name| Method {
                        name: name.into(),
                        marked_as_test: member.annotations.iter().any(|name| TEST_ANNOTATIONS.contains(name)),
                        disabled,
                        body: Body::measure(body),
                        span: offset(first - 1)..offset(first + body.len()),
                    }));
                }
                Token::Symbol('}') => {
                    types.pop();
                    declaration = Declaration::default();
                }
                Token::Symbol(';') => match &std::mem::take(&mut declaration).words[..] {
                    ["package", name @ ..] => outline.package = Some(name.join(".")),
                    ["import", "static", name @ ..] | ["import", name @ ..] => {
                        outline.imports.push(name.join("."))
                    }
                    _ => {}
                },
                Token::Word(word) => declaration.words.push(word),
                Token::Symbol(_) | Token::Literal | Token::TextBlock => {}
            }
        }
        outline
    }
}

impl<'a> Declaration<'a> {
    /// Reads what follows an `@`, and returns the rest.
    fn read_annotation(&mut self, mut rest: &'a [Token]) -> &'a [Token] {
        while let [Token::Word(_), Token::Symbol('.'), after @ ..] = rest {
            rest = after;
        }
        let Some((Token::Word(name), after)) = rest.split_first().filter(|(name, _)| !name.is("interface"))
        else {
            return rest;
        };
        let (arguments, after) = match after {
            [Token::Symbol('('), inside @ ..] => split_group(inside, '(', ')'),
            _ => (&[][..], after),
        };
        let not_enabled = arguments.windows(3).any(|words| words[0].is("enabled") && words[2].is("false"));
        self.switched_off |=
            not_enabled || name == "Ignore" || name.starts_with("Disabled") || name.starts_with("Enabled");
        self.annotations.push(name);
        after
    }

    fn is_type(&self) -> bool {
        let is_record =
            self.words.windows(2).any(|words| words[0] == "record" && Some(words[1]) == self.method);
        is_record || self.words.iter().any(|word| matches!(*word, "class" | "interface" | "enum"))
    }

    fn type_name(&self) -> Option<String> {
        let is_keyword = |word: &str| matches!(word, "class" | "interface" | "enum" | "record");
        self.words.windows(2).find(|words| is_keyword(words[0])).map(|words| words[1].into())
    }

    fn supertypes(&self) -> impl Iterator<Item = String> {
        let is_keyword = |word: &&&str| matches!(**word, "extends" | "implements");
        self.words
            .iter()
            .skip_while(move |word| !is_keyword(word))
            .filter(move |word| !is_keyword(word))
            .map(|word| (*word).into())
    }
}

/// The identifiers and keywords of a source.
pub fn words(source: &str) -> BTreeSet<String> {
    lexer::tokens(source).0.iter().filter_map(Token::word).map(Into::into).collect()
}

/// The numbers, characters and strings of a source, as they are written.
pub fn literals(source: &str) -> BTreeSet<String> {
    let (tokens, offsets) = lexer::tokens(source);
    let starts =
        tokens.iter().zip(offsets).filter(|(token, _)| matches!(token, Token::Literal | Token::TextBlock));
    starts.filter_map(|(_, start)| Some(lexer::literal(source.get(start..)?).into())).collect()
}

/// Splits what follows an opening bracket at the bracket that closes it.
fn split_group(tokens: &[Token], open: char, close: char) -> (&[Token], &[Token]) {
    let mut depth = 1usize;
    for (at, token) in tokens.iter().enumerate() {
        depth =
            depth + usize::from(*token == Token::Symbol(open)) - usize::from(*token == Token::Symbol(close));
        if depth == 0 {
            return (&tokens[..at], &tokens[at + 1..]);
        }
    }
    (tokens, &[])
}

fn header(source: &str) -> &str {
    let mut rest = source;
    loop {
        let text = rest.trim_start();
        let end = if text.starts_with("//") { "\n" } else { "*/" };
        match text.split_once(end).filter(|_| text.starts_with("//") || text.starts_with("/*")) {
            Some((_, after)) => rest = after,
            None => return &source[..source.len() - text.len()],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_has_the_members_and_skips_what_only_looks_like_them() {
        let outline = Outline::parse(
            r#"/* Licence */
            package a.b;
            import static org.junit.Assert.assertEquals;
            @RunWith(Parameterized.class) public class T extends Base<X> implements Mixin {
                int[] field = { 1, 2 };
                Runnable other = new Runnable() { public void run() {} };
                String text = "void inString() {" + '}' + """
                    void inBlock() { " }""";
                // @Test void inComment() {}
                @org.junit.Test(timeout = 5) public <E> void first() throws E { assertEquals(1, f()); }
                @Disabled class Inner { @Test void second() {} }
                record Pair(int a) { void third() {} }
                void record() {}
            }"#,
        );
        let methods: Vec<_> =
            outline.methods.iter().map(|m| (m.name.as_str(), m.marked_as_test, m.disabled)).collect();
        assert_eq!(
            methods,
            [
                ("first", true, false),
                ("second", true, true),
                ("third", false, false),
                ("record", false, false)
            ]
        );
        assert_eq!(outline.methods[0].body, Body { calls: 2, checks: 1 });
        assert_eq!((outline.header.trim(), outline.package.as_deref()), ("/* Licence */", Some("a.b")));
        assert_eq!(outline.imports, ["org.junit.Assert.assertEquals"]);
        assert_eq!(outline.supertypes, ["Base", "X", "Mixin"]);
    }

    proptest::proptest! {
        #[test]
        fn any_text_can_be_outlined(source in r#"([{}()@;="'\\/*.é\n ]|\\u00[0-9a-f]{2}|class |"""|a){0,60}"#) {
            let outline = Outline::parse(&source);
            proptest::prop_assert!(source.starts_with(&outline.header));
            for method in outline.methods {
                let opens = source[method.span].starts_with(['{', '\\']);
                proptest::prop_assert!(opens);
            }
            roll_call(&source);
            literals(&source);
        }
    }
}
