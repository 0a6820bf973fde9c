//! The rows that the new layout's expiration removes.

use jiff::{Timestamp, civil::Date};

use super::{Axis, Census, Side};
use crate::{
    model::{
        Dataset, Expiration, Hazard, HazardKind, Layout, Loss, Partition, PartitionId, Partitioning, Remedy, Table,
    },
    sql, text,
};

/// Whether `to` can expire a row sooner than `from` does.
pub(super) fn is_possible(from: &Layout, to: &Layout) -> bool {
    let (old, new) = (&from.partitioning, &to.partitioning);
    // A row's partition ends no sooner when the same time is cut more coarsely.
    let same_clock =
        old.granularity().is_some() && old.field() == new.field() && old.granularity() <= new.granularity();
    let shorter = to.expiration < from.expiration && !to.expiration.matches(from.expiration);
    to.expiration != Expiration::Never && (shorter || !same_clock)
}

/// Counted partitions, each with its share of the table's bytes.
pub(super) fn sized(census: &Census, table: &Table) -> Vec<Partition> {
    let rows: u128 = census.values().map(|digest| u128::from(digest.rows)).sum();
    let bytes = u128::from(table.size().map_or(0, |size| size.bytes));
    let share = |own: u64| u64::try_from(bytes * u128::from(own) / rows.max(1)).unwrap_or(u64::MAX);
    census
        .iter()
        .map(|(&id, digest)| Partition { id, rows: digest.rows, bytes: share(digest.rows), modified: None })
        .collect()
}

/// Whether this partition of a table with this layout is gone, or about to go.
pub(super) fn is_due(id: PartitionId, layout: &Layout, now: Timestamp) -> bool {
    let partition = Partition { id, rows: 0, bytes: 0, modified: None };
    let due = |unit| partition.expires_by(unit, layout.expiration, now);
    layout.partitioning.granularity().and_then(due) == Some(true)
}

/// The start of the oldest partition that `layout` keeps.
pub(super) fn kept_from(layout: &Layout, now: Timestamp) -> Option<Timestamp> {
    Some(layout.partitioning.granularity()?.next(layout.expiration.cutoff(now)?))
}

/// The hazard, if `to` removes any of these partitions of the new layout. `None` for `partitions` is unmeasured.
pub(super) fn hazard(
    old: &Table,
    dataset: Option<&Dataset>,
    to: &Layout,
    partitions: Option<&[Partition]>,
    now: Timestamp,
) -> Option<Hazard> {
    let kept_from = kept_from(to, now)?;
    let due = |partition: &&Partition| partition.rows > 0 && is_due(partition.id, to, now);
    let loss = partitions.map(|partitions| partitions.iter().filter(due).map(Loss::from).sum::<Loss>());
    let rows = format!(
        "under the new layout, an expiration of {} days removes everything before {}",
        to.expiration,
        kept_from.strftime("%Y-%m-%d %H:%M UTC"),
    );
    let message = match loss {
        Some(Loss { rows: 0, .. }) => return None,
        Some(loss) => format!(
            "{rows}: {}, {}, about {}",
            text::count(loss.partitions, "partition"),
            text::count(loss.rows, "row"),
            text::bytes(loss.bytes),
        ),
        None => format!("{rows}, which could not be measured"),
    };
    // Rows that have no ingestion time yet cannot be picked out by one.
    let can_archive =
        to.partitioning.field().is_some() || matches!(old.layout.partitioning, Partitioning::Ingestion { .. });
    let required = Side::new(old, Axis::Whole).required.and_then(|axis| axis.everything());
    let archive = |dataset| sql::archive(&old.name, dataset, &to.partitioning, kept_from, required.as_deref());
    let purpose = "to archive those rows first".to_owned();
    let remedy = dataset.filter(|_| can_archive).and_then(archive).map(|text| Remedy { purpose, text });
    Some(Hazard { loss, remedy, ..Hazard::new(HazardKind::DeletesData, message) })
}

/// The earliest day on which `to` removes one of these partitions, or a future one.
pub(super) fn first_deletion(to: &Layout, partitions: &[Partition], now: Timestamp) -> Option<Date> {
    let unit = to.partitioning.granularity()?;
    let oldest = partitions.iter().filter(|partition| partition.rows > 0).filter_map(|p| p.id.start(unit)).min();
    Some(text::date(to.expiration.deadline(oldest.unwrap_or_else(|| unit.floor(now)))?.max(now)))
}
