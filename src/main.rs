//! The `examroom` command.

fn main() {}
