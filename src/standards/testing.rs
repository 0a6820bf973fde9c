//! Tables and standards for the unit tests of this stage.

use jiff::{Timestamp, civil::Date};

use super::{
    Audit, Reach, Standards,
    gather::Dossier,
    subject::{Breach, Facts, Subject, Verdict},
    verdicts::Run,
};
use crate::{
    model::{Dataset, DatasetRef, Detail, Expiration, Granularity, Layout, Partitioning, Size, Table, TableRef},
    observe::{Estate, Observed},
    policy::PolicySet,
    text,
    warehouse::Source,
};

pub fn now() -> Timestamp {
    "2026-06-10T12:00:00Z".parse().unwrap()
}

pub fn today() -> Date {
    text::date(now())
}

pub fn in_days(days: i64) -> Option<Timestamp> {
    Some(now() + jiff::SignedDuration::from_hours(24 * days))
}

pub fn dataset() -> Dataset {
    Dataset::new(DatasetRef::new("p", "d"))
}

/// 0 days is no expiration.
pub fn timed(granularity: Granularity, days: u32) -> Layout {
    let partitioning = Partitioning::Column { field: "ts".into(), granularity };
    Layout { partitioning, expiration: Expiration::from_days(days), ..Layout::default() }
}

pub fn daily(days: u32) -> Layout {
    timed(Granularity::Day, days)
}

/// As a listing shows it.
pub fn table(layout: Layout) -> Table {
    Table::new(TableRef::new("p", "d", "t"), layout)
}

pub fn sized(layout: Layout, gib: f64, partitions: u64) -> Table {
    let bytes = (gib * f64::from(1 << 30)) as u64;
    let size = Size { rows: bytes / 100, bytes, partitions: Some(partitions) };
    Table { detail: Some(Box::new(Detail { size: Some(size), ..Detail::default() })), ..table(layout) }
}

pub fn compiled(yaml: &str) -> Standards {
    let (standards, problems) = Standards::compile(&PolicySet::of(yaml));
    assert!(problems.is_empty(), "{problems:#?}");
    standards
}

/// Each as `line: message (help)`.
pub fn problems(yaml: &str) -> Vec<String> {
    let (_, problems) = Standards::compile(&PolicySet::of(yaml));
    problems
        .iter()
        .map(|it| format!("{}: {} ({})", it.place.line, it.message, it.help.as_deref().unwrap_or("")))
        .collect()
}

/// A check of these tables of `p.d`, with no more facts than they carry.
pub fn audit(yaml: &str, tables: Vec<Table>) -> Audit {
    let policies = PolicySet::of(yaml);
    let estate =
        Estate { datasets: vec![Observed { dataset: dataset().into(), tables, complete: true }], failures: Vec::new() };
    let reach = Reach { policies: &policies, selectors: &[], is_whole: true, today: today() };
    let run = Run { standards: &compiled(yaml), reach, now: now() };
    let cases = estate.tables().filter_map(|(table, dataset)| run.open(Dossier::new(table, dataset))).collect();
    run.conclude(cases, &estate, Source::Snapshot { path: String::new(), taken: None }, 0)
}

/// The verdict of a standard with these keys.
pub fn verdict_with(keys: &str, table: &Table, facts: &Facts) -> Verdict {
    let (standards, dataset) = (compiled(&format!("standards: [{{name: s, table: '*.*', {keys}}}]")), dataset());
    let standard = &standards.standards[0];
    standard.judge(&*standard.clauses[0], &Subject { facts: Some(facts), ..Subject::of(table, &dataset, now()) })
}

pub fn verdict(keys: &str, table: &Table) -> Verdict {
    verdict_with(keys, table, &Facts::default())
}

#[track_caller]
pub fn passes(keys: &str, table: &Table) {
    assert_eq!(verdict(keys, table), Ok(None));
}

/// The breach, after checking that its fix, where it has one, ends it.
#[track_caller]
pub fn breach(keys: &str, table: &Table) -> Breach {
    let breach = verdict(keys, table).unwrap().expect("a breach");
    if !breach.fix.is_empty() {
        let set = PolicySet::of(&format!("policies: [{{table: p.d.t, {}}}]", breach.fix.join(", ")));
        let mut fixed = table.clone();
        for setting in &set.tables.all()[0].settings {
            use crate::policy::Setting::{Clustering, DefaultExpiration, Expiration, Partitioning, RequireFilter};
            match setting.value.clone() {
                Partitioning { partitioning, .. } => fixed.layout.partitioning = partitioning,
                Expiration(days) | DefaultExpiration(days) => fixed.layout.expiration = days,
                RequireFilter(required) => fixed.layout.require_filter = required,
                Clustering(columns) => fixed.layout.clustering = columns,
            }
        }
        assert_eq!(verdict(keys, &fixed), Ok(None), "after {:?}", breach.fix);
    }
    breach
}
