//! A small task in Harbor's layout, which a test then changes.

use std::fs;

use super::write;

/// Its workspace has `answer.txt`, which says `wrong` and must say `right`.
pub(crate) struct Task {
    pub(crate) dir: String,
}

impl Task {
    /// A script that solves it.
    pub(crate) const SOLVE: &str = "echo right > answer.txt";
    /// A script that rewards a solution.
    pub(crate) const JUDGE: &str =
        "if grep -qx right answer.txt; then echo 1; else echo 0; fi > /logs/verifier/reward.txt";

    pub(super) fn create(dir: String) -> Self {
        Self { dir }
            .file("task.toml", "")
            .file("instruction.md", "Make the answer right.\n")
            .file("environment/workspace/answer.txt", "wrong\n")
            .solution(Self::SOLVE)
            .tests(Self::JUDGE)
    }

    /// Adds or replaces a file.
    pub(crate) fn file(self, name: &str, text: &str) -> Self {
        write(format!("{}/{name}", self.dir), text);
        self
    }

    pub(crate) fn without(self, name: &str) -> Self {
        fs::remove_file(format!("{}/{name}", self.dir)).unwrap();
        self
    }

    pub(crate) fn solution(self, script: &str) -> Self {
        self.file("solution/solve.sh", &format!("#!/bin/sh\n{script}\n"))
    }

    pub(crate) fn tests(self, script: &str) -> Self {
        self.file("tests/test.sh", &format!("#!/bin/sh\n{script}\n"))
    }
}
