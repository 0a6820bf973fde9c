//! Reads an estate in as few round trips as the selectors allow.
//!
//! Nothing here fails as a whole: what could not be read is returned as a [`Failure`] beside what could.

mod fetch;
mod measure;
mod request;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{FutureExt, StreamExt, future, stream};

pub use fetch::{confirm_filter_flags, details, named_tables};
pub use measure::partitions;
pub use request::Request;

use crate::{
    model::{Case, Dataset, DatasetRef, Selector, Table, fold_case},
    warehouse::{Error, ErrorKind, Warehouse, if_exists},
};
use request::Want;

/// Calls in flight at once. The back end paces them to the quota.
pub const CONCURRENCY: usize = 250;

#[derive(Debug, Default)]
pub struct Estate {
    /// Sorted by name.
    pub datasets: Vec<Observed>,
    pub failures: Vec<Failure>,
}

/// A dataset and those of its tables that were read, which may be more than were asked for.
#[derive(Debug)]
pub struct Observed {
    pub dataset: Arc<Dataset>,
    /// Sorted by name.
    pub tables: Vec<Table>,
    /// Whether `tables` is the whole dataset.
    pub complete: bool,
}

/// Tables that could not be read. Nothing may be concluded about them, least of all that they are fine.
#[derive(Clone, Debug)]
pub struct Failure {
    pub scope: Selector,
    pub error: Error,
}

impl Failure {
    fn of_dataset(name: &DatasetRef, error: Error) -> Self {
        Self { scope: Selector::from(&name.any_table()), error }
    }
}

impl Estate {
    pub fn tables(&self) -> impl Iterator<Item = (&Table, &Arc<Dataset>)> {
        self.datasets.iter().flat_map(|observed| observed.tables.iter().map(|table| (table, &observed.dataset)))
    }

    pub fn dataset_names(&self) -> Vec<DatasetRef> {
        self.datasets.iter().map(|observed| observed.dataset.name.clone()).collect()
    }

    /// The datasets in which the selector could match.
    pub fn reached_by<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = &'a Observed> {
        let at = selector
            .as_dataset()
            .and_then(|name| self.datasets.binary_search_by(|seen| seen.dataset.name.cmp(&name)).ok());
        let candidates = at.map_or(&self.datasets[..], |at| &self.datasets[at..=at]);
        candidates.iter().filter(|observed| selector.reaches(&observed.dataset.name, observed.dataset.case))
    }

    pub fn matched_by<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = &'a Table> {
        self.reached_by(selector).flat_map(|observed| {
            observed.tables.iter().filter(|table| selector.matches(&table.name, observed.dataset.case))
        })
    }

    /// Whether a table that the selector matches could be among those that were not read.
    pub fn may_hide(&self, selector: &Selector) -> bool {
        self.failures.iter().any(|failure| failure.scope.narrow(selector).is_some())
    }

    /// Keeps the tables that any of the selectors matches.
    pub fn retain(&mut self, selectors: &[Selector]) {
        for Observed { dataset, tables, complete } in &mut self.datasets {
            let before = tables.len();
            tables.retain(|table| selectors.iter().any(|selector| selector.matches(&table.name, dataset.case)));
            *complete &= tables.len() == before;
        }
    }
}

