//! Query jobs: their IDs, locations, bills and pages of results.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    Call, Refusal, Service, Shared, ddl, merge,
    rest::with_list,
    table::{int, now_ms},
    views,
};

/// What a job was asked to run.
#[derive(Clone, Debug)]
pub struct Statement {
    pub sql: String,
    /// The billing project.
    pub project: String,
    pub job_id: String,
    /// As the request gave it.
    pub location: Option<String>,
    /// A hook must change nothing when this is set.
    pub dry_run: bool,
    pub max_bytes_billed: Option<u64>,
}

impl Statement {
    /// The first keyword, in capitals, past any comment lines and parentheses.
    pub fn keyword(&self) -> String {
        let code = self.sql.lines().filter(|line| !line.trim_start().starts_with("--"));
        let mut words = code.flat_map(|line| line.split(|c: char| !c.is_alphabetic())).filter(|word| !word.is_empty());
        words.next().unwrap_or_default().to_uppercase()
    }

    pub fn writes(&self) -> bool {
        !self.dry_run && !matches!(self.keyword().as_str(), "SELECT" | "WITH")
    }

    /// A job sees only the datasets of its own location.
    pub(super) fn check_location(&self, dataset: impl std::fmt::Display, location: &str) -> Result<(), Refusal> {
        match &self.location {
            Some(own) if !own.eq_ignore_ascii_case(location) => {
                Err(Refusal::not_found(format!("Dataset {dataset} was not found in location {own}")))
            }
            _ => Ok(()),
        }
    }
}

/// The result of a statement. The default is that of DDL: no rows and no bill.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// Names and REST types.
    pub columns: Vec<(String, String)>,
    /// A TIMESTAMP is given in microseconds, and sent as the request asks.
    pub rows: Vec<Vec<Option<String>>>,
    pub bytes_billed: u64,
    pub affected_rows: Option<u64>,
    /// Merged into the job's `statistics`, unless `Null`.
    pub statistics: Value,
}

impl Answer {
    /// The least that a query is billed.
    pub const MINIMUM_BILL: u64 = 10 << 20;

    /// A result with columns such as `"name"` (a STRING) or `"total INTEGER"`, and rows as JSON arrays.
    pub fn new(columns: &[&str], rows: impl IntoIterator<Item = Value>) -> Self {
        let column = |text: &&str| {
            let (name, kind) = text.split_once(' ').unwrap_or((text, "STRING"));
            (name.to_owned(), kind.to_owned())
        };
        let cell = |value: &Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        Self {
            columns: columns.iter().map(column).collect(),
            rows: rows.into_iter().map(|row| row.as_array().unwrap().iter().map(cell).collect()).collect(),
            bytes_billed: Self::MINIMUM_BILL,
            ..Self::default()
        }
    }
}

struct Job {
    statement: Statement,
    configuration: Value,
    created: i64,
    outcome: Option<Result<Answer, Refusal>>,
    done: watch::Sender<bool>,
}

#[derive(Default)]
pub(super) struct Jobs {
    /// By project and job ID.
    all: HashMap<(String, String), Job>,
    pub billed: u64,
}

pub(super) async fn handle(shared: &Shared, call: &mut Call) -> Result<Value, Refusal> {
    if matches!(call.method, "jobs.insert" | "jobs.query") {
        start(shared, call)?;
    }
    let key = (call.name.project.clone(), call.job_id.clone().unwrap_or_default());
    let mut done = shared.lock().jobs.find(&key, call)?.done.subscribe();
    if matches!(call.method, "jobs.query" | "jobs.getQueryResults") {
        let patience = option(call, "timeoutMs").and_then(|ms| ms.parse().ok()).unwrap_or(10_000);
        let _ = tokio::time::timeout(Duration::from_millis(patience), done.wait_for(|done| *done)).await;
    }

    let service = &mut *shared.lock();
    if call.method == "jobs.cancel" {
        service.end(&key, |_, _| Err(Refusal::new(400, "stopped", "Job execution was cancelled")));
    }
    let job = &service.jobs.all[&key];
    call.wrote = call.sql().is_some() && job.wrote();
    let reply = match call.method {
        "jobs.query" | "jobs.getQueryResults" => job.results(call, service.settings.result_page),
        "jobs.cancel" => Ok(json!({"kind": "bigquery#jobCancelResponse", "job": job.resource()})),
        _ if job.statement.dry_run => job.outcome.clone().unwrap().map(|_| job.resource()),
        _ => Ok(job.resource()),
    };
    if job.statement.dry_run {
        service.jobs.all.remove(&key);
    }
    reply
}

