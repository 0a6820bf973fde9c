//! Gets or listings: whichever finds some tables in fewer calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, stream};

use super::{CONCURRENCY, Failure};
use crate::{
    model::{DatasetRef, Selector, Table, TableKind, TableRef},
    warehouse::{Error, ErrorKind, Result, Warehouse, if_exists},
};

/// This many names in a dataset are got one by one: a listing may be 50 pages, and tells less.
const FEW: usize = 4;

/// The calls that the quota lets one method make at once.
const BURST: usize = 100;

#[derive(Default)]
pub(super) struct Found {
    pub tables: Vec<Table>,
    pub complete: bool,
    /// How many gets found nothing.
    pub absent: usize,
    pub failures: Vec<Failure>,
}

/// Whether getting the few names of every dataset still takes one round trip.
pub(super) fn gets_are_cheap(names_per_dataset: impl Iterator<Item = usize>) -> bool {
    names_per_dataset.filter(|&names| names <= FEW).sum::<usize>() <= BURST
}

pub(super) async fn all_tables(warehouse: &dyn Warehouse, dataset: &DatasetRef) -> Found {
    list(warehouse, dataset, |_, _| true).await
}

pub(super) async fn some_tables(
    warehouse: &dyn Warehouse,
    dataset: &DatasetRef,
    names: &BTreeSet<Box<str>>,
    by_get: bool,
) -> Found {
    let mut unseen: BTreeSet<&str> = names.iter().map(AsRef::as_ref).collect();
    let mut found = Found::default();
    if !(names.is_empty() || by_get && names.len() <= FEW) {
        let worth_another = |page: &[Table], pages_left: Option<usize>| {
            page.iter().for_each(|table| _ = unseen.remove(table.name.table()));
            unseen.len() > pages_left.unwrap_or(FEW)
        };
        found = list(warehouse, dataset, worth_another).await;
        if found.complete || !found.failures.is_empty() {
            return found;
        }
    }
    let unseen: Vec<_> = unseen.into_iter().map(|name| dataset.table(name)).collect();
    for (name, got) in unseen.iter().zip(details(warehouse, &unseen).await) {
        match if_exists(got) {
            Ok(Some(table)) => found.tables.push(table),
            Ok(None) => found.absent += 1,
            Err(error) => found.failures.push(Failure { scope: Selector::from(name), error }),
        }
    }
    found
}

/// Lists pages for as long as `go_on`, given the last page and how many are left, says so.
/// A page that fails spoils the whole dataset, so that no decision rests on half a listing.
async fn list(
    warehouse: &dyn Warehouse,
    dataset: &DatasetRef,
    mut go_on: impl FnMut(&[Table], Option<usize>) -> bool + Send,
) -> Found {
    let (mut found, mut token) = (Found::default(), None);
    loop {
        let page = match warehouse.tables(dataset, token.as_deref()).await {
            Ok(page) => page,
            Err(error) if error.kind == ErrorKind::NotFound && token.is_none() => {
                return Found { complete: true, ..found };
            }
            Err(error) => return Found { failures: vec![Failure::of_dataset(dataset, error)], ..Found::default() },
        };
        if page.next.is_some() && page.next == token {
            let error = Error::new(ErrorKind::Rejected, "the listing repeats a page and would never end");
            return Found { failures: vec![Failure::of_dataset(dataset, error)], ..Found::default() };
        }
        let left = page.total.map(|total| total.saturating_sub(found.tables.len() + page.tables.len()));
        let more =
            go_on(&page.tables, left.filter(|&left| left > 0).map(|left| left.div_ceil(page.tables.len().max(1))));
        found.tables.extend(page.tables);
        token = page.next;
        found.complete = token.is_none();
        if found.complete || !more {
            return found;
        }
    }
}

/// Gets each table, with its detail. The results are in the order of `names`.
pub async fn details(warehouse: &dyn Warehouse, names: &[TableRef]) -> Vec<Result<Table>> {
    let gets: Vec<_> =
        names.iter().enumerate().map(|(at, name)| async move { (at, warehouse.table(name).await) }).collect();
    let mut got: Vec<_> = stream::iter(gets).buffer_unordered(CONCURRENCY).collect().await;
    got.sort_by_key(|&(at, _)| at);
    got.into_iter().map(|(_, table)| table).collect()
}

/// Reads tables whose exact names are known, by listing where that is cheaper. `None` means that the table is gone.
pub async fn named_tables(warehouse: &dyn Warehouse, names: &[TableRef]) -> Vec<Result<Option<Table>>> {
    let mut datasets: BTreeMap<DatasetRef, BTreeSet<Box<str>>> = BTreeMap::new();
    for name in names {
        datasets.entry(name.dataset_ref()).or_default().insert(name.table().into());
    }
    let by_get = gets_are_cheap(datasets.values().map(BTreeSet::len));
    let reads: Vec<_> =
        datasets.iter().map(|(dataset, names)| some_tables(warehouse, dataset, names, by_get)).collect();
    let (mut tables, mut failures) = (HashMap::new(), HashMap::new());
    for found in stream::iter(reads).buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await {
        tables.extend(found.tables.into_iter().map(|table| (table.name.clone(), table)));
        failures.extend(found.failures.into_iter().map(|failure| (failure.scope.to_string(), failure.error)));
    }
    let failure = |name: &TableRef| {
        [name, &name.sibling("*")].into_iter().find_map(|scope| failures.get(scope.as_str())).cloned()
    };
    names.iter().map(|name| failure(name).map_or_else(|| Ok(tables.remove(name)), Err)).collect()
}

/// Makes sure of required filters that a listing shows as off, without a get for each.
///
/// BigQuery's listings carry the flag, and some emulators' do not. A listing that shows it on anywhere is
/// believed. Otherwise one burst of gets tells which kind this is, and only the second kind costs the rest.
pub async fn confirm_filter_flags(warehouse: &dyn Warehouse, mut tables: Vec<&mut Table>) -> Vec<Failure> {
    tables.retain(|table| {
        table.detail.is_none() && table.kind == TableKind::Table && !table.layout.partitioning.is_none()
    });
    let mut failures = Vec::new();
    if tables.iter().any(|table| table.layout.require_filter) {
        return failures;
    }
    let sample = tables.len().min(BURST);
    let (sample, rest) = tables.split_at_mut(sample);
    for batch in [sample, rest] {
        let names: Vec<_> = batch.iter().map(|table| table.name.clone()).collect();
        for (table, got) in batch.iter_mut().zip(details(warehouse, &names).await) {
            match if_exists(got) {
                Ok(got) => table.layout.require_filter = got.is_some_and(|got| got.layout.require_filter),
                Err(error) => failures.push(Failure { scope: Selector::from(&table.name), error }),
            }
        }
        if !batch.iter().any(|table| table.layout.require_filter) {
            break;
        }
    }
    failures
}
