//! For an auditor who does not trust the database's owner. docs/audit.md gives the formats.

pub mod checkpoint;
pub mod export;
mod link;
mod pages;
pub mod reader;

pub use self::checkpoint::{Checkpoint, PublicKey};
pub use self::link::Link;
pub use self::reader::{ExportError, ExportReader};
