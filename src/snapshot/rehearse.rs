//! What a write does to a snapshot: the patch that BigQuery would take, and the partitions that it would expire.

use std::io;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Store, record::PartitionsRecord};
use crate::{
    model::{Change, Expiration, Granularity, Loss, Table, TableRef, Target, Write},
    warehouse::Result,
};

impl Store {
    pub(super) fn resource(&self, target: &Target) -> Result<Value> {
        match target {
            Target::Table(name) => self.read(self.table(name)?.record),
            Target::Dataset(name) => match self.dataset(name)?.record {
                Some(record) => self.read(record),
                None => Ok(json!({
                    "kind": "bigquery#dataset",
                    "datasetReference": {"projectId": name.project(), "datasetId": name.dataset()},
                })),
            },
        }
    }

    pub(super) fn rehearse(&mut self, write: &Write, now: Timestamp) -> Result<()> {
        let mut resource = self.resource(&write.target)?;
        let mut patch = write.patch_body();
        if patch.get("requirePartitionFilter").is_some() && resource.get("timePartitioning").is_some() {
            patch["timePartitioning"]["requirePartitionFilter"] = Value::Null;
        }
        merge(&mut resource, patch);
        match &write.target {
            Target::Table(name) => {
                let shorter = write.changes.iter().find_map(Change::shortens_to);
                if let Some((expiration, unit)) = shorter.zip(write.partitioning.granularity()) {
                    self.expire(name, &mut resource, unit, expiration, now)?;
                }
                let record = self.put(Some(self.table(name)?.record), &resource);
                self.add_table(self.read::<Table>(record)?, record);
            }
            Target::Dataset(name) => {
                let record = self.put(self.dataset(name)?.record, &resource);
                self.add_dataset(self.read(record)?, record);
            }
        }
        Ok(())
    }

    fn expire(
        &mut self,
        name: &TableRef,
        resource: &mut Value,
        unit: Granularity,
        expiration: Expiration,
        now: Timestamp,
    ) -> Result<()> {
        let (Some(&record), Some(mut kept)) = (self.partitions.get(name), self.partitions(name)?) else {
            return Ok(());
        };
        kept.retain(|partition| partition.expires_by(unit, expiration, now) != Some(true));
        let left: Loss = kept.iter().map(Loss::from).sum();
        for (key, value) in [("numRows", left.rows), ("numBytes", left.bytes), ("numPartitions", left.partitions)] {
            if let Some(stated) = resource.get_mut(key) {
                *stated = value.to_string().into();
            }
        }
        self.put(Some(record), &PartitionsRecord::new(name, &kept));
        Ok(())
    }

    /// Replaces a record, or adds one. The new text goes at the end, so other records stay where they are.
    fn put(&mut self, record: Option<usize>, value: &impl Serialize) -> usize {
        let start = self.text.len();
        self.text.push_str(&serde_json::to_string(value).expect("records are plain JSON"));
        let record = record.unwrap_or_else(|| {
            self.records.push(0..0);
            self.records.len() - 1
        });
        self.records[record] = start..self.text.len();
        self.changed = true;
        record
    }

    /// One record a line, without those that a later twin stands for.
    pub(super) fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        for record in (0..self.records.len()).filter(|record| !self.twins.contains(record)) {
            // A line break in JSON is never inside a string.
            self.json(record).lines().try_for_each(|line| out.write_all(line.trim().as_bytes()))?;
            out.write_all(b"\n")?;
        }
        Ok(())
    }
}

/// As `tables.patch` does: objects merge, `null` removes, and anything else replaces.
fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.shift_remove(&key);
                } else {
                    merge(target.entry(key).or_insert_with(|| json!({})), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}
