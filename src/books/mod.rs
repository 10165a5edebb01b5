//! The books: double-entry postings derived from events alone, and the reports over them.
//!
//! ```text
//! log or export ─▶ keeper ─▶ postings ─┬─▶ journal
//!                                      └─▶ summary (database only) ─▶ reports, overview
//! ```

pub mod figures;
mod journal;
mod keeper;
pub mod offline;
pub mod overview;
mod postings;
pub mod reports;
mod sheet;
mod snapshot;
mod summary;
