//! One table's forecast.

use jiff::{Timestamp, civil::Date};
use serde::Serialize;

use super::growth::{DAY, Growth, seconds};
use crate::{
    model::{Clustering, Expiration, Granularity, Layout, PARTITION_LIMIT, Partition, PartitionId, Partitioning},
    text,
};

/// Expired partitions have been seen to count towards the limit for this long.
const PURGE_DELAY: i64 = 14 * DAY;

/// Later rows go to `__UNPARTITIONED__`, so no table gains a partition after this year.
const LAST_YEAR: i16 = 2159;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Forecast {
    /// `None` where they were not counted, and the layout alone rules the limit out.
    pub partitions: Option<u64>,
    pub growth: Option<Growth>,
    /// The day of the 10,000th partition, if the table will need one more.
    pub limit_reached_on: Option<Date>,
    pub days_left: Option<u32>,
    pub ways_out: Option<Box<WaysOut>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaysOut {
    pub expiration: SafeExpiration,
    pub coarser: Coarser,
}

/// The longest expiration that is safe even with a partition in every unit.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SafeExpiration {
    pub partition_expiration_days: u32,
    /// What it would delete today, where the partitions are known.
    pub deletes_partitions: Option<u64>,
    pub deletes_bytes: Option<u64>,
}

/// A coarser unit, with the clustering that makes up for it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Coarser {
    pub partition_by: Partitioning,
    pub cluster_by: Clustering,
    /// How many partitions today's rows would make, where the partitions are known.
    pub partitions: Option<u64>,
}

/// Whether a partition in every unit would ever pass the limit. Months and years run out of calendar first.
pub fn can_fill(layout: &Layout) -> bool {
    layout.partitioning.granularity().is_some_and(|unit| {
        unit <= Granularity::Day && layout.expiration > Expiration::from_days(unit.longest_safe_days())
    })
}

/// The layout's clustering led by its partition column, so that filters on that column prune without fine partitions.
pub fn clustering_in_place_of_partitions(layout: &Layout) -> Clustering {
    let field = layout.partitioning.field();
    let others = layout.clustering.0.iter().filter(|&column| Some(column) != field);
    Clustering(field.into_iter().chain(others).take(Clustering::MAX_COLUMNS).cloned().collect())
}

impl Coarser {
    /// `unit` in place of the layout's own.
    pub fn of(layout: &Layout, unit: Granularity) -> Self {
        Self {
            partition_by: match layout.partitioning.field() {
                Some(field) => Partitioning::Column { field: field.clone(), granularity: unit },
                None => Partitioning::Ingestion { granularity: unit },
            },
            cluster_by: clustering_in_place_of_partitions(layout),
            partitions: None,
        }
    }

    /// As lines of a policy entry.
    pub fn settings(&self) -> Vec<String> {
        let clustering = (!self.cluster_by.is_none()).then(|| format!("cluster_by: {}", self.cluster_by));
        [format!("partition_by: {}", self.partition_by)].into_iter().chain(clustering).collect()
    }
}

impl Forecast {
    /// For a table whose partitions were not counted. `None` if that leaves the question open.
    pub fn from_layout(layout: &Layout) -> Option<Self> {
        (!can_fill(layout)).then(Self::default)
    }

    /// The worst case for a table of which only the count is known: a partition in every unit, up to now and from now on.
    pub fn from_count(layout: &Layout, count: u64, now: Timestamp) -> Self {
        let Some(unit) = layout.partitioning.granularity() else {
            return Self::new(layout, count, Growth::Bounded, None, now);
        };
        let left = PARTITION_LIMIT.saturating_sub(count) as i64;
        let full = can_fill(layout).then(|| unit.floor(now).as_second() + left * seconds(unit));
        Self::new(layout, count, Growth::every(unit), full, now)
    }

