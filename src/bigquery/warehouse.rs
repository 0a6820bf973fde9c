//! BigQuery behind the [`Warehouse`] seam.

use std::collections::HashMap;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use super::{Client, Statement, StatementKind};
use crate::{
    model::{Dataset, DatasetRef, Partition, Size, Table, TableRef, Target, Via, Write},
    sql,
    warehouse::{DatasetListing, Error, ErrorKind, Query, Receipt, Result, Row, Source, TablePage, Warehouse},
};

#[async_trait]
impl Warehouse for Client {
    fn source(&self) -> Source {
        Source::BigQuery { endpoint: self.transport.endpoint.to_string() }
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn bytes_billed(&self) -> u64 {
        self.budget.billed()
    }

    async fn datasets(&self, project: &str) -> Result<DatasetListing> {
        self.list_datasets(project).await
    }

    async fn dataset(&self, name: &DatasetRef) -> Result<Dataset> {
        self.get(&Target::Dataset(name.clone())).await
    }

    async fn tables(&self, dataset: &DatasetRef, page: Option<&str>) -> Result<TablePage> {
        self.list_tables(dataset, page).await
    }

    async fn table(&self, name: &TableRef) -> Result<Table> {
        let mut table: Table = self.get(&Target::Table(name.clone())).await?;
        table.detail.get_or_insert_default();
        Ok(table)
    }

    async fn resource(&self, target: &Target) -> Result<Value> {
        self.get(target).await
    }

    async fn partitions(&self, dataset: &Dataset, tables: &[TableRef]) -> Result<HashMap<TableRef, Vec<Partition>>> {
        self.read_partitions(dataset, tables).await
    }

    async fn sizes(&self, project: &str, location: Option<&str>) -> Result<HashMap<TableRef, Size>> {
        self.read_sizes(project, location).await
    }

    async fn query(&self, query: &Query) -> Result<Vec<Row>> {
        let statement = Statement::new(StatementKind::Select, &query.sql, &query.project, query.location.as_deref());
        let job = self.run(&statement).await.map_err(without_values)?;
        self.rows(&job.reference).await
    }

    async fn write(&self, write: &Write, location: Option<&str>, etag: Option<&str>) -> Result<Receipt> {
        match write.via {
            Via::Api => self.patch(&write.target, &write.patch_body(), etag).await.map(|_| Receipt::default()),
            Via::Ddl => {
                let sql = sql::set_options(&write.target, &write.changes);
                let job = self.run(&Statement::new(StatementKind::Ddl, sql, write.target.project(), location)).await?;
                Ok(Receipt { job_id: Some(job.reference.id) })
            }
        }
    }
}

/// Cuts a failed query's message where BigQuery begins to quote. These queries read job history and
/// users' rows, and an evaluation error quotes the value that it choked on: `Bad int64 value: …`.
fn without_values(error: Error) -> Error {
    let Some((job, said)) = error.message.split_once(": ").filter(|_| error.kind == ErrorKind::Rejected) else {
        return error;
    };
    match said.find([':', ';', '\'', '"', '`', '\\']) {
        Some(end) => {
            let message = format!("{job}: {} … (the job in BigQuery has the whole message)", said[..end].trim_end());
            Error::new(error.kind, message)
        }
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_query_quotes_no_value() {
        for said in ["Bad int64 value: ada@example.com", "Could not cast literal \"ada@example.com\" to DATE"] {
            let message = without_values(Error::new(ErrorKind::Rejected, format!("job j: {said}"))).message;
            assert!(message.starts_with(&format!("job j: {}", &said[..15])) && !message.contains("ada"), "{message}");
        }
    }
}
