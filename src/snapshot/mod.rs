//! A snapshot file as a [`Warehouse`]: a sequence of REST resources, plus records of our own.
//!
//! Writes change the copy in memory, and [`Warehouse::commit`] replaces the file in one step.

mod capture;
mod parse;
mod record;
mod rehearse;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    path::{Path, PathBuf},
    sync::{RwLock, RwLockReadGuard},
};

use anyhow::Context;
use async_trait::async_trait;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use capture::{Capture, capture};

use crate::{
    files,
    model::{Case, Dataset, DatasetRef, Partition, Size, Table, TableRef, Target, Write, fold_case},
    warehouse::{DatasetListing, Error, ErrorKind, Query, Receipt, Result, Source, TablePage, Warehouse},
};
use record::PartitionsRecord;

const MAX_BYTES: u64 = 4 << 30;

pub struct Snapshot {
    path: PathBuf,
    taken: Option<Timestamp>,
    store: RwLock<Store>,
}

/// The file's text, and where each resource is in it. Schemas, partitions and history are kept as text.
#[derive(Default)]
struct Store {
    text: String,
    records: Vec<Range<usize>>,
    datasets: BTreeMap<DatasetRef, StoredDataset>,
    partitions: HashMap<TableRef, usize>,
    history: HashMap<TableRef, usize>,
    /// Records that a later, identical one repeats.
    twins: BTreeSet<usize>,
    changed: bool,
}

struct StoredDataset {
    dataset: Dataset,
    /// `None` when only its tables are in the file.
    record: Option<usize>,
    tables: BTreeMap<TableRef, StoredTable>,
}

struct StoredTable {
    listed: Table,
    size: Option<Size>,
    record: usize,
}

impl Snapshot {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let text = files::read_text(path, MAX_BYTES)
            .with_context(|| format!("cannot read the snapshot {}", path.display()))?;
        let (store, taken) = parse::parse(text).map_err(|problem| anyhow::anyhow!("{}:{problem}", path.display()))?;
        Ok(Self { path: path.to_owned(), taken, store: RwLock::new(store) })
    }

    /// Every project in the file, sorted.
    pub fn projects(&self) -> Vec<String> {
        let store = self.store();
        let projects: BTreeSet<_> = store.datasets.keys().map(DatasetRef::project).collect();
        projects.into_iter().map(str::to_owned).collect()
    }

    fn store(&self) -> RwLockReadGuard<'_, Store> {
        self.store.read().expect("no writer panics")
    }
}

fn absent(name: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotFound, format!("{name} is not in the snapshot"))
}

impl Store {
    fn json(&self, record: usize) -> &str {
        &self.text[self.records[record].clone()]
    }

    fn read<T: DeserializeOwned>(&self, record: usize) -> Result<T> {
        serde_json::from_str(self.json(record)).map_err(|error| {
            let problem = parse::Problem::in_record(&self.text, &self.records[record], &error);
            Error::new(ErrorKind::Rejected, format!("the snapshot is damaged at line {problem}"))
        })
    }

    fn dataset(&self, name: &DatasetRef) -> Result<&StoredDataset> {
        let in_another_case = |stored: &&StoredDataset| {
            stored.dataset.case == Case::Insensitive && stored.dataset.name.as_str().eq_ignore_ascii_case(name.as_str())
        };
        self.datasets.get(name).or_else(|| self.datasets.values().find(in_another_case)).ok_or_else(|| absent(name))
    }

    fn table(&self, name: &TableRef) -> Result<&StoredTable> {
        let StoredDataset { dataset, tables, .. } = self.dataset(&name.dataset_ref())?;
        let in_another_case = || {
            let name = (dataset.case == Case::Insensitive).then(|| fold_case(name.table()))?;
            tables.values().find(|stored| fold_case(stored.listed.name.table()) == name)
        };
        tables.get(name).or_else(in_another_case).ok_or_else(|| absent(name))
    }

    /// `None` when the file does not say. A table that has no rows has no partitions.
    fn partitions(&self, name: &TableRef) -> Result<Option<Vec<Partition>>> {
        match self.partitions.get(name) {
            Some(&record) => Ok(self.read::<PartitionsRecord>(record)?.into_partitions()),
            None => Ok(self.table(name)?.size.filter(|size| size.rows == 0).map(|_| Vec::new())),
        }
    }
}

#[async_trait]
impl Warehouse for Snapshot {
    fn source(&self) -> Source {
        Source::Snapshot { path: self.path.display().to_string(), taken: self.taken }
    }

    fn now(&self) -> Timestamp {
        self.taken.unwrap_or_else(Timestamp::now)
    }

    fn bytes_billed(&self) -> u64 {
        0
    }

    async fn datasets(&self, project: &str) -> Result<DatasetListing> {
        let names = self.store().datasets.keys().filter(|name| name.project() == project).cloned().collect();
        Ok(DatasetListing { names, unreachable: Vec::new() })
    }

    async fn dataset(&self, name: &DatasetRef) -> Result<Dataset> {
        Ok(self.store().dataset(name)?.dataset.clone())
    }

    async fn tables(&self, dataset: &DatasetRef, _: Option<&str>) -> Result<TablePage> {
        let tables: Vec<_> =
            self.store().dataset(dataset)?.tables.values().map(|stored| stored.listed.clone()).collect();
        Ok(TablePage { total: Some(tables.len()), tables, next: None })
    }

    async fn table(&self, name: &TableRef) -> Result<Table> {
        let store = self.store();
        let mut table: Table = store.read(store.table(name)?.record)?;
        table.detail.get_or_insert_default();
        Ok(table)
    }

    async fn resource(&self, target: &Target) -> Result<Value> {
        self.store().resource(target)
    }

    async fn partitions(&self, _: &Dataset, tables: &[TableRef]) -> Result<HashMap<TableRef, Vec<Partition>>> {
        use rayon::prelude::*;
        let store = &*self.store();
        let of = |name: &TableRef| store.partitions(name).map(|found| Some((name.clone(), found?))).transpose();
        tables.par_iter().filter_map(of).collect()
    }

    async fn sizes(&self, project: &str, location: Option<&str>) -> Result<HashMap<TableRef, Size>> {
        let is_here = |dataset: &Dataset| {
            dataset.name.project() == project
                && location.zip(dataset.location.as_deref()).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        let store = self.store();
        let tables =
            store.datasets.values().filter(|stored| is_here(&stored.dataset)).flat_map(|stored| &stored.tables);
        Ok(tables.filter_map(|(name, stored)| Some((name.clone(), stored.size?))).collect())
    }

    async fn query(&self, _: &Query) -> Result<Vec<crate::warehouse::Row>> {
        Err(Error::new(ErrorKind::NotRecorded, "a snapshot holds no rows to query"))
    }

    fn recorded_history(&self, tables: &[&TableRef]) -> Option<Vec<(TableRef, String)>> {
        let store = self.store();
        Some(
            tables
                .iter()
                .filter_map(|&name| Some((name.clone(), store.json(*store.history.get(name)?).to_owned())))
                .collect(),
        )
    }

    async fn write(&self, write: &Write, _: Option<&str>, _: Option<&str>) -> Result<Receipt> {
        self.store.write().expect("no writer panics").rehearse(write, self.now()).map(|()| Receipt::default())
    }

    async fn commit(&self) -> Result<()> {
        let store = self.store();
        if !store.changed {
            return Ok(());
        }
        files::replace(&self.path, |out| store.write_to(out))
            .map_err(|error| Error::new(ErrorKind::Rejected, format!("{error:#}")))
    }
}
