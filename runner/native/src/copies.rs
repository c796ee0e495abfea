//! Long tool output: its ends for the model, and a full copy where the model can read it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use examroom_suite::Fault;

/// Where the room must show the folder of copies, read-only.
pub const COPIES: &str = "/run/examroom/outputs";
const MAX_BYTES: usize = 200 << 20;

pub(crate) struct Copies {
    folder: PathBuf,
    limit: usize,
    count: u32,
    bytes: usize,
}

impl Copies {
    /// `limit` is the most bytes of one output that the model is shown.
    pub(crate) fn new(folder: PathBuf, limit: usize) -> Self {
        Self { folder, limit, count: 0, bytes: 0 }
    }

    pub(crate) fn shorten(&mut self, text: String) -> Result<String, Fault> {
        if text.len() <= self.limit {
            return Ok(text);
        }
        if self.bytes + text.len() > MAX_BYTES {
            return Ok(ends(&text, self.limit, "; there is no space for a full copy"));
        }
        (self.count, self.bytes) = (self.count + 1, self.bytes + text.len());
        let name = format!("{:04}.txt", self.count);
        let path = self.folder.join(&name);
        fs::write(&path, &text)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o644)))
            .map_err(Fault::file("write", &path))?;
        Ok(ends(&text, self.limit, &format!("; the full output is in {COPIES}/{name}")))
    }
}

/// At most `limit` bytes of the text, from both ends, with a line that says what is missing.
pub(crate) fn ends(text: &str, limit: usize, pointer: &str) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}\n[{} bytes are left out{pointer}]\n{}", &text[..head], tail - head, &text[tail..])
}
