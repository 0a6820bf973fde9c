//! How a table's rows lie in time, and whether old partitions keep being written.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    model::{Granularity, Partition, Table},
    text::date,
    workload::HISTORY_DAYS,
};

/// A write this many days after its partition ended is late.
pub(super) const LATE_DAYS: f64 = 7.0;

/// Assumed of a table whose age is unknown.
const DEFAULT_DAYS: f64 = 365.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Spread {
    /// How much time its rows cover.
    pub days: f64,
    /// Partitions whose last write was late, and within the days of history.
    pub late_partitions: usize,
    /// On how many days those writes were. A backfill takes one or two.
    pub late_days: usize,
}

pub(super) fn unit_days(unit: Granularity) -> f64 {
    match unit {
        Granularity::Hour => 1.0 / 24.0,
        Granularity::Day => 1.0,
        Granularity::Month => 30.0,
        Granularity::Year => 365.0,
    }
}

fn days_between(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64() / 86_400.0
}

impl Spread {
    /// `None` for a table with no time partition yet.
    pub fn of(partitions: &[Partition], unit: Granularity, now: Timestamp) -> Option<Self> {
        let timed: Vec<_> =
            partitions.iter().filter_map(|p| Some((unit.next(p.id.start(unit)?), p.modified))).collect();
        let late: Vec<_> = (timed.iter())
            .filter_map(|&(end, modified)| modified.filter(|&at| days_between(end, at) > LATE_DAYS))
            .filter(|&at| days_between(at, now) <= f64::from(HISTORY_DAYS))
            .collect();
        (!timed.is_empty()).then(|| Self {
            // A count, since one stray row dated 1970 would stretch a range over decades.
            days: timed.len() as f64 * unit_days(unit),
            late_partitions: late.len(),
            late_days: late.into_iter().map(date).collect::<BTreeSet<_>>().len(),
        })
    }

    /// A table that is replaced every night is always new, so a young one gets the benefit of the doubt.
    pub fn by_age(table: &Table, now: Timestamp) -> Self {
        let age =
            table.created.map(|created| days_between(created, now)).filter(|&days| days >= f64::from(HISTORY_DAYS));
        let days = age.unwrap_or(DEFAULT_DAYS).min(table.layout.expiration.days().unwrap_or(f64::MAX));
        Self { days, ..Self::default() }
    }
}