/// Reads every table that the request could match.
///
/// A dataset named outright is fetched outright, because `datasets.list` hides those that the caller may not see.
pub async fn observe(warehouse: &dyn Warehouse, request: &Request<'_>) -> Estate {
    let mut estate = Estate::default();
    let mut listed = Vec::new();
    let projects = request.projects_to_list();
    let listings = projects.iter().map(|&project| async move { (project, warehouse.datasets(project).await) });
    for (project, listing) in future::join_all(listings).await {
        let error = match listing {
            Ok(listing) => {
                listed.extend(listing.names);
                let regions = listing.unreachable.join(", ");
                let message = format!("BigQuery could not list the datasets in {regions}; try again");
                (!regions.is_empty()).then(|| Error::new(ErrorKind::Unreachable, message))
            }
            Err(error) => Some(error),
        };
        estate.failures.extend(error.map(|error| Failure::of_dataset(&DatasetRef::new(project, "*"), error)));
    }

    let wants = request.wants(&listed);
    let mut reads = read_datasets(warehouse, wants.iter().collect()).await;
    let absent = reads.iter().filter(|read| read.observed.is_none() && read.failures.is_empty());
    let absent: Vec<_> = absent.map(|read| read.asked).collect();
    let unlisted: BTreeSet<_> = absent.iter().map(|name| name.project()).filter(|p| !projects.contains(p)).collect();
    let listings = future::join_all(unlisted.into_iter().map(|project| warehouse.datasets(project))).await;
    listed.extend(listings.into_iter().flatten().flat_map(|listing| listing.names));
    let respelt = other_spellings(absent, &listed);
    let respelt =
        read_datasets(warehouse, respelt.into_iter().map(|(name, typed)| (name, &wants[typed])).collect()).await;
    let may_be_meant = |read: &Read| read.observed.as_ref().is_none_or(|seen| seen.dataset.case == Case::Insensitive);
    reads.extend(respelt.into_iter().filter(may_be_meant));

    let mut datasets: BTreeMap<DatasetRef, Observed> = BTreeMap::new();
    for Read { observed, failures, .. } in reads {
        estate.failures.extend(failures);
        let Some(mut observed) = observed else { continue };
        // A case-insensitive dataset can be asked for under two spellings.
        if let Some(twin) = datasets.remove(&observed.dataset.name) {
            observed.tables.extend(twin.tables);
            observed.complete |= twin.complete;
        }
        observed.tables.sort_by(|a, b| a.name.cmp(&b.name));
        observed.tables.dedup_by(|a, b| a.name == b.name);
        observed.tables.shrink_to_fit();
        datasets.insert(observed.dataset.name.clone(), observed);
    }
    estate.datasets = datasets.into_values().collect();
    estate.failures.sort_by_cached_key(|failure| failure.scope.to_string());
    estate
}

/// How the reading of one dataset ended. It is absent if there is neither a dataset nor a failure.
struct Read<'a> {
    asked: &'a DatasetRef,
    observed: Option<Observed>,
    failures: Vec<Failure>,
}

async fn read_datasets<'a>(warehouse: &dyn Warehouse, wants: Vec<(&'a DatasetRef, &Want)>) -> Vec<Read<'a>> {
    let by_get = fetch::gets_are_cheap(wants.iter().map(|(_, want)| want.names_len()));
    let mut reads = Vec::new();
    for (asked, want) in wants {
        let read = read_dataset(warehouse, asked, want, by_get);
        reads.push(read.map(move |(observed, failures)| Read { asked, observed, failures }));
    }
    stream::iter(reads).buffer_unordered(CONCURRENCY).collect().await
}

/// Pairs each absent name with the listed datasets that differ from it only in letter case.
/// Google does not say that a get finds a case-insensitive dataset under another spelling.
fn other_spellings<'a>(absent: Vec<&'a DatasetRef>, listed: &'a [DatasetRef]) -> Vec<(&'a DatasetRef, &'a DatasetRef)> {
    let mut spellings: BTreeMap<String, Vec<&DatasetRef>> = BTreeMap::new();
    for name in listed {
        spellings.entry(fold_case(name.as_str())).or_default().push(name);
    }
    let others = |typed: &'a DatasetRef| {
        let names = spellings.get(&fold_case(typed.as_str())).into_iter().flatten().copied();
        names.filter(move |&name| name != typed).map(move |name| (name, typed))
    };
    absent.into_iter().flat_map(others).collect()
}

async fn read_dataset(
    warehouse: &dyn Warehouse,
    name: &DatasetRef,
    want: &Want,
    by_get: bool,
) -> (Option<Observed>, Vec<Failure>) {
    let tables = async {
        match want {
            Want::Everything => fetch::all_tables(warehouse, name).await,
            Want::Names(names) => fetch::some_tables(warehouse, name, names, by_get).await,
        }
    };
    let (dataset, mut found) = future::join(warehouse.dataset(name), tables).await;
    let dataset = match if_exists(dataset) {
        Ok(Some(dataset)) => Arc::new(dataset),
        Ok(None) => return (None, Vec::new()),
        Err(error) => return (None, vec![Failure::of_dataset(name, error)]),
    };
    let mut failures = found.failures;
    if dataset.case == Case::Insensitive && !found.complete && failures.is_empty() && found.absent > 0 {
        // Only the listing settles whether a name is absent in every spelling.
        found = fetch::all_tables(warehouse, name).await;
        failures = found.failures;
    }
    (Some(Observed { dataset, tables: found.tables, complete: found.complete }), failures)
}
