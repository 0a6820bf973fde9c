//! The tables nearest to the partition limit, forecast far less often than the rounds run.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use super::Monitor;
use crate::{
    forecast::{self, Forecast, can_fill},
    model::{Dataset, Table, TableRef},
    observe::observe,
    plan::Selection,
    policy::PolicySet,
    warehouse::{PARTITION_BATCH, Warehouse},
};

/// How many tables get a series of their own.
const NEAREST: usize = 20;

/// Every table that could meet the limit within this many days is measured.
const HORIZON: u32 = 365;

const AFTER_FAILURE: Duration = Duration::from_hours(1);

pub struct Headroom {
    interval: Duration,
    /// When the last forecast ended, and how long it holds.
    last: Option<(Instant, Duration)>,
    /// With their days left.
    nearest: Vec<(u32, TableRef)>,
}

impl Headroom {
    pub fn new(interval: Duration) -> Self {
        Self { interval, last: None, nearest: Vec::new() }
    }

    /// A table that was mended should not keep its alert for another day.
    pub fn note_change(&mut self, table: &str) {
        if self.nearest.iter().any(|(days, name)| *days <= HORIZON && name.as_str() == table) {
            self.last = None;
        }
    }

    /// Forecasts the governed tables, if that is due.
    pub async fn refresh(
        &mut self,
        warehouse: &dyn Warehouse,
        policies: &PolicySet,
        selection: &Selection,
        monitor: &Monitor,
    ) {
        if self.interval.is_zero() || self.last.is_some_and(|(at, holds)| at.elapsed() < holds) {
            return;
        }
        let estate = observe(warehouse, &selection.request(policies)).await;
        let is_watched = |(table, dataset): &(&Table, &Dataset)| {
            can_fill(&table.layout)
                && selection.has_table(&table.name, dataset.case)
                && !policies.tables.select_table(table, dataset).is_empty()
        };
        let tables = estate.tables().map(|(table, dataset)| (table, &**dataset)).filter(is_watched).collect();

        let mut errors: Vec<_> = estate.failures.iter().map(|failure| failure.error.clone()).collect();
        let mut nearest = Vec::new();
        // One batch at a time, since each can be ten million partitions.
        for batch in shortlist(warehouse, tables).await.chunks(PARTITION_BATCH) {
            for row in forecast::survey(warehouse, batch).await {
                match row.forecast {
                    Ok(forecast) => nearest.extend(forecast.days_left.map(|days| (days, row.table))),
                    Err(error) => errors.push(error),
                }
            }
        }
        nearest.sort();
        nearest.truncate(NEAREST);
        if let Some(first) = errors.first() {
            tracing::warn!(failures = errors.len(), "the partition limit could not be forecast everywhere: {first}");
        }
        monitor.show_headroom(&nearest, errors.len());
        self.nearest = nearest;
        self.last =
            Some((Instant::now(), if errors.is_empty() { self.interval } else { self.interval.min(AFTER_FAILURE) }));
    }
}

/// The tables worth measuring, by the worst case that their partition counts allow: one query a location, not one a dataset.
async fn shortlist<'a>(
    warehouse: &dyn Warehouse,
    tables: Vec<(&'a Table, &'a Dataset)>,
) -> Vec<(&'a Table, &'a Dataset)> {
    if tables.len() <= NEAREST {
        return tables;
    }
    let homes: BTreeSet<_> =
        tables.iter().map(|(_, dataset)| (dataset.name.project(), dataset.location.as_deref())).collect();
    let mut sizes = HashMap::new();
    for (project, location) in homes {
        // A table with no known count is measured, so an error here costs only time.
        sizes.extend(warehouse.sizes(project, location).await.unwrap_or_default());
    }
    let soonest = |table: &Table| match sizes.get(&table.name).and_then(|size| size.partitions) {
        Some(count) => Forecast::from_count(&table.layout, count, warehouse.now()).days_left.unwrap_or(u32::MAX),
        None => 0,
    };
    let mut ranked: Vec<_> = tables.into_iter().map(|(table, dataset)| (soonest(table), table, dataset)).collect();
    ranked.sort_by_key(|&(days, ..)| days);
    ranked.truncate(ranked.partition_point(|&(days, ..)| days <= HORIZON).max(NEAREST));
    ranked.sort_by_key(|(_, table, _)| &table.name);
    ranked.into_iter().map(|(_, table, dataset)| (table, dataset)).collect()
}
