//! Drift notifications.
