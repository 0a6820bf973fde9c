//! Datasets, tables and their access rules, as raw JSON.
//!
//! A write whose reply is lost is sent again. `If-Match` and unique names keep the second from
//! landing too, and when it is refused a read tells whether the first did.

use std::collections::HashSet;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Client,
    endpoint::segment,
    method,
    transport::{Outcome, Request},
};
use crate::{
    model::{DatasetRef, Table, TableRef, Target},
    warehouse::{DatasetListing, Error, ErrorKind, Result, TablePage},
};

/// The most that BigQuery returns; the default is 50.
const PAGE_SIZE: &str = "1000";
const DATASET_LIST_FIELDS: &str = "nextPageToken,unreachable,datasets(datasetReference)";
const TABLE_LIST_FIELDS: &str = "nextPageToken,totalItems,tables(tableReference,type,creationTime,expirationTime,\
                                 labels,timePartitioning,rangePartitioning,clustering,requirePartitionFilter)";

fn dataset_path(project: &str, dataset: &str) -> String {
    format!("/projects/{}/datasets/{}", segment(project), segment(dataset))
}

fn tables_path(dataset: &DatasetRef) -> String {
    dataset_path(dataset.project(), dataset.dataset()) + "/tables"
}

fn table_path(table: &TableRef) -> String {
    format!("{}/tables/{}", dataset_path(table.project(), table.dataset()), segment(table.table()))
}

fn target_path(target: &Target) -> String {
    match target {
        Target::Table(table) => table_path(table),
        Target::Dataset(dataset) => dataset_path(dataset.project(), dataset.dataset()),
    }
}

/// One page of a listing.
pub(super) trait Page: DeserializeOwned {
    fn next_token(&self) -> Option<&str>;
}

