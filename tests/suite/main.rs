//! The integration tests, in one binary so that they link once.

mod cluster;
mod embedded;
mod proxy;
mod python;
mod sandbox;
