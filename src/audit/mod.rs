//! For an auditor who does not trust the database's owner. docs/audit.md gives the formats.

pub mod as_of;
pub mod checkpoint;
pub mod export;
mod link;
mod pages;
pub mod reader;
pub mod restore;
pub mod verify;

pub use self::checkpoint::{Checkpoint, PublicKey};
pub use self::link::Link;
pub use self::reader::{ExportError, ExportReader};