impl Page for Value {
    fn next_token(&self) -> Option<&str> {
        self["nextPageToken"].as_str()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DatasetList {
    datasets: Option<Vec<crate::model::Dataset>>,
    unreachable: Option<Vec<String>>,
    next_page_token: Option<String>,
}

impl Page for DatasetList {
    fn next_token(&self) -> Option<&str> {
        self.next_page_token.as_deref()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TableList {
    tables: Option<Vec<Table>>,
    total_items: Option<usize>,
    next_page_token: Option<String>,
}

fn endless(request: &Request<'_>) -> Error {
    let message = format!("{} {}: the server repeats a page token", request.method, request.subject);
    Error::new(ErrorKind::Rejected, message)
}

impl Client {
    pub(super) async fn call<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T> {
        self.transport.call(request, &self.stop).await.result
    }

    /// Hands every page of a listing to `take`.
    pub(super) async fn each_page<P: Page>(&self, first: &Request<'_>, mut take: impl FnMut(P)) -> Result<()> {
        let (mut token, mut seen) = (None::<String>, HashSet::new());
        loop {
            let request = Request { path: first.path.clone(), query: first.query.clone(), ..*first };
            let page: P = self.call(&request.with("pageToken", token.as_deref())).await?;
            token = page.next_token().filter(|token| !token.is_empty()).map(str::to_owned);
            take(page);
            match &token {
                None => return Ok(()),
                Some(token) if !seen.insert(token.clone()) => return Err(endless(first)),
                Some(_) => {}
            }
        }
    }

    pub(super) async fn list_datasets(&self, project: &str) -> Result<DatasetListing> {
        let request = Request::new(&method::DATASETS_LIST, project, format!("/projects/{}/datasets", segment(project)))
            .with("all", "true")
            .with("maxResults", PAGE_SIZE)
            .with("fields", DATASET_LIST_FIELDS);
        let mut listing = DatasetListing::default();
        self.each_page(&request, |page: DatasetList| {
            listing.names.extend(page.datasets.into_iter().flatten().map(|dataset| dataset.name));
            listing.unreachable.extend(page.unreachable.into_iter().flatten());
        })
        .await?;
        listing.unreachable.sort();
        listing.unreachable.dedup();
        Ok(listing)
    }

    pub(super) async fn list_tables(&self, dataset: &DatasetRef, page: Option<&str>) -> Result<TablePage> {
        let request = Request::new(&method::TABLES_LIST, dataset.as_str(), tables_path(dataset))
            .with("maxResults", PAGE_SIZE)
            .with("fields", TABLE_LIST_FIELDS)
            .with("pageToken", page);
        let list: TableList = self.call(&request).await?;
        let next = list.next_page_token.filter(|token| !token.is_empty());
        if next.is_some() && next.as_deref() == page {
            return Err(endless(&request));
        }
        let mut tables = list.tables.unwrap_or_default();
        // An emulator may ignore the field mask and send part of what a get would.
        tables.iter_mut().for_each(|table| table.detail = None);
        Ok(TablePage { tables, next, total: list.total_items })
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, target: &Target) -> Result<T> {
        let method = match target {
            Target::Table(_) => &method::TABLES_GET,
            Target::Dataset(_) => &method::DATASETS_GET,
        };
        self.call(&Request::new(method, target.as_str(), target_path(target))).await
    }

    pub(super) async fn patch(&self, target: &Target, body: &Value, etag: Option<&str>) -> Result<Value> {
        let method = match target {
            Target::Table(_) => &method::TABLES_PATCH,
            Target::Dataset(_) => &method::DATASETS_PATCH,
        };
        let request = Request { etag, ..Request::new(method, target.as_str(), target_path(target)).body(body) };
        let unstoppable = self.unstoppable();
        self.write_once(&request, ErrorKind::Conflict, unstoppable.get(target), body).await
    }

    /// Creates a table, or fails with `Duplicate`. After a lost reply, a table of that name with
    /// the body's labels is taken to be this one.
    pub async fn insert_table(&self, dataset: &DatasetRef, resource: &Value) -> Result<Value> {
        let name = Target::Table(dataset.table(resource["tableReference"]["tableId"].as_str().unwrap_or_default()));
        let request = Request::new(&method::TABLES_INSERT, name.as_str(), tables_path(dataset)).body(resource);
        let unstoppable = self.unstoppable();
        let mark = json!({"labels": resource["labels"]});
        self.write_once(&request, ErrorKind::Duplicate, unstoppable.get(&name), &mark).await
    }

    /// Merges `body` into a table, or fails with `Conflict` if its etag is no longer `etag`.
    pub async fn patch_table(&self, table: &TableRef, body: &Value, etag: Option<&str>) -> Result<Value> {
        self.patch(&Target::Table(table.clone()), body, etag).await
    }

    pub async fn delete_table(&self, table: &TableRef) -> Result<()> {
        let request = Request::new(&method::TABLES_DELETE, table.as_str(), table_path(table));
        match self.transport.call(&request, &self.stop).await {
            Outcome { result: Err(error), resent: true } if error.kind == ErrorKind::NotFound => Ok(()),
            Outcome { result, .. } => result,
        }
    }

    /// The table's IAM policy.
    pub async fn table_iam(&self, table: &TableRef) -> Result<Value> {
        // Under an older version, conditional bindings come back without their conditions.
        let body = json!({"options": {"requestedPolicyVersion": 3}});
        let path = table_path(table) + ":getIamPolicy";
        self.call(&Request::new(&method::TABLES_GET_IAM, table.as_str(), path).body(&body)).await
    }

    /// Replaces the table's IAM policy, or fails with `Conflict` if the policy's etag is stale.
    pub async fn set_table_iam(&self, table: &TableRef, policy: &Value) -> Result<Value> {
        let body = json!({"policy": policy});
        let path = table_path(table) + ":setIamPolicy";
        let request = Request::new(&method::TABLES_SET_IAM, table.as_str(), path).body(&body);
        let unstoppable = self.unstoppable();
        let mark = json!({"bindings": policy["bindings"]});
        self.write_once(&request, ErrorKind::Conflict, unstoppable.table_iam(table), &mark).await
    }

    pub async fn row_access_policies(&self, table: &TableRef) -> Result<Vec<Value>> {
        let path = table_path(table) + "/rowAccessPolicies";
        let mut policies = Vec::new();
        self.each_page(&Request::new(&method::ROW_POLICIES_LIST, table.as_str(), path), |page: Value| {
            policies.extend(page["rowAccessPolicies"].as_array().into_iter().flatten().cloned());
        })
        .await?;
        Ok(policies)
    }

    pub(super) fn unstoppable(&self) -> Self {
        self.with_stop(CancellationToken::new())
    }

    /// Sends a write. If a resend is refused with `echo` and `read` then shows `mark`, the first
    /// attempt had landed.
    async fn write_once(
        &self,
        request: &Request<'_>,
        echo: ErrorKind,
        read: impl Future<Output = Result<Value>>,
        mark: &Value,
    ) -> Result<Value> {
        match self.transport.call(request, &self.stop).await {
            Outcome { result: Err(error), resent: true } if error.kind == echo => {
                read.await.ok().filter(|resource| shows(resource, mark)).ok_or(error)
            }
            Outcome { result, .. } => result,
        }
    }
}

/// Whether merging `patch` into `resource` would change nothing.
fn shows(resource: &Value, patch: &Value) -> bool {
    match (resource, patch) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, wanted)| shows(&resource[key], wanted)),
        // BigQuery omits a flag that is off and a list that is empty.
        (Value::Null, Value::Bool(flag)) => !flag,
        (Value::Null, Value::Array(items)) => items.is_empty(),
        _ => resource == patch,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_shows_when_every_field_of_it_does() {
        let table = json!({"timePartitioning": {"type": "DAY", "expirationMs": "5"}, "labels": {"a": "1"}});
        assert!(shows(&table, &json!({"timePartitioning": {"expirationMs": "5"}, "clustering": null})));
        assert!(shows(&table, &json!({"requirePartitionFilter": false, "labels": {"b": null}})));
        assert!(!shows(&table, &json!({"timePartitioning": {"type": "DAY", "expirationMs": null}})));
        assert!(!shows(&table, &json!({"clustering": {"fields": ["a"]}})));
        assert!(!shows(&table, &json!({"labels": {"a": "2"}})));
    }
}
