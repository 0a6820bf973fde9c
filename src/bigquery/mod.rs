//! The BigQuery back end.
