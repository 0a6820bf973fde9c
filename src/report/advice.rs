//! Renders advice.
