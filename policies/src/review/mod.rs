//! Helps a person to write a policy and to see what it does. Nothing here resolves a name.

mod describe;
mod draft;
mod explain;
mod json_schema;
mod warnings;

pub use draft::{Attempt, Draft};
pub use explain::Explanation;
pub use json_schema::JSON_SCHEMA;
pub use warnings::Warning;
