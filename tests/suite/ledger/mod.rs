//! The ledger on an `external` channel, through HTTP and the command line.

mod access;
mod history;
mod rebuild;
