//! What a migration refuses, each with its way out, and what it warns of.

use serde_json::Value;

use super::{Attachments, Seen, Strategy, record, resource};
use crate::{
    model::{Dataset, Expiration, Layout, PARTITION_LIMIT, Partitioning, Table},
    text,
};

const MOST_LABELS: usize = 64;

/// A query bills at least 10 MiB, and a migration runs about this many small ones.
const OVERHEAD: u64 = 12 * (10 << 20);

pub(super) const ROW_POLICIES: &str = "the table has row access policies, which can hide rows from a copy and would \
    not guard the new table; note them, drop them, migrate, and create them again";

pub(super) const MASKED: &str = "you read masked values from this table, and would write them in place of the real \
    ones; run this as a principal with the Fine-Grained Reader role on every policy tag";

pub(super) const NOT_CLOSED: &str =
    "an earlier rebuild is not closed yet; run `bqpolicy migrate finish` (or `rollback`) first";

/// The refusals that a table's typed view and its dataset show.
pub(super) fn refusals(table: &Table, dataset: &Dataset, wanted: &Layout, strategy: Strategy) -> Vec<String> {
    let mut found = Vec::new();
    let detail = table.detail.as_deref();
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
            if table.is_streaming() {
                found.push(
                    "the table has a streaming buffer, whose rows cannot be rewritten; pause the stream and wait \
                     until the buffer is gone, up to 90 minutes"
                        .to_owned(),
                );
            }
        }
        Strategy::Rebuild => {
            found.extend(streaming(table).into_iter().chain(default_table_expiration(dataset)));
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

pub(super) fn streaming(table: &Table) -> Option<String> {
    table.is_streaming().then(|| {
        format!(
            "{} has a streaming buffer, so it cannot be renamed and streamed rows could be left behind; pause the \
             stream and wait, usually 5 hours",
            table.name.table(),
        )
    })
}

pub(super) fn default_table_expiration(dataset: &Dataset) -> Option<String> {
    (dataset.default_table_expiration != Expiration::Never).then(|| {
        format!(
            "the dataset has a default table expiration, under which a renamed table can be deleted at once; clear \
             default_table_expiration_days on {} until the migration is finished",
            dataset.name,
        )
    })
}

/// What a table has that a copy and a rename would lose or trip over.
pub(super) fn uncarried(table: &Value, attached: &Attachments) -> Vec<String> {
    let mut found = Vec::from_iter((attached.row_policies > 0).then(|| ROW_POLICIES.to_owned()));
    if resource::has_primary_key(table) {
        found.push(
            "the table has a primary key, so it cannot be renamed; ALTER TABLE … DROP PRIMARY KEY, migrate, and add \
             it again"
                .to_owned(),
        );
    }
    for (kind, names) in [("search", &attached.search_indexes), ("vector", &attached.vector_indexes)] {
        if !names.is_empty() {
            let names = text::some_of(names, 5);
            found.push(format!("a rename would drop the {kind} index {names}; drop it, migrate, and create it again"));
        }
    }
    if !attached.materialized_views.is_empty() {
        found.push(format!(
            "a materialized view depends on the table and would stop working: {}; drop it, migrate, and create it again",
            text::some_of(&attached.materialized_views, 5),
        ));
    }
    if attached.change_history {
        found.push(
            "the table has change history, which a new table starts without; let its readers catch up, set \
             enable_change_history = FALSE, migrate, and turn it on again"
                .to_owned(),
        );
    }
    let generated = resource::generated_columns(table);
    if !generated.is_empty() {
        found.push(format!(
            "a copy cannot write the generated column {}; drop it, migrate, and add it again",
            text::some_of(generated, 5),
        ));
    }
    found
}

/// What a rename did wrong to an empty table.
pub(super) fn rename_harms(before: &Seen, after: &Seen) -> Vec<String> {
    let inherits = (after.table.layout.expiration != Expiration::Never).then(|| {
        format!(
            "a rename brings the dataset's default partition expiration back, which would delete rows; clear \
             default_partition_expiration_days on {} until the migration is finished",
            after.table.name.dataset_ref(),
        )
    });
    let changed = resource::catch_up(&before.resource, &after.resource).into_iter().map(|(key, _)| {
        format!("a rename changes the table's {key}, as tried on an empty table; recreate the table by hand")
    });
    inherits.into_iter().chain(changed).collect()
}

pub(super) fn over_budget(scan: u64, max_bytes: u64) -> Option<String> {
    let estimate = scan.saturating_add(OVERHEAD);
    (estimate > max_bytes).then(|| {
        format!(
            "this scans an estimated {}, and --max-bytes-billed is {}; pass --max-bytes-billed {}GiB or more",
            text::bytes(estimate),
            text::bytes(max_bytes),
            estimate.div_ceil(1 << 30),
        )
    })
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
