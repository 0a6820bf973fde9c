//! What a new or shorter expiration deletes, and when it first does.

use jiff::{Timestamp, civil::Date};

use super::{Live, Row};
use crate::{
    model::{Change, Expiration, Granularity, Hazard, HazardKind, Loss, Partition, PartitionId, Remedy, Table},
    sql, text,
};

/// A table's partitions, set against an expiration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Measure {
    pub at: Timestamp,
    pub loss: Loss,
    /// The lost rows that were already due when a saved plan was made; the rest is ordinary ageing.
    pub rows_due_at_review: u64,
    pub total_rows: u64,
    /// Rows with a NULL or out-of-range key, or still being streamed.
    pub undated_rows: u64,
    /// Whether BigQuery itself calls some of them streamed.
    has_streamed_rows: bool,
    /// Whether it has a partition in which streamed rows wait, as out-of-range rows also do.
    has_waiting_room: bool,
    oldest: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct Expiry {
    pub expiration: Expiration,
    /// Or why there is no measure.
    pub measure: Result<Measure, String>,
    /// Whether rows are known to wait in the streaming buffer, where no measure sees their dates.
    pub streaming: bool,
    /// The earliest day on which rows go. `None` if that is past the calendar.
    pub first_deletion: Option<Date>,
}

/// How the rows that a row's changes delete can be counted.
pub enum Exposure {
    /// By the table's present partitions.
    Partitions(Granularity, Expiration),
    /// Not from partitions, for this reason.
    Unknowable(Expiration, &'static str),
}

/// `None` when the row's changes delete nothing.
pub fn exposure(row: &Row) -> Option<Exposure> {
    let shorter = row.changes().find_map(Change::shortens_to);
    let Some((table, wanted)) = row.table().zip(row.wanted()) else {
        let why = "existing tables keep their own, but a table that its writer recreates inherits it";
        return shorter.map(|expiration| Exposure::Unknowable(expiration, why));
    };
    let (from, to) = (&table.layout.partitioning, &wanted.partitioning);
    match from.granularity() {
        _ if wanted.expiration == Expiration::Never => None,
        Some(unit) if from.field() == to.field() && Some(unit) <= to.granularity() => {
            shorter.map(|expiration| Exposure::Partitions(unit, expiration))
        }
        _ => Some(Exposure::Unknowable(
            wanted.expiration,
            "rows get new partition times, and `migrate run` counts those too old",
        )),
    }
}

/// Fails on a partition whose age cannot be told, since to leave it out would understate the loss.
pub fn measure(
    partitions: &[Partition],
    unit: Granularity,
    expiration: Expiration,
    now: Timestamp,
    reviewed: Option<Timestamp>,
) -> Result<Measure, String> {
    let has_waiting_room =
        partitions.iter().any(|partition| matches!(partition.id, PartitionId::Unpartitioned | PartitionId::Streaming));
    let mut measure = Measure { at: now, has_waiting_room, ..Measure::default() };
    for partition in partitions.iter().filter(|partition| partition.rows > 0) {
        measure.total_rows = measure.total_rows.saturating_add(partition.rows);
        measure.has_streamed_rows |= partition.id == PartitionId::Streaming;
        if matches!(partition.id, PartitionId::Null | PartitionId::Unpartitioned | PartitionId::Streaming) {
            measure.undated_rows = measure.undated_rows.saturating_add(partition.rows);
            continue;
        }
        let start =
            partition.id.start(unit).ok_or_else(|| format!("partition {:?} is no {unit}", partition.id.to_string()))?;
        measure.oldest = Some(measure.oldest.map_or(start, |oldest| oldest.min(start)));
        let due = |at| partition.expires_by(unit, expiration, at) == Some(true);
        if due(now) {
            measure.loss = [measure.loss, partition.into()].into_iter().sum();
        }
        if reviewed.is_some_and(due) {
            measure.rows_due_at_review = measure.rows_due_at_review.saturating_add(partition.rows);
        }
    }
    Ok(measure)
}

impl Measure {
    /// Whether the table looks safe only if it has no streaming buffer, which takes a get to tell.
    pub fn needs_detail(&self) -> bool {
        self.loss.rows == 0 && self.has_waiting_room && !self.has_streamed_rows
    }
}

impl Expiry {
    pub fn new(
        table: Option<&Table>,
        expiration: Expiration,
        measure: Result<Measure, String>,
        now: Timestamp,
    ) -> Self {
        let has_rows = table.and_then(Table::size).is_some_and(|size| size.rows > 0);
        let measure = measure.and_then(|measure| match measure.total_rows {
            0 if has_rows => Err("the table has rows, and BigQuery reports no partitions for it".to_owned()),
            _ => Ok(measure),
        });
        let unit = table.and_then(|table| table.layout.partitioning.granularity()).unwrap_or_default();
        let streaming =
            table.is_some_and(Table::is_streaming) || measure.as_ref().is_ok_and(|measure| measure.has_streamed_rows);
        let first = match &measure {
            Ok(measure) if !streaming => {
                expiration.deadline(measure.oldest.unwrap_or_else(|| unit.floor(now))).map(|first| first.max(now))
            }
            Ok(_) | Err(_) => Some(now),
        };
        Self { expiration, measure, streaming, first_deletion: first.map(text::date) }
    }

