//! The money rules, as given/when/then cases.

mod channels;
mod closing;
mod confirms;
mod formats;
mod issues;
mod money;
mod payments;
mod refunds;
mod schedule;
mod story;
mod successes;
