//! The simulators, driven over HTTP by a small merchant of their own.

mod control;
mod faults;
mod fields;
mod huifu;
mod huifu_records;
mod leshouying;
mod merchant;
