//! What a task makes of its rooms, kept apart from the operator's policy until a room opens.

use examroom_grader::Healthcheck;
use examroom_models::Budget;
use examroom_policies::{Limits, Policy, TaskHost};

#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    /// The only hosts that the task wants.
    pub(crate) hosts: Option<Vec<TaskHost>>,
    /// Whether the operator lets it have hosts that the policy lacks.
    pub(crate) is_open: bool,
    /// The resources that it asks for.
    pub(crate) limits: Limits,
    /// What a grading room waits for.
    pub(crate) healthcheck: Option<Healthcheck>,
    /// What the earlier steps have left of the model's budget.
    pub(crate) budget: Option<Budget>,
}

impl Terms {
    /// Changes the network of `policy`, which is a room's part of `operators`.
    pub(super) fn bind(&self, mut policy: Policy, operators: &Policy) -> Policy {
        if self.is_open {
            policy.open_to_public(operators);
        }
        if let Some(hosts) = &self.hosts {
            policy.narrow_to(hosts);
        }
        policy
    }

    /// The one place where a task's limits join the operator's.
    pub(super) fn limits_under(&self, operators: &Limits) -> Limits {
        self.limits.capped(operators)
    }
}
