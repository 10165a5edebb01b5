//! The real use cases on a clock that the test owns, with no database and no network.

mod any_order;
mod findings;
mod memory;
