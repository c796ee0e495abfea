//! Pulls an image from its registry, or from the package store.

mod credentials;
mod kept;
mod registry;
mod transport;

use std::io::Write;
use std::path::PathBuf;

use self::kept::Kept;
use self::registry::Registry;
use crate::cache::{Origin, Staging};
use crate::digest::{Digest, Hashing};
use crate::image::Description;
use crate::layer::within;
use crate::manifest::{self, DOCUMENT_LIMIT, Descriptor, MAX_DOCUMENT, Part};
use crate::name::Name;
use crate::{Error, Image, Images};

/// Takes the next chunk of a download.
type Sink<'a> = dyn FnMut(&[u8]) -> Result<(), Error> + 'a;

/// Where an image comes from. Nothing that it gives is trusted.
trait Source {
    fn has_used_credential(&self) -> bool {
        false
    }

    /// The manifest or index that the name stands for.
    fn top(&mut self, sink: &mut Sink<'_>) -> Result<(), Error>;
    fn part(&mut self, part: Part, digest: &Digest, sink: &mut Sink<'_>) -> Result<(), Error>;
}

struct Pull<'a> {
    images: &'a Images,
    name: &'a Name,
    staging: Staging<'a>,
    /// The store, if it is being filled.
    gathering: Option<Kept<'a>>,
    /// All that was fetched and checked, the top document first.
    fetched: Vec<(Digest, PathBuf)>,
    note: &'a dyn Fn(&str),
}

/// Without `again`, an image that another has pulled meanwhile will do.
pub(crate) fn pull(images: &Images, name: &Name, again: bool, note: &dyn Fn(&str)) -> Result<Image, Error> {
    let waiting = || note(&format!("Waiting for another pull of {name}"));
    let staging = Staging::exclusive(images, &name.to_string(), &waiting)?;
    if !again && let Some((image, _)) = images.cache.find(&name.to_string())? {
        return Ok(image);
    }
    let kept = images.store.as_ref().map(|store| Kept { store, name, interrupt: images.interrupt });
    let gathering = kept.filter(|_| images.gathers && !images.offline);
    let mut pull = Pull { images, name, staging, gathering, fetched: Vec::new(), note };
    let staged = match kept {
        _ if !images.offline => pull.ask_registry(),
        Some(mut kept) => pull.stage(&mut kept),
        None => Err(Error::NotStored),
    };
    let id = staged.map_err(|cause| cause.within(format_args!("cannot pull {name}")))?;
    pull.staging.commit()?;
    images.cache.set_name(name, &id, Origin::Pulled)?;
    images.local(&id.to_string())
}

impl Pull<'_> {
    fn ask_registry(&mut self) -> Result<Digest, Error> {
        (self.note)(&format!("Pulling {}", self.name));
        let mut registry = Registry::reach(self.images, self.name)?;
        let id = self.stage(&mut registry)?;
        match self.gathering {
            Some(kept) if registry.has_used_credential() => kept.pass_over(),
            Some(kept) => kept.keep(&self.fetched)?,
            None => {}
        }
        Ok(id)
    }

    fn stage(&mut self, source: &mut dyn Source) -> Result<Digest, Error> {
        let top = self.document(|sink| source.top(sink))?;
        self.name.digest.iter().try_for_each(|pinned| pinned.check("its manifest", Digest::of(&top)))?;
        let parts = manifest::resolve(top, &mut |part, digest| {
            self.document(|sink| source.part(part, digest, sink))
        })?;
        let layers = Description::parse(&parts.description)?.pair(&parts.layers)?;
        let total = parts.layers.iter().fold(0, |total, layer| layer.size.saturating_add(total));
        within("bytes in an image's layers", total, self.images.limits.bytes)?;
        for (number, (layer, diff_id)) in layers.iter().enumerate() {
            let place = format!("layer {} of {}", number + 1, layers.len());
            self.layer(source, layer, diff_id, &place).map_err(|cause| cause.within(&place))?;
        }
        self.staging.add_description(&parts.description)
    }

    fn document(&mut self, fetch: impl FnOnce(&mut Sink<'_>) -> Result<(), Error>) -> Result<Vec<u8>, Error> {
        let mut content = Vec::new();
        fetch(&mut |chunk| {
            content.extend_from_slice(chunk);
            within(DOCUMENT_LIMIT, content.len() as u64, MAX_DOCUMENT)
        })?;
        let (mut file, path) = self.staging.file()?;
        file.write_all(&content).map_err(Error::io("write", &path))?;
        self.fetched.push((Digest::of(&content), path));
        Ok(content)
    }

    /// The store gets a layer only from the registry, since the one that is here may have come with a credential.
    fn layer(
        &mut self,
        source: &mut dyn Source,
        layer: &Descriptor,
        diff_id: &Digest,
        place: &str,
    ) -> Result<(), Error> {
        let is_here = self.staging.has_layer(diff_id);
        let gathering = self.gathering.filter(|_| !source.has_used_credential());
        if is_here && gathering.is_none_or(|kept| kept.has(&layer.digest)) {
            return Ok(());
        }
        (self.note)(&format!("{}: {place}, {:.1} MB", self.name, layer.size as f64 / 1e6));
        let (file, path) = self.staging.file()?;
        let mut file = Hashing::new(file);
        source.part(Part::Blob, &layer.digest, &mut |chunk| {
            if file.bytes + chunk.len() as u64 > layer.size {
                return Err(Error::malformed("it is longer than its manifest says"));
            }
            file.write_all(chunk).map_err(Error::io("write", &path))
        })?;
        layer.digest.check("its download", file.digest())?;
        if !is_here {
            self.staging.add_file(&path, diff_id)?;
        }
        self.fetched.push((layer.digest, path));
        Ok(())
    }
}
