//! Picks the partition column, its unit and the cluster columns, by what the queries would scan.
//!
//! The thresholds are Google's: <https://docs.cloud.google.com/bigquery/docs/partitioned-tables> and
//! <https://docs.cloud.google.com/bigquery/docs/clustered-tables>.

use std::collections::HashSet;

use super::spread::unit_days;
use crate::{
    model::{Clustering, Column, ColumnName, Granularity, Layout, Partitioning, Table, fold_case},
    workload::{
        Verdict, partition_column,
        record::{Filter, Shape, Usage},
    },
};

/// Partitions that average less are better served by a coarser unit and clustering.
pub(super) const GOOD_PARTITION_BYTES: f64 = 10e9;
/// Below this a table is one block, and no layout saves anything.
pub(super) const WORTHWHILE_BYTES: f64 = 64e6;

/// What a filter is taken to keep when its text does not tell, as with a parameter.
pub(super) const UNKNOWN_SHARE: f64 = 0.1;
/// What a filter on the first cluster column is taken to keep.
pub(super) const CLUSTERED_SHARE: f64 = 0.5;

/// A new partitioning takes a rebuild, so it must save this much of the bytes.
const REBUILD_GAIN: f64 = 0.2;
/// A cluster column must be filtered on in this much of the bytes.
const CLUSTER_SHARE: f64 = 0.1;
/// The present first cluster column stays with this much of the best one's score, as its queries scan less thanks to it.
const INCUMBENT_SHARE: f64 = 0.25;

/// The queries that read one table.
pub(super) struct Workload<'a> {
    pub table: &'a Table,
    pub reads: Vec<&'a Usage>,
    /// How much time the table's rows cover.
    pub days: f64,
}

/// Row security hides bytes, and such a query still counts for something.
fn weight(usage: &Usage) -> f64 {
    usage.bytes.max(usage.jobs) as f64
}

/// The query's filter on the column, if it narrows what is read.
fn narrowing(usage: &Usage, column: &str) -> Option<Filter> {
    Some(usage.reads.as_ref()?.filter(column)).filter(|f| f.verdict == Verdict::Filtered && f.shape.is_some())
}

