//! Partition sizes in bulk: one query for up to 1,000 tables of a dataset.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, stream};

use super::CONCURRENCY;
use crate::{
    model::{Dataset, DatasetRef, Partition, TableRef},
    warehouse::{Error, ErrorKind, PARTITION_BATCH, Result, Warehouse},
};

/// Measures each table, and keeps only what `digest` makes of its partitions, which can be 10,000 a table.
pub async fn partitions<'a, T: Send>(
    warehouse: &dyn Warehouse,
    tables: impl IntoIterator<Item = (&'a TableRef, &'a Dataset)>,
    digest: impl Fn(&TableRef, Vec<Partition>) -> T + Sync,
) -> HashMap<TableRef, Result<T>> {
    let mut datasets: BTreeMap<&DatasetRef, (&Dataset, Vec<TableRef>)> = BTreeMap::new();
    for (name, dataset) in tables {
        datasets.entry(&dataset.name).or_insert_with(|| (dataset, Vec::new())).1.push(name.clone());
    }
    let mut batches = Vec::new();
    for (dataset, names) in datasets.values() {
        batches.extend(names.chunks(PARTITION_BATCH).map(|batch| measure(warehouse, dataset, batch, &digest)));
    }
    let measured: Vec<_> = stream::iter(batches).buffer_unordered(CONCURRENCY).collect().await;
    measured.into_iter().flatten().collect()
}

async fn measure<T>(
    warehouse: &dyn Warehouse,
    dataset: &Dataset,
    names: &[TableRef],
    digest: &(impl Fn(&TableRef, Vec<Partition>) -> T + Sync),
) -> Vec<(TableRef, Result<T>)> {
    let mut found = warehouse.partitions(dataset, names).await;
    let unmeasured = || Error::new(ErrorKind::NotRecorded, "its partition sizes are not available");
    let mut of = |name: &TableRef| match &mut found {
        Ok(found) => found.remove(name).map(|partitions| digest(name, partitions)).ok_or_else(unmeasured),
        Err(error) => Err(error.clone()),
    };
    names.iter().map(|name| (name.clone(), of(name))).collect()
}
