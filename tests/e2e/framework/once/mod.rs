//! What one pass of the tests is enough for.

mod cheats;
mod gates;
mod mishaps;
mod sanka;
mod trials;
