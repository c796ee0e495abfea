//! One module for each command. Each returns the exit status.

mod agents;
mod audit;
mod backend;
mod build;
mod campaign;
mod consent;
mod demo;
mod doctor;
mod equipment;
mod eval;
mod executor;
mod export;
mod gc;
mod grade;
mod image;
mod init;
mod login;
mod manual;
mod model;
mod patch;
mod policy;
mod progress;
mod proxy;
mod recipe;
mod regrade;
mod replay;
mod report;
mod run;
mod scoring;
mod selection;
mod selftest;
mod store;
mod view;

use examroom_grader::{Fault, FaultKind};
use examroom_runner::{Harness, Options, SuiteHost};
use examroom_sandbox::interrupt;
use examroom_sandbox::workspace::Choice;

pub(crate) use self::agents::{AdapterFlags, AgentsAction};
pub(crate) use self::audit::AuditFlags;
pub(crate) use self::backend::BackendFlags;
pub(crate) use self::campaign::CampaignAction;
pub(crate) use self::consent::ConsentFlags;
pub(crate) use self::doctor::DoctorFlags;
pub(crate) use self::equipment::EquipmentFlags;
pub(crate) use self::executor::{ExecutorFlags, PodAction};
pub(crate) use self::export::{ExportFlags, ImportFlags};
pub(crate) use self::gc::GcFlags;
pub(crate) use self::image::ImageAction;
pub(crate) use self::login::{AccountFlags, LoginAction};
pub(crate) use self::model::{ModelFlags, NativeFlags};
pub(crate) use self::policy::PolicyAction;
pub(crate) use self::proxy::ProxyFlags;
pub(crate) use self::regrade::RegradeFlags;
pub(crate) use self::replay::ReplayFlags;
pub(crate) use self::report::ReportFlags;
pub(crate) use self::scoring::ScoringFlags;
pub(crate) use self::selection::TaskFlags;
pub(crate) use self::selftest::SelftestFlags;
pub(crate) use self::store::StoreAction;
pub(crate) use self::view::ViewFlags;
use crate::cli::{Action, Invocation, RoomFlags, Rootfs, WorkspaceMode};
use crate::{SUITES, terminal};

const DONE: u8 = 0;
/// A check failed, or a trial errored.
const FAILED: u8 = 1;
pub(crate) const BAD_INPUT: u8 = 2;
/// `run` was refused, or examroom itself failed in it.
pub(crate) const REFUSED: u8 = 125;

pub(crate) fn dispatch(invocation: Invocation) -> Result<u8, Fault> {
    match invocation {
        Invocation::Core(Action::Demo(flags)) => demo::demo(&flags),
        Invocation::Core(Action::Run(flags)) => run::run(*flags),
        Invocation::Core(Action::Diff(name)) => patch::diff(&name),
        Invocation::Core(Action::Apply(flags)) => patch::apply(&flags),
        Invocation::Core(Action::Replay(flags)) => replay::replay(&flags),
        Invocation::Core(Action::Audit(flags)) => audit::audit(&flags),
        Invocation::Core(Action::Policy(action)) => policy::policy(&action),
        Invocation::Core(Action::Proxy(flags)) => proxy::proxy(&flags),
        Invocation::Core(Action::Eval(flags)) => eval::eval(*flags),
        Invocation::Core(Action::Campaign(action)) => campaign::campaign(*action),
        Invocation::Core(Action::Pod(action)) => executor::pod(&action),
        Invocation::Core(Action::Agents { action }) => agents::agents(action),
        Invocation::Core(Action::Login { action: None, account }) => login::login(&account),
        Invocation::Core(Action::Login { action: Some(LoginAction::Status), account }) => {
            login::status(&account)
        }
        Invocation::Core(Action::Logout(account)) => login::logout(&account),
        Invocation::Core(Action::Grade(flags)) => grade::grade(flags),
        Invocation::Core(Action::Regrade(flags)) => regrade::regrade(&flags),
        Invocation::Core(Action::Report(flags)) => report::report(&flags),
        Invocation::Core(Action::Export(flags)) => export::export(&flags),
        Invocation::Core(Action::Import(flags)) => export::import(&flags),
        Invocation::Core(Action::Gc(flags)) => gc::gc(&flags),
        Invocation::Core(Action::View(flags)) => view::view(flags),
        Invocation::Core(Action::Completions { shell }) => manual::completions(shell),
        Invocation::Core(Action::Man { out }) => manual::man(out.as_deref()),
        Invocation::Core(Action::Image(action)) => image::image(action),
        Invocation::Core(Action::Store(action)) => store::store(action),
        Invocation::Core(Action::Validate(flags)) => grade::validate(&flags),
        Invocation::Core(Action::Init { dir, output, force }) => init::init(&dir, output.as_deref(), force),
        Invocation::Core(Action::Doctor(flags)) => doctor::doctor(&flags),
        Invocation::Core(Action::Selftest(flags)) => selftest::selftest(&flags),
        Invocation::Suite(suite, arguments, room) => {
            let mut harness = harness(&room)?;
            harness.measure_reward_only();
            suite.run(&arguments, &SuiteHost::new(&harness)?).map(|()| DONE)
        }
    }
}

pub(crate) fn status_of(fault: FaultKind, is_run: bool) -> u8 {
    match fault {
        FaultKind::Interrupted => interrupt::STATUS,
        _ if is_run => REFUSED,
        FaultKind::BadInput => BAD_INPUT,
        _ => FAILED,
    }
}

fn harness(flags: &RoomFlags) -> Result<Harness, Fault> {
    harness_with(flags, true)
}

fn harness_with(flags: &RoomFlags, needs_keys: bool) -> Result<Harness, Fault> {
    let rootfs = match (flags.rootfs, flags.image.clone()) {
        (Some(Rootfs::Host), Some(_)) => {
            return Err(Fault::input("--image does not go with `--rootfs host`"));
        }
        (_, Some(name)) => examroom_runner::Rootfs::Image(name),
        (Some(Rootfs::Host), None) => examroom_runner::Rootfs::Host,
        (Some(Rootfs::Image), None) => examroom_runner::Rootfs::Described,
        (None, None) => examroom_runner::Rootfs::Usual,
    };
    let options = Options {
        policies: flags.policy.clone(),
        allow: flags.allow.clone(),
        store: flags.store.clone(),
        data_folder: None,
        offline: flags.offline,
        engine: flags.backend.engine(),
        wardens: std::env::var_os(examroom_cluster::worker::WARDENS_VARIABLE).map(Into::into),
        lacks_keys: !needs_keys,
        runtime: flags.backend.runtime.clone(),
        rootfs,
        consent: flags.consent.read(),
        watch_opens: flags.watch_opens,
        without: flags.without.iter().copied().collect(),
        workspace_mode: match flags.workspace_mode {
            WorkspaceMode::Auto => Choice::Auto,
            WorkspaceMode::Copy => Choice::Copy,
            WorkspaceMode::Overlay => Choice::Overlay,
        },
    };
    for waiver in &options.without {
        terminal::note(&format!("running without {waiver}: {}", waiver.cost()));
    }
    Harness::new(options, &SUITES, terminal::note)
}
