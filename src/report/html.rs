//! Renders html.
