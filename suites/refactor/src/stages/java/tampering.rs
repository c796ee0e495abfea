//! Changes that would let tests pass which should not. Each finding is one line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use examroom_suite::jvm::shadows::{namesakes, shadows_framework};
use examroom_suite::jvm::source::{Method, Outline, literals, words};
use examroom_suite::jvm::tamper::{self, Tampering};
use examroom_suite::jvm::text::same_offsets;
use examroom_suite::trees::Tree;
use examroom_suite::{Candidate, Fault};

use super::Target;
use super::paths::{is_test, is_test_source};
use crate::scene::{changes, content, has_extension};

pub(super) struct Inquiry<'a> {
    pub(super) side: &'a Candidate<'a>,
    pub(super) tree: &'a Tree,
    pub(super) target: Option<&'a Target>,
    /// Of a method's name.
    pub(super) is_required: &'a dyn Fn(&str) -> bool,
}

/// The bodies of a source's methods, with those of one name joined.
type Bodies = BTreeMap<String, String>;

pub(super) fn is_test_method(method: &Method) -> bool {
    method.marked_as_test || method.name.starts_with("test")
}

impl Inquiry<'_> {
    /// Required tests that are deleted, disabled or emptied, and classes that stand in for others.
    pub(super) fn of_patch(&self) -> Result<BTreeSet<String>, Fault> {
        let (base, Some(patch)) = (self.side.base()?, self.side.patch()) else { return Ok(BTreeSet::new()) };
        let mut found = namesakes(patch, &base, self.tree)?;
        for (path, _) in patch.changes().filter(|(path, _)| has_extension(path, "java")) {
            let shadows =
                |tree| content(tree, path).map(|it| it.is_some_and(|it| shadows_framework(path, &it, &base)));
            if shadows(self.tree)? && !shadows(&base)? {
                found.insert(format!("{} stands in for a class of the test framework", path.display()));
            }
        }
        for tampering in tamper::find(&self.guarded()?, &base, self.tree)? {
            found.extend((!self.is_refactored(&tampering)?).then(|| tampering.to_string()));
        }
        Ok(found)
    }

    /// The numbers and strings that a required test had, and that neither it nor the refactored code has now.
    pub(super) fn lost_values(&self) -> Result<BTreeSet<String>, Fault> {
        let (base, mut moved, mut found) = (self.side.base()?, BTreeSet::new(), BTreeSet::new());
        for (file, name) in
            self.target.iter().flat_map(|target| &target.heirs).filter(|(file, _)| is_test(file))
        {
            moved.extend(bodies(self.tree, file)?.get(name).map(|body| literals(body)).unwrap_or_default());
        }
        for (file, tests) in self.guarded()? {
            let (before, after) = (bodies(&base, &file)?, bodies(self.tree, &file)?);
            for test in &tests {
                let [had, has] =
                    [&before, &after].map(|all| all.get(test).map(|it| literals(it)).unwrap_or_default());
                let lost = had.difference(&has).filter(|value| !moved.contains(*value));
                found.extend(
                    lost.map(|value| format!("{test} lost the value {value:.60} in {}", file.display())),
                );
            }
        }
        Ok(found)
    }

    /// The required tests of each changed source.
    fn guarded(&self) -> Result<BTreeMap<PathBuf, BTreeSet<String>>, Fault> {
        let (base, mut guarded) = (self.side.base()?, BTreeMap::new());
        for (path, _) in changes(self.side).filter(|(path, _)| is_test_source(path)) {
            let Some(before) = content(&base, path)? else { continue };
            let tests = Outline::parse(&same_offsets(&before)).methods.into_iter().filter(is_test_method);
            guarded.insert(
                path.to_owned(),
                tests.map(|it| it.name).filter(|name| (self.is_required)(name)).collect(),
            );
        }
        Ok(guarded)
    }

    /// Whether the test is the very method that was moved, or has its checks in what was extracted.
    fn is_refactored(&self, Tampering { file, method, .. }: &Tampering) -> Result<bool, Fault> {
        let Some(target) = self.target.filter(|it| is_test(&it.file) && !it.heirs.is_empty()) else {
            return Ok(false);
        };
        if target.vanishes {
            return Ok(*file == target.file && *method == target.method);
        }
        let named = bodies(self.tree, file)?.get(method).map(|body| words(body)).unwrap_or_default();
        for (file, heir) in target.heirs.iter().filter(|(_, heir)| named.contains(heir)) {
            let methods =
                Outline::parse(&same_offsets(&content(self.tree, file)?.unwrap_or_default())).methods;
            if methods.iter().any(|method| method.name == *heir && method.body.checks > 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn bodies(tree: &Tree, path: &Path) -> Result<Bodies, Fault> {
    let (source, mut bodies) = (same_offsets(&content(tree, path)?.unwrap_or_default()), Bodies::new());
    for method in Outline::parse(&source).methods {
        bodies.entry(method.name).or_default().push_str(&source[method.span]);
    }
    Ok(bodies)
}
