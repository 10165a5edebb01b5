//! The real use cases on a clock that the test owns, with no database and no network.
//!
//! The simulator starts at `world`, and docs/reliability.md describes it.

mod agenda;
mod any_order;
mod callbacks;
mod channel;
mod checks;
mod ending;
mod faults;
mod findings;
mod memory;
mod network;
mod nodes;
mod people;
pub mod seeds;
mod tally;
mod world;