impl Workload<'_> {
    /// The table's size; a query cannot have scanned more of it than there was.
    pub fn size(&self) -> f64 {
        let scans = self.reads.iter().map(|usage| usage.bytes / usage.jobs.max(1));
        scans.chain(self.table.size().map(|size| size.bytes)).max().unwrap_or(0) as f64
    }

    pub fn partition_bytes(&self, unit: Granularity) -> f64 {
        self.size() * (unit_days(unit) / self.days).min(1.0)
    }

    /// The share of the bytes that queries with a narrowing filter on this column scanned.
    pub fn share(&self, column: &str) -> f64 {
        self.weighed(|usage| narrowing(usage, column).map_or(0.0, |_| 1.0))
    }

    fn weighed(&self, value: impl Fn(&Usage) -> f64) -> f64 {
        let total: f64 = self.reads.iter().map(|usage| weight(usage)).sum();
        self.reads.iter().map(|usage| weight(usage) * value(usage)).sum::<f64>() / total.max(1.0)
    }

    /// The share of the partitions that a query reads.
    fn kept(&self, usage: &Usage, partitioning: &Partitioning) -> f64 {
        let Some(filter) = partition_column(partitioning).and_then(|column| narrowing(usage, column)) else {
            return 1.0;
        };
        let least = partitioning.granularity().map_or(0.0, |unit| unit_days(unit) / self.days);
        filter.days.map_or(UNKNOWN_SHARE, |days| days / self.days).max(least).clamp(1e-6, 1.0)
    }

    /// What the queries would scan under a layout, as a share of what they did scan. A query that
    /// prunes today is cheap only thanks to today's layout, and this counts what it would lose.
    pub fn cost(&self, layout: &Layout) -> f64 {
        let read = |usage: &Usage, layout: &Layout| {
            let clustered = layout.clustering.0.first().and_then(|first| narrowing(usage, first.as_str()));
            self.kept(usage, &layout.partitioning) * clustered.map_or(1.0, |_| CLUSTERED_SHARE)
        };
        self.weighed(|usage| read(usage, layout) / read(usage, &self.table.layout))
    }

    /// The columns that some query has a condition on.
    fn columns(&self) -> impl Iterator<Item = &Column> {
        let filtered = self.reads.iter().flat_map(|usage| &usage.reads).flat_map(|reading| reading.columns.keys());
        let filtered: HashSet<&str> = filtered.map(AsRef::as_ref).collect();
        let all = self.table.columns().into_iter().flatten();
        all.filter(move |column| filtered.contains(fold_case(column.name.as_str()).as_str()))
    }

    /// The finest unit whose partitions are large enough and few enough, and a month at the coarsest.
    fn unit(&self, column: &Column) -> Granularity {
        let expiration = self.table.layout.expiration.days();
        let fits = |unit: Granularity| expiration.unwrap_or(self.days) <= f64::from(unit.longest_safe_days());
        let large = |unit| self.partition_bytes(unit) >= GOOD_PARTITION_BYTES;
        if column.data_type != "DATE" && expiration.is_some() && fits(Granularity::Hour) && large(Granularity::Hour) {
            Granularity::Hour
        } else if fits(Granularity::Day) && (large(Granularity::Day) || expiration.is_some()) {
            // Under an expiration, a monthly partition would keep rows up to a month too long.
            Granularity::Day
        } else {
            Granularity::Month
        }
    }

    /// The present partitioning, unless another is clearly cheaper.
    pub fn partitioning(&self) -> Partitioning {
        let live = &self.table.layout;
        let timed = self.columns().filter(|c| !c.repeated && ["DATE", "DATETIME", "TIMESTAMP"].contains(&c.data_type));
        let costed = timed.map(|column| {
            let partitioning = Partitioning::Column { field: column.name.clone(), granularity: self.unit(column) };
            (self.cost(&Layout { partitioning: partitioning.clone(), ..live.clone() }), partitioning)
        });
        let best = costed.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(cost, _)| *cost <= 1.0 - REBUILD_GAIN);
        best.map_or_else(|| live.partitioning.clone(), |(_, partitioning)| partitioning)
    }

    /// The most filtered columns first. An equality narrows the blocks for the next column too, so it
    /// counts double. The present list stays in front unless its first column is far behind.
    pub fn clustering(&self, partitioning: &Partitioning) -> Clustering {
        let score = |name: &ColumnName| {
            self.weighed(|usage| match narrowing(usage, name.as_str()).and_then(|filter| filter.shape) {
                Some(Shape::Equality) => 1.0,
                Some(Shape::Range) => 0.5,
                None => 0.0,
            })
        };
        let coarse = partitioning.granularity().is_some_and(|unit| unit > Granularity::Day);
        let is_key = |name: &ColumnName| partitioning.field() == Some(name);
        let mut ranked: Vec<_> = (self.columns())
            .filter(|c| c.can_cluster() && (coarse || !is_key(&c.name)) && self.share(c.name.as_str()) >= CLUSTER_SHARE)
            .map(|column| (score(&column.name), &column.name))
            .collect();
        // The partition column comes last: its partitions have done most of its work.
        ranked.sort_by(|a, b| is_key(a.1).cmp(&is_key(b.1)).then(b.0.total_cmp(&a.0)));

        let live = &self.table.layout.clustering.0;
        let best = ranked.iter().find(|(_, name)| !is_key(name)).map_or(0.0, |(score, _)| *score);
        let keeps = live.first().is_none_or(|first| score(first) >= best * INCUMBENT_SHARE);
        let mut names = if keeps { live.clone() } else { Vec::new() };
        let still_used = live.iter().filter(|name| score(name) > 0.0);
        for name in ranked.into_iter().map(|(_, name)| name).chain(still_used) {
            if names.len() < Clustering::MAX_COLUMNS && !names.contains(name) {
                names.push(name.clone());
            }
        }
        Clustering(names)
    }
}
