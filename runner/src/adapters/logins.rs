//! Has a vendor's own program make, describe, renew and end a login, in a room of its own.

use std::time::Duration;

use examroom_adapters::{Login, Manifest, Step};
use examroom_grader::{Fault, FaultKind, Layout};
use examroom_policies::Policy;
use examroom_sandbox::trees::Tree;
use examroom_sandbox::{Command, Ending, Output, interrupt};
use jiff::Timestamp;

use super::account::{Account, Seat};
use super::errand::{Errand, set_out};
use super::installed::Installed;
use crate::Harness;

const MAX_FILE: u64 = 1 << 20;
/// For the steps that wait for no user.
const MAX_TIME: Duration = Duration::from_secs(120);

/// One subscription's login.
pub struct Logins<'a> {
    harness: &'a Harness,
    manifest: &'a Manifest,
    account: Account,
}

/// How a step ended, and the login that it left.
struct Left(Ending, Result<Login, String>);

impl<'a> Logins<'a> {
    /// For a manifest that has a subscription.
    pub fn of(harness: &'a Harness, manifest: &'a Manifest) -> Result<Self, Fault> {
        Ok(Self { harness, manifest, account: Account::of(harness, manifest)? })
    }

    /// Logs in. `user` has the input and the variables of the user's terminal. A failure keeps the earlier login.
    pub fn log_in(&self, user: &Command, output: &mut dyn Output) -> Result<(), Fault> {
        let seat = self.account.take(self.harness.note)?;
        let why = match self.perform(Step::Login, None, user, output)? {
            Some(Left(ending, Ok(login))) if ending.success() => return self.account.save(&login, &seat),
            Some(Left(ending, Err(why))) if ending.success() => why,
            Some(Left(ending, _)) => format!("{} {ending}", self.manifest.name),
            None => "the manifest has no such step".into(),
        };
        Err(Fault::new(
            FaultKind::Provider,
            format_args!("the login to {} failed: {why}", self.account.name()),
        ))
    }

    /// Whether there is a login that the vendor's program accepts.
    pub fn status(&self, output: &mut dyn Output) -> Result<bool, Fault> {
        let Some(login) = self.account.login()? else { return Ok(false) };
        let left = self.perform(Step::Status, Some(&login), &Command::default(), output)?;
        Ok(left.is_none_or(|Left(ending, _)| ending.success()))
    }

    /// Deletes the login, even if the vendor's program fails to end it. Returns whether there was one.
    pub fn log_out(&self, output: &mut dyn Output) -> Result<bool, Fault> {
        let seat = self.account.take(self.harness.note)?;
        let login = self.account.login().transpose();
        let existed = self.account.forget(&seat)?;
        let trouble =
            match login.map(|it| self.perform(Step::Logout, Some(&it?), &Command::default(), output)) {
                Some(Ok(Some(Left(ending, _)))) if !ending.success() => {
                    format!("{} {ending}", self.manifest.name)
                }
                Some(Err(fault)) => fault.message,
                _ => return Ok(existed),
            };
        (self.harness.note)(&format!(
            "the token is deleted here, but the vendor may still accept it: {trouble}"
        ));
        Ok(existed)
    }

    /// Takes the account, with a token that lasts for `time` if one can be had.
    pub(super) fn take(&self, time: Duration) -> Result<Seat, Fault> {
        let seat = self.account.take(self.harness.note)?;
        let lasts = |login: &Login, time: Duration| {
            let left = |end: Timestamp| Duration::try_from(end.duration_since(Timestamp::now()));
            login.expires.is_none_or(|end| left(end).is_ok_and(|left| left > time))
        };
        let mut login = self.account.required()?;
        if !lasts(&login, time) {
            let silence = &mut |_, _: &[u8]| Ok(());
            // A refresh token works once, so the new one is kept however the program ended.
            if let Some(Left(_, Ok(renewed))) =
                self.perform(Step::Renew, Some(&login), &Command::default(), silence)?
            {
                self.account.save(&renewed, &seat)?;
                login = renewed;
            }
        }
        match lasts(&login, Duration::ZERO) {
            true => Ok(seat),
            false => Err(Fault::new(
                FaultKind::Provider,
                format_args!(
                    "the {} login has expired and was not renewed; {}",
                    self.account.name(),
                    self.account.advice()
                ),
            )),
        }
    }

    /// `None` if the manifest has no such step. Nothing of the room is recorded, since it handles the tokens.
    fn perform(
        &self,
        step: Step,
        login: Option<&Login>,
        user: &Command,
        output: &mut dyn Output,
    ) -> Result<Option<Left>, Fault> {
        let Self { harness, manifest, account } = self;
        let installed = Installed::of(harness, manifest)?;
        let runtime = installed.as_ref().map(|installed| installed.runtime.program.as_path());
        let Some(launch) = manifest.step(step, login, runtime).map_err(Fault::input)? else {
            return Ok(None);
        };
        let mut layout = Layout { time: (step != Step::Login).then_some(MAX_TIME), ..Layout::default() };
        installed.iter().for_each(|installed| installed.add_to(&mut layout.mounts, &mut layout.grants));

        interrupt::watch().map_err(Fault::host)?;
        let site = harness.scratch()?;
        let mut command = Command { input: user.input, ..set_out(&launch, &site)? };
        command.env.extend(user.env.clone());
        let audit = &site.path().join("audit.jsonl");
        let ending = Errand { harness, policy: self.policy(step)?, site: &site, layout, audit }
            .run(&command, output)?;

        let file = &account.subscription.file;
        let saved = Tree::open(&site.home()?)?.read(file, MAX_FILE).ok().flatten();
        let left = match saved.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            Some(saved) => account.subscription.read(saved).map_err(|error| error.to_string()),
            None => Err(format!("{} left no JSON in {}", manifest.name, file.display())),
        };
        Ok(Some(Left(ending, left)))
    }

    /// Of the operator's policy it takes only the rules for hosts: an agent may have written to its grants.
    fn policy(&self, step: Step) -> Result<Policy, Fault> {
        let mut policy = Policy::default();
        // Its file is not kept, so a program that renewed the token here would spend the saved refresh token.
        if step == Step::Status {
            return Ok(policy);
        }
        policy.network = self.harness.policy.network.clone();
        policy.network.registries.clear();
        policy.network.models.clear();
        policy.merge(Policy::load(&[], &self.account.subscription.hosts).map_err(Fault::input)?);
        Ok(policy)
    }
}
