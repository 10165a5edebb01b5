//! What the rules are told about their surroundings.

use chrono::TimeDelta;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timings {
    /// How long a call may be in transit, and how long before waiting becomes an issue.
    pub pending_after: TimeDelta,
    pub retry_every: TimeDelta,
    pub close_min_age: TimeDelta,
    pub channel_timeout: TimeDelta,
}

impl Default for Timings {
    fn default() -> Self {
        Self {
            pending_after: TimeDelta::minutes(5),
            retry_every: TimeDelta::minutes(1),
            close_min_age: TimeDelta::minutes(1),
            channel_timeout: TimeDelta::seconds(10),
        }
    }
}

/// The traits of a channel that bear on money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The user's own code makes the calls.
    pub external: bool,
    /// The channel pays a repeated number once, and tells "failed" from "never seen".
    pub safe_to_resend: bool,
    pub one_refund_in_flight: bool,
}

impl Capabilities {
    pub const EXTERNAL: Self = Self {
        external: true,
        safe_to_resend: true,
        one_refund_in_flight: false,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub timings: Timings,
    pub capabilities: Capabilities,
    /// A paused channel is still queried and heard, and is sent nothing new.
    pub paused: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            timings: Timings::default(),
            capabilities: Capabilities::EXTERNAL,
            paused: false,
        }
    }
}
