//! The rule book: what happens to money, with no I/O and no clock.
//!
//! Start at [`payment`], then [`transfer`] (refunds and confirms) and [`schedule`] (what is needed next).

pub mod access;
pub mod channel;
pub mod id;
pub mod issue;
pub mod money;
pub mod order;
pub mod payment;
pub mod policy;
pub mod refund;
pub mod refusal;
pub mod report;
pub mod rules;
pub mod schedule;
pub mod statement;
pub mod stored;
pub mod tenant;
pub mod transfer;
pub mod webhooks;

pub use id::{StreamId, TenantId, TraceNo};
pub use money::{Currency, Money};
pub use policy::{Capabilities, Policy, Timings};
pub use refusal::Refusal;
pub use rules::{Event, Fact, Rules, Verdict};

/// An instant, to the microsecond: PostgreSQL keeps no more.
pub type Timestamp = chrono::DateTime<chrono::Utc>;
