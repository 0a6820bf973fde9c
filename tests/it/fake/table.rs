//! One stored table: its REST resource and the statistics of its partitions.

use std::sync::atomic::{AtomicU64, Ordering};

use jiff::{SignedDuration, Span, Timestamp, civil::DateTime, tz::TimeZone};
use serde_json::{Value, json};

use super::{Refusal, rules};

pub const DAY_MS: i64 = 86_400_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// `None` in an unpartitioned table.
    pub id: Option<String>,
    pub rows: u64,
    pub bytes: u64,
    pub modified: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Without the sizes, which [`Self::get`] adds.
    pub resource: Value,
    pub partitions: Vec<Partition>,
    pub iam_bindings: Vec<Value>,
    pub row_policies: Vec<Value>,
    /// Patches and DDL are acknowledged and forgotten.
    pub ignores_writes: bool,
}

/// A JSON merge patch: objects merge, `null` removes, and all else is replaced.
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(members) = patch else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in members {
        match value {
            Value::Null => drop(target.as_object_mut().unwrap().shift_remove(key)),
            _ => merge(&mut target[key], value),
        }
    }
}

/// An int64 field, which the API takes as a string or a number.
pub(super) fn int(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

pub(super) fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

/// Gives a resource a new etag and a later modification time.
pub(super) fn touch(resource: &mut Value) {
    static EDITS: AtomicU64 = AtomicU64::new(0);
    resource["etag"] = format!("e{}==", EDITS.fetch_add(1, Ordering::Relaxed)).into();
    let modified = now_ms().max(int(&resource["lastModifiedTime"]).unwrap_or(0) + 1);
    resource["lastModifiedTime"] = modified.to_string().into();
}

impl Table {
    /// Merges `patch` in with none of BigQuery's checks, as a test's setup or a rival does.
    pub fn edit(&mut self, patch: &Value) {
        self.expire();
        merge(&mut self.resource, patch);
        if let (Some(flag), true) = (patch.get("requirePartitionFilter"), self.resource["timePartitioning"].is_object())
        {
            merge(&mut self.resource["timePartitioning"], &json!({"requirePartitionFilter": flag}));
        } else if let Some(flag) = patch["timePartitioning"].get("requirePartitionFilter") {
            merge(&mut self.resource, &json!({"requirePartitionFilter": flag}));
        }
        if patch.get("lastModifiedTime").is_none() {
            touch(&mut self.resource);
        }
        self.expire();
    }

    /// What `tables.patch` and `SET OPTIONS` do.
    pub fn patch(&mut self, patch: &Value) -> Result<(), Refusal> {
        let mut patch = patch.clone();
        rules::drop_read_only(&mut patch)?;
        let mut after = self.resource.clone();
        merge(&mut after, &patch);
        rules::check_change(&self.resource, &after, &patch)?;
        if !self.ignores_writes {
            self.edit(&patch);
        }
        Ok(())
    }

    /// The reply of `tables.get`.
    pub fn get(&mut self) -> Value {
        let mut sizes = json!({"numRows": self.rows().to_string(), "numBytes": self.bytes().to_string()});
        if self.partitions.iter().any(|partition| partition.id.is_some()) {
            sizes["numPartitions"] = self.partitions.len().to_string().into();
        }
        // Sizes that a test wrote into the resource stand.
        let mut resource = self.resource.clone();
        for (key, size) in sizes.as_object().unwrap() {
            resource.as_object_mut().unwrap().entry(key).or_insert(size.clone());
        }
        resource
    }

    pub fn rows(&mut self) -> u64 {
        self.expire();
        self.partitions.iter().map(|partition| partition.rows).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.partitions.iter().map(|partition| partition.bytes).sum()
    }

    pub fn expiration_ms(&self) -> Option<i64> {
        int(&self.resource["timePartitioning"]["expirationMs"])
    }

    /// The ID of the partition that holds a row this old. `None` unless partitioned by time.
    pub fn partition_id(&self, age: SignedDuration) -> Option<String> {
        let digits = match self.resource.get("timePartitioning")?["type"].as_str() {
            Some("HOUR") => 10,
            Some("MONTH") => 6,
            Some("YEAR") => 4,
            _ => 8,
        };
        Some((Timestamp::now() - age).strftime("%Y%m%d%H").to_string()[..digits].to_owned())
    }

    /// Writes rows. Those of a partition that is too old expire on arrival.
    pub fn append(&mut self, partitions: impl IntoIterator<Item = Partition>) {
        self.partitions.extend(partitions);
        self.partitions.sort_by(|a, b| a.id.cmp(&b.id));
        self.partitions.dedup_by(|more, kept| {
            let same = more.id == kept.id;
            if same {
                (kept.rows, kept.bytes) = (kept.rows + more.rows, kept.bytes + more.bytes);
                kept.modified = kept.modified.max(more.modified);
            }
            same
        });
        self.edit(&json!({}));
    }

    /// Drops for good each partition whose end is further back than the expiration.
    pub fn expire(&mut self) {
        let Some(expiration) = self.expiration_ms() else { return };
        let cutoff = now_ms().saturating_sub(expiration);
        self.partitions.retain(|partition| partition.id.as_deref().and_then(end_ms).is_none_or(|end| end > cutoff));
    }
}

fn end_ms(id: &str) -> Option<i64> {
    let length = match id.len() {
        4 => Span::new().years(1),
        6 => Span::new().months(1),
        8 => Span::new().days(1),
        10 => Span::new().hours(1),
        _ => return None,
    };
    let part = |at: usize, default| id.get(at..at + 2).map_or(Some(default), |digits| digits.parse().ok());
    let start = DateTime::new(id[..4].parse().ok()?, part(4, 1)?, part(6, 1)?, part(8, 0)?, 0, 0, 0).ok()?;
    Some(TimeZone::UTC.to_timestamp(start.checked_add(length).ok()?).ok()?.as_millisecond())
}
