//! `examroom login`, `login status` and `logout`.

use std::io::{self, Write};

use clap::{Args, Subcommand};
use examroom_adapters::Manifest;
use examroom_grader::Fault;
use examroom_policies::printable;
use examroom_runner::Logins;
use examroom_sandbox::{Input, Stream};

use super::run::{is_in_foreground, user};
use super::{DONE, FAILED, harness};
use crate::adapters::catalog;
use crate::cli::RoomFlags;
use crate::terminal::{Echo, note, say};

#[derive(Args)]
pub(crate) struct AccountFlags {
    /// The subscription: chatgpt, claude, or one of your own manifest's
    #[arg(long, value_name = "NAME", global = true)]
    provider: Option<String>,
    #[command(flatten)]
    room: RoomFlags,
}

#[derive(Subcommand)]
pub(crate) enum LoginAction {
    /// Say whether you are logged in, to the provider or to any. Exits 1 if not
    Status,
}

pub(super) fn login(flags: &AccountFlags) -> Result<u8, Fault> {
    let ((name, manifest), harness) = (flags.chosen()?, harness(&flags.room)?);
    note("subscriptions are experimental; check that your plan's terms allow this use");
    let (user, mut out) = (user(is_in_foreground()), Echo::interruptible(io::stdout()));
    let mut echo = |_, bytes: &[u8]| match user.input {
        // The room draws on a terminal by itself.
        Input::Terminal => Ok(()),
        _ => out.write_all(bytes),
    };
    Logins::of(&harness, &manifest)?.log_in(&user, &mut echo)?;
    say(format_args!(
        "Logged in to {name}. Use it with `--agent {} --billing-mode subscription`.",
        manifest.name
    ))?;
    Ok(DONE)
}

pub(super) fn status(flags: &AccountFlags) -> Result<u8, Fault> {
    let harness = harness(&flags.room)?;
    let mut status = FAILED;
    for (name, manifest) in
        if flags.provider.is_some() { vec![flags.chosen()?] } else { catalog().subscriptions() }
    {
        let is_in = Logins::of(&harness, &manifest)?.status(&mut aside)?;
        say(format_args!("{name}: {}", if is_in { "logged in" } else { "not logged in" }))?;
        status = if is_in { DONE } else { status };
    }
    Ok(status)
}

pub(super) fn logout(flags: &AccountFlags) -> Result<u8, Fault> {
    let ((name, manifest), harness) = (flags.chosen()?, harness(&flags.room)?);
    let was_in = Logins::of(&harness, &manifest)?.log_out(&mut aside)?;
    say(format_args!("{name}: {}", if was_in { "logged out" } else { "not logged in" })).map(|()| DONE)
}

/// The vendor's own words go to standard error.
fn aside(_: Stream, bytes: &[u8]) -> io::Result<()> {
    Echo::new(io::stderr()).write_all(bytes)
}

impl AccountFlags {
    fn chosen(&self) -> Result<(String, Manifest), Fault> {
        let all = catalog().subscriptions();
        let names = Vec::from_iter(all.iter().map(|(name, _)| name.as_str())).join(", ");
        let Some(wanted) = &self.provider else {
            return Err(Fault::input(format_args!("name the subscription with --provider: {names}")));
        };
        all.into_iter().find(|(name, _)| name == wanted).ok_or_else(|| {
            Fault::input(format_args!(
                "there is no subscription `{}`; choose from {names}",
                printable(wanted)
            ))
        })
    }
}
