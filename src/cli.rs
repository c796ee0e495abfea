//! What was typed, with no look at the system.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use examroom_sandbox::Waiver;
use examroom_suite::Suite;

use crate::commands::{
    AccountFlags, AdapterFlags, AgentsAction, AuditFlags, BAD_INPUT, BackendFlags, CampaignAction,
    DoctorFlags, ExecutorFlags, ExportFlags, GcFlags, ImageAction, ImportFlags, LoginAction, ModelFlags,
    NativeFlags, PodAction, PolicyAction, ProxyFlags, REFUSED, RegradeFlags, ReplayFlags, ReportFlags,
    ScoringFlags, SelftestFlags, StoreAction, TaskFlags, ViewFlags,
};

/// Run an untrusted coding agent in a sealed room, record what it tried, and grade only its frozen patch.
#[derive(Parser)]
#[command(name = "examroom", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    action: Action,
}

pub(crate) enum Invocation {
    Core(Action),
    Suite(&'static dyn Suite, ArgMatches, RoomFlags),
}

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Evaluate three scripted agents on a built-in task, with no network, key, daemon or root
    Demo(DemoFlags),
    /// Run one command or agent in a room, on a private copy of a folder
    #[command(
        after_help = "Exits with the command's status; 124 on a time-out, 125 when examroom refuses or fails, \
                            126 or 127 when the command cannot be started."
    )]
    Run(Box<RunFlags>),
    /// Print a run's frozen patch
    Diff(RunName),
    /// Apply a run's frozen patch to your tree, all of it or none
    Apply(ApplyFlags),
    /// Play back what a run printed
    Replay(ReplayFlags),
    /// Show what a run tried, or verify its seal
    Audit(AuditFlags),
    /// Check a policy, explain its decisions, or draft one from a run
    #[command(subcommand)]
    Policy(PolicyAction),
    /// Run the proxy alone, for clients that are told to use it
    Proxy(ProxyFlags),
    /// Have an agent attempt tasks, and grade its patches
    Eval(Box<EvalFlags>),
    /// Run a frozen matrix of trials within a budget, here or on a cluster
    #[command(subcommand)]
    Campaign(Box<CampaignAction>),
    #[command(subcommand, hide = true)]
    Pod(PodAction),
    /// List the adapters, which run vendors' agents in a room
    Agents {
        #[command(subcommand)]
        action: Option<AgentsAction>,
    },
    /// Log in to a subscription with its vendor's own program (experimental)
    Login {
        #[command(subcommand)]
        action: Option<LoginAction>,
        #[command(flatten)]
        account: AccountFlags,
    },
    /// End a subscription's login
    Logout(AccountFlags),
    /// Grade a saved patch or tree
    Grade(GradeFlags),
    /// Grade finished trials again, and keep their earlier verdicts
    Regrade(RegradeFlags),
    /// Watch, start and compare runs in a browser
    View(ViewFlags),
    /// Give each agent's rates, as a table, JSON, CSV, HTML or SVG
    Report(ReportFlags),
    /// Write runs to a ZIP file, or as a job of Harbor's
    Export(ExportFlags),
    /// Add the runs of an exported ZIP file
    Import(ImportFlags),
    /// Remove old runs' logs and artifacts, and keep their verdicts, patches, audit logs and seals
    Gc(GcFlags),
    /// Fill the package store, carry it across an air gap, or shrink it
    #[command(subcommand)]
    Store(StoreAction),
    /// Pull, build, load, save and remove container images, with no daemon
    #[command(subcommand)]
    Image(ImageAction),
    /// Check that a task's base is green, its reference passes and its controls fail
    Validate(ValidateFlags),
    /// Say what this host supports, and how to get what it lacks
    Doctor(DoctorFlags),
    /// Prove that a room contains a program on this host, or test another sandbox
    Selftest(SelftestFlags),
    /// Draft a policy from a project's build files
    Init {
        /// The project's folder
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Where to write the draft, or - to print it [default: DIR/examroom.toml]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write a page for each command in this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

/// The flags of every command that starts a room.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Room options", about = None, long_about = None)]
pub(crate) struct RoomFlags {
    /// A policy file, or a preset (offline, java, python, node, rust, go). Repeat to combine
    #[arg(long, value_name = "FILE|PRESET", global = true)]
    pub(crate) policy: Vec<String>,
    /// Allow HOST, HOST:PORT, *.HOST or a URL, optionally after methods: 'GET https://example.test/docs/**'
    #[arg(long, value_name = "RULE", global = true)]
    pub(crate) allow: Vec<String>,
    #[command(flatten)]
    pub(crate) backend: BackendFlags,
    /// Whose programs the room sees [default: host, but image for a task that describes one and is of no suite]
    #[arg(long, value_enum, global = true)]
    pub(crate) rootfs: Option<Rootfs>,
    /// Put the workspace on this image, in place of the host's programs or a task's own image
    #[arg(long, value_name = "NAME", global = true)]
    pub(crate) image: Option<String>,
    /// The package store [default: in your cache folder]
    #[arg(long, value_name = "DIR", global = true)]
    pub(crate) store: Option<PathBuf>,
    /// Open no outside connection: serve packages from the store alone
    #[arg(long, global = true)]
    pub(crate) offline: bool,
    /// Log every file that is opened, which is slow
    #[arg(long, global = true)]
    pub(crate) watch_opens: bool,
    /// Give up a protection that this host lacks, and mark the result: landlock, seccomp, proc, capture, watcher
    #[arg(long, value_name = "PROTECTION", value_delimiter = ',', global = true)]
    pub(crate) without: Vec<Waiver>,
    /// How a room gets its private tree: auto copies a small one and puts an overlay on a large one
    #[arg(long, value_enum, value_name = "MODE", default_value = "auto", global = true)]
    pub(crate) workspace_mode: WorkspaceMode,
    #[command(flatten)]
    pub(crate) consent: crate::commands::ConsentFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Rootfs {
    Host,
    Image,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum WorkspaceMode {
    Auto,
    Copy,
    Overlay,
}

#[derive(Args)]
pub(crate) struct DemoFlags {
    /// The folder for the task and its records [default: in your state folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) room: RoomFlags,
}

#[derive(Args)]
pub(crate) struct RunFlags {
    /// The folder to copy into the room, where it keeps its path
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) workspace: PathBuf,
    /// Write to the folder itself, but not to git's hooks or settings
    #[arg(long, conflicts_with = "workspace_mode")]
    pub(crate) in_place: bool,
    /// Go on in the workspace and home of an earlier run: its folder, or `latest`
    #[arg(long = "continue", value_name = "RUN", conflicts_with = "workspace")]
    pub(crate) earlier: Option<PathBuf>,
    /// Remove the workspace and home at the end, instead of keeping them for --continue
    #[arg(long)]
    pub(crate) no_keep: bool,
    /// A new folder for the record [default: in your state folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Give the command a terminal [default: if standard input and output are terminals]
    #[arg(short, long)]
    pub(crate) tty: bool,
    /// Give the command pipes, even from a terminal
    #[arg(long, conflicts_with = "tty")]
    pub(crate) no_tty: bool,
    /// Print no summary on standard error
    #[arg(short, long)]
    pub(crate) quiet: bool,
    /// Start this agent with its model: an adapter's name (see `examroom agents`), or a manifest's path
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// The program and its arguments, or more arguments for --agent
    #[arg(required_unless_present = "agent", trailing_var_arg = true, value_name = "CMD")]
    pub(crate) command: Vec<OsString>,
    #[command(flatten)]
    pub(crate) model: ModelFlags,
    #[command(flatten)]
    pub(crate) adapter: AdapterFlags,
    #[command(flatten)]
    pub(crate) room: RoomFlags,
}

#[derive(Args)]
pub(crate) struct RunName {
    /// A run's folder [default: the latest run]
    #[arg(value_name = "RUN")]
    pub(crate) run: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ApplyFlags {
    #[command(flatten)]
    pub(crate) name: RunName,
    /// The tree to change [default: the one that the run copied]
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,
    /// Apply even over files that you changed while the run went on
    #[arg(long)]
    pub(crate) force: bool,
}

#[derive(Args)]
pub(crate) struct EvalFlags {
    #[command(flatten)]
    pub(crate) tasks: TaskFlags,
    /// Who attempts them: oracle (the task's own solution), nop (nothing), command (--agent-command), native
    /// (the built-in agent), a suite's own (baseline, pe, rag, hybrid), an adapter's name (see `examroom
    /// agents`), or a manifest's path
    #[arg(long, visible_alias = "agent-type", value_name = "NAME")]
    pub(crate) agent: String,
    /// The `command` agent's shell command. $EXAMROOM_INSTRUCTION names the file with its instruction
    #[arg(long, value_name = "SHELL", required_if_eq("agent", "command"))]
    pub(crate) agent_command: Option<String>,
    /// The folder for all records
    #[arg(long, value_name = "DIR", default_value = "bundles")]
    pub(crate) out: PathBuf,
    /// Trials for each task
    #[arg(short = 'k', long, value_name = "N", default_value = "1")]
    pub(crate) attempts: NonZeroUsize,
    /// Trials at a time [default: the number of processors, at most 4]
    #[arg(short = 'n', long, visible_alias = "max-parallel", value_name = "N")]
    pub(crate) concurrency: Option<NonZeroUsize>,
    /// Count this agent's finished trials in --out, and grade work that was frozen but not graded
    #[arg(long)]
    pub(crate) resume: bool,
    /// Let the agent reach this exact host, on port 443. Repeat for more
    #[arg(long, value_name = "HOST")]
    pub(crate) allow_host: Vec<String>,
    /// Changes nothing: an agent reaches only what is allowed, with or without it
    #[arg(long)]
    airgap: bool,
    #[command(flatten)]
    pub(crate) model: ModelFlags,
    #[command(flatten)]
    pub(crate) native: NativeFlags,
    #[command(flatten)]
    pub(crate) adapter: AdapterFlags,
    #[command(flatten)]
    pub(crate) room: RoomFlags,
    #[command(flatten)]
    pub(crate) equipment: crate::commands::EquipmentFlags,
    #[command(flatten)]
    pub(crate) executor: ExecutorFlags,
    #[command(flatten)]
    pub(crate) scoring: ScoringFlags,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("work").required(true))]
pub(crate) struct GradeFlags {
    /// The task's folder
    #[arg(long, value_name = "DIR")]
    pub(crate) task: PathBuf,
    /// A patch against the task's workspace
    #[arg(long, value_name = "FILE", group = "work")]
    pub(crate) patch: Option<PathBuf>,
    /// A changed copy of the task's workspace, or a folder with a candidate.yaml
    #[arg(long, value_name = "DIR", group = "work")]
    pub(crate) candidate: Option<PathBuf>,
    /// Also write the result here, as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// A new folder for the record [default: in your state folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Exit 1 unless the work passes
    #[arg(long)]
    pub(crate) require_pass: bool,
    #[command(flatten)]
    pub(crate) scoring: ScoringFlags,
    #[command(flatten)]
    pub(crate) room: RoomFlags,
}

#[derive(Args)]
pub(crate) struct ValidateFlags {
    /// Tasks, or folders of them
    #[arg(required = true, value_name = "TASK")]
    pub(crate) tasks: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) room: RoomFlags,
}

pub(crate) fn command(suites: &[&'static dyn Suite]) -> clap::Command {
    Cli::command().subcommands(suites.iter().map(|suite| RoomFlags::augment_args(suite.command())))
}

/// Reads the arguments. For help or bad usage, prints it and returns the exit status.
pub(crate) fn parse(suites: &[&'static dyn Suite]) -> Result<Invocation, u8> {
    let invocation = command(suites).try_get_matches().and_then(|matches| {
        let chosen = |suite: &&'static dyn Suite| {
            Some((*suite, matches.subcommand_matches(suite.command().get_name())?))
        };
        Ok(match suites.iter().find_map(chosen) {
            Some((suite, matches)) => {
                Invocation::Suite(suite, matches.clone(), RoomFlags::from_arg_matches(matches)?)
            }
            None => Invocation::Core(Cli::from_arg_matches(&matches)?.action),
        })
    });
    invocation.map_err(|error| {
        let _ = error.print();
        match error.use_stderr() {
            false => 0,
            // Any other status of `run` could be the command's own.
            true if env::args_os().nth(1).is_some_and(|word| word == "run") => REFUSED,
            true => BAD_INPUT,
        }
    })
}
