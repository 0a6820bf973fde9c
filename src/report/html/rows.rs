//! One row a table, with what each stage says of it.

use std::collections::{BTreeMap, HashSet};

use jiff::civil::Date;
use serde::Serialize;

use super::Facts;
use crate::{
    model::{Change, Expiration, Labels, Table, TableKind},
    plan::{self, Action, State},
    report::findings,
};

/// How a row stands with its policy, most pressing first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Drift {
    Unknown,
    Blocked,
    Migrate,
    Update,
    Audit,
    Missing,
    InSync,
    Skipped,
    #[default]
    NoPolicy,
}

impl From<Drift> for &'static str {
    fn from(drift: Drift) -> Self {
        match drift {
            Drift::Unknown => "unknown",
            Drift::Blocked => "blocked",
            Drift::Migrate => "migrate",
            Drift::Update => "update",
            Drift::Audit => "audit",
            Drift::Missing => "missing",
            Drift::InSync => "in sync",
            Drift::Skipped => "skipped",
            Drift::NoPolicy => "no policy",
        }
    }
}

impl Drift {
    fn of(row: &plan::Row) -> Self {
        match row.action {
            Action::Unknown => Self::Unknown,
            Action::Blocked => Self::Blocked,
            Action::Migrate => Self::Migrate,
            Action::Update if row.state() == State::Audit => Self::Audit,
            Action::Update => Self::Update,
            Action::Missing => Self::Missing,
            Action::Skipped => Self::Skipped,
        }
    }

    pub fn tone(self) -> &'static str {
        match self {
            Self::Unknown | Self::Blocked => "bad",
            Self::Migrate | Self::Update | Self::Audit | Self::Missing => "warn",
            Self::InSync => "good",
            Self::Skipped | Self::NoPolicy => "plain",
        }
    }
}

/// Also stands for a dataset, a family of shards or a name that found nothing, where a stage speaks of one.
#[derive(Default, Serialize)]
pub struct Row<'a> {
    name: &'a str,
    #[serde(skip)]
    pub table: Option<&'a Table>,
    /// The expiration that its policy would give it, where that differs.
    pub wanted_expiration: Option<Expiration>,
    pub drift: Drift,
    tone: &'static str,
    /// What differs, or why nothing can be done.
    changes: Vec<String>,
    labels: Option<&'a Labels>,
    partitioning: Option<String>,
    /// Days, or `never`.
    expiration: Option<Expiration>,
    filter: bool,
    clustering: Option<String>,
    pub bytes: Option<u64>,
    partitions: Option<u64>,
    limit_on: Option<Date>,
    pub days_left: Option<u32>,
    /// Each as its label, its standard and its message.
    findings: Vec<[&'a str; 3]>,
}

impl<'a> Row<'a> {
    fn of(table: &'a Table, facts: &Facts<'_>) -> Self {
        let layout = &table.layout;
        let unit = crate::report::forecast::unit(&layout.partitioning);
        let column = layout.partitioning.field().map_or("ingestion time", |field| field.as_str());
        let columns: Vec<_> = layout.clustering.0.iter().map(|name| name.as_str()).collect();
        Self {
            table: Some(table),
            labels: Some(&table.labels),
            partitioning: (!layout.partitioning.is_none()).then(|| format!("{column}, by {unit}")),
            expiration: Some(layout.expiration),
            filter: layout.require_filter,
            clustering: (!columns.is_empty()).then(|| columns.join(", ")),
            bytes: table.size().or(facts.sizes.get(&table.name).copied()).map(|size| size.bytes),
            ..Self::default()
        }
    }
}

/// Sorted by name. Views and the like appear only if a policy or a standard has something to say of them.
pub fn rows<'a>(facts: &Facts<'a>) -> Vec<Row<'a>> {
    let mut rows: BTreeMap<&str, Row<'_>> = BTreeMap::new();
    // Where the plan could not read a dataset, its silence about a table is no "in sync".
    let unread: HashSet<_> =
        facts.plan.rows.iter().filter(|row| row.action == Action::Unknown).map(|row| row.name.as_str()).collect();
    for &(table, dataset) in facts.tables {
        if table.kind == TableKind::Table && !table.name.is_work_table() {
            let is_unread = || {
                facts.plan.datasets.binary_search(&dataset.name).is_err()
                    || unread.contains(dataset.name.any_table().as_str())
            };
            let drift = match facts.policies.select_table(table, dataset).is_empty() {
                true => Drift::NoPolicy,
                false if is_unread() => Drift::Unknown,
                false => Drift::InSync,
            };
            rows.insert(table.name.as_str(), Row { drift, ..Row::of(table, facts) });
        }
    }
    for planned in
        facts.plan.rows.iter().filter(|row| {
            row.action != Action::Skipped || row.table().is_some_and(|table| table.kind == TableKind::Table)
        })
    {
        let row = rows.entry(&planned.name).or_default();
        row.drift = Drift::of(planned);
        for change in planned.changes() {
            let (from, to) = change.spelled();
            row.changes.push(format!("{}: {from} → {to}", change.property()));
            if let Change::Expiration { to, .. } = change {
                row.wanted_expiration = Some(*to);
            }
        }
        row.changes.extend(planned.reasons.iter().map(|reason| reason.message.clone()));
    }
    for finding in &facts.audit.findings {
        rows.entry(&finding.table).or_default().findings.push([
            findings::label(finding),
            &finding.standard,
            &finding.message,
        ]);
    }
    for unknown in &facts.audit.unknown {
        for name in &unknown.tables {
            let row = rows.entry(name).or_default();
            match &unknown.standard {
                Some(standard) => row.findings.push(["unknown", standard, &unknown.reason]),
                None => (row.drift, row.changes) = (Drift::Unknown, vec![unknown.reason.clone()]),
            }
        }
    }
    for (name, forecast) in
        facts.forecasts.iter().filter_map(|row| Some((row.table.as_str(), row.forecast.as_ref().ok()?)))
    {
        let row = rows.entry(name).or_default();
        (row.partitions, row.limit_on, row.days_left) =
            (forecast.partitions, forecast.limit_reached_on, forecast.days_left);
    }
    rows.into_iter().map(|(name, row)| Row { name, tone: row.drift.tone(), ..row }).collect()
}
