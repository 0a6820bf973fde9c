//! The statements of an in-place change.

use jiff::Timestamp;

use super::{ident, timestamp};
use crate::{
    model::{Change, Dataset, Expiration, Partitioning, TableRef, Target},
    text,
};

/// `ALTER TABLE … SET OPTIONS` or `ALTER SCHEMA … SET OPTIONS`.
///
/// # Panics
/// On a change of partitioning or clustering, for which no DDL exists.
pub fn set_options(target: &Target, changes: &[Change]) -> String {
    let option = |change: &Change| {
        let value = match change {
            Change::Expiration { to, .. } | Change::DefaultExpiration { to, .. } => match to {
                Expiration::Never => "NULL".to_owned(),
                Expiration::Millis(_) => to.to_string(),
            },
            Change::RequireFilter { to, .. } => to.to_string(),
            Change::Partitioning { .. } | Change::Clustering { .. } => {
                unreachable!("no DDL sets {}", change.property())
            }
        };
        format!("{} = {value}", change.property())
    };
    let kind = match target {
        Target::Table(_) => "TABLE",
        Target::Dataset(_) => "SCHEMA",
    };
    let options: Vec<_> = changes.iter().map(option).collect();
    format!("ALTER {kind} {} SET OPTIONS ({})", ident(target), options.join(", "))
}

/// A statement that copies the rows before `cutoff` into a new table beside this one.
///
/// The copy is unpartitioned, so neither a dataset's default partition expiration nor a
/// pattern's policy can expire it. `None` unless `partitioning` is by time. Where that is not the table's
/// own, `required` is a condition that meets its required filter.
pub fn archive(
    table: &TableRef,
    dataset: &Dataset,
    partitioning: &Partitioning,
    cutoff: Timestamp,
    required: Option<&str>,
) -> Option<String> {
    let day = text::date(cutoff);
    let (columns, filter) = match partitioning {
        // A string literal takes the column's own type, whichever of the three that is.
        Partitioning::Column { field, .. } if cutoff.as_second() % 86_400 == 0 => {
            ("*", format!("{} < '{day}'", ident(field)))
        }
        Partitioning::Column { field, .. } => {
            ("*", format!("{} < '{}'", ident(field), cutoff.strftime("%Y-%m-%d %H:%M:%S")))
        }
        Partitioning::Ingestion { .. } => {
            ("*, _PARTITIONTIME AS archived_partition_time", format!("_PARTITIONTIME < {}", timestamp(cutoff)))
        }
        Partitioning::None | Partitioning::Range { .. } => return None,
    };
    let stem = &table.table()[..table.table().floor_char_boundary(1000)];
    let copy = table.sibling(&format!("archive_{}_{stem}", day.strftime("%Y%m%d")));
    let (copy, table) = (ident(copy), ident(table));
    let required = required.map_or_else(String::new, |required| format!(" AND ({required})"));
    let create = format!("CREATE TABLE {copy} AS SELECT {columns} FROM {table} WHERE {filter}{required}");
    Some(match dataset.default_table_expiration {
        Expiration::Never => create,
        // CREATE ignores a NULL option, so only a second statement sheds the dataset's default.
        Expiration::Millis(_) => format!("{create};\nALTER TABLE {copy} SET OPTIONS (expiration_timestamp = NULL)"),
    })
}
