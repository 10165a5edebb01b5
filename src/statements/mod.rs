//! Channels' daily statements.

pub mod read;
