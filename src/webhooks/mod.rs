//! Webhooks, as the Standard Webhooks specification has them: at least once, from any number of nodes.
//!
//! ```text
//! use case ─▶ announce ─▶ outbox ─▶ dispatch: this node's bell, or a poll ─▶ the tenant's courier
//!             (one commit)   ▲                                                 │         │
//!                            └──── round: write results, claim what is due ◀───┘         └─▶ target
//! ```

pub mod announce;
mod checkpoints;
mod courier;
pub mod deliveries;
mod dispatch;
pub mod endpoints;
mod outbox;
mod round;
mod target;
mod trouble;

pub use self::outbox::DeliveryStatus;
