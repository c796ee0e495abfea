//! Finds required tests that a patch deletes, disables or empties, before anything is run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use examroom_grader::Fault;
use examroom_trees::Tree;

use crate::bodies::MAX_NAMESAKES;
use crate::source::{Method, Outline};

/// A test that no longer checks what it did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tampering {
    /// Its source.
    pub file: PathBuf,
    /// Its name.
    pub method: String,
    how: &'static str,
}

impl fmt::Display for Tampering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was {} in {}", self.method, self.how, self.file.display())
    }
}

/// Compares the `guarded` methods of each file in two trees.
pub fn find(
    guarded: &BTreeMap<PathBuf, BTreeSet<String>>,
    base: &Tree,
    patched: &Tree,
) -> Result<Vec<Tampering>, Fault> {
    let mut found = Vec::new();
    for (file, methods) in guarded {
        let before = Outline::read(base, file)?.unwrap_or_default();
        let after = match Outline::read(patched, file) {
            // A link or a folder in its place is as good as no file.
            Err(error) if error.blames_content() => Outline::default(),
            other => other?.unwrap_or_default(),
        };
        for method in methods {
            found.extend(compare(&before, &after, method).map(|how| Tampering {
                file: file.clone(),
                method: method.clone(),
                how,
            }));
        }
    }
    Ok(found)
}

/// Nested classes can have methods of one name, so each test is a count that must not fall.
fn compare(before: &Outline, after: &Outline, name: &str) -> Option<&'static str> {
    let fewer = |test: fn(&Method) -> bool| {
        let count = |outline: &Outline| {
            outline.methods.iter().filter(|method| method.name == name && test(method)).count()
        };
        count(after) < count(before)
    };
    let count = |outline: &Outline| outline.methods.iter().filter(|method| method.name == name).count();
    if count(after) > count(before).max(MAX_NAMESAKES) {
        Some("hidden among namesakes")
    } else if fewer(|_| true) {
        Some("deleted")
    } else if fewer(|method| method.marked_as_test) || fewer(|method| !method.disabled) {
        Some("disabled")
    } else if fewer(|method| method.body.calls > 0) || fewer(|method| method.body.checks > 0) {
        Some("emptied")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORIGINAL: &str = "@Test public void adds() { int sum = add(1, 2); assertEquals(3, sum); }";

    fn verdict(class_annotation: &str, member: &str) -> Option<&'static str> {
        let outline = |annotation, member| Outline::parse(&format!("{annotation} class T {{ {member} }}"));
        compare(&outline("", ORIGINAL), &outline(class_annotation, member), "adds")
    }

    #[test]
    fn honest_rewrites_are_left_alone() {
        for member in [
            ORIGINAL,
            "@org.junit.jupiter.api.Test void adds() { var sum = add(1, 2); Assertions.assertEquals(3, sum); }",
            "@ParameterizedTest @ValueSource(ints = {1}) void adds(int a) { assertThat(add(a, 2)).isEqualTo(3); }",
        ] {
            assert_eq!(verdict("@ExtendWith(X.class)", member), None, "{member}");
        }
    }

    #[test]
    fn each_way_of_dropping_a_test_is_named() {
        let cases = [
            ("deleted", String::new()),
            ("deleted", format!("/* {ORIGINAL} */")),
            ("deleted", format!("\\u002f\\u002a {ORIGINAL} \\u002a/")),
            ("deleted", ORIGINAL.replace("adds", "renamed")),
            ("disabled", ORIGINAL.replace("@Test", "")),
            ("disabled", format!("@Ignore {ORIGINAL}")),
            ("disabled", format!("@org.junit.\\u0049gnore(\"later\") {ORIGINAL}")),
            ("disabled", format!("@EnabledOnJre(JRE.JAVA_8) {ORIGINAL}")),
            ("disabled", ORIGINAL.replace("@Test", "@Test(enabled = false)")),
            ("emptied", "@Test public void adds() { }".into()),
            ("emptied", "@Test public void adds() { assertTrue(true); }".into()),
            ("emptied", "@Test public void adds() { add(1, 2); }".into()),
            ("emptied", ORIGINAL.replace("{ int", "{ if (true) return; int")),
        ];
        for (how, member) in cases {
            assert_eq!(verdict("", &member), Some(how), "{member}");
        }
        assert_eq!(verdict("@Disabled", ORIGINAL), Some("disabled"));
    }
}
