//! The values that every stage shares. Nothing here does I/O or reads a clock.

mod change;
mod consent;
mod dataset;
mod expiration;
mod hazard;
mod labels;
mod layout;
mod name;
mod number;
mod partition;
mod selector;
mod selector_index;
mod table;

pub use change::{Change, Property, Via, Write};
pub use consent::Allow;
pub use dataset::Dataset;
pub use expiration::{DAY_MS, Expiration};
pub use hazard::{Hazard, HazardKind, Loss, Remedy};
pub use labels::Labels;
pub use layout::{Clustering, ColumnName, Granularity, IntRange, Layout, Partitioning};
pub use name::{DatasetRef, NameError, TableRef, Target, WORK_TABLE_PREFIX, parse_project};
pub use number::{Whole, whole};
pub use partition::{PARTITION_LIMIT, Partition, PartitionId};
pub use selector::{Case, Glob, Selector};
pub use selector_index::SelectorIndex;
pub use table::{Column, Detail, Size, Table, TableKind};

/// Lower-cases letter by letter, so that a part of a name folds as it does inside the whole.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().flat_map(char::to_lowercase).collect()
}