    pub fn from_partitions(layout: &Layout, partitions: &[Partition], now: Timestamp) -> Self {
        // `__UNPARTITIONED__` can have two rows.
        let mut ids: Vec<_> = partitions.iter().map(|partition| partition.id).collect();
        ids.retain(|id| !matches!(id, PartitionId::Streaming | PartitionId::Whole));
        ids.sort_unstable();
        ids.dedup();
        let count = ids.len() as u64;
        let Some(unit) = layout.partitioning.granularity() else { return Self::from_count(layout, count, now) };

        let starts: Vec<_> = ids.iter().filter_map(|id| id.start(unit)).collect();
        let past: Vec<_> = starts.iter().take_while(|&&start| start <= now).map(|start| start.as_second()).collect();
        let growth = Growth::of(&past, unit, now);
        let full = if count >= PARTITION_LIMIT {
            Some(now.as_second())
        } else {
            // Special and future partitions take room, and are not about to expire.
            let room = PARTITION_LIMIT as usize - (ids.len() - past.len());
            growth
                .per_day()
                .and_then(|per_day| fills_at(&past, room, DAY as f64 / per_day, lifetime(layout, unit), now))
        };

        let mut forecast = Self::new(layout, count, growth, full, now);
        if let Some(WaysOut { expiration, coarser }) = forecast.ways_out.as_deref_mut() {
            let cutoff = now.as_second() - i64::from(expiration.partition_expiration_days) * DAY;
            let is_old =
                |partition: &&Partition| partition.id.start(unit).is_some_and(|start| start.as_second() < cutoff);
            expiration.deletes_partitions = Some(past.partition_point(|&start| start < cutoff) as u64);
            expiration.deletes_bytes = Some(partitions.iter().filter(is_old).map(|partition| partition.bytes).sum());
            let coarse = coarser.partition_by.granularity().unwrap_or(unit);
            let merged = starts.chunk_by(|&a, &b| coarse.floor(a) == coarse.floor(b)).count();
            coarser.partitions = Some((merged + ids.len() - starts.len()) as u64);
        }
        forecast
    }

    fn new(layout: &Layout, count: u64, growth: Growth, full: Option<i64>, now: Timestamp) -> Self {
        let full = full.and_then(|at| Timestamp::from_second(at).ok());
        let limit_reached_on = full.map(|at| text::date(at.max(now))).filter(|date| date.year() <= LAST_YEAR);
        let ways_out = limit_reached_on.and(layout.partitioning.granularity()).map(|unit| {
            let coarser = if unit == Granularity::Hour { Granularity::Day } else { Granularity::Month };
            let expiration = SafeExpiration {
                partition_expiration_days: unit.longest_safe_days(),
                deletes_partitions: None,
                deletes_bytes: None,
            };
            Box::new(WaysOut { expiration, coarser: Coarser::of(layout, coarser) })
        });
        Self {
            partitions: Some(count),
            growth: Some(growth),
            limit_reached_on,
            days_left: limit_reached_on.map(|date| (date.duration_since(text::date(now)).as_secs() / DAY) as u32),
            ways_out,
        }
    }
}

/// Seconds from a partition's start until it stops counting: the clock starts at its end, and the purge comes late.
fn lifetime(layout: &Layout, unit: Granularity) -> i64 {
    layout.expiration.millis().map_or(i64::MAX, |ms| seconds(unit) + ms / 1000 + PURGE_DELAY)
}

