//! Rows, and the partition that each belongs to, worked out without the product's SQL.

use std::hash::{DefaultHasher, Hash, Hasher};

use bqpolicy::{
    migrate::{Axis, Clock},
    model::{Granularity, PartitionId},
};
use jiff::{Timestamp, tz::TimeZone};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

/// 2026-06-15 12:00 UTC, when every test begins. Times are in seconds.
pub const START: i64 = 1_781_524_800;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Row {
    pub id: i64,
    pub day: Option<i64>,
    pub ts: Option<i64>,
    pub dt: Option<i64>,
    pub kind: u32,
}

impl Row {
    /// A row whose three times are all this many days old.
    pub fn aged(days: i64) -> Self {
        let at = START - days * DAY;
        Self { id: days, day: Some(at - at.rem_euclid(DAY)), ts: Some(at), dt: Some(at), kind: 0 }
    }

    pub fn fingerprint(&self) -> i128 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish().cast_signed().into()
    }

    fn column(&self, name: &str) -> Option<i64> {
        match name {
            "id" => Some(self.id),
            "day" => self.day,
            "ts" => self.ts,
            "dt" => self.dt,
            _ => panic!("no column {name}"),
        }
    }
}

/// A row with its `_PARTITIONTIME`, which counts only in a table partitioned by that.
pub type Stored = (Row, i64);

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

pub fn time(clock: &Clock, (row, ingested): &Stored) -> Option<i64> {
    match clock {
        Clock::Column(name, _) => row.column(name.as_str()),
        Clock::Ingestion => Some(*ingested),
        Clock::Assigned { column, fallback } => {
            let own = column.as_ref().and_then(|(name, _)| row.column(name.as_str()));
            own.filter(|own| (0..5_995_814_400).contains(own)).or(fallback.map(Timestamp::as_second))
        }
    }
}

pub fn partition(axis: &Axis, stored: &Stored) -> PartitionId {
    match axis {
        Axis::Whole => PartitionId::Whole,
        Axis::Range(name, range) => match stored.0.column(name.as_str()) {
            None => PartitionId::Null,
            Some(n) if (range.start..range.end).contains(&n) => {
                PartitionId::Key(n - (n - range.start) % range.interval)
            }
            Some(_) => PartitionId::Unpartitioned,
        },
        Axis::Time(clock, unit) => {
            let Some(seconds) = time(clock, stored) else { return PartitionId::Null };
            let civil = TimeZone::UTC.to_datetime(at(seconds));
            if !(1960..2160).contains(&civil.year()) {
                return PartitionId::Unpartitioned;
            }
            let parts = match unit {
                Granularity::Year => 0,
                Granularity::Month => 1,
                Granularity::Day => 2,
                Granularity::Hour => 3,
            };
            let rest = [civil.month(), civil.day(), civil.hour()];
            PartitionId::Key(rest[..parts].iter().fold(civil.year().into(), |key, &part| key * 100 + i64::from(part)))
        }
    }
}
