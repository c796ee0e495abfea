//! The vendors' agents that the binary brings.

use examroom_adapters::Catalog;

static BUILT_IN: [(&str, &str); 5] = [
    ("claude-code", include_str!("claude-code.toml")),
    ("codex", include_str!("codex.toml")),
    ("copilot", include_str!("copilot.toml")),
    ("mini-swe-agent", include_str!("mini-swe-agent.toml")),
    ("opencode", include_str!("opencode.toml")),
];

pub(crate) fn catalog() -> Catalog {
    Catalog::new(&BUILT_IN)
}
