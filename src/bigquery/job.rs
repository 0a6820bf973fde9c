//! Statements and jobs as values.

use std::fmt;

use serde_json::Value;

use super::failure::Refusal;
use crate::warehouse::Error;

/// Decides a statement's share of the budget, and what a stop does to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    /// Bills nothing. Once sent, it is seen through.
    Ddl,
    /// On a stop it is cancelled and polled to its end, so its outcome is known.
    Dml,
    /// On a stop it is cancelled and left.
    Select,
    /// A `SELECT` from `INFORMATION_SCHEMA` that bills little.
    Metadata,
}

impl StatementKind {
    /// What a denial of such a job means when BigQuery's message names no permission.
    pub(super) fn permissions(self) -> &'static str {
        match self {
            Self::Ddl => "bigquery.tables.update, and bigquery.tables.delete to set an expiration",
            Self::Dml => "bigquery.tables.getData and bigquery.tables.updateData",
            Self::Select => "bigquery.tables.getData, or bigquery.jobs.listAll for job history",
            Self::Metadata => "bigquery.tables.get and bigquery.tables.list",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub sql: String,
    /// The project of the data, which is billed unless `--billing-project` names another.
    pub project: String,
    pub location: Option<String>,
    /// The job's ID, of `[A-Za-z0-9_-]`. `None` for a random one.
    pub id: Option<String>,
}

impl Statement {
    pub fn new(kind: StatementKind, sql: impl Into<String>, project: &str, location: Option<&str>) -> Self {
        Self { kind, sql: sql.into(), project: project.to_owned(), location: location.map(str::to_owned), id: None }
    }

    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRef {
    /// The project that is billed.
    pub project: String,
    pub id: String,
    /// Without it, BigQuery finds a job only in the US and EU multi-regions.
    pub location: Option<String>,
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    /// Or waiting to run.
    Running,
    Succeeded,
    Failed(Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub reference: JobRef,
    pub state: JobState,
    /// Of a DML statement.
    pub affected_rows: Option<u64>,
    pub bytes_billed: u64,
}

impl Job {
    /// Reads a REST job resource. `permissions` explains a denial.
    pub(super) fn read(asked: &JobRef, resource: &Value, permissions: &str) -> Self {
        let text = |pointer| resource.pointer(pointer).and_then(Value::as_str);
        let count = |pointer| text(pointer).and_then(|digits| digits.parse().ok());
        // `status.errors` can hold mere warnings: only `errorResult` means failure.
        let state = match &resource["status"]["errorResult"] {
            _ if text("/status/state") != Some("DONE") => JobState::Running,
            Value::Null => JobState::Succeeded,
            _ => {
                let refusal = Refusal {
                    reason: text("/status/errorResult/reason").unwrap_or_default().to_owned(),
                    message: text("/status/errorResult/message").unwrap_or("failed").to_owned(),
                    ..Refusal::default()
                };
                JobState::Failed(Error::new(refusal.kind(), format!("job {asked}: {}", refusal.explain(permissions))))
            }
        };
        // Row-level security hides the bill, which is then at most the job's own limit.
        let hidden = resource["statistics"]["rowLevelSecurityStatistics"]["rowLevelSecurityApplied"] == true;
        let ceiling = count("/configuration/query/maximumBytesBilled").filter(|_| hidden);
        let location = text("/jobReference/location").map(str::to_owned).or_else(|| asked.location.clone());
        Self {
            reference: JobRef { location, ..asked.clone() },
            state,
            affected_rows: count("/statistics/query/numDmlAffectedRows"),
            bytes_billed: count("/statistics/query/totalBytesBilled").or(ceiling).unwrap_or(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::warehouse::ErrorKind;

    fn state(status: Value) -> JobState {
        let asked = JobRef { project: "p".into(), id: "j".into(), location: None };
        Job::read(&asked, &json!({"status": status}), "x").state
    }

    #[test]
    fn only_done_without_an_error_result_is_success() {
        assert_eq!(state(json!({"state": "DONE", "errors": [{"reason": "invalid"}]})), JobState::Succeeded);
        assert_eq!(state(json!({"state": "PENDING"})), JobState::Running);
        assert_eq!(state(json!(null)), JobState::Running);
        assert_eq!(
            state(json!({"state": "DONE", "errorResult": {"reason": "notFound", "message": "gone"}})),
            JobState::Failed(Error::new(ErrorKind::NotFound, "job j: gone"))
        );
    }
}
