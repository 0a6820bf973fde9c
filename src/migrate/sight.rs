//! A migration's three tables as they are now, and the state that they add up to.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{Names, Phase, Record, Seal, record};
use crate::{
    model::{Size, Table, TableRef},
    warehouse::{self, Error, ErrorKind},
};

/// A table, typed and raw.
#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub table: Table,
    pub resource: Value,
    pub record: Option<Record>,
}

impl Seen {
    pub fn new(resource: Value) -> warehouse::Result<Self> {
        let table = Table::deserialize(&resource)
            .map_err(|error| Error::new(ErrorKind::Rejected, format!("BigQuery sent an unreadable table: {error}")))?;
        Ok(Self { record: Record::read(&table.labels), table, resource })
    }

    pub fn size(&self) -> Size {
        self.table.size().unwrap_or_default()
    }

    pub(super) fn phase(&self) -> Option<Phase> {
        self.record.as_ref().map(|record| record.phase)
    }

    pub(super) fn stamp(&self) -> Stamp {
        let modified = self.table.detail.as_ref().and_then(|detail| detail.modified);
        Stamp { name: self.table.name.clone(), created: self.table.created, modified, rows: self.size().rows }
    }

    /// How a rebuild's record names this table as its source.
    pub(super) fn identity(&self) -> String {
        self.table.created.map_or(0, Timestamp::as_millisecond).to_string()
    }

    /// Whether a rebuild made this table as a copy of `old`.
    pub(super) fn is_copy_of(&self, old: &Self) -> bool {
        self.record.as_ref().is_some_and(|record| record.origin == old.identity())
    }
}

/// What metadata says of a table's rows. A change shows a write; no change does not prove that there was none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    /// A table that writers could reach by name is suspect once it has another.
    pub name: TableRef,
    pub created: Option<Timestamp>,
    pub modified: Option<Timestamp>,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sight {
    pub names: Names,
    pub now: Timestamp,
    pub(super) live: Option<Seen>,
    pub(super) copy: Option<Seen>,
    pub(super) backup: Option<Seen>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State<'a> {
    Idle {
        live: &'a Seen,
    },
    Rewriting {
        live: &'a Seen,
        next: Option<i64>,
    },
    /// The old table is live, and the new one beside it.
    Copying {
        live: &'a Seen,
        copy: &'a Seen,
    },
    /// Between the two renames of a swap or a rollback: nothing has the live name.
    Vacant {
        backup: &'a Seen,
        copy: &'a Seen,
    },
    /// The new table is live.
    Swapped {
        live: &'a Seen,
        backup: Option<&'a Seen>,
    },
    /// Only the backup is left.
    Orphaned {
        backup: &'a Seen,
    },
    /// No step is safe. The text explains, and gives the way out.
    Stuck(String),
}

impl Sight {
    pub(super) fn state(&self) -> State<'_> {
        let Names { live: name, copy: copy_name, backup: backup_name, .. } = &self.names;
        let foreign = |table| {
            State::Stuck(format!("{table} exists and belongs to no migration of this table; rename or drop it"))
        };
        match (&self.live, &self.copy, &self.backup) {
            (_, Some(copy), _) if copy.record.is_none() => foreign(copy_name),
            (None, None, None) => State::Stuck(format!("{name} does not exist")),
            (None, Some(_), None) => State::Stuck(format!(
                "{name} was dropped or renamed during its migration. {copy_name} may hold some of its rows, and was \
                 left alone; bring the table back, or drop that copy"
            )),
            (None, None, Some(backup)) if record::id_of(&backup.table).is_none() => foreign(backup_name),
            (None, None, Some(backup)) => State::Orphaned { backup },
            (None, Some(copy), Some(backup)) => {
                if copy.is_copy_of(backup) || record::id_of(&copy.table) == record::id_of(&backup.table) {
                    State::Vacant { backup, copy }
                } else {
                    foreign(backup_name)
                }
            }
            (Some(live), _, Some(backup)) => {
                if Seal::read(&backup.table.labels).is_some_and(|seal| Some(seal.successor) == live.table.created) {
                    State::Swapped { live, backup: Some(backup) }
                } else {
                    State::Stuck(self.name_taken())
                }
            }
            (Some(live), copy, None) => match (live.phase(), copy) {
                (Some(Phase::Rewriting { next }), _) => State::Rewriting { live, next },
                (Some(_), _) => State::Swapped { live, backup: None },
                (None, Some(copy)) => State::Copying { live, copy },
                (None, None) => State::Idle { live },
            },
        }
    }

    fn name_taken(&self) -> String {
        let Names { live, backup, .. } = &self.names;
        let way_out = if self.copy.is_some() {
            "Pause that writer, rename its table aside, run `bqpolicy migrate run` (or `rollback`) again, and then \
             insert the writer's rows"
        } else {
            "Move the rows that you need out of the backup, then drop it yourself"
        };
        format!(
            "a writer took the name: {live} is not the table that the migration made. The old rows are safe in \
             {backup}, and nothing was touched. {way_out}"
        )
    }

    /// The table that carries the record, and so the token.
    pub(super) fn holder(&self) -> Option<&Seen> {
        let live = self.live.as_ref().filter(|live| live.record.is_some());
        live.or(self.copy.as_ref().filter(|copy| copy.record.is_some()))
    }

    pub(super) fn record(&self) -> Option<&Record> {
        self.holder()?.record.as_ref()
    }

    /// The table with the old layout, under whichever name it has.
    pub(super) fn old(&self) -> Option<&Seen> {
        self.backup.as_ref().or(self.live.as_ref())
    }

    /// The table for a policy to judge, under the live name: the old one until the migration is complete.
    pub fn subject(&self) -> Option<Table> {
        let mut table = match self.state() {
            State::Stuck(_) | State::Orphaned { .. } => return None,
            State::Idle { live } | State::Rewriting { live, .. } | State::Copying { live, .. } => live.table.clone(),
            State::Vacant { backup, .. } => backup.table.clone(),
            State::Swapped { live, backup } => match (&live.record, backup) {
                (Some(record), Some(backup)) if record.phase != Phase::Done => backup.table.clone(),
                (Some(record), None) if record.phase != Phase::Done => {
                    let mut table = live.table.clone();
                    (table.layout.expiration, table.layout.require_filter) = (record.expiration, record.require_filter);
                    table
                }
                _ => live.table.clone(),
            },
        };
        table.name = self.names.live.clone();
        table.labels = table.labels.iter().filter(|(key, _)| !record::is_ours(key)).collect();
        Some(table)
    }

    pub(super) fn find(&self, name: &TableRef) -> Option<&Seen> {
        let Names { live, copy, backup, .. } = &self.names;
        let all = [(live, &self.live), (copy, &self.copy), (backup, &self.backup)];
        all.into_iter().find(|(own, _)| *own == name)?.1.as_ref()
    }
}