/// A setting that `jobs.query` takes in its body and the other methods in their URL.
fn option(call: &Call, name: &str) -> Option<String> {
    match name.split('.').fold(&call.body, |value, key| &value[key]) {
        Value::Null => call.param(name).map(str::to_owned),
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

fn start(shared: &Shared, call: &mut Call) -> Result<(), Refusal> {
    let sql = call.sql().ok_or_else(|| Refusal::invalid("Required parameter is missing: query"))?.to_owned();
    let named = call.job_id.clone().or_else(|| option(call, "requestId").map(|id| format!("job_{id}")));
    let job_id = named.unwrap_or_else(|| format!("job_{}", uuid::Uuid::new_v4()));
    if job_id.len() > 1024 || !job_id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        return Err(Refusal::invalid(format!("Invalid job ID \"{job_id}\"")));
    }
    if call.query_settings()["useLegacySql"] != false {
        return Err(Refusal::invalid_query("Legacy SQL is the default, and this is not legacy SQL"));
    }
    if sql.chars().count() > 1024 * 1024 {
        return Err(Refusal::invalid("The query is too large."));
    }
    call.job_id = Some(job_id.clone());
    let key = (call.name.project.clone(), job_id.clone());
    let mut service = shared.lock();
    if service.jobs.all.contains_key(&key) {
        let repeated_request = call.method == "jobs.query";
        return if repeated_request { Ok(()) } else { Err(Refusal::duplicate(format!("Job {}:{job_id}", key.0))) };
    }

    let statement = Statement {
        project: call.name.project.clone(),
        job_id,
        location: option(call, "location").or_else(|| option(call, "jobReference.location")),
        dry_run: call.body["dryRun"] == true || call.body["configuration"]["dryRun"] == true,
        max_bytes_billed: int(&call.query_settings()["maximumBytesBilled"]).map(i64::unsigned_abs),
        sql,
    };
    let latency = if statement.dry_run { Duration::ZERO } else { service.settings.job_latency };
    let mut configuration = json!({"jobType": "QUERY", "query": {"query": statement.sql, "useLegacySql": false}});
    merge(&mut configuration, call.body.get("configuration").unwrap_or(&json!({})));
    let job = Job { statement, configuration, created: now_ms(), outcome: None, done: watch::Sender::new(false) };
    service.jobs.all.insert(key.clone(), job);
    if latency.is_zero() {
        service.end(&key, Service::execute);
    } else {
        let shared = shared.clone();
        tokio::spawn(async move {
            tokio::time::sleep(latency).await;
            shared.lock().end(&key, Service::execute);
        });
    }
    Ok(())
}

impl Jobs {
    /// Outside the US and the EU, a job is found only by its location.
    fn find(&self, key: &(String, String), call: &Call) -> Result<&Job, Refusal> {
        let reachable = |job: &&Job| match call.param("location") {
            Some(asked) => asked.eq_ignore_ascii_case(job.location()),
            None => call.sql().is_some() || ["US", "EU"].contains(&job.location()),
        };
        self.all.get(key).filter(reachable).ok_or_else(|| Refusal::not_found(format!("Job {}:{}", key.0, key.1)))
    }
}

impl Service {
    /// Ends a job that is still running.
    fn end(&mut self, key: &(String, String), run: impl FnOnce(&mut Self, &Statement) -> Result<Answer, Refusal>) {
        let job = &self.jobs.all[key];
        if job.outcome.is_some() {
            return;
        }
        let outcome = run(self, &job.statement.clone());
        let job = self.jobs.all.get_mut(key).unwrap();
        job.outcome = Some(outcome);
        job.done.send_replace(true);
        if job.wrote() && !self.settings.job_latency.is_zero() {
            let started_it = |call: &&mut Call| call.job_id.as_ref() == Some(&key.1) && call.sql().is_some();
            self.calls.iter_mut().rev().find(started_it).into_iter().for_each(|call| call.wrote = true);
        }
    }

    fn execute(&mut self, statement: &Statement) -> Result<Answer, Refusal> {
        let catalog = &mut self.catalog;
        let answer = (self.hooks.sql.iter_mut().find_map(|hook| hook(statement, catalog)))
            .or_else(|| ddl::run(statement, catalog))
            .or_else(|| views::run(statement, catalog))
            .unwrap_or_else(|| Err(Refusal::invalid_query(format!("fake: no hook answers {}", statement.sql))))?;
        if statement.dry_run {
            return Ok(Answer { rows: Vec::new(), ..answer });
        }
        if let Some(limit) = statement.max_bytes_billed.filter(|&limit| limit > 0 && answer.bytes_billed > limit) {
            let needed = answer.bytes_billed;
            let message = format!("Query exceeded limit for bytes billed: {limit}. {needed} or higher required.");
            return Err(Refusal::new(400, "bytesBilledLimitExceeded", message));
        }
        self.jobs.billed += answer.bytes_billed;
        Ok(answer)
    }
}

impl Job {
    fn location(&self) -> &str {
        self.statement.location.as_deref().unwrap_or("US")
    }

    fn wrote(&self) -> bool {
        matches!(self.outcome, Some(Ok(_))) && self.statement.writes()
    }

    fn reference(&self) -> Value {
        json!({"projectId": self.statement.project, "jobId": self.statement.job_id, "location": self.location()})
    }

    fn totals(&self, answer: &Answer) -> Value {
        let billed = if self.statement.dry_run { 0 } else { answer.bytes_billed };
        json!({
            "totalBytesProcessed": answer.bytes_billed.to_string(),
            "totalBytesBilled": billed.to_string(),
            "cacheHit": false,
            "numDmlAffectedRows": answer.affected_rows.map(|rows| rows.to_string()),
        })
    }

    fn resource(&self) -> Value {
        let mut job = json!({
            "kind": "bigquery#job",
            "id": format!("{}:{}.{}", self.statement.project, self.location(), self.statement.job_id),
            "jobReference": self.reference(),
            "configuration": self.configuration,
            "status": {"state": if self.outcome.is_some() { "DONE" } else { "RUNNING" }},
            "statistics": {"creationTime": self.created.to_string(), "startTime": self.created.to_string()},
        });
        match &self.outcome {
            Some(Ok(answer)) => {
                let processed = answer.bytes_billed.to_string();
                merge(&mut job["statistics"], &json!({"totalBytesProcessed": processed, "query": self.totals(answer)}));
                if answer.statistics.is_object() {
                    merge(&mut job["statistics"], &answer.statistics);
                }
            }
            Some(Err(refusal)) => {
                merge(&mut job["status"], &json!({"errorResult": refusal.proto(), "errors": [refusal.proto()]}));
            }
            None => {}
        }
        job
    }

    fn results(&self, call: &Call, page_cap: usize) -> Result<Value, Refusal> {
        let first = call.method == "jobs.query";
        let kind = if first { "bigquery#queryResponse" } else { "bigquery#getQueryResultsResponse" };
        let mut body = json!({"kind": kind, "jobReference": self.reference(), "jobComplete": self.outcome.is_some()});
        let Some(outcome) = &self.outcome else { return Ok(body) };
        let answer = outcome.as_ref().map_err(Refusal::clone)?;
        merge(&mut body, &self.totals(answer));
        if !first {
            merge(&mut body, &json!({"totalBytesBilled": null}));
        }
        if answer.columns.is_empty() {
            return Ok(body);
        }

        let number = |name| option(call, name).and_then(|text| text.parse::<usize>().ok());
        let from = number("pageToken").or(number("startIndex")).unwrap_or(0).min(answer.rows.len());
        let to = answer.rows.len().min(from + number("maxResults").unwrap_or(page_cap).min(page_cap));
        let micros = option(call, "formatOptions.useInt64Timestamp").as_deref() == Some("true");
        let cell = |(text, (_, kind)): (&Option<String>, &(String, String))| match text {
            Some(text) if kind == "TIMESTAMP" && !micros => {
                json!({"v": format!("{:E}", text.parse::<f64>().unwrap() / 1e6)})
            }
            _ => json!({"v": text}),
        };
        let row = |row: &Vec<_>| Value::from_iter([("f", Value::from_iter(row.iter().zip(&answer.columns).map(cell)))]);
        let fields = answer.columns.iter().map(|(name, kind)| json!({"name": name, "type": kind, "mode": "NULLABLE"}));
        body["schema"] = json!({"fields": Value::from_iter(fields)});
        body["totalRows"] = answer.rows.len().to_string().into();
        if to < answer.rows.len() {
            body["pageToken"] = to.to_string().into();
        }
        Ok(with_list(body, "rows", answer.rows[from..to].iter().map(row).collect()))
    }
}
