//! The pieces that pages are made of. Each escapes the text that it is given.

mod blocks;
mod charts;
mod forms;
mod issue_types;
mod setup;
mod statuses;
mod tables;
mod tiles;
mod values;

pub use self::blocks::*;
pub use self::charts::*;
pub use self::forms::*;
pub use self::issue_types::*;
pub use self::setup::*;
pub use self::statuses::*;
pub use self::tables::*;
pub use self::tiles::*;
pub use self::values::*;
