//! A test source as a check of test names sees it: its types and its `@Test` methods, in order.

use super::lexer::{self, Token};
use super::split_group;

const TYPE_KEYWORDS: [&str; 3] = ["class", "interface", "enum"];

/// `None` if it has syntax from after Java 8, which the benchmark's parser refuses.
pub fn roll_call(source: &str) -> Option<Vec<String>> {
    let tokens = lexer::tokens(source).0;
    let (mut roll, mut rest, mut previous) = (Vec::new(), &tokens[..], None::<&Token>);
    let mut is_test = false;
    while let Some((token, mut after)) = rest.split_first() {
        if is_after_java_8(rest) {
            return None;
        }
        let follows = |text| previous.is_some_and(|previous| previous.is(text));
        match (token, after) {
            (Token::Symbol('@'), [Token::Word(name), ..]) if name != "interface" => {
                is_test |= name == "Test" && !after.get(1).is_some_and(|next| next.is("."));
                after = after_annotation(after);
            }
            (Token::Word(keyword), [Token::Word(name), ..])
                if TYPE_KEYWORDS.contains(&&**keyword) && !follows(".") =>
            {
                roll.push(format!(
                    "{}{keyword} {name}",
                    if follows("@") && keyword == "interface" { "@" } else { "" }
                ));
                is_test = false;
            }
            (Token::Word(name), [Token::Symbol('('), ..]) if is_test => {
                roll.push(format!("{name}()"));
                is_test = false;
            }
            (Token::Symbol(';' | '='), _) => is_test = false,
            _ => {}
        }
        (previous, rest) = (Some(token), after);
    }
    Some(roll)
}

fn after_annotation(mut rest: &[Token]) -> &[Token] {
    while let [Token::Word(_), Token::Symbol('.'), after @ ..] = rest {
        rest = after;
    }
    match rest {
        [_, Token::Symbol('('), inside @ ..] => split_group(inside, '(', ')').1,
        _ => rest.get(1..).unwrap_or_default(),
    }
}

fn is_after_java_8(tokens: &[Token]) -> bool {
    // Enough for any label or type, and it bounds the work.
    let near = &tokens[..tokens.len().min(64)];
    match near {
        [Token::TextBlock, ..] => true,
        [word, Token::Word(_), Token::Symbol('(' | '<'), ..] if word.is("record") => true,
        [word, Token::Word(_), ..] if word.is("sealed") => true,
        [word, Token::Symbol('('), Token::Word(_), Token::Symbol(')' | ';'), ..] if word.is("try") => true,
        [before, word, ..] if word.is("switch") => {
            ["=", "(", ",", "return"].iter().any(|text| before.is(text))
        }
        [word, Token::Symbol('-'), Token::Symbol('>'), ..] if word.is("default") => true,
        [word, label @ ..] if word.is("case") => {
            let end = label.iter().position(|token| token.is(":")).unwrap_or(label.len());
            label[..end].iter().any(|token| token.is(","))
                || label[..end].windows(2).any(|it| it[0].is("-") && it[1].is(">"))
        }
        [word, kind @ ..] if word.is("instanceof") => {
            let in_type =
                |token: &Token| token.word().is_some() || ".<>[]".chars().any(|c| *token == Token::Symbol(c));
            let kind = &kind[..kind.iter().position(|token| !in_type(token)).unwrap_or(kind.len())];
            matches!(kind, [.., before, Token::Word(_)] if !before.is(".") && !before.is("<"))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::roll_call;

    #[test]
    fn types_and_plainly_annotated_tests_are_listed_in_order() {
        let source = "@Test class A { @Test(expected = X.class) @Tag(\"a\") public <T> void first() { class Local {} }
            @org.junit.Test void qualified() {} void helper() { Object o = A.class; if (o instanceof a.B) {} }
            @interface Mark {} enum E { X } interface I { @Test default void last() { switch (1) { case 1: f(a, b); } } } }";
        let expected =
            ["class A", "first()", "class Local", "@interface Mark", "enum E", "interface I", "last()"];
        assert_eq!(roll_call(source).unwrap(), expected);
    }

    #[test]
    fn later_syntax_cannot_be_read() {
        let statements = [
            "String s = \"\"\"\n a\"\"\";",
            "record P(int a) {}",
            "int a = switch (b) { default: yield 1; };",
            "switch (b) { case 1 -> f(); }",
            "if (o instanceof a.B b) {}",
            "try (stream) {}",
        ];
        for statement in statements {
            assert_eq!(roll_call(&format!("class A {{ void f() {{ {statement} }} }}")), None, "{statement}");
        }
        assert!(roll_call("class A { void f() { var record = g(); record.h(x -> x); } }").is_some());
    }
}
