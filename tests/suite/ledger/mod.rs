//! The ledger on an `external` channel, through HTTP and the command line.

mod access;
mod bad_input;
mod document;
mod history;
mod issues;
mod leases;
mod log;
mod money;
mod outages;
mod overload;
mod rebuild;
mod repeats;
mod running;
mod settlement;
pub mod steps;
