//! A task's `docker-compose.yaml`: settings for the agent's service, `main`, and sidecars. See `docs/compose.md`.

mod file;
mod made;
mod service;
mod size;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use examroom_grader::Lookup;
use examroom_policies::printable;
use examroom_sandbox::trees::Tree;

use self::file::{Condition, Either, File};
pub(crate) use self::made::Neighbour;
use self::service::{Ground, Service};
use super::Source;
use crate::Harness;

const FILE: &str = "docker-compose.yaml";
const MAIN: &str = "main";
const MAX_BYTES: u64 = 256 << 10;
/// What Harbor sets for the files of older tasks, apart from `CONTEXT_DIR`. The rooms have those folders anyway.
const HARBOR_VARIABLES: [(&str, &str); 8] = [
    ("MAIN_IMAGE_NAME", ""),
    ("PREBUILT_IMAGE_NAME", ""),
    ("HOST_AGENT_LOGS_PATH", "/logs/agent"),
    ("ENV_AGENT_LOGS_PATH", "/logs/agent"),
    ("HOST_VERIFIER_LOGS_PATH", "/logs/verifier"),
    ("ENV_VERIFIER_LOGS_PATH", "/logs/verifier"),
    ("HOST_ARTIFACTS_PATH", "/logs/artifacts"),
    ("ENV_ARTIFACTS_PATH", "/logs/artifacts"),
];

#[derive(Clone, Debug)]
pub(crate) struct Compose {
    main: Service,
    /// In the order of their start.
    sidecars: Vec<Service>,
}

impl Compose {
    /// Reads the file in `context`. `main` is the image of that service, unless the file names another.
    pub(super) fn read(context: &Path, main: Option<Source>, build_time: Duration) -> Result<Self, String> {
        let bytes = Tree::open_as_is(context).and_then(|tree| tree.read(FILE.as_ref(), MAX_BYTES));
        let text = bytes
            .map_err(|error| error.to_string())
            .map(|bytes| String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned());
        let ground = Ground { context: context.canonicalize().unwrap_or(context.into()), build_time };
        text.and_then(|text| Self::parse(&text, &ground, main))
            .map_err(|why| format!("{FILE}: {}", printable(&format!("{why:.600}"))))
    }

    fn parse(text: &str, ground: &Ground, main: Option<Source>) -> Result<Self, String> {
        let known = |name: &str| match name {
            "CONTEXT_DIR" => Some(".".into()),
            _ => HARBOR_VARIABLES.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into()),
        };
        let File { services, networks, .. } = File::parse(text, &known)?;
        let mut services: BTreeMap<_, _> =
            services.into_iter().map(|(name, it)| (name, it.unwrap_or_default())).collect();
        services.entry(MAIN.into()).or_default();
        if let Some(driver) =
            networks.into_iter().flatten().find_map(|(_, it)| it?.driver.filter(|it| it != "bridge"))
        {
            return Err(format!("a network has the driver `{driver}`; remove it"));
        }
        check_one_network(&services)?;
        let (order, one_offs) = order(&services)?;

        let (mut found, mut volumes) = (Vec::new(), BTreeSet::new());
        for name in order {
            let (written, default) =
                (services.remove(&name).unwrap_or_default(), main.clone().filter(|_| name == MAIN));
            let service = Service::new(&name, written, default, one_offs.contains(&name), ground);
            let service = service.map_err(|why| format!("the service `{name:.100}`: {why}"))?;
            if let Some(shared) = service.volumes.iter().find(|volume| !volumes.insert((*volume).clone())) {
                return Err(format!(
                    "the volume `{shared}` is shared, and services share only their network"
                ));
            }
            found.push(service);
        }
        let main = found.extract_if(.., |service| service.names[0] == MAIN).next();
        Ok(Self { main: main.ok_or("it has no `main`")?, sidecars: found })
    }

    /// Fills in the variables of each `environment`.
    pub(super) fn fill(&mut self, lookup: &mut Lookup) -> Result<(), String> {
        for value in self.sidecars.iter_mut().chain([&mut self.main]).flat_map(|it| it.env.values_mut()) {
            let mut lookup =
                |name: &str| if name == "TEST_DIR" { Some("/tests".into()) } else { lookup(name) };
            *value = text::interpolate(value, &mut lookup)
                .map_err(|why| format!("{FILE}: {}", printable(&why)))?;
        }
        Ok(())
    }

    pub(super) fn check(&self, harness: &Harness) -> Result<(), String> {
        let can_share = harness.engine.as_ref().is_some_and(|engine| !engine.has_own_kernel());
        if let Some(sidecar) = self.sidecars.first().filter(|_| !can_share) {
            let name = &sidecar.names[0];
            return Err(format!(
                "its service `{name}` needs `--backend docker` or `--backend podman`, with no --runtime"
            ));
        }
        for target in self.withheld() {
            harness.note_once(&printable(&format!(
                "a task runs without the host's folder that it wants at {target:.100}"
            )));
        }
        self.sidecars.iter().chain([&self.main]).try_for_each(|service| service.source.check(harness))
    }

    pub(super) fn has_sidecar(&self, name: &str) -> bool {
        self.sidecars.iter().any(|service| service.names[0] == name)
    }

    /// The places at which it wanted the host's folders.
    fn withheld(&self) -> impl Iterator<Item = &String> {
        self.sidecars.iter().chain([&self.main]).flat_map(|service| &service.withheld)
    }
}

/// All services share one loopback, so a file that keeps them apart would be weakened.
fn check_one_network(services: &BTreeMap<String, file::Service>) -> Result<(), String> {
    let joined = |service: &file::Service| match &service.networks {
        None => BTreeSet::from(["default".to_owned()]),
        Some(Either::Short(names)) => names.iter().cloned().collect(),
        Some(Either::Long(names)) => names.keys().cloned().collect(),
    };
    match services.values().map(joined).reduce(|all, own| &all & &own).is_some_and(|common| common.is_empty())
    {
        true => Err("its services have no network in common, and a room has only one".into()),
        false => Ok(()),
    }
}

/// Each service after those that it depends on, and those that must have ended by then.
fn order(services: &BTreeMap<String, file::Service>) -> Result<(Vec<String>, BTreeSet<String>), String> {
    let needs = |service: &file::Service| match &service.depends_on {
        None => Vec::new(),
        Some(Either::Short(names)) => names.iter().map(|name| (name.clone(), None)).collect(),
        Some(Either::Long(names)) => names.iter().map(|(name, how)| (name.clone(), how.condition)).collect(),
    };
    let mut order = Vec::new();
    while let Some((waiting, _)) = services.iter().find(|(name, _)| !order.contains(*name)) {
        let is_free = |(name, service): &(&String, &file::Service)| {
            !order.contains(*name) && needs(service).iter().all(|(needed, _)| order.contains(needed))
        };
        let stuck = || format!("the service `{waiting:.100}` depends on one that is missing, or on itself");
        order.push(services.iter().find(is_free).ok_or_else(stuck)?.0.clone());
    }
    let awaited = services.values().flat_map(needs).filter(|(_, how)| *how == Some(Condition::Completed));
    Ok((order, awaited.map(|(name, _)| name).collect()))
}
