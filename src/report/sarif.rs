//! Renders sarif.
