//! The proxy between real sockets on loopback. They live in the crate to reach its `Surroundings`.

mod audit;
mod certificates;
mod guards;
mod kit;
mod lifecycle;
mod names;
mod origin;
mod store;
mod transfers;
