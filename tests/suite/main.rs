//! The integration tests, in one binary so that they link once.

mod adapters;
mod alerts;
mod audit;
mod books;
mod channels;
mod chaos;
mod citus;
mod clients;
mod cluster;
mod console;
mod demo;
mod embedded;
mod fixtures;
mod ledger;
mod privacy;
mod proxy;
mod python;
mod readme;
mod sandbox;
mod service;
mod simulation;
mod statement_files;
mod statements;
mod webhooks;
