//! Model APIs with no I/O: what a request may ask, what a reply says, and what it cost.
//!
//! A call passes these in order: [`Request`] parses and filters it, the [`Ledger`] admits it, a [`Reader`]
//! follows the provider's bytes to a [`Reply`] or a [`Failure`], and the ledger settles it. The ledger then
//! gives [`Totals`] and the steps of a trajectory.

#![forbid(unsafe_code)]

mod budget;
mod failure;
mod filter;
mod frames;
mod history;
mod json;
mod ledger;
mod prices;
mod reader;
mod reply;
mod request;
mod totals;

pub use budget::{Budget, Spent};
pub use failure::{Failure, FailureKind};
pub use filter::{ATTEMPTS, Objection, Removed, Why};
pub use ledger::{Ending, Hold, Ledger, Ticket};
pub use prices::{Price, PriceError, PriceSource, Prices};
pub use reader::{Head, MAX_EVENT, MAX_REPLY, Reader};
pub use reply::{Reply, SEARCHED, Stop, ToolCall, Usage};
pub use request::{MAX_REQUEST, Request};
pub use totals::{Metered, Totals};
