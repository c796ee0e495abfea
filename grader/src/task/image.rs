//! What a task says of its image.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::config::Environment;
use super::{Healthcheck, Phase};

const DEFAULT_BUILD_TIME: Duration = Duration::from_secs(600);

/// A task's image, as its files describe it.
#[derive(Clone, Debug)]
pub struct ImageWish {
    /// `[environment].docker_image`.
    pub name: Option<String>,
    /// The folder that it is built from.
    pub context: PathBuf,
    /// Whether that has a `Dockerfile`.
    pub has_dockerfile: bool,
    /// Whether it has a `docker-compose.yaml`.
    pub has_compose: bool,
    /// The working directory, if it is not the image's.
    pub workdir: Option<PathBuf>,
    /// The time for its build.
    pub build_time: Duration,
    /// The agent's user, if it is not the image's.
    pub agent_user: Option<String>,
    /// The verifier's.
    pub verifier_user: Option<String>,
}

/// A verifier's environment, apart from the agent's.
#[derive(Clone, Debug)]
pub struct Separate {
    /// Its own image, which holds the tests. Without one it gets the task's, fresh.
    pub image: Option<ImageWish>,
    /// The working directory, if it is not the image's.
    pub workdir: Option<PathBuf>,
    /// What to wait for before the tests.
    pub healthcheck: Option<Healthcheck>,
    /// Its settings.
    pub phase: Phase,
}

impl ImageWish {
    /// `None` if the task describes no image. `workdir` is the checked form of the task's setting.
    pub(super) fn of(environment: &Environment, context: &Path, workdir: &Path) -> Option<Self> {
        let wish = Self::of_verifier(environment.docker_image.clone(), environment, context)?;
        Some(Self { workdir: environment.workdir.as_ref().map(|_| workdir.into()), ..wish })
    }

    /// The image that is called `name`, or else that `context` describes.
    pub(super) fn of_verifier(
        name: Option<String>,
        environment: &Environment,
        context: &Path,
    ) -> Option<Self> {
        let has = |name: &str| context.join(name).symlink_metadata().is_ok();
        let (has_dockerfile, has_compose) = (has("Dockerfile"), has("docker-compose.yaml"));
        (name.is_some() || has_dockerfile || has_compose).then(|| Self {
            name,
            context: context.into(),
            has_dockerfile,
            has_compose,
            workdir: None,
            build_time: environment.build_timeout_sec.as_ref().map_or(DEFAULT_BUILD_TIME, |time| time.0),
            agent_user: None,
            verifier_user: None,
        })
    }
}
