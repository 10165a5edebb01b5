//! Channels' daily statements, matched against the ledger.
//!
//! ```text
//! file ─▶ read ─▶ staging ─▶ matching: one transaction swaps the day's rows, and queues the doubtful numbers
//!                                └─▶ review: each is judged against its events, and its issues follow ─▶ the event
//! ```
//!
//! The read models only narrow the search. Every finding is decided by a replayed stream.

mod calendar;
pub mod days;
pub mod fetch;
pub mod import;
mod imports;
mod judge;
mod latecomers;
mod matching;
pub mod read;
mod review;
pub mod rows;
mod scope;
mod staging;
mod turn;
pub mod upload;
