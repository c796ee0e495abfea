//! What examroom's images and a container engine need of each other.

use std::io::{self, Read, Write};
use std::path::Path;

use examroom_images::{Elsewhere, Error, LayerLimits, pack_tree, unpack_layer};
use examroom_sandbox::container::{Engine, LayerFault, LayerFormat};
use examroom_sandbox::trees::{Owner, Tree};

const ID_DIGITS: usize = 64;

/// Layers as the image cache has them.
pub(crate) struct OciLayers;

impl LayerFormat for OciLayers {
    fn pack(
        &self,
        tree: &Tree,
        keeps: &dyn Fn(&Path) -> bool,
        owner: Owner,
        out: &mut dyn Write,
    ) -> Result<String, LayerFault> {
        pack_tree(tree, keeps, owner, &LayerLimits::default(), out).map(|packed| packed.sha256).map_err(blame)
    }

    fn unpack(&self, layer: &mut dyn Read, folder: &Path) -> Result<(), LayerFault> {
        unpack_layer(layer, folder, &LayerLimits::default()).map(drop).map_err(blame)
    }
}

/// The images that the operator has in an engine.
#[derive(Debug)]
pub(crate) struct EngineImages(pub(crate) Engine);

impl Elsewhere for EngineImages {
    fn id(&self, name: &str) -> io::Result<Option<String>> {
        // An engine would take a name such as `db` for the start of any image's id.
        let digits = name.strip_prefix("sha256:").unwrap_or(name);
        let is_ambiguous = digits.len() < ID_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let tag = if is_ambiguous { ":latest" } else { "" };
        self.0.image_id(&format!("{name}{tag}")).map_err(io::Error::other)
    }

    fn save(&self, id: &str, out: &mut dyn Write) -> io::Result<()> {
        self.0.save(id, out).map_err(io::Error::other)
    }
}

fn blame(error: Error) -> LayerFault {
    if error.blames_content() {
        LayerFault::Content(error.to_string())
    } else {
        LayerFault::Host(error.to_string())
    }
}
