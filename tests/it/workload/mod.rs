//! Whom a change breaks, and which layout a workload wants.

mod advice;
mod impact;
mod limits;
mod pruning;
mod writers;

use serde_json::{Value, json};

use crate::{fake::Answer, support::World};

/// One row of the history query: a SELECT of `d.t` that ran once. `fields` overrides its cells.
fn job(id: &str, sql: &str, fields: Value) -> Value {
    let mut row = json!({
        "project_id": "acme-prod", "job_id": id, "job_type": "QUERY", "statement_type": "SELECT", "query": sql,
        "referenced": "acme-prod.d.t", "destination": null, "labels": null, "users": "bi@example.com",
        "last_run": 1_780_000_000, "jobs": 1, "scanned": 1_000_000_000_u64, "partitions": null,
    });
    row.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    row
}

fn select(id: &str, sql: &str) -> Value {
    job(id, sql, Value::Null)
}

/// Makes these the answer to every history query.
fn ran(w: &World, jobs: impl IntoIterator<Item = Value>) {
    let columns: Vec<_> = select("", "").as_object().unwrap().keys().cloned().collect();
    let rows: Vec<Value> = jobs.into_iter().map(|job| job.as_object().unwrap().values().cloned().collect()).collect();
    w.fake.on_sql(move |statement, _| {
        let columns: Vec<_> = columns.iter().map(String::as_str).collect();
        statement.sql.contains("INFORMATION_SCHEMA.JOBS").then(|| Ok(Answer::new(&columns, rows.clone())))
    });
}

fn history_queries(w: &World) -> Vec<String> {
    w.fake.sql().into_iter().filter(|sql| sql.contains("INFORMATION_SCHEMA.JOBS")).collect()
}

/// The hazard of that kind in a plan for `d.t`, or null.
fn hazard(w: &World, args: &str, kind: &str) -> Value {
    let row = w.plan(args).row("d.t");
    row["hazards"].as_array().into_iter().flatten().find(|hazard| hazard["kind"] == kind).cloned().unwrap_or_default()
}
