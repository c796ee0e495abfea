//! Adds the images of an archive.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::members::Members;
use super::{BLOBS, DOCKER_LIST, DockerEntry, OCI_LIST, OCI_MARK, OCI_NAME, WHOLE_NAME};
use crate::cache::{Origin, Staging};
use crate::digest::{Digest, Hashing};
use crate::image::Description;
use crate::layer::{Budget, copy, decompress, is_compressed, within};
use crate::manifest::{self, Descriptor, Document, Platform};
use crate::name::Name;
use crate::{Config, Error, Image, Images};

const MAX_IMAGES: u64 = 256;

/// An image that an archive held.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The image.
    pub image: Image,
    /// The names that it was given, which may be none.
    pub names: Vec<String>,
}

/// An image as the archive lists it.
struct Listing {
    description: Vec<u8>,
    layers: Vec<String>,
    names: Vec<Name>,
}

impl Images {
    /// Adds all images of an OCI or `docker save` archive, or none. `name` takes the place of the names in an
    /// archive of one image. With it, any other tar is taken for a root file system, as by `docker import`.
    pub fn load(&self, archive: &Path, name: Option<&str>) -> Result<Vec<Loaded>, Error> {
        let name = name.map(Name::parse_tag).transpose()?;
        let file = File::open(archive).map_err(|cause| Error::bad_file(archive, cause))?;
        if archive.is_dir() {
            return Err(Error::bad_file(archive, "it is a folder; make a tar of what it holds"));
        }
        self.load_file(file, name)
            .map_err(|cause| cause.within(format_args!("cannot load {}", archive.display())))
    }

    pub(crate) fn load_file(&self, file: File, name: Option<Name>) -> Result<Vec<Loaded>, Error> {
        let mut staging = Staging::new(self)?;
        let members =
            Members::list(self.plain(file, &mut staging)?, Budget::new(self.limits), self.interrupt)?;
        let mut images: Vec<(Digest, Vec<Name>)> = Vec::new();
        let mut add = |listing: Listing| {
            let id = add_image(&listing, &members, &mut staging)?;
            match images.iter_mut().find(|(known, _)| *known == id) {
                Some((_, names)) => names.extend(listing.names),
                None => images.push((id, listing.names)),
            }
            Ok(())
        };
        if members.has(DOCKER_LIST) {
            docker_images(&members, &mut add)?;
        } else if members.has(OCI_MARK) {
            oci_images(&members, &mut add)?;
        } else if name.is_some() {
            let diff_id = staging.add_stream(&mut members.whole()?, None)?;
            images.push((
                staging.add_description(&Description::write(vec![diff_id], Config::default())?)?,
                vec![],
            ));
        } else {
            return Err(Error::malformed(
                "it is no image archive; to take it for a root file system, give --name",
            ));
        }
        match (&mut images[..], name) {
            ([], _) => return Err(Error::malformed("it holds no image")),
            ([(_, names)], Some(name)) => *names = vec![name],
            (_, Some(_)) => return Err(Error::malformed("it holds several images, so leave out --name")),
            (_, None) => {}
        }
        staging.commit()?;
        let loaded = |(id, names): (Digest, Vec<Name>)| {
            names.iter().try_for_each(|name| self.cache.set_name(name, &id, Origin::Local))?;
            Ok(Loaded {
                image: self.local(&id.to_string())?,
                names: names.iter().map(Name::to_string).collect(),
            })
        };
        images.into_iter().map(loaded).collect()
    }

    /// The archive, uncompressed and able to seek. Its list of images often comes last.
    fn plain(&self, file: File, staging: &mut Staging<'_>) -> Result<File, Error> {
        let mut start = [0; 8];
        let is_regular = file.metadata().map_err(Error::reading)?.is_file();
        if is_regular && file.read_at(&mut start, 0).is_ok() && !is_compressed(&start) {
            return Ok(file);
        }
        let ((mut plain, path), mut budget) = (staging.file()?, Budget::new(self.limits));
        copy(&mut decompress(file)?, self.interrupt, &mut |chunk| {
            budget.spend_bytes(chunk.len() as u64)?;
            plain.write_all(chunk).map_err(Error::io("write", &path))
        })?;
        Ok(plain)
    }
}

type Add<'a> = dyn FnMut(Listing) -> Result<(), Error> + 'a;

fn docker_images(members: &Members, add: &mut Add<'_>) -> Result<(), Error> {
    let entries: Vec<DockerEntry> = manifest::parse(DOCKER_LIST, &members.document(DOCKER_LIST)?)?;
    within("images in an archive", entries.len() as u64, MAX_IMAGES)?;
    for DockerEntry { config, repo_tags, layers } in entries {
        let description = members.document(&config)?;
        let stem = config.trim_end_matches(".json").rsplit(['/', ':']).next();
        if let Some(id) = stem.and_then(Digest::from_hex) {
            id.check("its configuration", Digest::of(&description))?;
        }
        let names = repo_tags.iter().flatten().map(|tag| Name::parse_tag(tag)).collect::<Result<_, _>>()?;
        add(Listing { description, layers: layers.unwrap_or_default(), names })?;
    }
    Ok(())
}

fn oci_images(members: &Members, add: &mut Add<'_>) -> Result<(), Error> {
    let index: Document = manifest::parse(OCI_LIST, &members.document(OCI_LIST)?)?;
    let entries = index.manifests.unwrap_or_default();
    within("images in an archive", entries.len() as u64, MAX_IMAGES)?;
    manifest::choose(&entries)?;
    let place = |digest: &Digest| format!("{BLOBS}{}", digest.hex());
    for entry in entries.iter().filter(|entry| entry.platform.as_ref().is_none_or(Platform::suits)) {
        let top = members.document(&place(&entry.digest))?;
        entry.digest.check("its manifest", Digest::of(&top))?;
        let parts = manifest::resolve(top, &mut |_, digest| members.document(&place(digest)))?;
        let layers = parts.layers.iter().map(|layer| place(&layer.digest)).collect();
        add(Listing { description: parts.description, layers, names: Vec::from_iter(oci_name(entry)) })?;
    }
    Ok(())
}

/// A bare tag names no repository, and the specification allows names that Docker does not.
fn oci_name(entry: &Descriptor) -> Option<Name> {
    let notes = entry.annotations.as_ref()?;
    let text =
        notes.get(WHOLE_NAME).or_else(|| notes.get(OCI_NAME).filter(|text| text.contains(['/', ':'])))?;
    Name::parse_tag(text).ok()
}

fn add_image(listing: &Listing, members: &Members, staging: &mut Staging<'_>) -> Result<Digest, Error> {
    staging.renew_budget();
    for (path, diff_id) in Description::parse(&listing.description)?.pair(&listing.layers)? {
        if !staging.has_layer(&diff_id) {
            let added = add_layer(path, &diff_id, members, staging);
            added.map_err(|cause| cause.within(format_args!("layer {:.12}", diff_id.hex())))?;
        }
    }
    staging.add_description(&listing.description)
}

fn add_layer(
    path: &str,
    diff_id: &Digest,
    members: &Members,
    staging: &mut Staging<'_>,
) -> Result<(), Error> {
    if let Some(digest) =
        path.strip_prefix(BLOBS).and_then(Digest::from_hex).filter(|digest| digest != diff_id)
    {
        let mut packed = Hashing::new(members.open(path)?);
        io::copy(&mut packed, &mut io::sink()).map_err(Error::reading)?;
        digest.check("its file", packed.digest())?;
    }
    staging.add_stream(&mut members.open(path)?, Some(diff_id)).map(drop)
}
