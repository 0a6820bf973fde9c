//! When a table meets the partition limit.
