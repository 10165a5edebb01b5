//! The integration tests, in one binary so that they link once.

mod adapters;
mod cluster;
mod embedded;
mod proxy;
mod python;
mod sandbox;
mod statement_files;
