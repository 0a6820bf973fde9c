//! Migrations: changes of layout that need the rows copied or rewritten.
//!
//! All state lives in BigQuery, in labels, job IDs and work tables, so any machine can resume.
//! `next` decides each step from what it finds there, and [`Runner`] performs it through a [`Backend`].

mod axis;
mod backend;
mod goal;
mod known;
mod loss;
mod names;
mod next;
mod obstacles;
mod outline;
mod perform;
mod plan;
mod record;
mod remote;
mod resource;
mod runner;
mod script;
mod sight;
mod slice;
mod statement;
mod status;
mod step;
mod views;

use std::fmt;

pub use axis::{Axis, Clock, Route, TimeType};
pub use backend::{Attachments, Backend, Ran};
pub use goal::{Ending, Goal, Limits, Order, Stop};
use known::Known;
pub use names::{Names, WorkTable, work_table, work_tables};
use next::Decision;
pub use outline::{Outline, OutlineStep, outline};
pub use plan::Plan;
use record::{Phase, Record, Seal, Token};
pub use record::{is_labelled, is_unfinished};
pub use remote::Remote;
pub use runner::{Outcome, Runner};
use serde::Serialize;
pub use sight::Sight;
use sight::{Seen, State};
pub use slice::{Census, Digest, Slice};
pub use statement::{Side, Statement};
pub use status::{Stage, Status};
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
