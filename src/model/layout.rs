//! The four properties that a policy governs, normalised so that equal layouts compare equal.
//!
//! `Display` and serde both use the spellings of a policy file.

use std::{
    fmt,
    hash::{Hash, Hasher},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Value, json};

use super::{Expiration, fold_case};
use crate::text::yaml_scalar;

/// A column's name, which BigQuery compares without case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnName(Box<str>);

impl ColumnName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is(&self, name: &str) -> bool {
        self.0.eq_ignore_ascii_case(name) || (!name.is_ascii() && fold_case(&self.0) == fold_case(name))
    }
}

impl From<&str> for ColumnName {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl PartialEq for ColumnName {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.0)
    }
}

impl Eq for ColumnName {}

impl Hash for ColumnName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        fold_case(&self.0).hash(state);
    }
}

impl fmt::Display for ColumnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The span of one time partition, finest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Granularity {
    #[serde(alias = "HOUR")]
    Hour,
    #[default]
    #[serde(alias = "DAY")]
    Day,
    #[serde(alias = "MONTH")]
    Month,
    #[serde(alias = "YEAR")]
    Year,
}

impl Granularity {
    pub const ALL: [Self; 4] = [Self::Hour, Self::Day, Self::Month, Self::Year];

    /// As the API and SQL spell it.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Hour => "HOUR",
            Self::Day => "DAY",
            Self::Month => "MONTH",
            Self::Year => "YEAR",
        }
    }
}

impl fmt::Display for Granularity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.keyword().to_ascii_lowercase())
    }
}

/// Integer partitions: `end` is exclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IntRange {
    pub start: i64,
    pub end: i64,
    pub interval: i64,
}

impl IntRange {
    /// How many ranges this defines; 0 when it is empty or its interval is not positive.
    pub fn count(self) -> u64 {
        if self.end <= self.start || self.interval <= 0 {
            return 0;
        }
        self.end.abs_diff(self.start).div_ceil(self.interval.unsigned_abs())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Partitioning {
    #[default]
    None,
    Column {
        field: ColumnName,
        granularity: Granularity,
    },
    Ingestion {
        granularity: Granularity,
    },
    Range {
        field: ColumnName,
        range: IntRange,
    },
}

impl Partitioning {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }

    /// The unit of a time-partitioned table, the only kind that can have a partition expiration.
    pub fn granularity(&self) -> Option<Granularity> {
        match self {
            Self::Column { granularity, .. } | Self::Ingestion { granularity } => Some(*granularity),
            Self::None | Self::Range { .. } => None,
        }
    }

    pub fn field(&self) -> Option<&ColumnName> {
        match self {
            Self::Column { field, .. } | Self::Range { field, .. } => Some(field),
            Self::None | Self::Ingestion { .. } => None,
        }
    }

    /// The key and the value that state this in a REST table resource.
    pub fn to_resource(&self) -> Option<(&'static str, Value)> {
        match self {
            Self::None => None,
            Self::Column { field, granularity } => {
                Some(("timePartitioning", json!({"type": granularity.keyword(), "field": field})))
            }
            Self::Ingestion { granularity } => Some(("timePartitioning", json!({"type": granularity.keyword()}))),
            Self::Range { field, range } => {
                let [start, end, interval] = [range.start, range.end, range.interval].map(|n| n.to_string());
                let range = json!({"start": start, "end": end, "interval": interval});
                Some(("rangePartitioning", json!({"field": field, "range": range})))
            }
        }
    }
}

impl fmt::Display for Partitioning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Column { field, granularity } => {
                write!(f, "{{field: {}, granularity: {granularity}}}", yaml_scalar(field.as_str()))
            }
            Self::Ingestion { granularity } => write!(f, "{{ingestion_time: true, granularity: {granularity}}}"),
            Self::Range { field, range: IntRange { start, end, interval } } => write!(
                f,
                "{{field: {}, range: {{start: {start}, end: {end}, interval: {interval}}}}}",
                yaml_scalar(field.as_str())
            ),
        }
    }
}

impl Serialize for Partitioning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None => json!("none"),
            Self::Column { field, granularity } => json!({"field": field, "granularity": granularity}),
            Self::Ingestion { granularity } => json!({"ingestion_time": true, "granularity": granularity}),
            Self::Range { field, range } => json!({"field": field, "range": range}),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Partitioning {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Stored {
            field: Option<ColumnName>,
            granularity: Option<Granularity>,
            range: Option<IntRange>,
        }
        let Some(Stored { field, granularity, range }) = unless_none(deserializer)? else {
            return Ok(Self::None);
        };
        match (field, granularity, range) {
            (Some(field), Some(granularity), None) => Ok(Self::Column { field, granularity }),
            (None, Some(granularity), None) => Ok(Self::Ingestion { granularity }),
            (Some(field), None, Some(range)) => Ok(Self::Range { field, range }),
            _ => Err(D::Error::custom("not a partitioning")),
        }
    }
}

/// Reads the word `none`, or a `T`.
fn unless_none<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    (value != "none").then(|| T::deserialize(value)).transpose().map_err(D::Error::custom)
}

/// Cluster columns in order; empty when the table is not clustered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Clustering(pub Vec<ColumnName>);

impl Clustering {
    pub const MAX_COLUMNS: usize = 4;

    pub fn is_none(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one list begins the other, so that rows sorted for one need no rewrite for the other.
    pub fn shares_prefix(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a == b)
    }

    /// The `clustering` value of a REST resource. Only `null` removes it; an empty list does not.
    pub fn to_resource(&self) -> Value {
        if self.is_none() { Value::Null } else { json!({"fields": self.0}) }
    }
}

impl<'a> FromIterator<&'a str> for Clustering {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        Self(names.into_iter().map(ColumnName::from).collect())
    }
}

impl fmt::Display for Clustering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_none() {
            return f.write_str("none");
        }
        let names: Vec<_> = self.0.iter().map(|name| yaml_scalar(name.as_str())).collect();
        write!(f, "[{}]", names.join(", "))
    }
}

impl Serialize for Clustering {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_none() { serializer.serialize_str("none") } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Clustering {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(unless_none(deserializer)?.unwrap_or_default()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    #[serde(rename = "partition_by")]
    pub partitioning: Partitioning,
    #[serde(rename = "partition_expiration_days")]
    pub expiration: Expiration,
    #[serde(rename = "require_partition_filter")]
    pub require_filter: bool,
    #[serde(rename = "cluster_by")]
    pub clustering: Clustering,
}
