//! Renders migration.
