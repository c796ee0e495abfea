//! Carrying out a plan, with each step's image remembered under a hash of all that decides it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use examroom_images::{Config, Image, Images, Layer};
use sha2::{Digest, Sha256};

use crate::copy::Copying;
use crate::draft::Draft;
use crate::files::{Files, Kind};
use crate::ignore::Ignore;
use crate::plan::{Action, Base, Plan, Step};
use crate::sources::{Budget, Source, Sources};
use crate::{Error, Recipe, Run, Workshop};

/// Change this when a step comes to give another result.
const KEY_VERSION: &str = "examroom build step 1";
/// A file that changed this lately could change again and keep its time, on the coarsest file system.
const SETTLING: Duration = Duration::from_secs(3);

pub(crate) struct Builder<'a> {
    pub(crate) images: &'a Images,
    pub(crate) workshop: &'a dyn Workshop,
    pub(crate) recipe: &'a Recipe,
    pub(crate) context: Sources,
    pub(crate) note: &'a dyn Fn(&str),
}

type Built = BTreeMap<usize, Image>;

impl Builder<'_> {
    pub(crate) fn build(&self, plan: &Plan) -> Result<Image, Error> {
        let total: usize = plan.stages.values().map(|stage| stage.steps.len()).sum();
        let (mut built, mut count) = (Built::new(), 0);
        for (&number, stage) in &plan.stages {
            // The configuration is set last, so that a new label or `CMD` costs no step its cache.
            let mut image = self.start(&stage.base, &built)?;
            for step in &stage.steps {
                count += 1;
                let title = format!("Step {count}/{total}: {}", step.origin.summary);
                let done = self.step(&image, step, &built, &title);
                image = done.map_err(|cause| step.origin.blame(&self.recipe.dockerfile, cause))?;
            }
            built.insert(number, self.configured(Some(&image), &stage.config)?);
        }
        built.pop_last().map_or_else(|| self.start(&Base::Scratch, &built), |(_, image)| Ok(image))
    }

    fn start(&self, base: &Base, built: &Built) -> Result<Image, Error> {
        match base {
            Base::Scratch => self.configured(None, &Config::default()),
            Base::Stage(number) => Ok(built[number].clone()),
            Base::Image(image) => Ok(Image::clone(image)),
        }
    }

    fn configured(&self, parent: Option<&Image>, config: &Config) -> Result<Image, Error> {
        let key = Key::new(parent).with(format!("{config:?}")).finish();
        self.once(&key, None, || Ok(self.images.derive(parent, None, config.clone())?))
    }

    fn step(&self, image: &Image, step: &Step, built: &Built, title: &str) -> Result<Image, Error> {
        let key = Key::new(Some(image));
        match (&step.action, &step.from) {
            (Action::Run(run), _) => {
                let key = key.with(format!("{run:?}")).with(&self.recipe.salt);
                self.layered(image, key, title, || self.run(image, run).map(Some))
            }
            (Action::MakeFolder(path), _) => {
                self.layered(image, key.with(format!("{path:?}")), title, || {
                    let mut draft = Draft::over(self.files(image)?);
                    draft.make_folders(path)?;
                    draft.into_layer(self.images)
                })
            }
            (Action::Copy(copying), Some((base, name))) => {
                let from = self.start(base, built)?;
                let key = from
                    .layers
                    .iter()
                    .fold(key.with(format!("{copying:?}")), |key, layer| key.with(&layer.diff_id));
                self.layered(image, key.with("from an image"), title, || {
                    let sources =
                        Sources { files: self.files(&from)?, ignore: Ignore::default(), name: name.clone() };
                    let budget = Budget::default();
                    self.copy(
                        image,
                        copying,
                        &sources.files,
                        &sources.find(&copying.patterns, &budget)?,
                        &budget,
                    )
                })
            }
            (Action::Copy(copying), None) => self.copy_context(image, copying, title),
        }
    }

    /// The contents decide. A second key, from `stat` alone, saves reading them when nothing was touched.
    fn copy_context(&self, image: &Image, copying: &Copying, title: &str) -> Result<Image, Error> {
        let settled = SystemTime::now().duration_since(UNIX_EPOCH + SETTLING).unwrap_or_default().as_secs();
        let (files, budget) = (&self.context.files, Budget::default());
        let found = self.context.find(&copying.patterns, &budget)?;
        let mut key = Key::new(Some(image)).with(format!("{copying:?}"));
        for source in &found {
            key = key.with(format!("{:?} {:?}", source.name, source.path));
            for (path, node) in source.all() {
                key = key.with(format!("{path:?} {:?} {}", node.kind, node.mode));
            }
        }
        let regular =
            || found.iter().flat_map(Source::all).filter(|(_, node)| matches!(node.kind, Kind::File { .. }));
        let untouched = regular().fold(key.clone(), |key, (_, node)| key.with(format!("{:?}", node.stamp)));
        let untouched = untouched.with("by stat").finish();
        if !self.recipe.no_cache
            && let Some(image) = self.images.recall(&untouched)?
        {
            return Ok(image);
        }
        for (path, node) in regular() {
            key = key.with(files.read(&path, node, |file| digest(file).map_err(files.failure(&path)))?);
        }
        let image = self.layered(image, key, title, || self.copy(image, copying, files, &found, &budget))?;
        if regular().all(|(_, node)| node.stamp.changed.0 < settled as i64) {
            self.images.remember(&untouched, &image)?;
        }
        Ok(image)
    }

    fn copy(
        &self,
        image: &Image,
        copying: &Copying,
        files: &Files,
        found: &[Source],
        budget: &Budget,
    ) -> Result<Option<Layer>, Error> {
        let mut draft = Draft::over(self.files(image)?);
        copying.place(files, found, budget, &mut draft, self.note)?;
        draft.into_layer(self.images)
    }

    fn run(&self, image: &Image, run: &Run) -> Result<Layer, Error> {
        if image.layers.is_empty() {
            return Err(Error::Content("the image has no files yet, so there is no program to run".into()));
        }
        self.workshop.run(image, run)
    }

    fn files(&self, image: &Image) -> Result<Files, Error> {
        Ok(Files(if image.layers.is_empty() { None } else { Some(self.workshop.files(image)?) }))
    }

    /// `parent` with the layer that `make` gives, if it gives one.
    fn layered(
        &self,
        parent: &Image,
        key: Key,
        title: &str,
        make: impl FnOnce() -> Result<Option<Layer>, Error>,
    ) -> Result<Image, Error> {
        self.once(&key.finish(), Some(title), || match make()? {
            Some(layer) => Ok(self.images.derive(Some(parent), Some(layer), parent.config.clone())?),
            None => Ok(parent.clone()),
        })
    }

    /// Of all the builds that want `key` at a time, one makes it and the others wait.
    fn once(
        &self,
        key: &str,
        title: Option<&str>,
        make: impl FnOnce() -> Result<Image, Error>,
    ) -> Result<Image, Error> {
        let recall = || if self.recipe.no_cache { Ok(None) } else { self.images.recall(key) };
        if let Some(image) = recall()? {
            return Ok(image);
        }
        let say = |more: &str| title.into_iter().for_each(|title| (self.note)(&format!("{title}{more}")));
        let _turn = self.images.claim(key, &|| say(" (waiting for another build of it)"))?;
        if let Some(image) = recall()? {
            return Ok(image);
        }
        say("");
        let image = make()?;
        self.images.remember(key, &image)?;
        Ok(image)
    }
}

/// Parts are often `Debug` texts, which leave out no field. If that form ever changes, steps are only redone.
#[derive(Clone)]
struct Key(Sha256);

impl Key {
    fn new(parent: Option<&Image>) -> Key {
        Key(Sha256::new()).with(KEY_VERSION).with(parent.map_or("", |parent| &parent.id))
    }

    fn with(self, part: impl AsRef<[u8]>) -> Key {
        Key(self.0.chain_update((part.as_ref().len() as u64).to_le_bytes()).chain_update(part))
    }

    fn finish(self) -> String {
        hex::encode(self.0.finalize())
    }
}

fn digest(mut file: impl Read) -> io::Result<[u8; 32]> {
    let (mut hash, mut buffer) = (Sha256::new(), [0; 1 << 15]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hash.finalize().into()),
            read => hash.update(&buffer[..read]),
        }
    }
}
