//! Writes images as one tar that is both an OCI archive and what `docker save` writes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};
use tar::{Builder, Header};
use tempfile::NamedTempFile;

use super::{BLOBS, DOCKER_LIST, DockerEntry, OCI_LIST, OCI_MARK, OCI_NAME, WHOLE_NAME};
use crate::digest::{Digest, Hashing};
use crate::layer::{copy, decompress};
use crate::manifest::{OCI_INDEX, OCI_MANIFEST};
use crate::name::Name;
use crate::{Error, Image, Images};

const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar";

struct Saver<'a> {
    images: &'a Images,
    path: &'a Path,
    tar: Builder<&'a File>,
    /// The length of each blob that is written.
    written: HashMap<Digest, u64>,
}

impl Images {
    /// Writes these images, with the tags that they are asked for by. `output` appears whole or not at all.
    pub fn save(&self, names: &[String], output: &Path) -> Result<(), Error> {
        let images = names.iter().map(|name| self.local(name)).collect::<Result<Vec<_>, _>>()?;
        if output.metadata().is_ok_and(|meta| !meta.is_file()) {
            return Err(Error::bad_file(output, "it is not a regular file"));
        }
        let folder = output.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let draft = NamedTempFile::new_in(folder).map_err(|cause| Error::bad_file(output, cause.kind()))?;
        let tar = Builder::new(draft.as_file());
        Saver { images: self, path: output, tar, written: HashMap::new() }.write(names, &images)?;
        draft.persist(output).map(drop).map_err(Error::io("write", output))
    }
}

impl Saver<'_> {
    fn write(mut self, names: &[String], images: &[Image]) -> Result<(), Error> {
        let (mut for_docker, mut manifests) = (Vec::new(), Vec::new());
        for (name, image) in names.iter().zip(images) {
            let id = Digest::parse(&image.id)?;
            let description = self.images.cache.description(&id)?;
            let config =
                self.document(CONFIG_TYPE, &description.ok_or(Error::NotHere { name: name.clone() })?)?;
            let diff_ids = image.layers.iter().map(|layer| Digest::parse(&layer.diff_id));
            let diff_ids = diff_ids.collect::<Result<Vec<_>, _>>()?;
            let layers = diff_ids.iter().map(|diff_id| self.layer(diff_id)).collect::<Result<Vec<_>, _>>()?;
            let manifest =
                json!({ "schemaVersion": 2, "mediaType": OCI_MANIFEST, "config": config, "layers": layers });
            let mut entry = self.document(OCI_MANIFEST, manifest.to_string().as_bytes())?;
            let tag = Name::parse_tag(name).ok().map(|name| name.reference.whole());
            if let Some(tag) = &tag {
                entry["annotations"] = json!({ WHOLE_NAME: tag, OCI_NAME: tag });
            }
            manifests.push(entry);
            let (repo_tags, layers) = (Some(Vec::from_iter(tag)), Some(diff_ids.iter().map(place).collect()));
            for_docker.push(DockerEntry { config: place(&id), repo_tags, layers });
        }
        let lists = [
            (OCI_MARK, json!({ "imageLayoutVersion": "1.0.0" })),
            (OCI_LIST, json!({ "schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": manifests })),
            (DOCKER_LIST, json!(for_docker)),
        ];
        lists.iter().try_for_each(|(name, list)| self.file(name, list.to_string().as_bytes()))?;
        self.tar.into_inner().and_then(File::sync_all).map_err(Error::io("write", self.path))
    }

    fn document(&mut self, kind: &str, content: &[u8]) -> Result<Value, Error> {
        let digest = Digest::of(content);
        if self.written.insert(digest, content.len() as u64).is_none() {
            self.file(&place(&digest), content)?;
        }
        Ok(self.descriptor(kind, &digest))
    }

    /// Uncompressed, since old engines know no zstd.
    fn layer(&mut self, diff_id: &Digest) -> Result<Value, Error> {
        if !self.written.contains_key(diff_id) {
            let (kept, path) = (self.images.cache.tar(diff_id), self.path);
            let mut plain = Hashing::new(decompress(File::open(&kept).map_err(Error::io("read", &kept))?)?);
            let (mut header, fail) = (header(), |cause: io::Error| Error::io("write", path)(cause));
            let mut member = self.tar.append_writer(&mut header, place(diff_id)).map_err(fail)?;
            copy(&mut plain, self.images.interrupt, &mut |chunk| member.write_all(chunk).map_err(fail))?;
            member.finish().map_err(fail)?;
            diff_id.check("a layer that is kept here", plain.digest())?;
            self.written.insert(*diff_id, plain.bytes);
        }
        Ok(self.descriptor(LAYER_TYPE, diff_id))
    }

    fn file(&mut self, name: &str, content: &[u8]) -> Result<(), Error> {
        let mut header = header();
        header.set_size(content.len() as u64);
        self.tar.append_data(&mut header, name, content).map_err(Error::io("write", self.path))
    }

    fn descriptor(&self, kind: &str, digest: &Digest) -> Value {
        json!({ "mediaType": kind, "digest": digest, "size": self.written.get(digest) })
    }
}

fn header() -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header
}

fn place(digest: &Digest) -> String {
    format!("{BLOBS}{}", digest.hex())
}
