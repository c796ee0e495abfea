//! The proxy between real sockets on loopback. They live in the crate to reach its `Surroundings`.

mod audit;
mod bad_input;
mod certificates;
mod company;
mod guards;
mod http2;
mod kit;
mod leaks;
mod lifecycle;
mod names;
mod origin;
mod properties;
mod provenance;
mod quotas;
mod registries;
mod secrets;
mod store;
mod streams;
mod transfers;
mod tunnels;
