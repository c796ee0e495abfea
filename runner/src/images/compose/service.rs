//! One service of a compose file, checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use examroom_builds::Recipe;

use super::file::{self, Build, Either, Pairs, Scalar, Volume};
use super::text::duration;
use crate::images::Source;

/// The folder that the file is in, with no link in its path, and the time for each build.
pub(super) struct Ground {
    pub(super) context: PathBuf,
    pub(super) build_time: Duration,
}

#[derive(Clone, Debug)]
pub(super) struct Service {
    /// Its own comes first.
    pub(super) names: Vec<String>,
    pub(super) source: Source,
    pub(super) context: PathBuf,
    /// The context's paths that it mounts, and where. It gets copies.
    pub(super) copies: Vec<(PathBuf, String)>,
    /// Where it wanted anything else of the host's.
    pub(super) withheld: Vec<String>,
    /// The names of its volumes.
    pub(super) volumes: BTreeSet<String>,
    /// Where it has a volume, with a name or not.
    pub(super) folders: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) user: Option<String>,
    pub(super) workdir: Option<String>,
    pub(super) entrypoint: Option<Vec<String>>,
    pub(super) command: Option<Vec<String>>,
    pub(super) check: Check,
    /// Whether others wait for its end.
    pub(super) is_one_off: bool,
}

/// A health check. What it leaves out is the image's.
#[derive(Clone, Debug, Default)]
pub(super) struct Check {
    /// It starts with `NONE`, `CMD` or `CMD-SHELL`.
    pub(super) test: Option<Vec<String>>,
    pub(super) interval: Option<Duration>,
    pub(super) timeout: Option<Duration>,
    pub(super) start_period: Option<Duration>,
    pub(super) retries: Option<u32>,
}

impl Service {
    pub(super) fn new(
        name: &str,
        written: file::Service,
        default: Option<Source>,
        is_one_off: bool,
        ground: &Ground,
    ) -> Result<Self, String> {
        let memberships = match written.networks {
            Some(Either::Long(networks)) => networks.into_values().flatten().collect(),
            _ => Vec::new(),
        };
        let aliases = memberships.into_iter().flat_map(|membership| membership.aliases);
        let names = Vec::from_iter(
            [name.into()].into_iter().chain(written.hostname).chain(written.container_name).chain(aliases),
        );
        let is_name = |name: &&String| {
            (1..64).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        if let Some(bad) = names.iter().find(|name| !is_name(name)) {
            return Err(format!("`{bad:.100}` is no host's name"));
        }
        let image = written.image.filter(|name| !name.is_empty()).map(Source::Named);
        let source = match written.build {
            Some(Either::Short(context)) => {
                ground.built(Build { context: Some(context), ..Build::default() })?
            }
            Some(Either::Long(build)) => ground.built(build)?,
            // Harbor has `main` built whenever there is a Dockerfile, and `image` only names the result.
            None if matches!(default, Some(Source::Built { .. })) => default.ok_or("")?,
            None => image.or(default).ok_or("it has neither `image` nor `build`")?,
        };
        let mut service = Self {
            names,
            source,
            context: ground.context.clone(),
            copies: Vec::new(),
            withheld: Vec::new(),
            volumes: BTreeSet::new(),
            folders: Vec::new(),
            env: written.environment.into_iter().flat_map(Pairs::list).collect(),
            user: written.user.map(|user| user.0),
            workdir: written.working_dir,
            entrypoint: written.entrypoint.map(words).transpose()?,
            command: written.command.map(words).transpose()?,
            check: written.healthcheck.map(Check::new).transpose()?.unwrap_or_default(),
            is_one_off,
        };
        written.volumes.into_iter().try_for_each(|volume| service.mount(volume, ground))?;
        Ok(service)
    }

    fn mount(&mut self, volume: Either<String, Volume>, ground: &Ground) -> Result<(), String> {
        let (source, target) = match volume {
            Either::Long(Volume { source, target, .. }) => (source, target),
            Either::Short(text) => match Vec::from_iter(text.split(':'))[..] {
                [source, target, ..] => (Some(source.into()), target.into()),
                _ => (None, text),
            },
        };
        match source {
            _ if !target.starts_with('/') || target.contains(char::is_control) => {
                return Err(format!("the volume at `{target:.100}` needs an absolute path"));
            }
            _ if Path::new(&target).starts_with("/logs") => {}
            None => self.folders.push(target),
            Some(name) if !name.starts_with(['.', '/', '~']) => {
                self.volumes.insert(name);
                self.folders.push(target);
            }
            Some(path) => match ground.within(&ground.context.join(path)) {
                Ok(path) => self
                    .copies
                    .push((Path::new(".").join(path.strip_prefix(&ground.context).unwrap_or(&path)), target)),
                Err(_) => self.withheld.push(target),
            },
        }
        Ok(())
    }
}

impl Ground {
    fn built(&self, build: Build) -> Result<Source, String> {
        let context = self.within(&self.context.join(build.context.unwrap_or_default()))?;
        let dockerfile = self.within(&context.join(build.dockerfile.as_deref().unwrap_or("Dockerfile")))?;
        // A name alone would take the host's variable.
        let args = build
            .args
            .into_iter()
            .flat_map(Pairs::list)
            .filter(|(name, value)| *value != format!("${{{name}}}"));
        let recipe =
            Recipe { dockerfile, context, args: args.collect(), target: build.target, ..Recipe::default() };
        Ok(Source::Built { recipe, time: self.build_time })
    }

    /// `path` with no links in it. Outside the folder lie the task's answer and the host.
    fn within(&self, path: &Path) -> Result<PathBuf, String> {
        let real = path.canonicalize().ok().filter(|real| real.starts_with(&self.context));
        let shown = path.strip_prefix(&self.context).unwrap_or(path).display();
        real.ok_or_else(|| format!("`{shown}` is not in the folder of the compose file"))
    }
}

impl Check {
    fn new(written: file::Healthcheck) -> Result<Self, String> {
        let time = |text: Option<String>| text.as_deref().map(duration).transpose();
        let test = match written.test {
            _ if written.disable => Some(vec!["NONE".into()]),
            Some(Either::Short(script)) => Some(vec!["CMD-SHELL".into(), script]),
            test => test.map(words).transpose()?,
        };
        if test.as_ref().is_some_and(|test| {
            !matches!(test.first().map(String::as_str), Some("NONE" | "CMD" | "CMD-SHELL"))
        }) {
            return Err("its health check's `test` must start with CMD, CMD-SHELL or NONE".into());
        }
        Ok(Self {
            test,
            interval: time(written.interval)?,
            timeout: time(written.timeout)?,
            start_period: time(written.start_period)?,
            retries: written.retries,
        })
    }
}

fn words(command: Either<String, Vec<Scalar>>) -> Result<Vec<String>, String> {
    match command {
        Either::Short(line) => {
            shlex::split(&line).ok_or_else(|| format!("a quote is not closed in `{line:.100}`"))
        }
        Either::Long(words) => Ok(words.into_iter().map(|word| word.0).collect()),
    }
}
