//! Counterfoil: an event-sourced payment ledger, as one binary and PostgreSQL.

pub mod api;
pub mod audit;
pub mod books;
pub mod channels;
pub mod cli;
pub mod console;
pub mod demo;
pub mod embedded;
mod error;
pub mod ledger;
pub mod outbound;
pub mod reconciler;
pub mod sandbox;
pub mod secrets;
mod spreadsheet;
pub mod statements;
pub mod store;
pub mod webhooks;

pub use error::{Error, Result};
