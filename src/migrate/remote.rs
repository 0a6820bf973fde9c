//! [`Backend`] on the real service.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use super::{Attachments, Backend, Census, Digest, Ran, Statement, views};
use crate::{
    bigquery::{self, Client, JobRef, JobState, StatementKind},
    model::{Dataset, Partition, PartitionId, TableKind, TableRef, Target},
    sql::{ident, string},
    warehouse::{Error, ErrorKind, Result, Row, Warehouse, if_exists},
};

/// The job that holds an ID so that an overtaken run cannot use it.
const PLACEHOLDER: &str = "SELECT 'taken over' AS bqpolicy";

/// How many materialized views are fetched at once.
const CONCURRENCY: usize = 16;

pub struct Remote {
    client: Client,
    dataset: Dataset,
}

impl Remote {
    pub fn new(client: Client, dataset: Dataset) -> Self {
        Self { client, dataset }
    }

    fn statement(&self, kind: StatementKind, sql: impl Into<String>) -> bigquery::Statement {
        bigquery::Statement::new(kind, sql, self.dataset.name.project(), self.dataset.location.as_deref())
    }

    fn job(&self, id: &str) -> JobRef {
        self.client.job_ref(self.dataset.name.project(), self.dataset.location.as_deref(), id)
    }

    async fn metadata(&self, sql: String) -> Result<Vec<Row>> {
        let job = self.client.run(&self.statement(StatementKind::Metadata, sql)).await?;
        self.client.rows(&job.reference).await
    }

    /// One column of a view of the dataset's `INFORMATION_SCHEMA`, for one table.
    async fn column_of(&self, view: &str, column: &str, table: &TableRef) -> Result<Vec<String>> {
        let name = string(table.table());
        let is_table = match self.dataset.case {
            crate::model::Case::Sensitive => format!("table_name = {name}"),
            crate::model::Case::Insensitive => format!("LOWER(table_name) = LOWER({name})"),
        };
        let sql =
            format!("SELECT {column} FROM {}.INFORMATION_SCHEMA.{view} WHERE {is_table}", ident(&self.dataset.name));
        Ok(self.metadata(sql).await?.into_iter().flatten().flatten().collect())
    }

    /// The project's materialized views in this location or, for a caller who may not list those, the dataset's.
    async fn materialized_views(&self) -> Result<(Vec<TableRef>, Option<String>)> {
        let (project, location) = (self.dataset.name.project(), self.dataset.location.as_deref().unwrap_or("US"));
        let sql = format!(
            "SELECT table_schema, table_name FROM {}.{}.INFORMATION_SCHEMA.TABLES WHERE table_type = 'MATERIALIZED VIEW'",
            ident(project),
            ident(format!("region-{}", location.to_lowercase())),
        );
        match self.metadata(sql).await {
            Ok(rows) => {
                let name = |row: &Row| Some(TableRef::new(project, row.first()?.as_ref()?, row.get(1)?.as_ref()?));
                Ok((rows.iter().filter_map(name).collect(), None))
            }
            Err(error) if error.kind == ErrorKind::Denied => {
                let (mut names, mut page) = (Vec::new(), None);
                loop {
                    let listed = self.client.tables(&self.dataset.name, page.as_deref()).await?;
                    names.extend(
                        listed.tables.into_iter().filter(|t| t.kind == TableKind::MaterializedView).map(|t| t.name),
                    );
                    page = listed.next;
                    if page.is_none() {
                        let caveat = "materialized views were looked for in this dataset only, for lack of \
                                      permission to list the project's tables";
                        return Ok((names, Some(caveat.to_owned())));
                    }
                }
            }
            Err(error) => Err(error),
        }
    }

    async fn dependent_views(&self, table: &TableRef) -> Result<(Vec<TableRef>, Option<String>)> {
        let (names, caveat) = self.materialized_views().await?;
        let check = |name: TableRef| async move {
            let view = self.table(&name).await?.unwrap_or_default();
            let query = view["materializedView"]["query"].as_str().unwrap_or_default();
            Ok::<_, Error>(views::reads(query, table, self.dataset.case).then_some(name))
        };
        let found: Vec<_> = stream::iter(names).map(check).buffered(CONCURRENCY).try_collect().await?;
        Ok((found.into_iter().flatten().collect(), caveat))
    }
}

fn census(rows: &[Row]) -> Result<Census> {
    let read = |row: &Row| {
        let id = PartitionId::parse(row.first()?.as_deref())?;
        let rows = row.get(1)?.as_ref()?.parse().ok()?;
        let sum = match row.get(2) {
            Some(Some(sum)) => sum.split('.').next()?.parse().ok()?,
            // The sum over no rows is NULL.
            Some(None) if rows > 0 => return None,
            _ => 0,
        };
        Some((id, Digest { rows, sum }))
    };
    let mut census: Census = (rows.iter().map(read).collect::<Option<_>>())
        .ok_or_else(|| Error::new(ErrorKind::Rejected, "BigQuery answered a count with something else"))?;
    census.retain(|_, digest| digest.rows > 0);
    Ok(census)
}

