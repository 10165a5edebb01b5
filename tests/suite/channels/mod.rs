//! Built-in channels end to end: the real binary, PostgreSQL and the sandbox.

mod payments;
mod shop;
