//! How fast a table gains partitions, judged by the times that its partitions stand for.
//!
//! The table's age and the time of each write are no guide: a backfill writes twenty years in an afternoon.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::Granularity;

pub(super) const DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "basis", rename_all = "lowercase")]
pub enum Growth {
    /// From the spacing of the newest partitions.
    Measured { per_day: f64 },
    /// A partition in every unit, for want of two partitions to measure between.
    Assumed { per_day: f64 },
    /// The table is empty, or its newest partition is long past.
    Idle,
    /// Integer ranges are fixed when the table is made.
    Bounded,
}

/// The mean length of a partition, in seconds.
pub(super) fn seconds(unit: Granularity) -> i64 {
    match unit {
        Granularity::Hour => 3600,
        Granularity::Day => DAY,
        Granularity::Month => 2_629_746,
        Granularity::Year => 31_556_952,
    }
}

/// How far back spacing is measured. Whole weeks, so that weekends count in their proportion.
fn window(unit: Granularity) -> i64 {
    match unit {
        Granularity::Hour => 28 * DAY,
        Granularity::Day => 91 * DAY,
        Granularity::Month | Granularity::Year => 731 * DAY,
    }
}

impl Growth {
    pub(super) fn every(unit: Granularity) -> Self {
        Self::Assumed { per_day: DAY as f64 / seconds(unit) as f64 }
    }

    /// `starts` are the partitions up to now, in order, as Unix seconds.
    pub(super) fn of(starts: &[i64], unit: Granularity, now: Timestamp) -> Self {
        let Some(&newest) = starts.last() else { return Self::Idle };
        let in_window = starts.len() - starts.partition_point(|&start| start < newest - window(unit));
        let recent = &starts[starts.len().saturating_sub(in_window.max(2))..];
        let gap = (recent.len() > 1).then(|| (newest - recent[0]) as f64 / (recent.len() - 1) as f64);
        let silence = (now.as_second() - newest) as f64;
        match gap {
            _ if silence > (window(unit) as f64).max(3.0 * gap.unwrap_or(0.0)) => Self::Idle,
            Some(gap) => Self::Measured { per_day: DAY as f64 / gap },
            None => Self::every(unit),
        }
    }

    pub fn per_day(self) -> Option<f64> {
        match self {
            Self::Measured { per_day } | Self::Assumed { per_day } => Some(per_day),
            Self::Idle | Self::Bounded => None,
        }
    }
}
