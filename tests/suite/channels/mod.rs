//! Built-in channels end to end: the real binary, PostgreSQL and the sandbox.

mod accounts;
mod callbacks;
mod outages;
mod payments;
mod reconciler;
mod refunds;
pub mod relay;
pub mod shop;
mod switches;
