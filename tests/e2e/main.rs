//! End-to-end tests of the real binary. `tests/run` installs the programs that they need.

// Clippy's exemption for tests does not reach their helpers.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod kit;

mod adapters;
mod air_gap;
mod archives;
mod audit;
mod bad_host;
mod bad_input;
mod campaign;
mod cheating;
mod clients;
mod company;
mod continuing;
mod demo;
mod doctor;
mod engines;
mod eval;
mod everyday;
mod fixes;
mod format;
mod framework;
mod freezing;
mod gateway;
mod grade;
mod grants;
mod guides;
mod harbor;
mod images;
mod in_place;
mod init;
mod java;
mod judge;
mod leaks;
mod library;
mod limits;
mod lookups;
mod manual;
mod mishaps;
mod native;
mod neighbours;
mod network;
mod policy;
mod presets;
mod protections;
mod protocols;
mod records;
mod refactor;
mod registries;
mod report;
mod run;
mod seal;
mod secrets;
mod selftest;
mod setups;
mod standalone;
mod store;
mod terminals;
mod treatments;
mod view;
mod visibility;
mod watching;
mod workspaces;
mod worktrees;
