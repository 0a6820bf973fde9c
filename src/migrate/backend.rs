//! What a migration needs of BigQuery.

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use super::{Census, Statement};
use crate::{
    model::{Dataset, Partition, TableRef},
    warehouse::Result,
};

/// What hangs on a table without showing in its resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachments {
    pub row_policies: usize,
    pub search_indexes: Vec<String>,
    pub vector_indexes: Vec<String>,
    pub materialized_views: Vec<TableRef>,
    pub change_history: bool,
    /// What could be checked only in part.
    pub caveats: Vec<String>,
}

/// How a job that succeeded went.
#[derive(Clone, Debug, Default)]
pub struct Ran {
    /// The result of a [`Statement::Count`].
    pub census: Census,
    /// Row-level security hid rows from the job.
    pub filtered: bool,
    /// The job read masked values.
    pub masked: bool,
}

/// One dataset of BigQuery. Retries happen below this seam.
#[async_trait]
pub trait Backend: Sync {
    fn now(&self) -> Timestamp;

    async fn dataset(&self) -> Result<Dataset>;

    /// The whole resource; `None` if there is no such table.
    async fn table(&self, name: &TableRef) -> Result<Option<Value>>;

    /// Without `thorough`, only the row policies, which take no query.
    async fn attachments(&self, table: &TableRef, thorough: bool) -> Result<Attachments>;

    async fn partitions(&self, table: &TableRef) -> Result<Vec<Partition>>;

    async fn create(&self, resource: &Value) -> Result<Value>;

    async fn patch(&self, table: &TableRef, body: &Value, etag: Option<&str>) -> Result<Value>;

    async fn grants(&self, table: &TableRef) -> Result<Value>;

    /// Returns the policy as it was stored.
    async fn set_grants(&self, table: &TableRef, policy: &Value) -> Result<Value>;

    /// Runs a job to its end. If its ID is taken, that job's outcome stands for it.
    async fn run(&self, statement: &Statement, job: &str) -> Result<Ran>;

    /// Asks for a job to be cancelled.
    async fn cancel(&self, job: &str) -> Result<()>;

    /// Makes sure that nothing more can happen under this job ID: waits for the job if it exists, and takes the
    /// ID for a job that does nothing if not. Returns whether it was a real job, after which another may follow.
    async fn fence(&self, job: &str) -> Result<bool>;
}
