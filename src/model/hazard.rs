//! What a change puts at risk, in the terms that consent is given in.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Partition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HazardKind {
    DeletesData,
    BreaksQueries,
    BreaksWriter,
}

impl HazardKind {
    pub const ALL: [Self; 3] = [Self::DeletesData, Self::BreaksQueries, Self::BreaksWriter];

    /// As `--allow` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::DeletesData => "deletes-data",
            Self::BreaksQueries => "breaks-queries",
            Self::BreaksWriter => "breaks-writer",
        }
    }
}

impl fmt::Display for HazardKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Existing rows that an expiration removes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Loss {
    pub partitions: u64,
    pub rows: u64,
    pub bytes: u64,
}

impl From<&Partition> for Loss {
    fn from(partition: &Partition) -> Self {
        Self { partitions: 1, rows: partition.rows, bytes: partition.bytes }
    }
}

impl std::iter::Sum for Loss {
    fn sum<I: Iterator<Item = Self>>(losses: I) -> Self {
        losses.fold(Self::default(), |total, loss| Self {
            partitions: total.partitions.saturating_add(loss.partitions),
            rows: total.rows.saturating_add(loss.rows),
            bytes: total.bytes.saturating_add(loss.bytes),
        })
    }
}

/// A stable kind, and a sentence about this table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hazard {
    pub kind: HazardKind,
    /// Holds no query text and no principal.
    pub message: String,
    /// For `deletes-data`; `None` when it could not be measured.
    #[serde(flatten)]
    pub loss: Option<Loss>,
    /// Example jobs that show the hazard.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub job_ids: Vec<String>,
    /// Who ran those jobs. Only the text format prints them.
    #[serde(skip)]
    pub principals: Vec<String>,
    /// Query text; empty unless `--show-queries` was given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queries: Vec<String>,
    /// What avoids the harm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
}

/// Text to paste somewhere: a statement that archives rows, or the owning tool's config.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Remedy {
    /// Introduces the text, as in "to archive those rows first".
    pub purpose: String,
    pub text: String,
}

impl Hazard {
    pub fn new(kind: HazardKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            loss: None,
            job_ids: Vec::new(),
            principals: Vec::new(),
            queries: Vec::new(),
            remedy: None,
        }
    }
}
