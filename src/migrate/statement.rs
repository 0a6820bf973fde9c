//! The statements of a migration, typed, and their GoogleSQL.

use super::{Axis, Clock, Slice};
use crate::{
    model::{ColumnName, Table, TableRef},
    sql::ident,
};

/// A table as a statement reads or writes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    pub table: TableRef,
    /// How slices and counts sort its rows.
    pub axis: Axis,
    /// Its own partitioning, if it refuses a query with no filter on that.
    pub required: Option<Axis>,
    /// Its top-level columns, where they are known.
    pub columns: Vec<ColumnName>,
}

impl Side {
    pub fn new(table: &Table, axis: Axis) -> Self {
        Self {
            table: table.name.clone(),
            axis,
            required: table.layout.require_filter.then(|| Axis::of(&table.layout.partitioning, table)),
            columns: table.columns().unwrap_or_default().iter().map(|column| column.name.clone()).collect(),
        }
    }

    /// The same table under another name.
    #[must_use]
    pub fn named(&self, table: &TableRef) -> Self {
        Self { table: table.clone(), ..self.clone() }
    }

    fn condition(&self, slice: &Slice) -> Option<String> {
        let required = self.required.as_ref().and_then(Axis::everything);
        match (self.axis.within(slice), required) {
            (Some(within), Some(required)) => Some(format!("({within}) AND ({required})")),
            (within, required) => within.or(required),
        }
    }

    fn filter(&self, slice: &Slice) -> String {
        self.condition(slice).map_or_else(String::new, |condition| format!(" WHERE {condition}"))
    }

    /// A name that no column has, since a column would hide an alias or be hidden by it.
    fn alias(&self, wanted: &str) -> String {
        let mut alias = wanted.to_owned();
        while self.columns.iter().any(|column| column.is(&alias)) {
            alias.push('_');
        }
        alias
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    /// Reads one row of these columns, for the job's statistics alone.
    Peek {
        side: Side,
        columns: Vec<ColumnName>,
    },
    /// Gives each partition's ID, its row count and, if asked, the sum of its rows' fingerprints.
    Count {
        side: Side,
        slice: Slice,
        fingerprint: bool,
    },
    /// Replaces a slice of one table with the same slice of another, atomically, so it can be repeated.
    Copy {
        from: Side,
        to: Side,
        slice: Slice,
    },
    /// Sets a column to itself, which makes BigQuery write the rows anew.
    Rewrite {
        side: Side,
        slice: Slice,
        column: ColumnName,
    },
    Rename {
        from: TableRef,
        to: TableRef,
    },
    Drop {
        table: TableRef,
    },
}

impl Statement {
    pub fn sql(&self) -> String {
        match self {
            Self::Peek { side, columns } => {
                format!("SELECT {} FROM {}{} LIMIT 1", list(columns), ident(&side.table), side.filter(&Slice::All))
            }
            Self::Count { side, slice, fingerprint } => count(side, slice, *fingerprint),
            Self::Copy { from, to, slice } => copy(from, to, slice),
            Self::Rewrite { side, slice, column } => {
                let (table, column, alias) = (ident(&side.table), ident(column), side.alias("r"));
                let condition = side.condition(slice).unwrap_or_else(|| "TRUE".to_owned());
                format!("UPDATE {table} AS {alias} SET {column} = {column} WHERE {condition}")
            }
            Self::Rename { from, to } => format!("ALTER TABLE {} RENAME TO {}", ident(from), ident(to.table())),
            Self::Drop { table } => format!("DROP TABLE {}", ident(table)),
        }
    }
}

fn list(columns: &[ColumnName]) -> String {
    columns.iter().map(ident).collect::<Vec<_>>().join(", ")
}

fn count(side: &Side, slice: &Slice, fingerprint: bool) -> String {
    let alias = side.alias("r");
    let (id, group) = side.axis.partition_id().map_or(("''".to_owned(), ""), |id| (id, " GROUP BY 1"));
    // A sum of INT64 overflows. One of NUMERIC holds ten billion fingerprints of the same sign.
    let sum = if fingerprint {
        format!(",\n  SUM(CAST(FARM_FINGERPRINT(TO_JSON_STRING({alias})) AS NUMERIC)) AS {}", side.alias("fingerprint"))
    } else {
        String::new()
    };
    format!(
        "SELECT {id} AS {},\n  COUNT(*) AS {}{sum}\nFROM {} AS {alias}{}{group}",
        side.alias("partition_id"),
        side.alias("row_count"),
        ident(&side.table),
        side.filter(slice),
    )
}

fn copy(from: &Side, to: &Side, slice: &Slice) -> String {
    // `SELECT *` leaves the ingestion time out, and only a list of columns can write it.
    let (extra, insert) = match (&to.axis, from.axis.ingestion_time()) {
        (Axis::Time(Clock::Ingestion, _), Some(time)) => {
            let (alias, columns) = (from.alias("ingested"), list(&from.columns));
            let columns = if columns.is_empty() { "/* every column */" } else { &columns };
            (format!(", {time} AS {alias}"), format!("(_PARTITIONTIME, {columns}) VALUES ({alias}, {columns})"))
        }
        _ => (String::new(), "ROW".to_owned()),
    };
    format!(
        "MERGE INTO {} AS {}\nUSING (SELECT *{extra} FROM {} AS {}{}) AS {} ON FALSE\n\
         WHEN NOT MATCHED BY SOURCE{} THEN DELETE\nWHEN NOT MATCHED THEN INSERT {insert}",
        ident(&to.table),
        to.alias("new_rows"),
        ident(&from.table),
        from.alias("r"),
        from.filter(slice),
        from.alias("old_rows"),
        to.condition(slice).map_or_else(String::new, |condition| format!(" AND ({condition})")),
    )
}
