//! Starting a server in the room, on pipes whose other ends are outside.

use std::path::Path;

use examroom_grader::Fault;
use examroom_sandbox::{Command, Mount, Site};

use super::Language;
use super::wire::Wire;
use crate::fifo;

const PIPES: &str = "/run/examroom/lsp";

/// The pipes to a server that is not started yet.
#[derive(Debug)]
pub struct Wiring {
    pub(super) language: Language,
    pub(super) wire: Wire,
    /// What the room needs to see, besides the server's prefix.
    pub mount: Mount,
    /// Starts the server in the background.
    pub command: Command,
}

impl Wiring {
    /// The name of the server's log, in the source of the mount.
    pub const LOG: &str = "log";

    /// For the server that is installed at `prefix`.
    pub fn new(site: &Site, language: Language, prefix: &Path) -> Result<Self, Fault> {
        let folder = site.folder("lsp")?;
        let script = format!(
            r#"PATH=$0:$PATH; {{ "$@"; printf 'Content-Length: 0\r\n\r\n'; }} <{PIPES}/in >{PIPES}/out 2>{PIPES}/{} &"#,
            Self::LOG
        );
        let mut command = Command { env: language.variables(prefix), ..Command::shell(&script) };
        command.argv.extend([prefix.join("bin").into(), language.server().into()]);
        command.argv.extend(language.arguments().iter().map(Into::into));
        let wire = Wire::new(fifo::make(&folder.join("in"))?, fifo::make(&folder.join("out"))?);
        Ok(Self {
            language,
            wire,
            mount: Mount { source: folder, target: PIPES.into(), writable: true },
            command,
        })
    }
}
