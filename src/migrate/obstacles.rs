//! What a migration refuses, each with its way out, and what it warns of.

use super::{Strategy, record};
use crate::{
    model::{Dataset, Expiration, Layout, PARTITION_LIMIT, Partitioning, Table},
    text,
};

const MOST_LABELS: usize = 64;

/// The refusals that a table's typed view and its dataset show.
pub(super) fn refusals(table: &Table, dataset: &Dataset, wanted: &Layout, strategy: Strategy) -> Vec<String> {
    let mut found = Vec::new();
    let detail = table.detail.as_deref();
    let streaming = detail.is_some_and(|detail| detail.streaming);
    let labels = table.labels.iter().filter(|(key, _)| !record::is_ours(key)).count();
    if let excess @ 1.. = (labels + record::LABELS_NEEDED).saturating_sub(MOST_LABELS) {
        found.push(format!(
            "a migration keeps its state in {} labels and a table can have {MOST_LABELS}; remove {} for the time being",
            record::LABELS_NEEDED,
            text::count(excess, "label"),
        ));
    }
    if table.columns().is_some_and(<[_]>::is_empty) {
        found.push("the table has no columns, and so no rows; create it again with the new layout".to_owned());
    }
    match strategy {
        Strategy::Rewrite => {
            if table.layout.partitioning != wanted.partitioning {
                found.push("a rewrite cannot change the partitioning; use --strategy rebuild".to_owned());
            }
            if streaming {
                found.push(
                    "the table has a streaming buffer, whose rows cannot be rewritten; pause the stream and wait \
                     until the buffer is gone, up to 90 minutes"
                        .to_owned(),
                );
            }
        }
        Strategy::Rebuild => {
            found.extend(rename_refusals(table, dataset));
            if detail.is_some_and(|detail| detail.iceberg) {
                found.push(
                    "an Iceberg table keeps its files in your bucket, which a copy would share; create a new table \
                     with its own storage URI"
                        .to_owned(),
                );
            }
            if let Partitioning::Range { range, .. } = &wanted.partitioning {
                found.extend(too_many_partitions(range.count()));
            }
        }
    }
    found
}

/// What makes renaming this table impossible or unsafe.
pub(super) fn rename_refusals(table: &Table, dataset: &Dataset) -> Vec<String> {
    let mut found = Vec::new();
    if table.detail.as_ref().is_some_and(|detail| detail.streaming) {
        found.push(
            "the table has a streaming buffer, so it cannot be renamed and streamed rows could miss the copy; pause \
             the stream and wait, usually 5 hours"
                .to_owned(),
        );
    }
    if dataset.default_table_expiration != Expiration::Never {
        found.push(format!(
            "the dataset has a default table expiration, under which a renamed table can be deleted at once; clear \
             default_table_expiration_days on {} until the migration is finished",
            dataset.name,
        ));
    }
    found
}

pub(super) fn too_many_partitions(partitions: u64) -> Option<String> {
    (partitions > PARTITION_LIMIT).then(|| {
        format!(
            "the new layout needs {} partitions and a table can have {}; choose coarser partitions, or expire or \
             archive old rows first",
            text::number(partitions),
            text::number(PARTITION_LIMIT),
        )
    })
}

/// What the migration loses or changes besides the layout.
pub(super) fn warnings(from: &Layout, to: &Layout, strategy: Strategy) -> Vec<String> {
    if strategy == Strategy::Rewrite {
        return vec!["rewritten rows lose long-term pricing for 90 days".to_owned()];
    }
    let lost = "the new table starts without time travel, long-term pricing and catalog aspects".to_owned();
    let changed = match (&from.partitioning, &to.partitioning) {
        (Partitioning::Ingestion { granularity: old }, Partitioning::Ingestion { granularity: new }) => {
            match new.cmp(old) {
                std::cmp::Ordering::Greater => Some(format!("_PARTITIONTIME is truncated to the {new}")),
                std::cmp::Ordering::Less => Some(format!(
                    "existing rows have no finer _PARTITIONTIME, so each stays in the first {new} of its {old}"
                )),
                std::cmp::Ordering::Equal => None,
            }
        }
        (Partitioning::Ingestion { .. }, _) => {
            Some("_PARTITIONTIME is lost, and queries that name it will fail".to_owned())
        }
        (Partitioning::Column { field, .. }, Partitioning::Ingestion { .. }) => Some(format!(
            "existing rows take their _PARTITIONTIME from {field}, or from the migration's start where that is NULL \
             or outside the years 1970 to 2159"
        )),
        (_, Partitioning::Ingestion { .. }) => {
            Some("existing rows have no ingestion time, so all take the migration's start as _PARTITIONTIME".to_owned())
        }
        _ => None,
    };
    [lost].into_iter().chain(changed).collect()
}
