//! One dataset's tables with their rows, under BigQuery's rules of expiry, partition limits and renames.

use std::collections::{BTreeMap, BTreeSet};

use bqpolicy::{
    migrate::{Attachments, Axis, Census, Clock, Ran, Side, Slice, Statement},
    model::{Dataset, Expiration, Layout, Partition, PartitionId, Table},
    warehouse::{Error, ErrorKind, Result},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rows::{self, Row, Stored, partition};
use crate::fake::merge;

pub const ROW_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Held {
    pub resource: Value,
    pub rows: Vec<Stored>,
    pub grants: Value,
    pub attachments: Attachments,
    pub is_masked: bool,
    /// When each partition was last written, in milliseconds.
    written: BTreeMap<PartitionId, i64>,
    view: Table,
}

impl Held {
    pub fn layout(&self) -> &Layout {
        &self.view.layout
    }

    pub fn table(&self) -> &Table {
        &self.view
    }

    fn axis(&self) -> Axis {
        Axis::of(&self.view.layout.partitioning, &self.view)
    }

    pub fn sorted_rows(&self) -> Vec<Row> {
        let mut rows: Vec<_> = self.rows.iter().map(|stored| stored.0).collect();
        rows.sort_unstable();
        rows
    }

    pub fn partitions(&self) -> Vec<Partition> {
        let (axis, mut counts) = (self.axis(), BTreeMap::new());
        self.rows.iter().for_each(|stored| *counts.entry(partition(&axis, stored)).or_insert(0) += 1);
        let modified = |id| self.written.get(&id).map(|&ms| jiff::Timestamp::from_millisecond(ms).unwrap());
        counts
            .into_iter()
            .map(|(id, rows)| Partition { id, rows, bytes: rows * ROW_BYTES, modified: modified(id) })
            .collect()
    }
}

pub struct Store {
    pub dataset: Dataset,
    pub tables: BTreeMap<String, Held>,
    pub now_ms: i64,
    /// Whether a write of rows moves the etag and the modification time, which Google does not promise.
    pub shows_writes: bool,
    /// Whether a rename brings the dataset's default partition expiration back, which Google does not say.
    pub rename_inherits: bool,
    /// The partitions that an UPDATE has written.
    pub rewritten: BTreeSet<PartitionId>,
    /// Whole tables' worth of rows that jobs have read, in rows.
    pub scanned: usize,
    edits: i64,
}

pub fn error(kind: ErrorKind, message: &str) -> Error {
    Error::new(kind, message)
}

/// What a job does when it ends, having read its source when it began.
pub type Commit = Box<dyn FnOnce(&mut Store) -> Result<Ran> + Send>;

impl Store {
    pub fn new() -> Self {
        Self {
            dataset: Dataset::new("acme-prod.d".parse().unwrap()),
            tables: BTreeMap::new(),
            now_ms: rows::START * 1000,
            shows_writes: true,
            rename_inherits: false,
            rewritten: BTreeSet::new(),
            scanned: 0,
            edits: 0,
        }
    }

    pub fn find(&mut self, name: &str) -> Result<&mut Held> {
        self.tables.get_mut(name).ok_or_else(|| error(ErrorKind::NotFound, &format!("Not found: Table {name}")))
    }

    #[track_caller]
    pub fn table(&mut self, name: &str) -> &mut Held {
        self.find(name).unwrap()
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        let held = self.tables.get(name)?;
        let (mut resource, rows) = (held.resource.clone(), held.rows.len() as u64);
        (resource["numRows"], resource["numBytes"]) = (rows.into(), (rows * ROW_BYTES).into());
        Some(resource)
    }

    pub fn create(&mut self, body: &Value) -> Result<Value> {
        let name = body["tableReference"]["tableId"].as_str().unwrap();
        if self.tables.contains_key(name) {
            return Err(error(ErrorKind::Duplicate, "Already Exists"));
        }
        self.edits += 1;
        let mut resource = body.clone();
        resource["creationTime"] = (self.now_ms - self.edits).into();
        self.inherit(&mut resource);
        let (view, grants) = (Table::deserialize(&resource).unwrap(), json!({"etag": "0"}));
        let (rows, attachments, written) = Default::default();
        self.tables
            .insert(name.to_owned(), Held { resource, rows, grants, attachments, is_masked: false, written, view });
        self.edit(name, &json!({}))
    }

    fn inherit(&self, resource: &mut Value) {
        let timed = resource.get_mut("timePartitioning").and_then(Value::as_object_mut);
        if let (Some(timed), Some(ms)) = (timed, self.dataset.default_partition_expiration.millis()) {
            timed.entry("expirationMs").or_insert(ms.into());
        }
    }

    /// A patch, with no guard.
    pub fn edit(&mut self, name: &str, body: &Value) -> Result<Value> {
        let held = self.find(name)?;
        let partitioning = held.layout().partitioning.clone();
        merge(&mut held.resource, body);
        held.view = Table::deserialize(&held.resource).unwrap();
        assert_eq!(held.layout().partitioning, partitioning, "partitioning cannot be patched");
        assert!(!partitioning.is_none() || body.get("requirePartitionFilter").is_none());
        self.touch(name);
        self.expire();
        Ok(self.get(name).unwrap())
    }

    fn touch(&mut self, name: &str) {
        self.edits += 1;
        let (etag, now) = (self.edits.to_string(), self.now_ms);
        let resource = &mut self.table(name).resource;
        let modified = now.max(resource["lastModifiedTime"].as_i64().unwrap_or(0) + 1);
        (resource["etag"], resource["lastModifiedTime"]) = (etag.into(), modified.into());
    }

    /// Partitions go once their end is further back than the expiration.
    pub fn expire(&mut self) {
        for held in self.tables.values_mut() {
            let (Axis::Time(clock, unit), Expiration::Millis(ms)) = (held.axis(), held.layout().expiration) else {
                continue;
            };
            let kept_from = unit.floor(rows::at((self.now_ms - ms) / 1000)).as_second();
            let expiring = -315_619_200..kept_from;
            held.rows.retain(|stored| rows::time(&clock, stored).is_none_or(|time| !expiring.contains(&time)));
        }
    }

    /// A writer's DML.
    pub fn write(&mut self, name: &str, change: impl FnOnce(&mut Vec<Stored>)) -> Result<()> {
        let now = self.now_ms;
        let held = self.find(name)?;
        let before: BTreeSet<_> = held.rows.iter().copied().collect();
        change(&mut held.rows);
        let axis = held.axis();
        held.written
            .extend(held.rows.iter().filter(|row| !before.contains(row)).map(|row| (partition(&axis, row), now)));
        if self.shows_writes {
            self.touch(name);
        }
        self.expire();
        Ok(())
    }

    /// New rows, which take the present as their ingestion time.
    pub fn insert(&mut self, name: &str, new: impl IntoIterator<Item = Row>) -> Result<()> {
        let unit = self.find(name)?.layout().partitioning.granularity().unwrap_or_default();
        let ingested = unit.floor(rows::at(self.now_ms / 1000)).as_second();
        self.write(name, |rows| rows.extend(new.into_iter().map(|row| (row, ingested))))
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        if self.find(from)?.resource.get("streamingBuffer").is_some() {
            return Err(error(ErrorKind::Rejected, "Cannot rename a table with streaming data"));
        }
        if self.tables.contains_key(to) {
            return Err(error(ErrorKind::Duplicate, "Already Exists"));
        }
        let mut held = self.tables.remove(from).unwrap();
        if self.dataset.default_table_expiration == Expiration::Never {
            if self.rename_inherits {
                self.inherit(&mut held.resource);
            }
            self.tables.insert(to.to_owned(), held);
            self.edit(to, &json!({"tableReference": {"tableId": to}}))?;
        }
        Ok(())
    }

    fn read(&mut self, side: &Side, slice: &Slice, is_whole_row: bool) -> Result<(Vec<Stored>, Ran)> {
        let held = self.find(side.table.table())?;
        if held.layout().require_filter && side.required != Some(held.axis()) {
            return Err(error(ErrorKind::Rejected, "Cannot query over table without a filter"));
        }
        let ran = Ran {
            filtered: held.attachments.row_policies > 0,
            masked: held.is_masked && is_whole_row,
            ..Ran::default()
        };
        let rows: Vec<_> = held.rows.iter().filter(|row| slice.contains(partition(&side.axis, row))).copied().collect();
        self.scanned += if is_whole_row { rows.len() } else { 0 };
        Ok((rows, ran))
    }

    /// Begins a job. DML commits to the table that it found, under whatever name that has by then.
    pub fn begin(&mut self, statement: &Statement) -> Result<Commit> {
        Ok(match statement.clone() {
            Statement::Peek { side, .. } => {
                let ran = self.read(&side, &Slice::Some { spans: Vec::new(), strays: false }, true)?.1;
                Box::new(|_| Ok(ran))
            }
            Statement::Count { side, slice, fingerprint } => {
                let ((rows, ran), mut census) = (self.read(&side, &slice, fingerprint)?, Census::new());
                for stored in &rows {
                    let digest = census.entry(partition(&side.axis, stored)).or_default();
                    digest.rows += 1;
                    digest.sum += if fingerprint { stored.0.fingerprint() } else { 0 };
                }
                Box::new(move |_| Ok(Ran { census, ..ran }))
            }
            Statement::Copy { from, to, slice } => {
                let (mut rows, ran) = self.read(&from, &slice, true)?;
                if let (Axis::Time(clock, unit), Axis::Time(Clock::Ingestion, _)) = (&from.axis, &to.axis) {
                    rows.iter_mut()
                        .for_each(|row| row.1 = unit.floor(rows::at(rows::time(clock, row).unwrap())).as_second());
                }
                let target = self.find(to.table.table())?;
                check_job_limit(&target.axis(), &rows)?;
                let created = target.view.created;
                Box::new(move |store| {
                    let target = store.tables.iter().find(|(_, held)| held.view.created == created);
                    let name = target.ok_or_else(|| error(ErrorKind::NotFound, "Not found"))?.0.clone();
                    store.write(&name, |all| {
                        all.retain(|row| !slice.contains(partition(&to.axis, row)));
                        all.extend(rows);
                    })?;
                    Ok(ran)
                })
            }
            Statement::Rewrite { side, slice, .. } => {
                let (rows, ran) = self.read(&side, &slice, true)?;
                check_job_limit(&side.axis, &rows)?;
                Box::new(move |store| {
                    store.rewritten.extend(rows.iter().map(|row| partition(&side.axis, row)));
                    store.write(side.table.table(), |_| {}).map(|()| ran)
                })
            }
            Statement::Rename { from, to } => {
                Box::new(move |store| store.rename(from.table(), to.table()).map(|()| Ran::default()))
            }
            Statement::Drop { table } => Box::new(move |store| {
                store.find(table.table())?;
                store.tables.remove(table.table());
                Ok(Ran::default())
            }),
        })
    }
}

fn check_job_limit(axis: &Axis, rows: &[Stored]) -> Result<()> {
    let touched: BTreeSet<_> = rows.iter().map(|row| partition(axis, row)).collect();
    if touched.len() > 4000 { Err(error(ErrorKind::Rejected, "Too many partitions produced by query")) } else { Ok(()) }
}
