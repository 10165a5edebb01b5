//! The pieces that pages are made of. Each escapes the text that it is given.

mod blocks;
mod forms;
mod issue_types;
mod setup;
mod statuses;
mod tables;
mod values;

pub use self::blocks::*;
pub use self::forms::*;
pub use self::issue_types::*;
pub use self::setup::*;
pub use self::statuses::*;
pub use self::tables::*;
pub use self::values::*;
