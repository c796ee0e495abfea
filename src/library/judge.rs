use std::path::PathBuf;

use examroom_grader::Fault;
use examroom_judge::{Change, Incident, JudgeFlags, Row};
use examroom_runner::{Harness, Options, SuiteHost};

use crate::{Error, Policy};

/// Has a model grade migrated files, as `examroom judge evaluate` does.
///
/// ```no_run
/// use examroom::{Fix, Judge, Policy};
///
/// let fix = Fix::new("Cart.java", "import javax.inject.Inject;", "import jakarta.inject.Inject;")
///     .migration("Java EE", "Quarkus")
///     .incident("Use jakarta.inject", Some(1));
/// let card = Judge::new(Policy::new()).model("ollama", "qwen3-coder").evaluate(&fix)?;
/// println!("{} {}", card.average(), card.notes());
/// # Ok::<(), examroom::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Judge {
    policy: Policy,
    options: Options,
    flags: JudgeFlags,
}

/// One changed file, and what is known of the change.
#[derive(Clone, Debug)]
pub struct Fix(examroom_judge::Fix);

/// A fix's grade. Each mark is from 0 to 10, and its text is hostile.
#[derive(Clone, Debug)]
pub struct Card {
    card: examroom_judge::Card,
    row: Row,
}

impl Judge {
    /// Its model is that of the policy's model rule, unless another is named.
    pub fn new(policy: Policy) -> Self {
        Self { policy, options: Options::default(), flags: JudgeFlags::default() }
    }

    /// Names the model, as `--model-provider` and `--model-id` do.
    #[must_use]
    pub fn model(mut self, provider: &str, id: &str) -> Self {
        (self.flags.model.model_provider, self.flags.model.model_id) =
            (Some(provider.into()), Some(id.into()));
        self
    }

    /// Takes the model from the `[models]` section of Kai's config, as `--config` does.
    #[must_use]
    pub fn config(mut self, file: impl Into<PathBuf>) -> Self {
        self.flags.config = Some(file.into());
        self
    }

    /// Asks so many times, and takes the median.
    #[must_use]
    pub fn samples(mut self, count: u8) -> Self {
        self.flags.samples = Some(count);
        self
    }

    /// Keeps its audit logs in `folder`, instead of the user's state folder.
    #[must_use]
    pub fn data_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.data_folder = Some(folder.into());
        self
    }

    /// Grades one fix. If no card can be read, the error has the model's last reply.
    pub fn evaluate(&self, fix: &Fix) -> Result<Card, Error> {
        let harness = Harness::with_policy(self.policy.0.clone(), self.options.clone(), &[], |_| ());
        let graded =
            harness.and_then(|it| examroom_judge::grade_one(&fix.0, &self.flags, &SuiteHost::new(&it)?));
        let row = graded.map_err(Error)?;
        Ok(Card { card: row.card.clone().ok_or_else(|| Error(Fault::host("the fix got no card")))?, row })
    }
}

impl Fix {
    /// A file's name, whose extension chooses the parser, and its text before and after.
    pub fn new(filename: &str, before: &str, after: &str) -> Self {
        Self(examroom_judge::Fix::new(filename, Change::Files([Some(before.into()), Some(after.into())])))
    }

    /// The technologies that it is moved from and to.
    #[must_use]
    pub fn migration(mut self, source: &str, target: &str) -> Self {
        (self.0.source, self.0.target) = (Some(source.into()), Some(target.into()));
        self
    }

    /// Adds a problem that it was to solve.
    #[must_use]
    pub fn incident(mut self, message: &str, line: Option<u64>) -> Self {
        self.0.incidents.push(Incident { message: message.into(), line });
        self
    }

    /// Its author's explanation, without which there is no mark for reasoning.
    #[must_use]
    pub fn rationale(mut self, text: &str) -> Self {
        self.0.rationale = Some(text.into());
        self
    }
}

impl Card {
    /// How well the change moves the file to the target.
    pub fn effectiveness(&self) -> u8 {
        self.card.effectiveness
    }

    /// How well it keeps to the incidents.
    pub fn specificity(&self) -> u8 {
        self.card.specificity
    }

    /// How true the rationale is, if there is one.
    pub fn reasoning(&self) -> Option<u8> {
        self.card.reasoning
    }

    /// How well it follows good practice.
    pub fn competency(&self) -> u8 {
        self.card.competency
    }

    /// The mean of those marks.
    pub fn average(&self) -> f64 {
        self.card.average()
    }

    /// Whether the file would compile or run. A parser overrules the model.
    pub fn is_valid_code(&self) -> bool {
        self.card.valid_code
    }

    /// Whether some edit does not serve the migration.
    pub fn has_unnecessary_changes(&self) -> bool {
        self.card.unnecessary_changes
    }

    /// The model's reasons.
    pub fn notes(&self) -> &str {
        &self.card.detailed_notes
    }

    /// The whole row, as in an evaluation: with its findings, opinions, tokens and cost.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.row).unwrap_or_default()
    }
}
