//! Forecasts for many tables, from one query a dataset.

use std::collections::HashMap;

use super::Forecast;
use crate::{
    model::{Dataset, Layout, Table, TableKind, TableRef},
    observe,
    warehouse::{ErrorKind, Result, Warehouse},
};

#[derive(Clone, Debug)]
pub struct Row {
    pub table: TableRef,
    pub layout: Layout,
    pub forecast: Result<Forecast>,
}

/// A row for each partitioned table that can take writes, sorted by name.
pub async fn survey(warehouse: &dyn Warehouse, tables: &[(&Table, &Dataset)]) -> Vec<Row> {
    let takes_writes = |(table, dataset): &&(&Table, &Dataset)| {
        table.kind == TableKind::Table && !dataset.read_only && !table.name.is_work_table()
    };
    let mut tables: Vec<_> =
        tables.iter().filter(takes_writes).filter(|(table, _)| !table.layout.partitioning.is_none()).collect();
    tables.sort_by_key(|(table, _)| &table.name);
    let layouts: HashMap<_, _> = tables.iter().map(|(table, _)| (&table.name, &table.layout)).collect();
    let now = warehouse.now();
    let names: Vec<_> = tables.iter().map(|(table, dataset)| (&table.name, *dataset)).collect();
    let digest = |name: &TableRef, partitions: Vec<_>| Forecast::from_partitions(layouts[name], &partitions, now);
    let mut measured = observe::partitions(warehouse, names, digest).await;

    // A snapshot of table resources alone still says how many partitions each has.
    let is_unrecorded =
        |result: &Result<Forecast>| result.as_ref().is_err_and(|error| error.kind == ErrorKind::NotRecorded);
    let unrecorded: Vec<_> =
        measured.iter().filter(|(_, result)| is_unrecorded(result)).map(|(name, _)| name.clone()).collect();
    for (name, got) in unrecorded.iter().zip(observe::details(warehouse, &unrecorded).await) {
        let size = got.ok().and_then(|table| table.size());
        let forecast = match size.and_then(|size| size.partitions.or((size.rows == 0).then_some(0))) {
            Some(count) => Some(Forecast::from_count(layouts[name], count, now)),
            None => Forecast::from_layout(layouts[name]),
        };
        measured.extend(forecast.map(|forecast| (name.clone(), Ok(forecast))));
    }
    let row = |(table, _): &(&Table, &Dataset)| {
        Some(Row { table: table.name.clone(), layout: table.layout.clone(), forecast: measured.remove(&table.name)? })
    };
    tables.into_iter().filter_map(row).collect()
}
