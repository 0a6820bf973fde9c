//! The one seam between deciding and I/O. BigQuery and a snapshot file both sit behind it.

use std::{collections::HashMap, fmt};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Dataset, DatasetRef, Partition, Size, Table, TableRef, Target, Write};

pub type Result<T> = std::result::Result<T, Error>;

/// A call that failed for good: retries happen below this seam.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Names what failed and, where there is one, the way out. Never holds a credential.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    /// `If-Match` failed. The write may still have landed, so read again.
    Conflict,
    /// The name is taken.
    Duplicate,
    Denied,
    /// Refused for good: a bad request or a failed statement.
    Rejected,
    /// Over `--max-bytes-billed`.
    OverBudget,
    /// No answer within `--retry-for`. A write may have landed.
    Unreachable,
    /// A snapshot does not hold this.
    NotRecorded,
    /// A signal stopped the run before this call was sent.
    Interrupted,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// Turns "not found" into `None`.
pub fn if_exists<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Where a report's facts come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Source {
    BigQuery { endpoint: String },
    Snapshot { path: String, taken: Option<Timestamp> },
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BigQuery { endpoint } => write!(f, "BigQuery at {endpoint}"),
            Self::Snapshot { path, taken: None } => write!(f, "snapshot {path}"),
            Self::Snapshot { path, taken: Some(at) } => {
                write!(f, "snapshot {path}, as of {}", at.strftime("%Y-%m-%d %H:%M UTC"))
            }
        }
    }
}

/// The datasets of a project that the caller may see, hidden ones (`_…`) included.
#[derive(Clone, Debug, Default)]
pub struct DatasetListing {
    pub names: Vec<DatasetRef>,
    /// Locations that did not answer, whose datasets are absent from `names`.
    pub unreachable: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct TablePage {
    pub tables: Vec<Table>,
    /// The token of the next page.
    pub next: Option<String>,
    /// How many tables the whole dataset has, where the server says.
    pub total: Option<usize>,
}

/// A read-only SQL query.
#[derive(Clone, Debug)]
pub struct Query {
    pub sql: String,
    /// The project of the data, which is billed unless `--billing-project` names another.
    pub project: String,
    pub location: Option<String>,
}

/// One result row: each scalar cell as BigQuery spells it, a TIMESTAMP as microseconds, NULL as `None`.
pub type Row = Vec<Option<String>>;

/// Proof that a write was accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    pub job_id: Option<String>,
}

#[async_trait]
pub trait Warehouse: Send + Sync {
    fn source(&self) -> Source;

    /// The time that the facts are as of: the clock, or when a snapshot was taken.
    fn now(&self) -> Timestamp;

    /// Bytes billed by this command's jobs so far.
    fn bytes_billed(&self) -> u64;

    async fn datasets(&self, project: &str) -> Result<DatasetListing>;

    async fn dataset(&self, name: &DatasetRef) -> Result<Dataset>;

    /// One page of a dataset's tables.
    async fn tables(&self, dataset: &DatasetRef, page: Option<&str>) -> Result<TablePage>;

    /// A table with its [`crate::model::Detail`].
    async fn table(&self, name: &TableRef) -> Result<Table>;

    /// The whole REST resource, untouched.
    async fn resource(&self, target: &Target) -> Result<Value>;

    /// The partitions of up to [`PARTITION_BATCH`] tables of one dataset. An empty table maps to an
    /// empty list; a table that is absent from the map could not be measured.
    async fn partitions(&self, dataset: &Dataset, tables: &[TableRef]) -> Result<HashMap<TableRef, Vec<Partition>>>;

    /// The size of every table of a project in one location. A table that is absent has no known size.
    async fn sizes(&self, project: &str, location: Option<&str>) -> Result<HashMap<TableRef, Size>>;

    /// Runs a billed query within the command's budget, and returns every row.
    async fn query(&self, query: &Query) -> Result<Vec<Row>>;

    /// The JSON of a snapshot's `bqpolicy#history` record, for each of these tables that has one.
    /// `None` means that history is read by [`Self::query`].
    fn recorded_history(&self, _tables: &[&TableRef]) -> Option<Vec<(TableRef, String)>> {
        None
    }

    /// Makes one write, exactly once. A patch is guarded by `etag`; a job runs in `location`.
    async fn write(&self, write: &Write, location: Option<&str>, etag: Option<&str>) -> Result<Receipt>;

    /// Makes the writes so far durable. Only a snapshot has anything to do.
    async fn commit(&self) -> Result<()> {
        Ok(())
    }
}

/// `INFORMATION_SCHEMA.PARTITIONS` refuses to read more tables than this in one query.
pub const PARTITION_BATCH: usize = 1000;
