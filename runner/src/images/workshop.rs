//! Runs the steps of a build in rooms.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, Write};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use examroom_builds::{Error, Recipe, Run, Workshop};
use examroom_grader::{Fault, Layout, Log, Rooms};
use examroom_images::{Image, Layer, LayerLimits, pack_layer};
use examroom_policies::{Policy, printable};
use examroom_sandbox::trees::Tree;
use examroom_sandbox::{Command, ImageFiles, RootChanges, interrupt};
use examroom_store::Access;

use super::machine::layers;
use super::{Machine, fault, handover};
use crate::Harness;
use crate::record::Recorder;
use crate::rooms::{ProxiedRooms, Role, Setting};

const SHOWN_LINES: usize = 15;

/// The rooms of one build.
struct Builder<'a> {
    harness: &'a Harness,
    deadline: Option<Instant>,
    /// Made for the first step that is not cached.
    begun: OnceLock<Result<(Setting, Recorder), Fault>>,
    steps: Mutex<u32>,
    /// The images that the build reads, which must stay mounted.
    opened: Mutex<Vec<ImageFiles>>,
}

impl Harness {
    /// Builds an image within `time`. Its steps have the operator's network rules, and no other grant.
    pub fn build_image(&self, mut recipe: Recipe, time: Option<Duration>) -> Result<Image, Fault> {
        interrupt::watch().map_err(Fault::host)?;
        recipe.salt = salt(&self.policy);
        // A cached step would leave its downloads out of the store.
        recipe.no_cache |= self.gathers_images;
        let builder = Builder {
            harness: self,
            deadline: time.and_then(|time| Instant::now().checked_add(time)),
            begun: OnceLock::new(),
            steps: Mutex::default(),
            opened: Mutex::default(),
        };
        match (examroom_builds::build(&self.images()?, &builder, &recipe, &self.note), &self.engine) {
            (Err(refusal @ Error::Unsupported { .. }), Some(engine)) => {
                handover::build(self, engine, &recipe, builder.deadline, &refusal.to_string())
            }
            (Err(Error::Workshop(fault)), _) => Err(fault),
            (built, _) => built.map_err(fault),
        }
    }
}

impl Workshop for Builder<'_> {
    fn run(&self, image: &Image, step: &Run) -> Result<Layer, Error> {
        self.run_step(image, step).map_err(Error::Workshop)
    }

    fn files(&self, image: &Image) -> Result<Tree, Error> {
        let open = || Ok::<_, Fault>(ImageFiles::open(self.harness.scratch()?, &layers(image))?);
        let files = open().map_err(Error::Workshop)?;
        let tree = files.tree();
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).push(files);
        Ok(tree)
    }
}

impl Builder<'_> {
    fn run_step(&self, image: &Image, step: &Run) -> Result<Layer, Fault> {
        let harness = self.harness;
        let (setting, recorder) = self.begun.get_or_init(|| self.begin()).as_ref().map_err(Fault::clone)?;
        let tenancy = Machine::open(harness, image.clone())?.tenancy(step.user.as_deref())?;
        let plain = ProxiedRooms::plain(harness, Arc::new(setting.on(tenancy)), &recorder.audit);
        let rooms =
            ProxiedRooms { role: Role::Build, store: harness.store.with_access(Access::Base), ..plain };
        let time = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let layout =
            Layout { workdir: step.workdir.clone(), files: step.files.clone(), time, ..Layout::default() };
        // The way to the proxy comes before the Dockerfile's own settings.
        let env = step.env.iter().filter(|(name, _)| !setting.env.contains_key(name)).cloned().collect();
        let command = Command { env, ..Command::new(&step.argv) };

        let (site, mut log) = (harness.scratch()?, Log::create(&recorder.path(&self.next_log()))?);
        let visit = rooms.visit(&site, layout, &command, &mut log)?;
        let printed = log.finish()?;
        recorder.audit.finish().map_err(Fault::host)?;
        match visit.room.changes.as_ref().filter(|_| visit.ending.success()) {
            Some(changes) => self.keep(changes),
            None => {
                let advice = match visit.trouble.refused {
                    0 => "",
                    _ => {
                        "\nThe policy refused some of its requests. Grant them with --policy, --allow or --allow-task-network."
                    }
                };
                let (ending, folder) = (&visit.ending, recorder.folder.path().display());
                Err(fault(format_args!(
                    "the step {ending}\n{}{advice}\nIts output and audit log are in {folder}",
                    last_lines(&printed),
                )))
            }
        }
    }

    fn begin(&self) -> Result<(Setting, Recorder), Fault> {
        let Harness { policy: operators, folders, .. } = self.harness;
        let mut policy = Policy::default();
        (policy.network, policy.limits) = (operators.network.clone(), operators.limits.clone());
        policy.network.models.clear();
        let (mut setting, recorder) =
            (Setting::for_images(policy, self.harness)?, Recorder::create(&folders.new_run(), folders)?);
        // Under Harbor a build has the public network, whatever the task says of its rooms.
        setting.terms.is_open = self.harness.options.consent.network;
        folders.set_latest(recorder.folder.path())?;
        Ok((setting, recorder))
    }

    fn next_log(&self) -> String {
        let mut steps = self.steps.lock().unwrap_or_else(PoisonError::into_inner);
        *steps += 1;
        format!("step-{steps}.log")
    }

    fn keep(&self, changes: &RootChanges) -> Result<Layer, Fault> {
        let place = changes.upper().with_extension("tar");
        let mut file = File::create_new(&place).map_err(Fault::file("create", &place))?;
        let skip = changes.untouched().map_err(Fault::file("read", changes.upper()))?;
        let mut writer = BufWriter::new(&file);
        pack_layer(changes.upper(), &skip, &LayerLimits::default(), &mut writer).map_err(fault)?;
        writer.flush().map_err(Fault::file("write", &place))?;
        drop(writer);
        file.rewind().map_err(Fault::file("read", &place))?;
        self.harness.images()?.add_layer(&mut BufReader::new(file)).map_err(fault)
    }
}

/// The end of a step's output, safe to show.
pub(super) fn last_lines(printed: &str) -> String {
    let lines = Vec::from_iter(printed.lines().map(printable));
    lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
}

/// What one policy's registries and stand-ins served is not reused under another's.
fn salt(policy: &Policy) -> String {
    let registries = policy.network.registries.iter().filter(|rule| !rule.is_preset || rule.as_of.is_some());
    let registries =
        registries.map(|it| format!("{} {:?} {:?} {:?}", it.kind, it.url, it.upstream, it.as_of));
    registries.chain(policy.network.stand_ins()).collect::<Vec<_>>().join("\n")
}
