//! What suites know of Java's sources, test reports and repositories. All of it runs outside any room, on hostile
//! files.

#![forbid(unsafe_code)]

pub mod bodies;
pub mod plant;
pub mod registry;
pub mod reports;
pub mod shadows;
pub mod source;
pub mod tamper;
pub mod text;
