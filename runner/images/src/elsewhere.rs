//! Images that another program on this machine keeps, such as a container engine.

use std::fmt::Debug;
use std::io::{self, Write};

use crate::cache::Staging;
use crate::digest::Digest;
use crate::{Error, Image, Images};

/// Asked for a name that is not here, before any registry is.
pub trait Elsewhere: Debug + Send + Sync {
    /// What it has under `name`, which is well formed.
    fn id(&self, name: &str) -> io::Result<Option<String>>;

    /// Writes that image as `docker save` does.
    fn save(&self, id: &str, out: &mut dyn Write) -> io::Result<()>;
}

impl Images {
    /// Copies the image that `other` calls `name`, once for each id. It gets no name here, so that it follows
    /// the other's changes.
    pub fn borrow(
        &self,
        other: &dyn Elsewhere,
        name: &str,
        note: &dyn Fn(&str),
    ) -> Result<Option<Image>, Error> {
        let failed = |cause| Error::Io { action: "copy", path: name.into(), cause };
        let Some(id) = other.id(name).map_err(failed)? else { return Ok(None) };
        let key = Digest::of(format!("borrowed {id}").as_bytes()).hex();
        if let Some(image) = self.recall(&key)? {
            return Ok(Some(image));
        }
        note(&format!("Copying {name} from the container engine"));
        let mut staging = Staging::new(self)?;
        let (mut archive, _) = staging.file()?;
        other.save(&id, &mut archive).map_err(failed)?;
        let image = self.load_file(archive, None)?.pop().map(|loaded| loaded.image);
        image.iter().try_for_each(|image| self.remember(&key, image)).map(|()| image)
    }
}
