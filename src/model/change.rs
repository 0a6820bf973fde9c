//! A difference in one property, and a write that settles some of them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Clustering, Expiration, Layout, Partitioning, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Property {
    Partitioning,
    Expiration,
    RequireFilter,
    Clustering,
    DefaultExpiration,
}

impl Property {
    pub const OF_TABLE: [Self; 4] = [Self::Partitioning, Self::Expiration, Self::RequireFilter, Self::Clustering];

    /// Its key in a policy file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Partitioning => "partition_by",
            Self::Expiration => "partition_expiration_days",
            Self::RequireFilter => "require_partition_filter",
            Self::Clustering => "cluster_by",
            Self::DefaultExpiration => "default_partition_expiration_days",
        }
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.key())
    }
}

impl Serialize for Property {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.key())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "property")]
pub enum Change {
    #[serde(rename = "partition_by")]
    Partitioning { from: Partitioning, to: Partitioning },
    #[serde(rename = "partition_expiration_days")]
    Expiration { from: Expiration, to: Expiration },
    #[serde(rename = "require_partition_filter")]
    RequireFilter { from: bool, to: bool },
    #[serde(rename = "cluster_by")]
    Clustering { from: Clustering, to: Clustering },
    #[serde(rename = "default_partition_expiration_days")]
    DefaultExpiration { from: Expiration, to: Expiration },
}

impl Change {
    pub fn property(&self) -> Property {
        match self {
            Self::Partitioning { .. } => Property::Partitioning,
            Self::Expiration { .. } => Property::Expiration,
            Self::RequireFilter { .. } => Property::RequireFilter,
            Self::Clustering { .. } => Property::Clustering,
            Self::DefaultExpiration { .. } => Property::DefaultExpiration,
        }
    }

    /// The value before and after, as a policy file spells them.
    pub fn spelled(&self) -> (String, String) {
        match self {
            Self::Partitioning { from, to } => (from.to_string(), to.to_string()),
            Self::Expiration { from, to } | Self::DefaultExpiration { from, to } => (from.to_string(), to.to_string()),
            Self::RequireFilter { from, to } => (from.to_string(), to.to_string()),
            Self::Clustering { from, to } => (from.to_string(), to.to_string()),
        }
    }

    fn expirations(&self) -> Option<(Expiration, Expiration)> {
        match self {
            Self::Expiration { from, to } | Self::DefaultExpiration { from, to } => Some((*from, *to)),
            Self::Partitioning { .. } | Self::RequireFilter { .. } | Self::Clustering { .. } => None,
        }
    }

    /// The expiration that this sets, if it is new or shorter. Existing partitions expire too, so it can delete rows.
    pub fn shortens_to(&self) -> Option<Expiration> {
        self.expirations().filter(|(from, to)| to < from).map(|(_, to)| to)
    }

    /// Whether this is a longer or cleared expiration, which saves rows.
    pub fn lengthens(&self) -> bool {
        self.expirations().is_some_and(|(from, to)| to > from)
    }
}

impl Layout {
    /// What differs from `wanted`, in the order of [`Property`].
    pub fn diff(&self, wanted: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        if self.partitioning != wanted.partitioning {
            changes.push(Change::Partitioning { from: self.partitioning.clone(), to: wanted.partitioning.clone() });
        }
        if !self.expiration.matches(wanted.expiration) {
            changes.push(Change::Expiration { from: self.expiration, to: wanted.expiration });
        }
        if self.require_filter != wanted.require_filter {
            changes.push(Change::RequireFilter { from: self.require_filter, to: wanted.require_filter });
        }
        if self.clustering != wanted.clustering {
            changes.push(Change::Clustering { from: self.clustering.clone(), to: wanted.clustering.clone() });
        }
        changes
    }

    /// This layout once the changes are made.
    #[must_use]
    pub fn after<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> Self {
        let mut layout = self.clone();
        for change in changes {
            match change {
                Change::Partitioning { to, .. } => layout.partitioning = to.clone(),
                Change::Expiration { to, .. } => layout.expiration = *to,
                Change::RequireFilter { to, .. } => layout.require_filter = *to,
                Change::Clustering { to, .. } => layout.clustering = to.clone(),
                Change::DefaultExpiration { .. } => {}
            }
        }
        layout
    }
}

/// How a write reaches BigQuery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// ALTER … SET OPTIONS, as a job
    #[default]
    Ddl,
    /// A patch guarded by If-Match
    Api,
}

/// One job or one patch. It never holds a change of partitioning, nor one of clustering via DDL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub target: Target,
    pub via: Via,
    pub changes: Vec<Change>,
    /// The table's present partitioning, which Google's clients resend beside an expiration.
    pub partitioning: Partitioning,
}

impl Write {
    /// Whether this sets a new or shorter expiration.
    pub fn deletes(&self) -> bool {
        self.changes.iter().any(|change| change.shortens_to().is_some())
    }

    /// The body of the `tables.patch` or `datasets.patch` that makes these changes.
    pub fn patch_body(&self) -> Value {
        let millis = |expiration: &Expiration| json!(expiration.millis().map(|ms| ms.to_string()));
        let mut body = Map::new();
        for change in &self.changes {
            let (key, value) = match change {
                Change::Expiration { to, .. } => {
                    let mut timed = self.partitioning.to_resource().map_or_else(|| json!({}), |(_, value)| value);
                    timed["expirationMs"] = millis(to);
                    ("timePartitioning", timed)
                }
                Change::RequireFilter { to, .. } => ("requirePartitionFilter", json!(to)),
                Change::Clustering { to, .. } => ("clustering", to.to_resource()),
                Change::DefaultExpiration { to, .. } => ("defaultPartitionExpirationMs", millis(to)),
                Change::Partitioning { .. } => unreachable!("partitioning cannot be patched"),
            };
            body.insert(key.to_owned(), value);
        }
        Value::Object(body)
    }
}
