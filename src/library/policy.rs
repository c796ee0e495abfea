use crate::Error;

/// What a room may see, use and reach. Parts add up as they do on the command line: a denial wins, and a
/// later limit replaces an earlier one.
#[derive(Clone, Debug, Default)]
pub struct Policy(pub(crate) examroom_policies::Policy);

impl Policy {
    /// A policy that grants nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a preset or a policy file, as `--policy` does.
    pub fn extend(self, preset_or_file: &str) -> Result<Self, Error> {
        self.with(examroom_policies::Policy::load(&[preset_or_file.into()], &[]))
    }

    /// Adds a policy in the file format, from its `version = 1` on. Its paths must be absolute.
    pub fn toml(self, text: &str) -> Result<Self, Error> {
        self.with(examroom_policies::Policy::parse("policy", text))
    }

    /// Adds a network rule, as `--allow` does.
    pub fn allow(self, rule: &str) -> Result<Self, Error> {
        self.with(examroom_policies::Policy::load(&[], &[rule.into()]))
    }

    fn with(
        mut self,
        more: Result<examroom_policies::Policy, examroom_policies::Error>,
    ) -> Result<Self, Error> {
        self.0.merge(more.map_err(Error::input)?);
        Ok(self)
    }
}
