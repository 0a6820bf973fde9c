//! Which partition a row belongs to, as SQL.
//!
//! Every expression names its time zone, since a project can set a default other than UTC.

use jiff::Timestamp;

use super::Slice;
use crate::{
    model::{ColumnName, Granularity, IntRange, PartitionId, Partitioning, Table},
    sql::{self, ident},
};

/// Rows outside these years go to `__UNPARTITIONED__`.
const CALENDAR: [&str; 2] = ["1960-01-01", "2160-01-01"];

/// DML cannot write an earlier `_PARTITIONTIME`.
const FIRST_INGESTION_DAY: &str = "1970-01-01";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeType {
    Date,
    Datetime,
    Timestamp,
}

impl TimeType {
    fn of(table: &Table, field: &ColumnName) -> Self {
        match table.column(field.as_str()).map(|column| column.data_type) {
            Some("DATE") => Self::Date,
            Some("DATETIME") => Self::Datetime,
            _ => Self::Timestamp,
        }
    }

    fn at(self, hour: Timestamp) -> String {
        self.literal(&hour.strftime("%Y-%m-%d").to_string(), &hour.strftime("%H").to_string())
    }

    fn literal(self, day: &str, hour: &str) -> String {
        match self {
            Self::Date => format!("DATE '{day}'"),
            Self::Datetime => format!("DATETIME '{day} {hour}:00:00'"),
            Self::Timestamp => format!("TIMESTAMP '{day} {hour}:00:00+00'"),
        }
    }
}

/// Where a row's time comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clock {
    Column(ColumnName, TimeType),
    Ingestion,
    /// The ingestion time that a copy gives to rows that have none: the old partition column where
    /// DML can write its value, and for the rest `fallback`, which an outline leaves open.
    Assigned {
        column: Option<(ColumnName, TimeType)>,
        fallback: Option<Timestamp>,
    },
}

impl Clock {
    fn kind(&self) -> TimeType {
        match self {
            Self::Column(_, kind) => *kind,
            Self::Ingestion | Self::Assigned { .. } => TimeType::Timestamp,
        }
    }

    fn sql(&self) -> String {
        let or_now = |at: &Option<Timestamp>| at.map_or_else(|| "CURRENT_TIMESTAMP()".to_owned(), sql::timestamp);
        match self {
            Self::Column(name, _) => ident(name),
            Self::Ingestion => "_PARTITIONTIME".to_owned(),
            Self::Assigned { column: None, fallback } => or_now(fallback),
            Self::Assigned { column: Some((name, kind)), fallback } => {
                let column = ident(name);
                let [first, end] = [FIRST_INGESTION_DAY, CALENDAR[1]].map(|day| kind.literal(day, "00"));
                let instant = match kind {
                    TimeType::Timestamp => column.clone(),
                    TimeType::Date | TimeType::Datetime => format!("TIMESTAMP({column}, 'UTC')"),
                };
                format!("IF({column} >= {first} AND {column} < {end}, {instant}, {})", or_now(fallback))
            }
        }
    }
}

/// A way to sort a table's rows into partitions, which need not be the table's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axis {
    Whole,
    Time(Clock, Granularity),
    Range(ColumnName, IntRange),
}

impl Axis {
    /// A partitioning over the columns of `table`.
    pub fn of(partitioning: &Partitioning, table: &Table) -> Self {
        match partitioning {
            Partitioning::None => Self::Whole,
            Partitioning::Column { field, granularity } => {
                Self::Time(Clock::Column(field.clone(), TimeType::of(table, field)), *granularity)
            }
            Partitioning::Ingestion { granularity } => Self::Time(Clock::Ingestion, *granularity),
            Partitioning::Range { field, range } => Self::Range(field.clone(), *range),
        }
    }

    fn value(&self) -> Option<String> {
        match self {
            Self::Whole => None,
            Self::Time(clock, _) => Some(clock.sql()),
            Self::Range(name, _) => Some(ident(name)),
        }
    }

    /// The least value of a partition. `None` stands for the first partition, or with `end` for past the last.
    fn bound(&self, key: Option<i64>, end: bool) -> String {
        match self {
            Self::Whole => unreachable!("an unpartitioned table is never sliced"),
            Self::Time(clock, unit) => match key.and_then(|key| PartitionId::Key(key).start(*unit)) {
                Some(at) => clock.kind().at(at),
                None => clock.kind().literal(CALENDAR[usize::from(end)], "00"),
            },
            Self::Range(_, range) => key.unwrap_or(if end { range.end } else { range.start }).to_string(),
        }
    }

