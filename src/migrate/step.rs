//! One thing to do. Plans print steps, and the runner performs the same ones.

use serde_json::{Map, Value};

use super::{Slice, Statement};
use crate::{
    model::{Change, Layout, TableRef, Target},
    sql,
};

/// Why a table's metadata is patched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Lengthen,
    TakeOver,
    Mark,
    Carry,
    Seal,
    Recluster,
    Advance,
    Complete,
    Restore,
    Unlabel,
}

/// Why a table is renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// The live name falls vacant.
    SetAside,
    SwapIn,
    /// Undoes `SetAside`.
    PutBack,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Reads what a table's resource does not show: its dataset, row policies, indexes and dependants.
    Inspect {
        table: TableRef,
        thorough: bool,
    },
    /// Renames an empty table made from this resource, to see what a rename does to it.
    TryRename {
        resource: Value,
    },
    /// Drops what an interrupted [`Self::TryRename`] left.
    Sweep,
    /// Reads the sizes of a table's own partitions, from metadata.
    Measure {
        table: TableRef,
    },
    /// Waits for the jobs of earlier attempts, and takes the next job ID of each so that none can follow.
    Fence,
    /// Creates the new table.
    Create {
        table: TableRef,
        layout: Layout,
        resource: Value,
    },
    /// Gives one table the grants of another.
    Grant {
        from: TableRef,
        to: TableRef,
    },
    /// One `tables.patch` under `If-Match`.
    Patch {
        table: TableRef,
        purpose: Purpose,
        changes: Vec<Change>,
        fields: Map<String, Value>,
    },
    /// A job that reads or writes rows.
    Query(Statement),
    Rename {
        why: Move,
        from: TableRef,
        to: TableRef,
    },
    Drop {
        table: TableRef,
    },
}

impl Step {
    /// A patch of layout and labels.
    pub(super) fn patch(table: &TableRef, purpose: Purpose, changes: Vec<Change>, labels: Map<String, Value>) -> Self {
        let fields = (!labels.is_empty()).then(|| ("labels".to_owned(), labels.into())).into_iter().collect();
        Self::Patch { table: table.clone(), purpose, changes, fields }
    }

    /// Whether it changes one of the migration's three tables.
    pub fn writes(&self) -> bool {
        match self {
            Self::Create { .. } | Self::Grant { .. } | Self::Patch { .. } | Self::Rename { .. } | Self::Drop { .. } => {
                true
            }
            Self::Query(statement) => !matches!(statement, Statement::Peek { .. } | Statement::Count { .. }),
            Self::Inspect { .. } | Self::TryRename { .. } | Self::Sweep | Self::Measure { .. } | Self::Fence => false,
        }
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Inspect { table, .. } => format!("Check what is attached to {}", table.table()),
            Self::TryRename { .. } => "Try a rename on an empty table".to_owned(),
            Self::Measure { table } => format!("Read the partition sizes of {}", table.table()),
            Self::Sweep => "Look for leftover work tables".to_owned(),
            Self::Fence => "Wait for the jobs of earlier runs".to_owned(),
            Self::Create { table, layout, .. } => format!(
                "Create {} from the old definition, with partition_by: {}, cluster_by: {} and no expiration",
                table.table(),
                layout.partitioning,
                layout.clustering,
            ),
            Self::Grant { from, to } => format!("Give {} the grants of {}", to.table(), from.table()),
            Self::Patch { table, purpose, changes, .. } => patch_summary(table.table(), *purpose, changes),
            Self::Query(statement) => query_summary(statement),
            Self::Rename { why, from, to } => {
                let (from, to) = (from.table(), to.table());
                match why {
                    Move::SetAside => format!("Rename {from} to {to}; from here no table is called {from}"),
                    Move::SwapIn => format!("Rename {from} to {to}"),
                    Move::PutBack => format!("Put {from} back as {to}"),
                }
            }
            Self::Drop { table } => format!("Drop {}", table.table()),
        }
    }

    /// The statement that this step runs, or one that does the same. Bookkeeping and API calls have none.
    pub fn sql(&self) -> Option<String> {
        match self {
            Self::Query(statement) => Some(statement.sql()),
            Self::Rename { from, to, .. } => Some(Statement::Rename { from: from.clone(), to: to.clone() }.sql()),
            Self::Drop { table } => Some(Statement::Drop { table: table.clone() }.sql()),
            Self::Patch { table, changes, .. } => {
                let has_ddl = !changes.is_empty() && !changes.iter().any(|c| matches!(c, Change::Clustering { .. }));
                has_ddl.then(|| sql::set_options(&Target::Table(table.clone()), changes))
            }
            Self::Inspect { .. }
            | Self::TryRename { .. }
            | Self::Measure { .. }
            | Self::Fence
            | Self::Sweep
            | Self::Create { .. }
            | Self::Grant { .. } => None,
        }
    }
}

fn patch_summary(table: &str, purpose: Purpose, changes: &[Change]) -> String {
    let settings: Vec<_> = changes.iter().map(|c| format!("{}: {}", c.property(), c.spelled().1)).collect();
    let settings = settings.join(" and ");
    match purpose {
        Purpose::Lengthen => format!("Set {settings} on {table} first, so that no row expires meanwhile"),
        Purpose::TakeOver => format!("Take the migration over, by the token on {table}"),
        Purpose::Mark => format!("Label {table} as being migrated"),
        Purpose::Carry => format!("Bring the definition of {table} up to date"),
        Purpose::Seal => format!("Record what {table} holds"),
        Purpose::Recluster => format!("Set {settings} on {table}, by tables.patch"),
        Purpose::Advance => "Record the progress".to_owned(),
        Purpose::Complete if changes.is_empty() => "Record that the migration is complete".to_owned(),
        Purpose::Complete => format!("Only now set {settings}"),
        Purpose::Restore => format!("Abandon the rewrite of {table}, and put its cluster columns back"),
        Purpose::Unlabel => format!("Remove the migration's labels from {table}"),
    }
}

fn query_summary(statement: &Statement) -> String {
    let rows = |slice: &Slice| match slice {
        Slice::All => "the rows".to_owned(),
        Slice::Some { spans, .. } => match (spans.first().map(|span| span.0), spans.last().map(|span| span.1)) {
            (Some(Some(from)), Some(Some(until))) => format!("the rows from partition {from} and before {until}"),
            (Some(Some(from)), _) => format!("the rows from partition {from} on"),
            (_, Some(Some(until))) => format!("the rows before partition {until}"),
            (Some(None), _) => "the rows that differ".to_owned(),
            (None, _) => "the rows with a NULL or out-of-range key".to_owned(),
        },
    };
    match statement {
        Statement::Peek { side, .. } => format!("Check that {} reads unmasked", side.table.table()),
        Statement::Count { side, slice, fingerprint: false } => {
            format!("Count {} of {} by new partition", rows(slice), side.table.table())
        }
        Statement::Count { side, slice, fingerprint: true } => {
            format!("Count and fingerprint {} of {}", rows(slice), side.table.table())
        }
        Statement::Copy { from, to, slice } => {
            format!("Copy {} of {} to {}", rows(slice), from.table.table(), to.table.table())
        }
        Statement::Rewrite { slice, .. } => format!("Rewrite {} in place", rows(slice)),
        Statement::Rename { from, to } => format!("Rename {} to {}", from.table(), to.table()),
        Statement::Drop { table } => format!("Drop {}", table.table()),
    }
}
