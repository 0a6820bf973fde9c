//! Gets the analysed history of tables, from BigQuery's jobs or from a snapshot's records.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::{Options, Subject, record::TableHistory};
use crate::{
    model::{Dataset, Table, TableRef},
    text::{count, some_of},
    warehouse::{self, Warehouse},
};

/// The default means that none was read.
#[derive(Debug, Default)]
pub struct History {
    pub warnings: Vec<String>,
    /// Which projects were read, over how many days.
    pub notes: Vec<String>,
    tables: HashMap<TableRef, TableHistory>,
}

impl History {
    pub(super) fn of(&self, table: &TableRef) -> Option<&TableHistory> {
        self.tables.get(table)
    }
}

/// Reads the history of those subjects whose change can break a query or a writer. What cannot be
/// read becomes a warning.
pub async fn read_history(warehouse: &dyn Warehouse, options: &Options, subjects: &[Subject<'_>]) -> History {
    let at_risk = subjects.iter().filter(|subject| subject.can_break_something());
    let tables: Vec<_> = at_risk.map(|subject| (subject.table, subject.dataset)).collect();
    let _ = options;
    recorded(warehouse.recorded_history().unwrap_or_default(), &tables)
}

/// One `bqpolicy#history` record a table, holding no query text, literal or principal.
pub async fn history_records(
    warehouse: &dyn Warehouse,
    options: &Options,
    tables: &[(&Table, &Dataset)],
) -> warehouse::Result<Vec<Value>> {
    let _ = options;
    let history = recorded(warehouse.recorded_history().unwrap_or_default(), tables);
    let records = tables.iter().filter_map(|(table, _)| history.of(&table.name));
    Ok(records.map(|record| serde_json::json!(record)).collect())
}

fn recorded(records: &[Value], tables: &[(&Table, &Dataset)]) -> History {
    let mut history = History::default();
    let wanted: HashSet<_> = tables.iter().map(|(table, _)| table.name.as_str()).collect();
    for record in records {
        let Some(name) = record["table"].as_str().filter(|name| wanted.contains(name)) else { continue };
        match TableHistory::deserialize(record) {
            Ok(record) => drop(history.tables.insert(record.table.clone(), record)),
            Err(error) => history.warnings.push(format!("the snapshot's job history of {name} is malformed: {error}")),
        }
    }
    let absent: Vec<_> =
        tables.iter().map(|(table, _)| &table.name).filter(|name| history.of(name).is_none()).collect();
    if !absent.is_empty() {
        history.warnings.push(format!(
            "the snapshot holds no job history for {}, so the queries and jobs that use them are unknown; \
             take it with `snapshot --history`",
            some_of(absent, 3)
        ));
    }
    if let Some(days) = history.tables.values().map(|record| record.days).min() {
        let projects: BTreeSet<_> = history.tables.values().flat_map(|record| record.projects.iter()).collect();
        let (days, projects) = (count(days, "day"), some_of(projects, 20));
        history.notes.push(format!("job history: {days} of {projects}, as recorded in the snapshot"));
    }
    history
}
