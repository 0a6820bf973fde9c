//! A validated entry of `policies:` or `datasets:`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Place, Placed};
use crate::model::{Case, Change, Clustering, Expiration, Labels, Partitioning, Property, Selector, TableRef};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Report, never write.
    Audit,
}

/// The value that an entry gives one property.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    /// `data_type` is the type that the entry says the column has.
    Partitioning {
        partitioning: Partitioning,
        data_type: Option<&'static str>,
    },
    Expiration(Expiration),
    RequireFilter(bool),
    Clustering(Clustering),
    DefaultExpiration(Expiration),
}

impl Setting {
    pub fn property(&self) -> Property {
        match self {
            Self::Partitioning { .. } => Property::Partitioning,
            Self::Expiration(_) => Property::Expiration,
            Self::RequireFilter(_) => Property::RequireFilter,
            Self::Clustering(_) => Property::Clustering,
            Self::DefaultExpiration(_) => Property::DefaultExpiration,
        }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Partitioning { partitioning: a, .. }, Self::Partitioning { partitioning: b, .. }) => a == b,
            _ => self == other,
        }
    }
}

/// The value that a change arrives at.
impl From<&Change> for Setting {
    fn from(change: &Change) -> Self {
        match change.clone() {
            Change::Partitioning { to, .. } => Self::Partitioning { partitioning: to, data_type: None },
            Change::Expiration { to, .. } => Self::Expiration(to),
            Change::RequireFilter { to, .. } => Self::RequireFilter(to),
            Change::Clustering { to, .. } => Self::Clustering(to),
            Change::DefaultExpiration { to, .. } => Self::DefaultExpiration(to),
        }
    }
}

/// The value alone, as a policy file spells it.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Partitioning { partitioning, .. } => partitioning.fmt(f),
            Self::Expiration(expiration) | Self::DefaultExpiration(expiration) => expiration.fmt(f),
            Self::RequireFilter(required) => required.fmt(f),
            Self::Clustering(clustering) => clustering.fmt(f),
        }
    }
}

/// The tables that `table`, `except` and `labels` pick together.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub tables: Vec<Placed<Selector>>,
    /// One without a project holds in every project, so that it cannot silently protect the wrong one.
    pub except: Vec<Selector>,
    pub labels: Labels,
}

impl Scope {
    /// Whether a table that one of `tables` matches is still in after `except` and `labels`.
    pub fn admits(&self, name: &TableRef, labels: &Labels, case: Case) -> bool {
        labels.contains_all(&self.labels) && !self.except.iter().any(|except| except.matches(name, case))
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub place: Place,
    /// Every selector in `tables` has a project. A dataset is named as all of its tables.
    pub scope: Scope,
    pub settings: Vec<Placed<Setting>>,
    /// Standing consent: the shortest expiration that may delete rows without `--allow`.
    pub may_delete_older_than: Option<Expiration>,
    pub priority: i64,
    pub mode: Mode,
    pub optional: bool,
}
