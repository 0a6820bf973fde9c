//! What the jobs that read and write a table say about changing it.
//!
//! [`read_history`] does the I/O and reduces each query to verdicts; [`assess`] decides on those alone.

pub mod advice;
mod history;
mod impact;
mod jobs;
pub mod pruning;
mod record;
mod remedy;
mod usage;
mod verdict;
mod views;
mod writer;

pub use history::{History, history_records, read_all, read_history};
pub use impact::{Assessment, assess};
pub use record::{Filter, Reading, TableHistory};
pub use verdict::{Class, Verdict};

use crate::model::{Dataset, Layout, Partitioning, Table, parse_project};

/// How far back job history is read.
pub const HISTORY_DAYS: u32 = 30;

const PARTITION_TIME: &str = "_partitiontime";
const PARTITION_DATE: &str = "_partitiondate";

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also read the job history of this project, where readers or writers run (repeatable)
    #[arg(long = "history-project", value_name = "PROJECT", value_parser = parse_project)]
    pub history_projects: Vec<String>,
    /// Print the text of example queries, which can hold customer data
    #[arg(long)]
    pub show_queries: bool,
}

/// A live table and the layout that a policy wants for it.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub table: &'a Table,
    pub dataset: &'a Dataset,
    pub wanted: &'a Layout,
}

impl Subject<'_> {
    fn repartitions(&self) -> bool {
        self.table.layout.partitioning != self.wanted.partitioning
    }

    fn reclusters(&self) -> bool {
        self.table.layout.clustering != self.wanted.clustering
    }

    /// The column that queries must filter on afterwards, unless they must already.
    fn newly_required_column(&self) -> Option<&str> {
        let live = &self.table.layout;
        let same_kind = std::mem::discriminant(&live.partitioning) == std::mem::discriminant(&self.wanted.partitioning);
        let already = live.require_filter && same_kind && live.partitioning.field() == self.wanted.partitioning.field();
        partition_column(&self.wanted.partitioning).filter(|_| self.wanted.require_filter && !already)
    }
}

/// The column that a partition filter is on.
pub fn partition_column(partitioning: &Partitioning) -> Option<&str> {
    match partitioning {
        Partitioning::None => None,
        Partitioning::Ingestion { .. } => Some("_PARTITIONTIME"),
        Partitioning::Column { field, .. } | Partitioning::Range { field, .. } => Some(field.as_str()),
    }
}
