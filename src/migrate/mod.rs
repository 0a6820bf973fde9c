//! Migrations: changes of layout that need the rows copied or rewritten.
//!
//! All state lives in BigQuery, in labels, job IDs and work tables, so any machine can resume.

mod axis;
mod names;
mod obstacles;
mod outline;
mod record;
mod slice;
mod statement;
mod step;

use std::fmt;

use serde::Serialize;

pub use axis::{Axis, Clock, Route, TimeType};
pub use names::{Names, WorkTable, work_table, work_tables};
pub use outline::{Outline, OutlineStep, outline};
pub use record::{Phase, Record, Seal, Token, is_labelled, is_unfinished};
pub use slice::{Census, Digest, Slice};
pub use statement::{Side, Statement};
pub use step::{Move, Purpose, Step};

use crate::model::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Change the cluster columns, then rewrite the rows in place
    Rewrite,
    /// Copy the rows to a new table, verify them, and swap the names
    Rebuild,
}

impl Strategy {
    /// The one asked for, or else the lightest that can make the change.
    pub fn choose(asked: Option<Self>, from: &Layout, to: &Layout) -> Self {
        asked.unwrap_or(if from.partitioning == to.partitioning { Self::Rewrite } else { Self::Rebuild })
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Rewrite => "rewrite",
            Self::Rebuild => "rebuild",
        })
    }
}
