//! A compose file's services, with their images pulled or built.

use std::sync::Arc;
use std::time::Duration;

use examroom_grader::Fault;
use examroom_images::Image;
use examroom_policies::Limits;
use examroom_proxy::Authority;
use examroom_sandbox::container::{Harvest, Readiness, Sidecar};

use super::Compose;
use super::service::{Check, Service};
use crate::Harness;
use crate::images::source::with_copies;
use crate::images::{Machine, Tenancy, fault};
use crate::rooms::Trust;

/// Docker's defaults.
const USUAL_TIME: Duration = Duration::from_secs(30);
const USUAL_RETRIES: u32 = 3;
const MAX_PATIENCE: Duration = Duration::from_secs(600);
/// What Harbor has `main` do.
const IDLE: [&str; 3] = ["sh", "-c", "sleep infinity"];

/// A sidecar, less what differs from room to room.
#[derive(Debug)]
pub(crate) struct Neighbour {
    pub(crate) names: Vec<String>,
    tenancy: Tenancy,
    readiness: Readiness,
}

impl Compose {
    pub(in crate::images) fn open(&self, harness: &Harness) -> Result<Arc<Machine>, Fault> {
        let sidecars = self.sidecars.iter().map(|service| Neighbour::new(service, harness));
        let sidecars = sidecars.collect::<Result<_, _>>()?;
        Machine::composed(harness, self.main_image(harness)?, self.main.env.clone(), sidecars)
    }

    pub(in crate::images) fn main_image(&self, harness: &Harness) -> Result<Image, Fault> {
        self.main.image(harness, |entrypoint, _| {
            // A room gives its entry point those same arguments, which a command of its own must not get.
            let Some(command) = self.main.command.as_ref().filter(|command| **command != IDLE) else {
                return Ok(());
            };
            let line =
                shlex::try_join(entrypoint.iter().chain(command).map(String::as_str)).map_err(fault)?;
            *entrypoint = vec!["/bin/sh".into(), "-c".into(), format!("exec {line}")];
            Ok(())
        })
    }
}

impl Service {
    /// Its image, with all of its settings but the variables, which may be secrets. `finish` gets the entry point
    /// and the command.
    fn image(
        &self,
        harness: &Harness,
        finish: impl FnOnce(&mut Vec<String>, &mut Vec<String>) -> Result<(), Fault>,
    ) -> Result<Image, Fault> {
        let mut image = self.source.get(harness)?;
        let mut config = image.config.clone();
        if !self.copies.is_empty() || !self.folders.is_empty() {
            image = with_copies(harness, &image.id, &self.context, &self.copies, &self.folders)?;
        }
        if let Some(entrypoint) = &self.entrypoint {
            (config.entrypoint, config.cmd) = (entrypoint.clone(), Vec::new());
        }
        config.user = self.user.clone().or(config.user);
        config.workdir = self.workdir.clone().or(config.workdir);
        finish(&mut config.entrypoint, &mut config.cmd)?;
        if config == image.config {
            Ok(image)
        } else {
            harness.images()?.derive(Some(&image), None, config).map_err(fault)
        }
    }
}

impl Neighbour {
    /// The most that its start may take.
    pub(crate) const START_TIME: Duration = Duration::from_secs(300).saturating_add(MAX_PATIENCE);

    fn new(service: &Service, harness: &Harness) -> Result<Self, Fault> {
        let image = service.image(harness, |entrypoint, command| {
            *command = service.command.clone().unwrap_or(command.clone());
            match entrypoint.is_empty() && command.is_empty() {
                true => Err(fault(format_args!("the service `{}` has no command", service.names[0]))),
                false => Ok(()),
            }
        })?;
        let readiness =
            if service.is_one_off { Readiness::Ended(MAX_PATIENCE) } else { service.check.readiness(&image) };
        let tenancy = Machine::composed(harness, image, service.env.clone(), Vec::new())?.tenancy(None)?;
        Ok(Self { names: service.names.clone(), tenancy, readiness })
    }

    /// For the room whose proxy has this authority.
    pub(crate) fn sidecar(&self, authority: &Authority, limits: &Limits, harvest: Harvest) -> Sidecar {
        let (root, mut files) = self.tenancy.root(authority, "/".as_ref(), &[]);
        files.extend(root.seeds.into_iter().map(|seed| (seed.path, seed.bytes)));
        let config = &self.tenancy.machine.image.config;
        Sidecar {
            name: self.names[0].clone(),
            layers: root.layers,
            uid: root.uid,
            gid: root.gid,
            argv: [&config.entrypoint[..], &config.cmd].concat(),
            env: self.tenancy.env().into_iter().chain(Trust::variables()).collect(),
            workdir: self.tenancy.machine.workdir().to_string_lossy().into_owned(),
            files,
            limits: limits.clone(),
            readiness: self.readiness.clone(),
            harvest,
        }
    }
}

impl Check {
    fn readiness(&self, image: &Image) -> Readiness {
        let own = |key| image.config.other.get("Healthcheck")?.get(key);
        let number = |key| own(key)?.as_u64().filter(|number| *number > 0);
        // To Docker, a zero means that nothing is set.
        let time = |set: Option<Duration>, key| {
            set.filter(|time| !time.is_zero()).or_else(|| number(key).map(Duration::from_nanos))
        };
        let test = self
            .test
            .clone()
            .or_else(|| serde_json::from_value(own("Test")?.clone()).ok())
            .unwrap_or_default();
        let argv = match test.split_first() {
            Some((form, words)) if form == "CMD" => words.to_vec(),
            Some((form, words)) if form == "CMD-SHELL" => {
                vec!["/bin/sh".into(), "-c".into(), words.join(" ")]
            }
            _ => return Readiness::Started,
        };
        let timeout = time(self.timeout, "Timeout").unwrap_or(USUAL_TIME).min(MAX_PATIENCE);
        let retries = self
            .retries
            .filter(|count| *count > 0)
            .or_else(|| number("Retries")?.try_into().ok())
            .unwrap_or(USUAL_RETRIES);
        let tries = time(self.interval, "Interval")
            .unwrap_or(USUAL_TIME)
            .saturating_add(timeout)
            .saturating_mul(retries);
        let patience = tries.saturating_add(time(self.start_period, "StartPeriod").unwrap_or_default());
        Readiness::Healthy { argv, timeout, patience: patience.min(MAX_PATIENCE) }
    }
}
