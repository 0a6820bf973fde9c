//! The traces of migrations in an estate: backups that await `migrate finish`, and tables caught between two renames.

use futures::{StreamExt, stream};

use super::{Action, Row, Selection, diff::under_way};
use crate::{
    migrate::{self, WorkTable},
    model::{Dataset, Table, TableRef},
    observe::{CONCURRENCY, Estate},
    policy::PolicySet,
    warehouse::Warehouse,
};

/// Returns the backups of governed tables. A table whose name is absent in mid-swap gets a `migrate` row.
pub async fn find(
    warehouse: &dyn Warehouse,
    estate: &Estate,
    policies: &PolicySet,
    selection: &Selection,
    rows: &mut Vec<Row>,
) -> Vec<WorkTable> {
    let listed = estate.tables().filter(|(table, _)| table.name.is_work_table());
    let mut found: Vec<(Table, &Dataset)> = listed.map(|(table, dataset)| (table.clone(), &**dataset)).collect();

    // Where a dataset was not listed whole, ask only about the names that give cause.
    let missing: Vec<TableRef> =
        rows.iter().filter(|row| row.action == Action::Missing).filter_map(|row| row.name.parse().ok()).collect();
    let mut asks = Vec::new();
    for observed in estate.datasets.iter().filter(|observed| !observed.complete) {
        let labelled =
            observed.tables.iter().filter(|table| !table.name.is_work_table() && migrate::is_labelled(table));
        let absent = missing.iter().filter(|name| name.dataset_ref() == observed.dataset.name);
        let ask = |name| async move { (name, &*observed.dataset, migrate::work_tables(warehouse, name).await) };
        asks.extend(labelled.map(|table| &table.name).chain(absent).map(ask));
    }
    for (name, dataset, tables) in stream::iter(asks).buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await {
        match tables {
            Ok(tables) => found.extend(tables.into_iter().map(|table| (table, dataset))),
            Err(error) => {
                rows.push(Row::unknown(name.sibling(&format!("{}*", crate::model::WORK_TABLE_PREFIX)).as_str(), &error))
            }
        }
    }

    let mut backups = Vec::new();
    for (table, dataset) in found {
        let Some(work) = migrate::work_table(&table).filter(|work| work.is_backup) else { continue };
        let governed = !policies.tables.select(&work.origin, &table.labels, dataset.case).is_empty();
        if !governed || !selection.has_table(&work.origin, dataset.case) {
            continue;
        }
        if estate.matched_by(&(&work.origin).into()).next().is_none() {
            rows.retain(|row| row.name != work.origin.as_str());
            rows.push(Row::new(work.origin.as_str(), Action::Migrate, vec![under_way()]));
        }
        backups.push(work);
    }
    backups.sort_by(|a, b| a.name.cmp(&b.name));
    backups.dedup_by(|a, b| a.name == b.name);
    backups
}
