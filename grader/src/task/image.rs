//! What a task says of its image.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::config::Config;

const DEFAULT_BUILD_TIME: Duration = Duration::from_secs(600);

/// A task's image, as its files describe it.
#[derive(Clone, Debug)]
pub struct ImageWish {
    /// `[environment].docker_image`.
    pub name: Option<String>,
    /// Whether there is an `environment/Dockerfile`.
    pub has_dockerfile: bool,
    /// The working directory, if it is not the image's.
    pub workdir: Option<PathBuf>,
    /// The time for its build.
    pub build_time: Duration,
    /// The agent's user, if it is not the image's.
    pub agent_user: Option<String>,
    /// The verifier's.
    pub verifier_user: Option<String>,
    /// The first thing that this version cannot give it.
    pub unsupported: Option<&'static str>,
}

impl ImageWish {
    /// `None` if the task in `dir` describes no image. `workdir` is the checked form of the task's setting.
    pub(super) fn of(config: &Config, dir: &Path, workdir: &Path) -> Option<Self> {
        let Config { environment, agent, verifier, .. } = config;
        let has = |name: &str| dir.join(name).symlink_metadata().is_ok();
        let (has_dockerfile, has_compose) =
            (has("environment/Dockerfile"), has("environment/docker-compose.yaml"));
        let user = |user: &Option<toml::Value>| {
            user.as_ref().map(|user| user.as_str().map_or_else(|| user.to_string(), str::to_owned))
        };
        let build_time = environment.build_timeout_sec.as_ref().map_or(Some(DEFAULT_BUILD_TIME), |seconds| {
            let seconds = seconds.as_float().or(seconds.as_integer().map(|whole| whole as f64))?;
            Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero())
        });
        let unsupported = [
            ("a docker-compose.yaml", has_compose),
            ("a verifier's own image", verifier.environment.is_some() || has("tests/Dockerfile")),
            ("a `build_timeout_sec` that is no positive number", build_time.is_none()),
        ];
        (environment.docker_image.is_some() || has_dockerfile || has_compose).then(|| Self {
            name: environment.docker_image.clone(),
            has_dockerfile,
            workdir: environment.workdir.as_ref().map(|_| workdir.into()),
            build_time: build_time.unwrap_or_default(),
            agent_user: user(&agent.user),
            verifier_user: user(&verifier.user),
            unsupported: unsupported.into_iter().find_map(|(what, is_there)| is_there.then_some(what)),
        })
    }
}
