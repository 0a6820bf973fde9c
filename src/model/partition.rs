//! One partition's ID and size, and the time that an ID stands for.

use std::fmt;

use jiff::{
    Span, Timestamp,
    civil::{DateTime, Time},
    tz::TimeZone,
};

use super::{DAY_MS, Expiration, Granularity, Layout};

/// The most partitions that a table can have.
pub const PARTITION_LIMIT: u64 = 10_000;

/// `partition_id` of `INFORMATION_SCHEMA.PARTITIONS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PartitionId {
    /// `yyyy[mm[dd[hh]]]` read as a number, or the start of an integer range.
    Key(i64),
    /// Rows whose partition column is NULL.
    Null,
    /// Rows outside the range or the calendar, and streamed rows not yet placed.
    Unpartitioned,
    /// Streamed rows not yet placed.
    Streaming,
    /// The only partition of an unpartitioned table.
    Whole,
}

impl PartitionId {
    /// `None` for an ID of a form that BigQuery is not known to use.
    pub fn parse(id: Option<&str>) -> Option<Self> {
        match id {
            None | Some("") => Some(Self::Whole),
            Some("__NULL__") => Some(Self::Null),
            Some("__UNPARTITIONED__") => Some(Self::Unpartitioned),
            Some("__STREAMING_UNPARTITIONED__") => Some(Self::Streaming),
            Some(key) => key.parse().ok().map(Self::Key),
        }
    }

    /// When a time partition begins. `None` for a special partition, or a key that is no time in this unit.
    pub fn start(self, unit: Granularity) -> Option<Timestamp> {
        let Self::Key(key) = self else { return None };
        let hour = match unit {
            Granularity::Hour => key,
            Granularity::Day => key.checked_mul(100)?,
            Granularity::Month => key.checked_mul(10_000)?.checked_add(100)?,
            Granularity::Year => key.checked_mul(1_000_000)?.checked_add(10_100)?,
        };
        let year = i16::try_from(hour / 1_000_000).ok().filter(|&year| year >= 1000)?;
        let [month, day, hour] = [hour / 10_000, hour / 100, hour].map(|n| (n % 100) as i8);
        TimeZone::UTC.to_timestamp(DateTime::new(year, month, day, hour, 0, 0, 0).ok()?).ok()
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => write!(f, "{key}"),
            Self::Null => f.write_str("__NULL__"),
            Self::Unpartitioned => f.write_str("__UNPARTITIONED__"),
            Self::Streaming => f.write_str("__STREAMING_UNPARTITIONED__"),
            Self::Whole => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    pub id: PartitionId,
    pub rows: u64,
    pub bytes: u64,
    /// The last write. BigQuery can miss deletes here.
    pub modified: Option<Timestamp>,
}

impl Partition {
    /// Whether an expiration removes this partition at `now`. `None` if its ID is no time in this unit.
    ///
    /// BigQuery counts from a partition's end, but one of Google's pages counts from its start, so this does too.
    /// <https://docs.cloud.google.com/bigquery/docs/managing-partitioned-tables#partition-expiration>
    pub fn expires_by(&self, unit: Granularity, expiration: Expiration, now: Timestamp) -> Option<bool> {
        let start = self.id.start(unit)?;
        Some(expiration.cutoff(now).is_some_and(|cutoff| start <= cutoff))
    }
}

impl Granularity {
    /// The start of the partition that holds this instant.
    pub fn floor(self, at: Timestamp) -> Timestamp {
        let civil = TimeZone::UTC.to_datetime(at);
        let start = match self {
            Self::Hour => civil.date().at(civil.hour(), 0, 0, 0),
            Self::Day => civil.date().to_datetime(Time::MIN),
            Self::Month => civil.date().first_of_month().to_datetime(Time::MIN),
            Self::Year => civil.date().first_of_year().to_datetime(Time::MIN),
        };
        TimeZone::UTC.to_timestamp(start).unwrap_or(Timestamp::MIN)
    }

    /// The start of the partition after the one that holds this instant.
    pub fn next(self, at: Timestamp) -> Timestamp {
        let one = match self {
            Self::Hour => Span::new().hours(1),
            Self::Day => Span::new().days(1),
            Self::Month => Span::new().months(1),
            Self::Year => Span::new().years(1),
        };
        let next = TimeZone::UTC.to_datetime(self.floor(at)).saturating_add(one);
        TimeZone::UTC.to_timestamp(next).unwrap_or(Timestamp::MAX)
    }
}

impl Granularity {
    /// The longest expiration, in days, under which a table with a partition in every unit stays within
    /// the limit. The current partition counts too, and expired ones can count until they are purged.
    pub fn longest_safe_days(self) -> u32 {
        const PURGE_DAYS: u64 = 14;
        let shortest_hours = match self {
            Self::Hour => 1,
            Self::Day => 24,
            Self::Month => 28 * 24,
            Self::Year => 365 * 24,
        };
        ((PARTITION_LIMIT - 1) * shortest_hours / 24 - PURGE_DAYS) as u32
    }
}

impl Layout {
    /// Says so if this layout must run out of partitions: hourly without a short enough expiration, or
    /// daily with one that is too long to help. A daily table with none has 27 years, and is left to `forecast`.
    pub fn limit_warning(&self) -> Option<String> {
        let unit = self.partitioning.granularity()?;
        let safe = unit.longest_safe_days();
        let doomed = match (unit, self.expiration) {
            (Granularity::Hour, Expiration::Never) => true,
            (Granularity::Hour | Granularity::Day, Expiration::Millis(ms)) => ms > i64::from(safe) * DAY_MS,
            _ => false,
        };
        doomed.then(|| {
            format!(
                "a partition every {unit} reaches BigQuery's limit of 10,000 before any expires; \
                 keep at most {} days, or use a coarser granularity",
                crate::text::number(safe.into())
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_read_in_its_own_unit_only() {
        let start = |key, unit| PartitionId::Key(key).start(unit).map(|at| at.to_string());
        assert_eq!(start(2026031407, Granularity::Hour).as_deref(), Some("2026-03-14T07:00:00Z"));
        assert_eq!(start(20260314, Granularity::Day).as_deref(), Some("2026-03-14T00:00:00Z"));
        assert_eq!(start(202603, Granularity::Month).as_deref(), Some("2026-03-01T00:00:00Z"));
        assert_eq!(start(2026, Granularity::Year).as_deref(), Some("2026-01-01T00:00:00Z"));
        assert_eq!(start(202603, Granularity::Day), None);
        assert_eq!(start(20260314, Granularity::Month), None);
    }

    #[test]
    fn the_next_partition_follows_the_calendar() {
        let at = "2026-12-31T23:30:00Z".parse().unwrap();
        for unit in Granularity::ALL {
            assert_eq!(unit.next(at).to_string(), "2027-01-01T00:00:00Z");
        }
    }
}
