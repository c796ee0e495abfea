//! The containers of one room, and the removal of those that a killed examroom left.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bollard::errors::Error as ApiError;
use bollard::models::{ContainerCreateBody, ContainerSummaryStateEnum};
use bollard::query_parameters::{
    CreateContainerOptions, ListContainersOptions, ListImagesOptions, RemoveContainerOptions,
    RemoveImageOptions,
};
use futures_util::future::join_all;
use rustix::process::geteuid;

use super::Engine;
use super::engine::{SHORT_PATIENCE, leniently, status_of};
use crate::{Error, Site};

pub(super) const GATE: &str = "gate";
pub(super) const ROOM: &str = "room";
const OPERATOR_LABEL: &str = "examroom.operator";
const SITE_LABEL: &str = "examroom.site";
const ROLE_LABEL: &str = "examroom.role";

/// Dropping it removes them.
pub(super) struct Fleet {
    engine: Engine,
    site: PathBuf,
    /// A folder of the site for this room alone.
    scratch: PathBuf,
    /// The gate is first.
    containers: Vec<String>,
    /// Images that no other room will need.
    images: Vec<String>,
}

impl Fleet {
    pub(super) fn new(engine: &Engine, site: &Site) -> Result<Self, Error> {
        let (engine, scratch) = (engine.clone(), site.new_folder("fleet")?);
        Ok(Self { engine, site: site.path().into(), scratch, containers: Vec::new(), images: Vec::new() })
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(super) fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub(super) fn name(&self, role: &str) -> String {
        let [site, fleet] =
            [&self.site, &self.scratch].map(|path| path.file_name().unwrap_or_default().display());
        format!("examroom-{site}-{fleet}-{role}")
    }

    pub(super) fn labels(&self, role: &str) -> HashMap<String, String> {
        let labels = [
            (OPERATOR_LABEL, operator()),
            (SITE_LABEL, self.site.display().to_string()),
            (ROLE_LABEL, role.into()),
        ];
        labels.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }

    /// Returns the container's name.
    pub(super) fn create(&mut self, role: &str, config: ContainerCreateBody) -> Result<String, Error> {
        let name = self.name(role);
        // It may come to exist even if the reply is lost.
        self.containers.push(name.clone());
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        let config = ContainerCreateBody { labels: Some(self.labels(role)), ..config };
        self.engine.call("create a container", self.engine.api.create_container(Some(options), config))?;
        Ok(name)
    }

    pub(super) fn adopt_image(&mut self, name: &str) {
        self.images.push(name.into());
    }

    pub(super) fn disband(mut self) -> Result<(), Error> {
        self.remove()
    }

    fn remove(&mut self) -> Result<(), Error> {
        let (containers, images) = (std::mem::take(&mut self.containers), std::mem::take(&mut self.images));
        let (gates, others) = containers.split_at(containers.len().min(1));
        self.engine.call("remove a room's containers", remove(&self.engine, gates, others, &images))
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        let _ = self.remove();
    }
}

/// Removes what is left of this user's rooms whose examroom is gone.
pub(super) fn sweep(engine: &Engine) -> Result<(), Error> {
    let filters = Some([("label".into(), vec![format!("{OPERATOR_LABEL}={}", operator())])].into());
    let containers = ListContainersOptions { all: true, filters: filters.clone(), ..Default::default() };
    let images = ListImagesOptions { filters, ..Default::default() };
    // Podman fails to list images while another run removes one. They are then left for the next.
    let images = async { Ok(engine.api.list_images(Some(images)).await.unwrap_or_default()) };
    let listed = async { tokio::try_join!(leniently(engine.api.list_containers(Some(containers))), images) };
    let (containers, images) = engine.call("list what earlier runs left", listed)?;

    let (mut found, mut active) = (Vec::new(), BTreeSet::new());
    for container in containers {
        let mut labels = container.labels.unwrap_or_default();
        let (Some(id), Some(site)) = (container.id, labels.remove(SITE_LABEL)) else { continue };
        let is_gate = labels.get(ROLE_LABEL).is_some_and(|role| role == GATE);
        active.extend(
            (is_gate && container.state == Some(ContainerSummaryStateEnum::RUNNING)).then(|| site.clone()),
        );
        found.push((id, site, is_gate));
    }
    let is_abandoned = |site: &String| match File::open(site) {
        Ok(lock) => lock.try_lock_shared().is_ok(),
        // It may be another mount namespace's. A gate ends with its examroom.
        Err(error) => error.kind() == ErrorKind::NotFound && !active.contains(site),
    };
    found.retain(|(_, site, _)| is_abandoned(site));
    let [gates, others] = [true, false].map(|gates| {
        Vec::from_iter(found.iter().filter(|(.., is_gate)| *is_gate == gates).map(|(id, ..)| id.clone()))
    });
    let images = images.into_iter().filter(|image| image.labels.get(SITE_LABEL).is_some_and(is_abandoned));
    let images = Vec::from_iter(images.map(|image| image.id));
    // Another run may be sweeping too, or a container may be stuck. What is left now is left for the next.
    let removal = remove(engine, &gates, &others, &images);
    let _ = engine.tasks.block_on(async { tokio::time::timeout(SHORT_PATIENCE, removal).await });
    Ok(())
}

/// Podman keeps a container while another is in its network, and both keep an image that is in use.
async fn remove(
    engine: &Engine,
    gates: &[String],
    others: &[String],
    images: &[String],
) -> Result<(), ApiError> {
    let container = async |name: &String| {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        engine.api.remove_container(name, Some(options)).await
    };
    let image = async |name: &String| {
        let options = RemoveImageOptions { force: true, ..Default::default() };
        engine.api.remove_image(name, Some(options), None).await.map(drop)
    };
    let first = join_all(others.iter().map(container)).await;
    let (gates, images) =
        tokio::join!(join_all(gates.iter().map(container)), join_all(images.iter().map(image)));
    let mut failures = [first, gates, images].into_iter().flatten().filter_map(Result::err);
    failures.find(|error| status_of(error) != Some(404)).map_or(Ok(()), Err)
}

fn operator() -> String {
    geteuid().as_raw().to_string()
}
