//! The operator loop.
