//! Registry rules: `clients` has the real package managers and registries, and `later` a registry of our own.

mod clients;
mod later;
