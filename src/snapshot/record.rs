//! Our own records in a snapshot. `docs/formats.md` describes them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Partition, PartitionId, TableRef, Whole};

pub const FORMAT_VERSION: &str = "1.0";

pub const HEADER: &str = "bqpolicy#snapshot";
pub const PARTITIONS: &str = "bqpolicy#partitions";
pub const HISTORY: &str = "bqpolicy#history";
/// Closes what a header opens, so that a file cut between two lines is known to be torn.
pub const END: &str = "bqpolicy#end";

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename = "bqpolicy#snapshot")]
pub struct Header {
    pub format_version: String,
    pub taken: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename = "bqpolicy#partitions")]
pub struct PartitionsRecord {
    pub table: TableRef,
    partitions: Vec<Tuple>,
}

/// ID, rows, bytes and, optionally, the last write in epoch milliseconds.
#[derive(Serialize, Deserialize)]
struct Tuple(
    String,
    Whole<u64>,
    Whole<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<Whole<i64>>,
);

impl PartitionsRecord {
    pub fn new(table: &TableRef, partitions: &[Partition]) -> Self {
        let tuple = |p: &Partition| {
            Tuple(p.id.to_string(), Whole(p.rows), Whole(p.bytes), p.modified.map(|at| Whole(at.as_millisecond())))
        };
        Self { table: table.clone(), partitions: partitions.iter().map(tuple).collect() }
    }

    /// `None` if any ID is unreadable, since part of a table's partitions would understate a loss.
    pub fn into_partitions(self) -> Option<Vec<Partition>> {
        let partition = |Tuple(id, Whole(rows), Whole(bytes), modified)| {
            let modified = modified.and_then(|Whole(ms)| Timestamp::from_millisecond(ms).ok());
            Some(Partition { id: PartitionId::parse(Some(&id))?, rows, bytes, modified })
        };
        self.partitions.into_iter().map(partition).collect()
    }
}
