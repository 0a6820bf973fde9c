//! Every integration test, in one binary so that it links once.

mod bigquery;
pub mod fake;
mod manual;
mod migrate;
mod operate;
mod reconcile;
mod standards;
pub mod support;
mod workload;
