//! What a build command's words say of it.

const MAVEN_TEST_PHASES: [&str; 7] =
    ["test", "prepare-package", "package", "integration-test", "verify", "install", "deploy"];

pub(crate) fn is_parsable(command: &str) -> bool {
    shlex::split(command).is_some_and(|words| !words.is_empty())
}

pub(super) fn uses(command: &str, program: &str) -> bool {
    shlex::split(command).is_some_and(|words| words.iter().any(|word| word == program))
}

pub(super) fn skips_tests(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let is_switch = |word: &String| {
        ["-DskipTests", "-Dmaven.test.skip"].contains(&word.strip_suffix("=true").unwrap_or(word))
    };
    let excludes =
        words.windows(2).any(|pair| ["-x", "--exclude-task"].contains(&&*pair[0]) && pair[1] == "test");
    let reaches =
        |goals: &[&str]| words.iter().any(|word| goals.contains(&word.rsplit(':').next().unwrap_or(word)));
    let runs = |name: &str| [name.into(), format!("./{name}w")].iter().any(|program| words.contains(program));
    let stops_early = (runs("mvn") && !reaches(&MAVEN_TEST_PHASES))
        || (runs("gradle") && !reaches(&["build", "check", "test"]));
    words.iter().any(is_switch) || excludes || stops_early
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_that_runs_no_tests_is_known() {
        let idle = ["mvn package -DskipTests", "./mvnw -Dmaven.test.skip=true verify", "mvn clean compile"];
        for command in idle.into_iter().chain(["./gradlew clean build -x test", "gradle assemble"]) {
            assert!(super::skips_tests(command), "{command}");
        }
        for command in ["mvn package -DskipTests=false -Dtest='!A,!B'", "./gradlew :core:test", "make check"]
        {
            assert!(!super::skips_tests(command), "{command}");
        }
    }
}
