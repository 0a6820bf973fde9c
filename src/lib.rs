//! Declarative partitioning, expiration, required filters and clustering for BigQuery tables.

pub mod apply;
pub mod bigquery;
pub mod cli;
pub mod files;
pub mod forecast;
pub mod migrate;
pub mod model;
pub mod observe;
pub mod plan;
pub mod policy;
pub mod report;
pub mod rulebook;
pub mod snapshot;
pub mod sql;
pub mod standards;
pub mod text;
pub mod warehouse;
pub mod watch;
pub mod webhook;
pub mod workload;

/// A property test's settings, with a fixed seed so that every run tries the same cases.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
