//! `examroom view`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use clap::Args;
use examroom_grader::Fault;
use examroom_models::{PriceSource, Prices};
use examroom_runner::Folders;
use examroom_view::{Dashboard, Setup};
use tempfile::NamedTempFile;

use super::DONE;
use super::audit::trusted_keys;
use super::recipe::{is_among, typed};
use crate::SUITES;
use crate::adapters::catalog;
use crate::cli::RoomFlags;
use crate::terminal::{note, say};

#[derive(Args)]
pub(crate) struct ViewFlags {
    /// A folder with runs below it, which also gets new ones [default: bundles if it exists, else your state folder's]
    #[arg(value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Print the address, and open no browser
    #[arg(long)]
    no_open: bool,
    /// A task or a folder of tasks that may be started. Repeat for more [default: tasks, if it exists]
    #[arg(long, value_name = "DIR")]
    tasks: Vec<PathBuf>,
    /// A file of prices, for new trials and to price any run as another model's
    #[arg(long, value_name = "FILE")]
    prices: Option<String>,
    /// Also trust the public keys in this PEM file. Repeat for more
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    #[command(flatten)]
    room: RoomFlags,
}

pub(super) fn view(flags: ViewFlags) -> Result<u8, Fault> {
    let (folders, usual) =
        (Folders::find()?, |name: &str| Some(PathBuf::from(name)).filter(|path| path.is_dir()));
    let tasks = if flags.tasks.is_empty() { Vec::from_iter(usual("tasks")) } else { flags.tasks };
    if let Some(missing) =
        tasks.iter().chain(flags.dir.iter().filter(|_| tasks.is_empty())).find(|it| !it.is_dir())
    {
        return Err(Fault::input(format_args!("{} is not a folder", missing.display())));
    }
    let dir = flags.dir.or_else(|| usual("bundles")).unwrap_or_else(|| folders.runs());
    let dir = fs::create_dir_all(&dir)
        .and_then(|()| dir.canonicalize())
        .map_err(|error| Fault::input(format_args!("{}: {error}", dir.display())))?;
    let about = |command: clap::Command| {
        (command.get_name().into(), command.get_about().map(ToString::to_string).unwrap_or_default())
    };
    let personas = SUITES.iter().flat_map(|suite| suite.agents()).map(|name| (*name).into());
    let setup = Setup {
        dir,
        tasks,
        room_flags: typed(&is_among::<RoomFlags>),
        prices: flags.prices.map(|file| prices(&file).map(|prices| (file, prices))).transpose()?,
        keys: trusted_keys(&flags.key)?,
        store: flags.room.store.unwrap_or_else(|| folders.store()),
        suites: SUITES.iter().map(|suite| about(suite.command())).collect(),
        agents: ["native".into()].into_iter().chain(catalog().names()).chain(personas).collect(),
    };
    let shown = setup.dir.display().to_string();
    let dashboard = Dashboard::bind(setup, flags.port.unwrap_or(0))?;
    let url = dashboard.url()?;
    say(&url)?;
    note(&format!(
        "showing {shown}. Whoever has that address can read these runs and start trials. Ctrl-C stops it."
    ));
    let _page =
        if flags.no_open { None } else { open(&url, folders.runs().parent().unwrap_or(Path::new("."))) };
    dashboard.serve().map(|()| DONE)
}

fn prices(file: &str) -> Result<Prices, Fault> {
    match PriceSource::from_flag(file).map_err(Fault::input)? {
        PriceSource::Table(prices) => Ok(Prices::clone(&prices)),
        _ => Err(Fault::input(
            "the dashboard asks no provider for prices; save its list of models, and give that file",
        )),
    }
}

/// Other users can read a command line, so the browser is given a private page that leads on.
fn open(url: &str, folder: &Path) -> Option<NamedTempFile> {
    ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"].into_iter().find_map(env::var_os)?;
    let mut page = tempfile::Builder::new().prefix("view-").suffix(".html").tempfile_in(folder).ok()?;
    writeln!(page, "<!DOCTYPE html><meta http-equiv=\"refresh\" content=\"0; url={url}\">").ok()?;
    let mut command = Command::new("xdg-open");
    match command.arg(page.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
        Ok(mut child) => drop(thread::spawn(move || child.wait())),
        Err(error) => note(&format!("cannot start xdg-open ({error}); open the address yourself")),
    }
    Some(page)
}
