//! Whom a change breaks, and which layout a workload wants.

mod limits;
mod pruning;
