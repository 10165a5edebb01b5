//! The read side: streams replayed into state, state projected into rows, and the queries over both.

pub mod attempts;
pub mod chain;
pub mod column;
pub mod directory;
pub mod issue;
pub mod journal;
pub mod list;
pub mod log;
pub mod payment;
pub mod read_models;
pub mod refund;
pub mod search;
pub mod slots;
pub mod stream;
pub mod table;
pub mod timeline;
pub mod triage;

pub use stream::{State, Stream, Streamed, Tracked, Unreadable};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}
