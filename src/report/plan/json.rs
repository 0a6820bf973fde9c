//! A plan for programs. `docs/formats.md` is the contract.

use std::io::{self, Write};

use jiff::{Timestamp, civil::Date};
use serde::{Serialize, Serializer};

use crate::{
    migrate::{Outline, WorkTable},
    model::DatasetRef,
    plan::{Action, Outcome, Plan, Reason, Risk, Row, Sent, State, Step, Summary, statement},
    warehouse::Source,
};

#[derive(Serialize)]
struct Report<'a> {
    source: &'a Source,
    as_of: Timestamp,
    datasets_seen: &'a [DatasetRef],
    summary: Summary,
    #[serde(serialize_with = "rows")]
    tables: &'a [Row],
    backups: &'a [WorkTable],
    warnings: &'a [String],
    notes: &'a [String],
}

#[derive(Serialize)]
struct Entry<'a> {
    table: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_dataset: bool,
    action: Action,
    state: State,
    changes: &'a [Step],
    hazards: &'a [Risk],
    #[serde(skip_serializing_if = "Option::is_none")]
    first_deletion: Option<Date>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    needs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    statements: Vec<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reasons: &'a [Reason],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    migration: Option<&'a Outline>,
    #[serde(flatten)]
    outcome: Option<&'a Outcome>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    writes: &'a [Sent],
}

fn rows<S: Serializer>(rows: &[Row], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(rows.iter().map(|row| Entry {
        table: &row.name,
        is_dataset: row.is_dataset(),
        action: row.action,
        state: row.state(),
        changes: &row.steps,
        hazards: &row.risks,
        first_deletion: row.first_deletion(),
        needs: row.flags_needed(),
        statements: row.writes.iter().map(statement).collect(),
        reasons: &row.reasons,
        notes: &row.notes,
        migration: row.migration.as_deref(),
        outcome: row.outcome.as_ref(),
        writes: &row.sent,
    }))
}

pub fn json(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    let Plan { source, at, datasets, rows, backups, warnings, notes, .. } = plan;
    let report = Report {
        source,
        as_of: *at,
        datasets_seen: datasets,
        summary: plan.summary(),
        tables: rows,
        backups,
        warnings,
        notes,
    };
    crate::report::json(out, &report)
}