/// When the last of `room` partitions is taken, if one more is then needed before the oldest has gone.
/// `past` is not empty and is shorter than `room`.
fn fills_at(past: &[i64], room: usize, gap: f64, lifetime: i64, now: Timestamp) -> Option<i64> {
    let next = (past[past.len() - 1] as f64 + gap).max(now.as_second() as f64);
    let start = |at: usize| past.get(at).copied().unwrap_or_else(|| (next + (at - past.len()) as f64 * gap) as i64);
    // Past the existing partitions the spacing is even, so the first new one speaks for the rest.
    let oldest = (0..=past.len()).find(|&oldest| start(oldest + room) - start(oldest) < lifetime)?;
    Some(start(oldest + room - 1))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use proptest::prelude::*;

    use super::*;
    use crate::model::Granularity::{Day, Hour, Month};

    fn now() -> Timestamp {
        "2026-06-10T12:30:00Z".parse().unwrap()
    }

    fn layout(granularity: Granularity, days: u32) -> Layout {
        let partitioning = Partitioning::Column { field: "ts".into(), granularity };
        Layout { partitioning, expiration: Expiration::from_days(days), ..Layout::default() }
    }

    /// Partitions that many units ago, of 100 bytes each.
    fn aged(unit: Granularity, ages: impl IntoIterator<Item = i64>) -> Vec<Partition> {
        let format = if unit == Hour { "%Y%m%d%H" } else { "%Y%m%d" };
        let id = |age| (now() - SignedDuration::from_secs(age * seconds(unit))).strftime(format).to_string();
        let partition =
            |age| Partition { id: PartitionId::Key(id(age).parse().unwrap()), rows: 1, bytes: 100, modified: None };
        ages.into_iter().map(partition).collect()
    }

    fn days_left(unit: Granularity, days: u32, ages: impl IntoIterator<Item = i64>) -> Option<u32> {
        Forecast::from_partitions(&layout(unit, days), &aged(unit, ages), now()).days_left
    }

    #[test]
    fn an_hourly_table_fills_in_416_days() {
        assert_eq!(days_left(Hour, 0, 0..12), Some(416));
        assert_eq!(days_left(Hour, 402, 0..9000), None);
        assert_eq!(days_left(Hour, 403, 0..9000), Some(42));
    }

    #[test]
    fn ten_thousand_days_do_not_save_a_daily_table() {
        assert_eq!(days_left(Day, 10_000, 0..9000), Some(1000));
        assert_eq!(days_left(Day, Day.longest_safe_days() + 1, 0..9000), Some(1000));
        assert_eq!(days_left(Day, Day.longest_safe_days(), 0..9000), None);
    }

    #[test]
    fn a_sparse_table_grows_at_its_own_pace() {
        assert_eq!(days_left(Day, 0, (0..18_000).step_by(2)), Some(2000));
        assert_eq!(days_left(Day, 0, (0..12_600).filter(|age| age % 7 < 5)), Some(1400));
        assert_eq!(days_left(Hour, 500, (0..9000).step_by(2)), None, "500 days hold 6,000 of them");
        assert_eq!(days_left(Day, 0, (0..700).step_by(7)), None, "the calendar ends first");
    }

    #[test]
    fn a_backfill_takes_room_without_setting_the_pace() {
        assert_eq!(days_left(Day, 0, (0..200).step_by(2).chain(200..9100)), Some(2000));
        assert_eq!(days_left(Day, 0, (0..10).chain([20_000])), Some(9989), "a stray 1971 row");
    }

    #[test]
    fn a_table_that_gains_nothing_meets_no_limit_unless_it_is_there() {
        assert_eq!(days_left(Day, 0, 400..9900), None);
        assert_eq!(days_left(Hour, 0, []), None);
        assert_eq!(days_left(Day, 0, 400..10_400), Some(0));
        assert_eq!(days_left(Day, 0, 3..9003), Some(999), "late data is not idleness");
    }

    #[test]
    fn special_partitions_count_once() {
        let mut partitions = aged(Day, 0..9000);
        let special =
            [PartitionId::Null, PartitionId::Unpartitioned, PartitionId::Unpartitioned, PartitionId::Streaming];
        partitions.extend(special.map(|id| Partition { id, rows: 1, bytes: 1, modified: None }));
        let forecast = Forecast::from_partitions(&layout(Day, 0), &partitions, now());
        assert_eq!((forecast.partitions, forecast.days_left), (Some(9002), Some(998)));
    }

    #[test]
    fn the_ways_out_come_with_numbers() {
        let layout = Layout { clustering: ["a", "TS", "b", "c"].into_iter().collect(), ..layout(Hour, 0) };
        let ways = Forecast::from_partitions(&layout, &aged(Hour, 0..9700), now()).ways_out.unwrap();
        let expected =
            SafeExpiration { partition_expiration_days: 402, deletes_partitions: Some(52), deletes_bytes: Some(5200) };
        assert_eq!(ways.expiration, expected);
        assert_eq!(ways.coarser.partitions, Some(405));
        assert_eq!(
            ways.coarser.settings(),
            ["partition_by: {field: ts, granularity: day}", "cluster_by: [ts, a, b, c]"]
        );
    }

    #[test]
    fn a_count_alone_gives_the_worst_case() {
        assert_eq!(Forecast::from_count(&layout(Day, 0), 9000, now()).days_left, Some(1000));
        assert_eq!(Forecast::from_count(&layout(Day, 3650), 3000, now()).days_left, None);
        assert_eq!(Forecast::from_count(&layout(Month, 0), 300, now()).days_left, None);
        assert_eq!(Forecast::from_layout(&layout(Day, 0)), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn the_closed_form_agrees_with_counting_day_by_day(
            ages in prop::collection::btree_set(0..60_i64, 1..20), gap in 1..4_i64, lifetime in 1..120_i64,
        ) {
            const ROOM: usize = 20;
            let past: Vec<_> = ages.iter().rev().map(|age| -age).collect();
            let (mut all, mut counted) = (past.clone(), None);
            for day in (0..200).map(|step| (past[past.len() - 1] + gap).max(0) + step * gap) {
                if all.iter().filter(|&&start| day - start < lifetime).count() >= ROOM {
                    counted = all.last().copied();
                    break;
                }
                all.push(day);
            }
            prop_assert_eq!(fills_at(&past, ROOM, gap as f64, lifetime, Timestamp::UNIX_EPOCH), counted);
        }
    }
}
