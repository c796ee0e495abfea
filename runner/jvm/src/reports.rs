//! Test results by name, from the XML reports of Surefire, Failsafe and Gradle.

use std::collections::BTreeMap;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

const MAX_TESTS: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 500;

/// How the runs of one test came out. A parameterised test has several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    /// Those that passed.
    pub passed: u64,
    /// Those that failed or threw.
    pub failed: u64,
    /// Those that were left out.
    pub skipped: u64,
}

impl Runs {
    fn plus(self, more: Self) -> Self {
        let (passed, failed) = (self.passed + more.passed, self.failed + more.failed);
        Self { passed, failed, skipped: self.skipped + more.skipped }
    }
}

/// Results by `package.Class#method`.
#[derive(Clone, Debug, Default)]
pub struct Results(pub BTreeMap<String, Runs>);

impl Results {
    /// Adds a report, which is hostile. It is read as a stream, so its depth costs no stack.
    pub fn add_report(&mut self, xml: &[u8]) -> Result<(), String> {
        let xml = String::from_utf8_lossy(xml);
        let mut reader = Reader::from_str(&xml);
        let mut open: Option<(String, Runs)> = None;
        loop {
            let event = reader.read_event().map_err(|error| error.to_string())?;
            let is_empty = matches!(event, Event::Empty(_));
            let closes_test = match &event {
                Event::Start(element) | Event::Empty(element) => match (element.name().as_ref(), &mut open) {
                    ("testcase", _) => {
                        open = Some((test_name(element), Runs { passed: 1, ..Runs::default() }));
                        is_empty
                    }
                    ("failure" | "error", Some((_, runs))) => {
                        *runs = Runs { failed: 1, ..Runs::default() };
                        false
                    }
                    ("skipped", Some((_, runs))) if runs.failed == 0 => {
                        *runs = Runs { skipped: 1, ..Runs::default() };
                        false
                    }
                    _ => false,
                },
                Event::End(element) => element.name().as_ref() == "testcase",
                Event::Eof => return Ok(()),
                _ => false,
            };
            if closes_test && let Some((name, runs)) = open.take() {
                self.add(name, runs)?;
            }
        }
    }

    /// The runs of one test.
    pub fn of(&self, test: &str) -> Runs {
        self.0.get(test).copied().unwrap_or_default()
    }

    /// The tests with a run that failed.
    pub fn failing(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, runs)| runs.failed > 0).map(|(name, _)| name.as_str())
    }

    /// The runs of all tests together.
    pub fn total(&self) -> Runs {
        self.0.values().fold(Runs::default(), |sum, runs| sum.plus(*runs))
    }

    /// How many runs of the test passed, if none failed.
    pub fn passes(&self, test: &str) -> u64 {
        Some(self.of(test)).filter(|runs| runs.failed == 0).map_or(0, |runs| runs.passed)
    }

    fn add(&mut self, name: String, more: Runs) -> Result<(), String> {
        if self.0.len() >= MAX_TESTS {
            return Err(format!("there are more than {MAX_TESTS} tests"));
        }
        let runs = self.0.entry(name).or_default();
        *runs = runs.plus(more);
        Ok(())
    }
}

/// The class and the method of a test's name.
pub fn split(test: &str) -> (&str, &str) {
    test.split_once('#').unwrap_or((test, ""))
}

/// Versions of Surefire and JUnit spell parameters differently, so the name ends where they begin.
fn test_name(testcase: &BytesStart) -> String {
    let [class, method] = ["classname", "name"].map(|key| {
        let attribute = testcase.try_get_attribute(key).ok().flatten();
        let value = attribute.map(|attribute| attribute.value.into_owned()).unwrap_or_default();
        let name = value.split(['(', '[', '{', '#']).next().unwrap_or_default().trim();
        name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
    });
    format!("{class}#{method}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cases: &str) -> Results {
        let mut results = Results::default();
        results
            .add_report(format!("<testsuite tests='99' failures='0'>{cases}</testsuite>").as_bytes())
            .unwrap();
        results
    }

    #[test]
    fn outcomes_come_from_each_case_and_not_from_the_totals() {
        let results = read(
            "<testcase classname='a.B' name='ok'/>
             <testcase classname='a.B' name='prints'><system-out><![CDATA[<failure/>]]></system-out></testcase>
             <testcase classname='a.B' name='fails'><failure message='x'>trace</failure></testcase>
             <testcase classname='a.B' name='throws'><error/></testcase>
             <testcase classname='a.B' name='off'><skipped/></testcase>",
        );
        assert_eq!(results.failing().collect::<Vec<_>>(), ["a.B#fails", "a.B#throws"]);
        assert_eq!(
            ["ok", "prints", "off", "absent"].map(|name| results.passes(&format!("a.B#{name}"))),
            [1, 1, 0, 0]
        );
    }

    #[test]
    fn the_runs_of_a_parameterised_test_share_its_name() {
        let spellings = ["each[0]", "each[1: x]", "each(String)[2]", "each{String}[3]"];
        let cases = spellings.map(|name| format!("<testcase classname='a.B' name='{name}'/>")).concat();
        assert_eq!(read(&cases).passes("a.B#each"), 4);
        let one_fails = format!("{cases}<testcase classname='a.B' name='each[4]'><failure/></testcase>");
        assert_eq!(read(&one_fails).passes("a.B#each"), 0);
    }

    #[test]
    fn a_deep_or_broken_report_does_no_harm() {
        assert_eq!(read(&["<a>".repeat(500_000), "</a>".repeat(500_000)].concat()).0.len(), 0);
        assert!(Results::default().add_report(b"<testsuite><testcase></testsuite>").is_err());
    }
}
