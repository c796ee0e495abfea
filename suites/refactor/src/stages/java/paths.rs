//! What a file is to a Java project, by its path.

use std::path::Path;

use crate::scene::has_extension;

pub(super) fn is_test(path: &Path) -> bool {
    let parts = Vec::from_iter(path.iter().map(|part| part.to_string_lossy().to_lowercase()));
    let is_set = |name: &str| name == "it" || name.starts_with("test") || name.ends_with("test");
    match parts.iter().position(|part| part == "src") {
        Some(at) if parts.len() > at + 2 && is_set(&parts[at + 1]) => true,
        at => parts[..at.unwrap_or(parts.len())].iter().any(|part| part == "test" || part == "tests"),
    }
}

pub(super) fn is_main(path: &Path) -> bool {
    let is_tooling = path.iter().any(|part| part == "buildSrc" || part == ".mvn");
    let is_under_main = path.ancestors().any(|folder| folder.ends_with("src/main"));
    !is_tooling && !is_test(path) && (is_under_main || has_extension(path, "java"))
}

pub(super) fn is_test_source(path: &Path) -> bool {
    is_test(path) && has_extension(path, "java")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_main_code_is_the_patchs_own() {
        let main = [
            "a/src/main/java/test/A.java",
            "src/main/resources/a.txt",
            "lib/src/a/A.java",
            "test-kit/src/main/A.kt",
        ];
        for path in main {
            assert!(is_main(path.as_ref()), "{path}");
        }
        let tests =
            ["a/src/test/java/src/main/A.java", "all-tests/test/a/A.java", "src/integrationTest/java/A.java"];
        for path in tests {
            assert!(is_test_source(path.as_ref()) && !is_main(path.as_ref()), "{path}");
        }
        for path in ["pom.xml", "mvnw", ".mvn/A.java", "buildSrc/src/main/java/A.java", "target/TEST-a.xml"] {
            assert!(!is_main(path.as_ref()) && !is_test(path.as_ref()), "{path}");
        }
    }
}
