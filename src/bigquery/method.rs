//! The REST methods that bqpolicy calls, each with its verb, quota and permission.

use std::fmt;

use reqwest::Method as Verb;

/// Quotas are from <https://docs.cloud.google.com/bigquery/quotas>.
#[derive(Debug)]
pub(super) struct Method {
    pub name: &'static str,
    pub verb: Verb,
    pub per_second: u32,
    /// What a 403 means when its message names no permission.
    pub permission: &'static str,
    pub writes: bool,
}

impl Method {
    const fn read(name: &'static str, permission: &'static str) -> Self {
        Self { name, verb: Verb::GET, per_second: 100, permission, writes: false }
    }

    const fn write(name: &'static str, verb: Verb, per_second: u32, permission: &'static str) -> Self {
        Self { name, verb, per_second, permission, writes: true }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub(super) static DATASETS_LIST: Method = Method::read("datasets.list", "bigquery.datasets.get");
pub(super) static DATASETS_GET: Method = Method::read("datasets.get", "bigquery.datasets.get");
pub(super) static DATASETS_PATCH: Method =
    Method::write("datasets.patch", Verb::PATCH, 100, "bigquery.datasets.update");
pub(super) static TABLES_LIST: Method = Method::read("tables.list", "bigquery.tables.list");
pub(super) static TABLES_GET: Method = Method::read("tables.get", "bigquery.tables.get");
pub(super) static TABLES_INSERT: Method = Method::write("tables.insert", Verb::POST, 10, "bigquery.tables.create");
pub(super) static TABLES_PATCH: Method = Method::write("tables.patch", Verb::PATCH, 100, "bigquery.tables.update");
pub(super) static TABLES_DELETE: Method = Method::write("tables.delete", Verb::DELETE, 100, "bigquery.tables.delete");
pub(super) static TABLES_GET_IAM: Method = Method {
    name: "tables.getIamPolicy",
    verb: Verb::POST,
    per_second: 25,
    permission: "bigquery.tables.getIamPolicy",
    writes: false,
};
pub(super) static TABLES_SET_IAM: Method =
    Method::write("tables.setIamPolicy", Verb::POST, 25, "bigquery.tables.setIamPolicy");
pub(super) static ROW_POLICIES_LIST: Method = Method::read("rowAccessPolicies.list", "bigquery.rowAccessPolicies.list");
pub(super) static JOBS_INSERT: Method = Method::write("jobs.insert", Verb::POST, 100, "bigquery.jobs.create");
pub(super) static JOBS_GET: Method =
    Method { name: "jobs.get", verb: Verb::GET, per_second: 1000, permission: "bigquery.jobs.get", writes: false };
pub(super) static JOBS_CANCEL: Method = Method::write("jobs.cancel", Verb::POST, 100, "bigquery.jobs.update");
pub(super) static JOBS_RESULTS: Method = Method::read("jobs.getQueryResults", "bigquery.jobs.get");
