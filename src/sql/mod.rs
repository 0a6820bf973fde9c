//! GoogleSQL that bqpolicy writes. Every name and value goes through [`ident`] or [`string`].

mod options;
mod quote;

pub use options::{archive, set_options};
pub use quote::{comment, ident, string, timestamp};
