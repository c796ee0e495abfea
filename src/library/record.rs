use examroom_proxy::Decision;

/// One thing that a room did or tried. Later versions may add kinds and reasons. Its text is hostile.
#[derive(Clone, Debug)]
pub struct Record(pub(crate) examroom_proxy::Record);

impl Record {
    /// `dns`, `connect`, `http`, `exec`, `file`, `syscall` or `limit`.
    pub fn kind(&self) -> &str {
        self.0.kind.as_str()
    }

    /// Whether the attempt was let through.
    pub fn is_allowed(&self) -> bool {
        self.0.decision == Decision::Allow
    }

    /// Why, as one word such as `no_rule`.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// What was asked for on the network: a URL, or a bare name for a look-up.
    pub fn url(&self) -> Option<String> {
        self.0.url()
    }

    /// The path of a URL, a file or a program.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// The arguments of a program that was started, from its own name on.
    pub fn argv(&self) -> Option<&[String]> {
        self.0.argv.as_deref()
    }

    /// The executable of the process that made the attempt, where that was seen.
    pub fn program(&self) -> Option<&str> {
        self.0.process.as_ref().map(|process| process.program.as_str())
    }

    /// How many attempts it stands for: more than one if a flood was folded into it.
    pub fn count(&self) -> u64 {
        self.0.count.unwrap_or(1)
    }

    /// The whole record, as in `audit.jsonl`.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.0).unwrap_or_default()
    }
}