    fn outside(&self, value: &str) -> String {
        format!("{value} < {} OR {value} >= {}", self.bound(None, false), self.bound(None, true))
    }

    /// A row's partition ID, spelt as `INFORMATION_SCHEMA.PARTITIONS` does. `None` when there is only one.
    pub(super) fn partition_id(&self) -> Option<String> {
        let value = self.value()?;
        let key = match self {
            Self::Whole => return None,
            Self::Time(clock, unit) => {
                let format = match unit {
                    Granularity::Hour => "%Y%m%d%H",
                    Granularity::Day => "%Y%m%d",
                    Granularity::Month => "%Y%m",
                    Granularity::Year => "%Y",
                };
                match clock.kind() {
                    TimeType::Date => format!("FORMAT_DATE('{format}', {value})"),
                    TimeType::Datetime => format!("FORMAT_DATETIME('{format}', {value})"),
                    TimeType::Timestamp => format!("FORMAT_TIMESTAMP('{format}', {value}, 'UTC')"),
                }
            }
            Self::Range(_, IntRange { start, end, interval }) => {
                // A range can be wider than the largest INT64.
                let wide = end.checked_sub(*start).is_none();
                let value = if wide { format!("CAST({value} AS NUMERIC)") } else { value.clone() };
                format!("CAST(DIV({value} - ({start}), {interval}) * {interval} + ({start}) AS STRING)")
            }
        };
        Some(format!(
            "CASE WHEN {value} IS NULL THEN '{}' WHEN {} THEN '{}' ELSE {key} END",
            PartitionId::Null,
            self.outside(&value),
            PartitionId::Unpartitioned,
        ))
    }

    /// A condition for the rows of a slice, on the bare column so that it prunes. `None` takes every row.
    pub(super) fn within(&self, slice: &Slice) -> Option<String> {
        let (Slice::Some { spans, strays }, Some(value)) = (slice, self.value()) else { return None };
        let span = |&(from, until): &(Option<i64>, Option<i64>)| {
            format!("({value} >= {} AND {value} < {})", self.bound(from, false), self.bound(until, true))
        };
        let strays = strays.then(|| format!("{value} IS NULL OR {}", self.outside(&value)));
        Some(spans.iter().map(span).chain(strays).collect::<Vec<_>>().join(" OR "))
    }

    /// A condition for the rows in the time partitions before the one that starts at `at`.
    pub(super) fn before(&self, at: Timestamp) -> Option<String> {
        let Self::Time(clock, _) = self else { return None };
        Some(format!("{0} >= {1} AND {0} < {2}", clock.sql(), self.bound(None, false), clock.kind().at(at)))
    }

    /// A condition that takes every row and still meets `require_partition_filter`.
    pub(super) fn everything(&self) -> Option<String> {
        let least = match self {
            Self::Whole => return None,
            Self::Time(clock, _) => clock.kind().literal("0001-01-01", "00"),
            Self::Range(..) => i64::MIN.to_string(),
        };
        self.value().map(|value| format!("{value} IS NULL OR {value} >= {least}"))
    }

    /// A row's `_PARTITIONTIME`, which must lie on a partition's boundary.
    pub(super) fn ingestion_time(&self) -> Option<String> {
        let Self::Time(clock, unit) = self else { return None };
        Some(format!("TIMESTAMP_TRUNC({}, {}, 'UTC')", clock.sql(), unit.keyword()))
    }
}

/// One set of partitions, as the old table and the new one each compute it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub old: Axis,
    pub new: Axis,
}

impl Route {
    /// `begun` is when the new table was created.
    pub fn new(old: &Table, to: &Partitioning, begun: Option<Timestamp>) -> Self {
        let from = &old.layout.partitioning;
        match (from, to) {
            // The old partitions still serve to repair only what changed.
            (Partitioning::Column { .. } | Partitioning::Range { .. }, Partitioning::None) => {
                Self { old: Axis::of(from, old), new: Axis::of(from, old) }
            }
            (
                Partitioning::None | Partitioning::Column { .. } | Partitioning::Range { .. },
                Partitioning::Ingestion { granularity },
            ) => {
                let column = match Axis::of(from, old) {
                    Axis::Time(Clock::Column(name, kind), _) => Some((name, kind)),
                    _ => None,
                };
                let clock = Clock::Assigned { column, fallback: begun.map(|at| granularity.floor(at)) };
                Self { old: Axis::Time(clock, *granularity), new: Axis::of(to, old) }
            }
            _ => Self { old: Axis::of(to, old), new: Axis::of(to, old) },
        }
    }
}