#[async_trait]
impl Backend for Remote {
    fn now(&self) -> Timestamp {
        self.client.now()
    }

    async fn dataset(&self) -> Result<Dataset> {
        self.client.dataset(&self.dataset.name).await
    }

    async fn table(&self, name: &TableRef) -> Result<Option<Value>> {
        if_exists(self.client.resource(&Target::Table(name.clone())).await)
    }

    async fn attachments(&self, table: &TableRef, thorough: bool) -> Result<Attachments> {
        let row_policies = self.client.row_access_policies(table).await?.len();
        if !thorough {
            return Ok(Attachments { row_policies, ..Attachments::default() });
        }
        let (search_indexes, vector_indexes, history, (materialized_views, caveat)) = futures::try_join!(
            self.column_of("SEARCH_INDEXES", "index_name", table),
            self.column_of("VECTOR_INDEXES", "index_name", table),
            self.column_of("TABLES", "is_change_history_enabled", table),
            self.dependent_views(table),
        )?;
        let (change_history, caveats) = (history.iter().any(|flag| flag == "YES"), Vec::from_iter(caveat));
        Ok(Attachments { row_policies, search_indexes, vector_indexes, materialized_views, change_history, caveats })
    }

    async fn partitions(&self, table: &TableRef) -> Result<Vec<Partition>> {
        let mut found = self.client.partitions(&self.dataset, std::slice::from_ref(table)).await?;
        let unknown = || Error::new(ErrorKind::Rejected, format!("the partitions of {table} could not be read"));
        found.remove(table).ok_or_else(unknown)
    }

    async fn create(&self, resource: &Value) -> Result<Value> {
        self.client.insert_table(&self.dataset.name, resource).await
    }

    async fn patch(&self, table: &TableRef, body: &Value, etag: Option<&str>) -> Result<Value> {
        self.client.patch_table(table, body, etag).await
    }

    async fn grants(&self, table: &TableRef) -> Result<Value> {
        self.client.table_iam(table).await
    }

    async fn set_grants(&self, table: &TableRef, policy: &Value) -> Result<Value> {
        self.client.set_table_iam(table, policy).await
    }

    async fn run(&self, statement: &Statement, job: &str) -> Result<Ran> {
        let kind = match statement {
            Statement::Peek { .. } | Statement::Count { .. } => StatementKind::Select,
            Statement::Copy { .. } | Statement::Rewrite { .. } => StatementKind::Dml,
            Statement::Rename { .. } | Statement::Drop { .. } => StatementKind::Ddl,
        };
        let job = self.client.run(&self.statement(kind, statement.sql()).with_id(job)).await?.reference;
        if kind == StatementKind::Ddl {
            return Ok(Ran::default());
        }
        // A peek's row is customer data, and is never fetched.
        let rows = async {
            if matches!(statement, Statement::Count { .. }) { self.client.rows(&job).await } else { Ok(Vec::new()) }
        };
        let (resource, rows) = futures::try_join!(self.client.job_resource(&job), rows)?;
        let statistics = &resource["statistics"];
        Ok(Ran {
            census: census(&rows)?,
            filtered: statistics["rowLevelSecurityStatistics"]["rowLevelSecurityApplied"] == true,
            masked: statistics["dataMaskingStatistics"]["dataMaskingApplied"] == true,
        })
    }

    async fn cancel(&self, job: &str) -> Result<()> {
        self.client.cancel(&self.job(job)).await
    }

    async fn fence(&self, id: &str) -> Result<bool> {
        for retry in 0.. {
            // The client runs a failed job again under the next of these IDs.
            let id = if retry == 0 { id.to_owned() } else { bigquery::retry_id(id, retry) };
            let job = self.job(&id);
            let resource = match self.client.job_resource(&job).await {
                Err(error) if error.kind == ErrorKind::NotFound => {
                    // Should the rival get there first, this adopts its job, and what that did is read below.
                    let taken = self.client.run(&self.statement(StatementKind::Ddl, PLACEHOLDER).with_id(&id)).await;
                    self.client.job_resource(&job).await.map_err(|error| taken.err().unwrap_or(error))?
                }
                Err(error) if error.kind == ErrorKind::Denied => {
                    tracing::warn!("cannot wait for job {job} of an earlier run, which another user started: {error}");
                    return Ok(false);
                }
                other => other?,
            };
            if resource["configuration"]["query"]["query"] == PLACEHOLDER {
                return Ok(false);
            }
            if self.client.wait(&job).await?.state == JobState::Succeeded {
                break;
            }
        }
        Ok(true)
    }
}
