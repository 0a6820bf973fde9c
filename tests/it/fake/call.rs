//! One request, and the REST method that its verb and path name.

use std::collections::BTreeMap;

use axum::http::{HeaderMap, request::Parts};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Name;

#[derive(Clone, Debug)]
pub struct Call {
    /// As the discovery document spells it, such as `tables.get`. Any other request is `other`.
    pub method: &'static str,
    pub verb: String,
    /// Still percent-encoded.
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    /// `Null` when there is none.
    pub body: Value,
    /// What the call is about, as far as it says: a dataset's `table` is empty.
    pub name: Name,
    pub job_id: Option<String>,
    /// The reply's HTTP status; 0 before it is known and for a reset connection.
    pub status: u16,
    /// Whether it, or the job that it started, made a write that was accepted.
    pub wrote: bool,
}

impl Call {
    pub(super) fn new(head: Parts, body: &[u8]) -> Self {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = head.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let query = pairs.map(|(key, value)| (decode(key), decode(&value.replace('+', " ")))).collect();
        let body = match body {
            [] => Value::Null,
            _ => serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into()),
        };

        let path = head.uri.path();
        let segments: Vec<_> = path.strip_prefix("/bigquery/v2/projects/").unwrap_or_default().split('/').collect();
        let inserted = body["tableReference"]["tableId"].as_str().unwrap_or_default();
        let (method, dataset, table, job) = match (head.method.as_str(), &segments[1..]) {
            ("GET", ["datasets"]) => ("datasets.list", "", "", None),
            ("GET", &["datasets", d]) => ("datasets.get", d, "", None),
            ("PATCH", &["datasets", d]) => ("datasets.patch", d, "", None),
            ("GET", &["datasets", d, "tables"]) => ("tables.list", d, "", None),
            ("POST", &["datasets", d, "tables"]) => ("tables.insert", d, inserted, None),
            ("GET", &["datasets", d, "tables", t]) => ("tables.get", d, t, None),
            ("PATCH", &["datasets", d, "tables", t]) => ("tables.patch", d, t, None),
            ("DELETE", &["datasets", d, "tables", t]) => ("tables.delete", d, t, None),
            ("POST", &["datasets", d, "tables", t]) => match t.rsplit_once(':') {
                Some((t, "getIamPolicy")) => ("tables.getIamPolicy", d, t, None),
                Some((t, "setIamPolicy")) => ("tables.setIamPolicy", d, t, None),
                Some((t, "testIamPermissions")) => ("tables.testIamPermissions", d, t, None),
                _ => ("other", "", "", None),
            },
            ("GET", &["datasets", d, "tables", t, "rowAccessPolicies"]) => ("rowAccessPolicies.list", d, t, None),
            ("POST", ["jobs"]) => ("jobs.insert", "", "", body["jobReference"]["jobId"].as_str()),
            ("GET", &["jobs", id]) => ("jobs.get", "", "", Some(id)),
            ("POST", &["jobs", id, "cancel"]) => ("jobs.cancel", "", "", Some(id)),
            ("POST", ["queries"]) => ("jobs.query", "", "", None),
            ("GET", &["queries", id]) => ("jobs.getQueryResults", "", "", Some(id)),
            _ => ("other", "", "", None),
        };
        Self {
            method,
            verb: head.method.to_string(),
            path: path.to_owned(),
            query,
            name: Name { project: decode(segments[0]), dataset: decode(dataset), table: decode(table) },
            job_id: job.map(decode),
            headers: head.headers,
            body,
            status: 0,
            wrote: false,
        }
    }

    /// Whether this fits `"METHOD"` or `"METHOD TEXT"`. METHOD is a prefix of a method's name ending at a
    /// dot, or `*`. TEXT is the call's `dataset` or `dataset.table`, or else part of its SQL.
    pub fn is(&self, pattern: &str) -> bool {
        let (method, text) = pattern.split_once(' ').unwrap_or((pattern, ""));
        let Name { dataset, table, .. } = &self.name;
        (method == "*" || method == self.method || self.method.split('.').next() == Some(method))
            && (text.is_empty()
                || text == dataset
                || text.split_once('.') == Some((dataset, table))
                || self.sql().is_some_and(|sql| sql.contains(text)))
    }

    pub fn sql(&self) -> Option<&str> {
        self.query_settings()["query"].as_str()
    }

    /// Where `jobs.insert` and `jobs.query` each keep `query`, `useLegacySql` and `maximumBytesBilled`.
    pub fn query_settings(&self) -> &Value {
        if self.method == "jobs.query" { &self.body } else { &self.body["configuration"]["query"] }
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
