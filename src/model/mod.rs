//! The values that every stage shares. Nothing here does I/O or reads a clock.

mod change;
mod consent;
mod dataset;
mod expiration;
mod hazard;
mod labels;
mod layout;
mod name;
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

/// An int64 of the REST API: a string on the wire, sometimes a number in a hand-made file.
#[derive(Clone, Copy, Debug)]
struct Int64(i64);

impl<'de> serde::Deserialize<'de> for Int64 {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::{Error, Unexpected, Visitor};
        struct Digits;
        impl Visitor<'_> for Digits {
            type Value = i64;
            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a whole number, quoted or not")
            }
            fn visit_i64<E: Error>(self, n: i64) -> Result<i64, E> {
                Ok(n)
            }
            fn visit_u64<E: Error>(self, n: u64) -> Result<i64, E> {
                i64::try_from(n).map_err(|_| E::invalid_value(Unexpected::Unsigned(n), &self))
            }
            fn visit_str<E: Error>(self, text: &str) -> Result<i64, E> {
                text.parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(Digits).map(Int64)
    }
}
