//! When a table meets BigQuery's limit of 10,000 partitions, and the ways out.
//!
//! `growth` and `outlook` decide from values; `survey` reads an estate.

mod growth;
mod outlook;
mod survey;

pub use growth::Growth;
pub use outlook::{Coarser, Forecast, SafeExpiration, WaysOut, can_fill, clustering_in_place_of_partitions};
pub use survey::{Row, survey};
