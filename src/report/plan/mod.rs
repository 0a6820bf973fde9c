//! The output of `plan`, `drift` and `apply`, in each format, and the sentences that the formats share.

mod group;
mod json;
mod markdown;
mod sql;
mod text;

pub use json::json;
pub use markdown::markdown;
pub use sql::sql;
pub use text::text;

use crate::{
    migrate::Outline,
    plan::{Consent, Depth, Plan, Risk, Row, State, Status, describe_loss},
    text::{self as words, count, number},
};

/// Which command's result this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Plan,
    Drift,
    Apply,
}

/// A row's state, as the heading of its block.
fn heading(state: State) -> &'static str {
    match state {
        State::Failed => "failed",
        State::NotStarted => "not started",
        State::Unknown => "unknown",
        State::Blocked => "blocked",
        State::Held => "held",
        State::Applied => "applied",
        State::Update => "update",
        State::Migrate => "migrate",
        State::Audit => "audit",
        State::Missing => "missing",
        State::Unneeded => "already done",
        State::Skipped => "skipped",
    }
}

/// The one line that sums a plan up.
pub fn verdict(plan: &Plan, verb: Verb) -> String {
    let summary = plan.summary();
    let label = |state| match state {
        State::Update => "to update",
        State::Migrate => "to migrate",
        State::Held => "held for consent",
        State::Audit => "off policy in audit mode",
        other => heading(other),
    };
    let mut parts: Vec<_> =
        summary.states.iter().map(|(&state, &n)| format!("{} {}", number(n as u64), label(state))).collect();
    parts.push(format!("{} in sync", number(summary.in_sync as u64)));
    let mut line = format!("{verb:?}: {} ({} under policy).", parts.join(", "), count(summary.tables, "table"));
    if summary.bytes_billed > 0 {
        line += &format!(" Billed {}.", words::bytes(summary.bytes_billed));
    }
    line
}

/// What some rows lose together, if any loss is measured.
fn total_loss(plan: &Plan, rows: &[&Row]) -> Option<String> {
    let loss = rows.iter().filter_map(|row| row.loss()).reduce(|a, b| [a, b].into_iter().sum())?;
    Some(format!("{}, worth {} a month", describe_loss(loss), monthly(plan, loss.bytes)))
}

fn monthly(plan: &Plan, bytes: u64) -> String {
    words::dollars(plan.options.prices.monthly_storage(bytes))
}

/// When a new or shorter expiration first deletes anything.
fn first_deletion(plan: &Plan, row: &Row) -> Option<String> {
    let expiry = row.expiry.as_ref()?;
    let measured = row.loss().is_some() || (expiry.measure.is_ok() && !expiry.streaming);
    Some(match row.first_deletion() {
        None => "first deletion: not before the year 10000".to_owned(),
        Some(day) if !measured => format!("first deletion: {day} at the earliest"),
        Some(day) if row.loss().is_some() || day == words::date(plan.at) => format!("first deletion: {day}, at once"),
        Some(day) => format!("first deletion: {day} at the earliest; nothing is deleted now"),
    })
}

/// Whether there is consent to a hazard that these rows share, or how to give it. `drift` does not ask.
fn consent(plan: &Plan, risk: &Risk, rows: &[&Row]) -> Option<String> {
    const FLAGS_SPELLED_OUT: usize = 3;
    let kind = risk.hazard.kind;
    let flags = || match rows {
        _ if rows.len() > FLAGS_SPELLED_OUT => format!("--allow {kind} (or {kind}=PATTERN for some)"),
        _ => rows.iter().filter_map(|row| row.flag_for(kind)).collect::<Vec<_>>().join(" "),
    };
    Some(match &risk.consent {
        _ if plan.options.depth == Depth::Differences => return None,
        Consent::Allowed => format!("allowed by --allow {kind}"),
        Consent::Standing => "allowed by may_delete_older_than_days".to_owned(),
        Consent::Refused(why) => format!("held whatever is allowed: {why}"),
        Consent::Needed(_) if !risk.binding && !rows[0].has(Status::Migration) => return None,
        Consent::Needed(_) if !risk.binding => format!("the migration may need {}", flags()),
        Consent::Needed(None) => format!("needs {}", flags()),
        Consent::Needed(Some(why)) => format!("needs {} ({why})", flags()),
    })
}

/// Why `apply` does not make a change, where the heading does not already say.
fn caveat(row: &Row, status: Status) -> Option<&'static str> {
    match (status, row.state()) {
        (Status::Ready, State::Held | State::Migrate) if row.sent.is_empty() => Some("goes out now"),
        (Status::Ready, State::Held | State::Migrate) => Some("applied"),
        (Status::Audit, state) if state != State::Audit => Some("audit only"),
        (Status::Migration, State::Held) => Some("by migration"),
        _ => None,
    }
}

fn migration_heading(outline: &Outline) -> String {
    let cost = match outline.bytes.zip(outline.dollars) {
        Some((bytes, dollars)) => format!("scans about {}, {}", words::bytes(bytes), words::dollars(dollars)),
        None => "size unknown".to_owned(),
    };
    format!("{}: {} ({cost})", outline.strategy, outline.reason)
}

fn migration_command(row: &Row) -> String {
    format!("bqpolicy migrate run {}", words::name_argument(&row.name))
}
