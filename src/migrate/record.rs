//! What a migration writes down about itself, as labels.
//!
//! The [`Record`] is on the table that ends up live. The old table of a rebuild carries a mark, so that a
//! listing shows the migration, and from the swap on a [`Seal`].

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{Digest, names::short_hash};
use crate::model::{Clustering, ColumnName, Expiration, Labels, Table, fold_case};

const ID: &str = "bqpolicy-migration";
const PHASE: &str = "bqpolicy-phase";
const TOKEN: &str = "bqpolicy-run";
const TARGET: &str = "bqpolicy-target";
const ORIGIN: &str = "bqpolicy-origin";
const SEAL: &str = "bqpolicy-seal";
const ROWS: &str = "bqpolicy-rows";

const KEYS: [&str; 7] = [ID, PHASE, TOKEN, TARGET, ORIGIN, SEAL, ROWS];

/// How many of a table's 64 labels a migration needs.
pub(super) const LABELS_NEEDED: usize = 5;

pub(super) fn is_ours(key: &str) -> bool {
    KEYS.contains(&key)
}

/// Whether a migration of this live table has begun and not reached its end state.
pub fn is_unfinished(table: &Table) -> bool {
    table.labels.get(ID).is_some() && table.labels.get(PHASE).is_none_or(|phase| phase.parse() != Ok(Phase::Done))
}

/// Whether the table has any label of a migration, and so may have work tables.
pub fn is_labelled(table: &Table) -> bool {
    table.labels.iter().any(|(key, _)| is_ours(key))
}

/// The migration that a table belongs to.
pub(super) fn id_of(table: &Table) -> Option<&str> {
    table.labels.get(ID)
}

/// The labels of a patch that marks the old table of a rebuild, and removes what an earlier migration left.
pub(super) fn mark(id: &str) -> Map<String, Value> {
    let mut labels = erase();
    labels.insert(ID.to_owned(), id.into());
    labels
}

/// The labels of a patch that removes every trace.
pub(super) fn erase() -> Map<String, Value> {
    KEYS.into_iter().map(|key| (key.to_owned(), Value::Null)).collect()
}

fn hash_column(name: &ColumnName) -> String {
    short_hash(&fold_case(name.as_str()), 6)
}

/// A cluster list in a form that a label can hold, whatever the names.
pub(super) fn hash_columns(clustering: &Clustering) -> String {
    clustering.0.iter().map(hash_column).collect::<Vec<_>>().join("_")
}

/// The reverse of [`hash_columns`]. `None` if a column is gone.
pub(super) fn find_columns(hashes: &str, table: &Table) -> Option<Clustering> {
    let find =
        |hash| table.columns()?.iter().map(|column| &column.name).find(|name| hash_column(name) == hash).cloned();
    hashes.split_terminator('_').map(find).collect::<Option<_>>().map(Clustering)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Rows are being rewritten in place; the partitions before `next` are done.
    Rewriting { next: Option<i64> },
    /// A rebuild has begun. Which names exist tells how far it is.
    Rebuilding,
    /// A rebuild has reached its end state, and its backup awaits `finish`.
    Done,
    /// A rebuild is being rolled back, from [`Self::Done`] or from just before it.
    Undoing { was_done: bool },
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rewriting { next: None } => f.write_str("rewriting"),
            Self::Rewriting { next: Some(key) } => write!(f, "rewriting_{key}"),
            Self::Rebuilding => f.write_str("rebuilding"),
            Self::Done => f.write_str("done"),
            Self::Undoing { was_done: false } => f.write_str("undoing"),
            Self::Undoing { was_done: true } => f.write_str("undoing_done"),
        }
    }
}

impl FromStr for Phase {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        Ok(match text {
            "rewriting" => Self::Rewriting { next: None },
            "rebuilding" => Self::Rebuilding,
            "done" => Self::Done,
            "undoing" => Self::Undoing { was_done: false },
            "undoing_done" => Self::Undoing { was_done: true },
            _ => Self::Rewriting { next: Some(text.strip_prefix("rewriting_").ok_or(())?.parse().or(Err(()))?) },
        })
    }
}