    /// `None` when no existing row is removed.
    pub fn hazard(&self, live: &Live, now: Timestamp) -> Option<Hazard> {
        let table = live.table.as_ref();
        let partitioning = table.map(|table| &table.layout.partitioning);
        let unit = partitioning.and_then(|partitioning| partitioning.granularity());
        let kept_from = self.expiration.cutoff(now).map(|cutoff| unit.unwrap_or_default().next(cutoff));
        let rows = match (kept_from, unit) {
            (Some(at), Some(Granularity::Hour)) => format!("everything before {}", at.strftime("%Y-%m-%d %H:%M UTC")),
            (Some(at), _) => format!("everything before {}", text::date(at)),
            (None, _) => format!("rows older than {} days", self.expiration),
        };
        let message = match &self.measure {
            Ok(measure) if measure.loss.rows == 0 && !self.streaming => return None,
            Ok(measure) if measure.loss.rows == 0 => {
                format!("may delete {rows}: no partition is that old, but rows in the streaming buffer could be")
            }
            Ok(Measure { loss, .. }) => format!("deletes {rows}: {}", describe(*loss)),
            Err(why) if table.is_none() => {
                format!("rows older than {} days go from every table made from now on: {why}", self.expiration)
            }
            Err(why) => format!("may delete {rows}, which is not measured: {why}"),
        };
        let archive = || sql::archive(&table?.name, &live.dataset, partitioning?, kept_from?, None);
        Some(Hazard {
            loss: self.measure.as_ref().ok().map(|measure| measure.loss).filter(|loss| loss.rows > 0),
            remedy: archive().map(|text| Remedy { purpose: "to archive those rows first".to_owned(), text }),
            ..Hazard::new(HazardKind::DeletesData, message)
        })
    }

    pub fn note(&self) -> Option<String> {
        let note = "the count leaves out rows with a NULL or out-of-range key, and rows still being streamed";
        self.measure.as_ref().ok().filter(|measure| measure.undated_rows > 0).map(|_| note.to_owned())
    }
}

pub fn describe(loss: Loss) -> String {
    format!(
        "{}, {}, {}",
        text::count(loss.partitions, "partition"),
        text::count(loss.rows, "row"),
        text::bytes(loss.bytes)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(ids: &[&str], unit: Granularity, days: u32) -> Result<Measure, String> {
        let partition =
            |id: &&str| Partition { id: PartitionId::parse(Some(id)).unwrap(), rows: 10, bytes: 100, modified: None };
        let partitions: Vec<_> = ids.iter().map(partition).collect();
        measure(&partitions, unit, Expiration::from_days(days), now(), Some("2026-03-05T12:00:00Z".parse().unwrap()))
    }

    fn now() -> Timestamp {
        "2026-03-10T12:00:00Z".parse().unwrap()
    }

    #[test]
    fn a_partition_counts_from_its_start() {
        let measure = measured(&["20260201", "20260228", "20260301", "__NULL__"], Granularity::Day, 10).unwrap();
        assert_eq!(measure.loss, Loss { partitions: 2, rows: 20, bytes: 200 });
        assert_eq!((measure.rows_due_at_review, measure.undated_rows, measure.total_rows), (10, 10, 40));
    }

    #[test]
    fn the_first_deletion_is_when_the_oldest_partition_falls_due() {
        let first = |ids: &[&str], days| {
            let expiry = Expiry::new(None, Expiration::from_days(days), measured(ids, Granularity::Day, days), now());
            expiry.first_deletion.unwrap().to_string()
        };
        assert_eq!(first(&["20260305", "20260301"], 30), "2026-03-31");
        assert_eq!(first(&["20250101"], 30), "2026-03-10");
        assert_eq!(first(&[], 30), "2026-04-09");
    }

    #[test]
    fn a_partition_of_another_unit_spoils_the_measure() {
        assert!(measured(&["20260201"], Granularity::Month, 10).is_err());
    }
}
