//! Reads an estate in as few round trips as the selectors allow.
//!
//! Nothing here fails as a whole: what could not be read is returned as a [`Failure`] beside what could.

mod fetch;
mod measure;
mod request;

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, future, stream};

pub use fetch::{confirm_filter_flags, details, named_tables};
pub use measure::partitions;
pub use request::Request;

use crate::{
    model::{Case, Dataset, DatasetRef, Selector, Table},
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
    let listings = request
        .projects_to_list()
        .into_iter()
        .map(|project| async move { (project, warehouse.datasets(project).await) });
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

    let wants = request.wants(listed);
    let by_get = fetch::gets_are_cheap(wants.values().map(Want::names_len));
    let reads: Vec<_> = wants.iter().map(|(name, want)| read_dataset(warehouse, name, want, by_get)).collect();
    let mut reads = stream::iter(reads).buffer_unordered(CONCURRENCY);
    let mut datasets: BTreeMap<DatasetRef, Observed> = BTreeMap::new();
    while let Some((observed, failures)) = reads.next().await {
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
