//! Renders forecast.
