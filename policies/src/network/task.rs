//! What a task may do to a policy's network: narrow it, or with the operator's consent open it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Network, Question};
use crate::glob::Effect;
use crate::host::HostPattern;
use crate::policy::add_new;
use crate::rule::Rule;
use crate::{Denial, Policy, Ports, Reason};

const NARROWED: &str = "task.toml";
const OPENED: &str = "--allow-task-network";

/// An entry of a task's `allowed_hosts`: a name, `*.suffix`, an address or a range.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TaskHost {
    text: String,
    pattern: HostPattern,
}

impl Policy {
    /// Refuses every host but these and the model's, whatever the rules allow. No port crosses the wall.
    pub fn narrow_to(&mut self, hosts: &[TaskHost]) {
        self.network.task_hosts = Some(hosts.to_vec());
        self.ports = Ports::default();
    }

    /// Allows every public host, and what the allow rules of `operators` do without a credential.
    ///
    /// The rule names no host, so a task cannot lead it past the address guard by spelling one out.
    pub fn open_to_public(&mut self, operators: &Self) {
        let public = Rule {
            label: OPENED.into(),
            effect: Effect::Allow,
            host: HostPattern::Any,
            ports: None,
            tls: None,
            methods: None,
            paths: None,
            upstream: None,
            inject: None,
            tunnel: None,
            ranges: Vec::new(),
            quota: None,
        };
        // Among equals the later rule wins, and the operator's should.
        self.network.rules.insert(0, public);
        let plain = operators.network.rules(Effect::Allow).filter(|rule| rule.inject.is_none());
        add_new(&mut self.network.rules, plain.cloned());
    }
}

impl Network {
    pub(super) fn task_denial(&self, question: Question) -> Option<Denial> {
        let (hosts, (host, port)) = (self.task_hosts.as_ref()?, question.place());
        let is_registry = self.registries.iter().any(|rule| question.put_to_registry(rule).is_ok());
        let is_model = self
            .models
            .iter()
            .any(|rule| question.put_to_model(rule).is_ok() || (rule.claims(host, port) && !is_registry));
        let is_listed = hosts.iter().any(|listed| listed.pattern.matches(host));
        (!is_model && !is_listed).then(|| Denial::by(NARROWED, Reason::TaskNetwork))
    }
}

impl FromStr for TaskHost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match HostPattern::parse(text.trim())? {
            HostPattern::Any => {
                Err("`*` is no host; for all of them, write network_mode = \"public\"".into())
            }
            pattern => Ok(Self { text: text.trim().to_lowercase(), pattern }),
        }
    }
}

impl TryFrom<String> for TaskHost {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<TaskHost> for String {
    fn from(host: TaskHost) -> Self {
        host.text
    }
}
