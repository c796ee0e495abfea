//! What a manifest must satisfy beyond its shape, so that no mistake in it waits for a trial.

use std::path::{Component, Path};

use examroom_policies::Policy;

use crate::manifest::{Condition, Layer};
use crate::{Launch, Manifest, Situation, Step, Subscription};

/// The agents that are no adapters.
const RESERVED: [&str; 5] = ["oracle", "nop", "command", "native", "submission"];
const MAX_NAME: usize = 64;

impl Manifest {
    pub(crate) fn check(&self) -> Result<(), String> {
        check_name("name", &self.name)?;
        if RESERVED.contains(&self.name.as_str()) {
            return Err(format!("`{}` is the name of a built-in agent; choose another", self.name));
        }
        if self.protocols.is_empty() {
            return Err("`protocols` is empty; list those that the program speaks".into());
        }
        if self.start.command.is_empty() {
            return Err("`start.command` is missing; give the program and its first arguments".into());
        }
        self.check_setups()?;
        self.mcp.check()?;
        self.skills.iter().try_for_each(|path| check_file(path))?;
        self.install.iter().try_for_each(|install| install.check())?;
        self.subscription.iter().try_for_each(|subscription| self.check_subscription(subscription))?;
        [&self.start].into_iter().chain(self.when.values()).try_for_each(Layer::check)?;
        self.check_templates()
    }

    fn check_setups(&self) -> Result<(), String> {
        if let Some(unknown) = self.setups.iter().find(|name| Condition::of_setup(name).is_none()) {
            let known = Condition::SETUPS.map(|(name, _)| name).join(", ");
            return Err(format!("`setups` has {unknown:?}; the setups are {known}"));
        }
        let is_listed = |name: &str| self.setups.iter().any(|setup| setup == name);
        let is_unused = |(name, condition): &(&str, _)| self.when.contains_key(condition) && !is_listed(name);
        if let Some((name, _)) = Condition::SETUPS.into_iter().find(is_unused) {
            return Err(format!("`when.{name}` would never apply; add \"{name}\" to `setups`"));
        }
        if is_listed("s3") && self.subagent_tools.is_empty() {
            return Err("the setup s3 needs `subagent_tools`, by which its use is seen".into());
        }
        Ok(())
    }

    fn check_subscription(&self, subscription: &Subscription) -> Result<(), String> {
        check_name("subscription.name", &subscription.name)?;
        check_file(&subscription.file)?;
        Policy::load(&[], &subscription.hosts).map_err(|error| format!("`subscription.hosts`: {error}"))?;
        if !self.protocols.contains(&subscription.rule().map_err(|error| error.0)?.protocol) {
            return Err("`subscription.protocol` is not among `protocols`".into());
        }
        if !subscription.steps.contains_key(&Step::Login) {
            return Err("`subscription.steps.login` is missing".into());
        }
        subscription.steps.values().try_for_each(|layer| {
            layer.check()?;
            let from_login = |name: &str| name.starts_with('/').then(String::new);
            let launch = Launch::new(&[layer], self.program_values(self.any_runtime()), &from_login)?;
            launch.argv.first().map(drop).ok_or("each of `subscription.steps` needs a `command`".into())
        })
    }

    /// Tries every situation that it declares.
    fn check_templates(&self) -> Result<(), String> {
        let trials = self.setups.iter().map(|setup| Some((setup.as_str(), "")));
        let choices = [(None, false), (Some(""), false), (None, true), (Some(""), true)];
        for trial in trials.chain([None]) {
            for &protocol in &self.protocols {
                for (effort, is_subscription) in choices {
                    let (workspace, runtime) = (Path::new("/"), self.any_runtime());
                    let is_subscription = is_subscription && self.subscription.is_some();
                    self.try_launch(&Situation {
                        protocol,
                        url: "",
                        model: "",
                        effort,
                        is_subscription,
                        trial,
                        mcp_servers: &[],
                        workspace,
                        home: workspace,
                        runtime,
                    })?;
                }
            }
        }
        Ok(())
    }

    fn any_runtime(&self) -> Option<&Path> {
        self.install.as_ref().map(|_| Path::new("/"))
    }
}

impl Layer {
    fn check(&self) -> Result<(), String> {
        let is_variable =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if let Some(name) = self.env.keys().find(|name| !is_variable(name)) {
            return Err(format!("{name:?} cannot be a variable's name"));
        }
        self.files.keys().try_for_each(|path| check_file(path))
    }
}

/// Names become parts of paths.
pub(crate) fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= MAX_NAME
        && name.starts_with(is_plain)
        && name.chars().all(|c| is_plain(c) || "._-".contains(c))
}

fn check_name(key: &str, name: &str) -> Result<(), String> {
    match is_name(name) {
        true => Ok(()),
        false => Err(format!(
            "`{key}` is {name:?}; use at most {MAX_NAME} lower-case letters, digits, `-`, `_` and `.`"
        )),
    }
}

fn check_file(path: &Path) -> Result<(), String> {
    let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    match is_inside && path.file_name().is_some() && !path.starts_with("~") {
        true => Ok(()),
        false => {
            Err(format!("the file {path:?} must be named from the room's home, as in \".config/agent.json\""))
        }
    }
}