/// Which run may act. Only one run wins each attempt number, so job IDs can be made from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub attempt: u32,
    /// Random, so that a run whose reply was lost can tell its own claim from a rival's.
    pub runner: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub id: String,
    pub phase: Phase,
    pub token: Token,
    /// What the table must end with. Its partitioning and clustering it has already.
    pub expiration: Expiration,
    pub require_filter: bool,
    /// For a rebuild, the old table's creation time. For a rewrite, its old cluster columns, hashed.
    pub origin: String,
}

impl Record {
    pub fn read(labels: &Labels) -> Option<Self> {
        let (attempt, runner) = labels.get(TOKEN)?.split_once('_')?;
        let (expiration, filter) = labels.get(TARGET)?.split_once('_')?;
        let millis = if expiration == "never" { None } else { Some(expiration.strip_suffix("ms")?.parse().ok()?) };
        Some(Self {
            id: labels.get(ID)?.to_owned(),
            phase: labels.get(PHASE)?.parse().ok()?,
            token: Token { attempt: attempt.parse().ok()?, runner: runner.to_owned() },
            expiration: Expiration::from_millis(millis),
            require_filter: filter == "filter",
            origin: labels.get(ORIGIN)?.to_owned(),
        })
    }

    pub fn labels(&self) -> Map<String, Value> {
        let expiration = self.expiration.millis().map_or_else(|| "never".to_owned(), |ms| format!("{ms}ms"));
        let filter = if self.require_filter { "filter" } else { "nofilter" };
        to_labels([
            (ID, self.id.clone()),
            (PHASE, self.phase.to_string()),
            (TOKEN, format!("{}_{}", self.token.attempt, self.token.runner)),
            (TARGET, format!("{expiration}_{filter}")),
            (ORIGIN, self.origin.clone()),
        ])
    }
}

/// What a backup held when it was set aside, and which table took its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    pub at: Timestamp,
    /// The new table's creation time. A rename keeps it, and a copy that has the same labels does not.
    pub successor: Timestamp,
    pub digest: Digest,
    /// Its `numRows`, which can count rows that no query sees, such as expired ones.
    pub listed_rows: u64,
}

impl Seal {
    pub fn read(labels: &Labels) -> Option<Self> {
        let time = |ms: &str| Timestamp::from_millisecond(ms.parse().ok()?).ok();
        let [at, successor, listed] = labels.get(SEAL)?.split('_').collect::<Vec<_>>()[..] else { return None };
        let (rows, sum) = labels.get(ROWS)?.split_once('_')?;
        let digest = Digest { rows: rows.parse().ok()?, sum: sum.parse().ok()? };
        Some(Self { at: time(at)?, successor: time(successor)?, digest, listed_rows: listed.parse().ok()? })
    }

    pub fn labels(&self) -> Map<String, Value> {
        to_labels([
            (SEAL, format!("{}_{}_{}", self.at.as_millisecond(), self.successor.as_millisecond(), self.listed_rows)),
            (ROWS, format!("{}_{}", self.digest.rows, self.digest.sum)),
        ])
    }
}

fn to_labels<const N: usize>(pairs: [(&str, String); N]) -> Map<String, Value> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The labels as BigQuery would store them, which it does only if they are legal.
    fn stored(labels: Map<String, Value>) -> Labels {
        let labels: Labels = serde_json::from_value(labels.into()).unwrap();
        for text in labels.iter().flat_map(|(key, value)| [key, value]) {
            let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
            assert!(text.len() <= 63 && text.chars().all(legal), "{text}");
        }
        labels
    }

    #[test]
    fn extreme_values_fit_in_labels_and_read_back() {
        for phase in [Phase::Rewriting { next: Some(i64::MIN) }, Phase::Done, Phase::Undoing { was_done: true }] {
            let record = Record {
                id: "0123456789abcdef".into(),
                phase,
                token: Token { attempt: u32::MAX, runner: "0123456789abcdef".into() },
                expiration: Expiration::Millis(i64::MAX),
                require_filter: true,
                origin: "1".into(),
            };
            assert_eq!(record.labels().len(), LABELS_NEEDED);
            assert_eq!(Record::read(&stored(record.labels())), Some(record));
        }
        let at = Timestamp::from_millisecond(1_800_000_000_123).unwrap();
        let seal = Seal { at, successor: at, digest: Digest { rows: u64::MAX, sum: i128::MIN }, listed_rows: u64::MAX };
        assert_eq!(Seal::read(&stored(seal.labels())), Some(seal));
    }
}
