//! Handles that set up and inspect the fake's tables and datasets. Each step takes effect at once.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::fake::{DAY_MS, Dataset, Fake, Name, Partition, Table};

fn millis(days: impl Into<f64>) -> String {
    (days.into() * DAY_MS as f64).round().to_string()
}

fn days(millis: &Value) -> Option<f64> {
    Some(millis.as_str()?.parse::<f64>().ok()? / DAY_MS as f64)
}

pub(super) fn ordinary_table() -> Value {
    json!({
        "creationTime": (Timestamp::now().as_millisecond() - 365 * DAY_MS).to_string(),
        "timePartitioning": {"type": "DAY", "field": "day"},
        "schema": {"fields": [
            {"name": "id", "type": "INTEGER", "mode": "REQUIRED"},
            {"name": "day", "type": "DATE"},
            {"name": "ts", "type": "TIMESTAMP"},
            {"name": "user_id", "type": "STRING"},
            {"name": "kind", "type": "STRING"},
            {"name": "amount", "type": "FLOAT"},
        ]},
    })
}

pub struct TableHandle<'a> {
    pub(super) fake: &'a Fake,
    pub(super) name: String,
}

impl TableHandle<'_> {
    /// Reads or edits the stored table.
    pub fn with<T>(&self, with: impl FnOnce(&mut Table) -> T) -> T {
        self.fake.catalog(|catalog| with(catalog.table(&self.name)))
    }

    /// Merges a patch into the REST resource, unchecked.
    pub fn set(self, patch: Value) -> Self {
        self.with(|table| table.edit(&patch));
        self
    }

    /// Partitioned on a column by `HOUR`, `DAY`, `MONTH` or `YEAR`.
    pub fn by(self, field: &str, unit: &str) -> Self {
        self.set(json!({"timePartitioning": {"type": unit, "field": field}}))
    }

    pub fn by_ingestion(self, unit: &str) -> Self {
        self.set(json!({"timePartitioning": {"type": unit, "field": null}}))
    }

    pub fn by_range(self, field: &str, start: i64, end: i64, interval: i64) -> Self {
        let range = json!({"start": start.to_string(), "end": end.to_string(), "interval": interval.to_string()});
        self.set(json!({"timePartitioning": null, "rangePartitioning": {"field": field, "range": range}}))
    }

    pub fn unpartitioned(self) -> Self {
        self.set(json!({"timePartitioning": null}))
    }

    pub fn view(self) -> Self {
        self.unpartitioned().set(json!({"type": "VIEW", "view": {"query": "SELECT 1", "useLegacySql": false}}))
    }

    pub fn expires(self, days: impl Into<f64>) -> Self {
        self.set(json!({"timePartitioning": {"expirationMs": millis(days)}}))
    }

    pub fn filtered(self) -> Self {
        self.set(json!({"requirePartitionFilter": true}))
    }

    pub fn cluster(self, columns: &[&str]) -> Self {
        self.set(json!({"clustering": {"fields": columns}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.set(json!({"labels": {key: value}}))
    }

    pub fn column(self, name: &str, kind: &str) -> Self {
        let column = json!({"name": name, "type": kind});
        self.with(|table| table.resource["schema"]["fields"].as_array_mut().unwrap().push(column));
        self
    }

    /// Adds one row of 100 bytes for each age in days.
    pub fn ages(self, ages: impl IntoIterator<Item = i64>) -> Self {
        self.fill(ages, 1, 100)
    }

    /// Adds `rows` rows, of `bytes` together, for each age in days, as if written then.
    pub fn fill(self, ages: impl IntoIterator<Item = i64>, rows: u64, bytes: u64) -> Self {
        self.with(|table| {
            let partition =
                |age| Partition { id: table.partition_id(age), rows, bytes, modified: Timestamp::now() - age };
            let new: Vec<_> = ages.into_iter().map(|days| partition(SignedDuration::from_hours(24 * days))).collect();
            table.append(new);
        });
        self
    }

    /// Adds rows to the partition with this ID, such as `20240131` or `__NULL__`.
    pub fn partition(self, id: &str, rows: u64, bytes: u64) -> Self {
        self.with(|table| {
            table.append([Partition { id: Some(id.to_owned()), rows, bytes, modified: Timestamp::now() }])
        });
        self
    }

    /// Patches and DDL will succeed and change nothing.
    pub fn ignoring_writes(self) -> Self {
        self.with(|table| table.ignores_writes = true);
        self
    }

    pub fn exists(&self) -> bool {
        self.fake.catalog(|catalog| catalog.find_table(&Name::table(&self.name)).is_ok())
    }

    pub fn delete(self) {
        self.fake.catalog(|catalog| catalog.delete(&Name::table(&self.name))).unwrap();
    }

    /// What `tables.get` would return.
    pub fn resource(&self) -> Value {
        self.with(Table::get)
    }

    /// The partition expiration.
    pub fn days(&self) -> Option<f64> {
        days(&self.resource()["timePartitioning"]["expirationMs"])
    }

    pub fn requires_filter(&self) -> bool {
        self.resource()["requirePartitionFilter"] == true
    }

    pub fn clustering(&self) -> Vec<String> {
        serde_json::from_value(self.resource()["clustering"]["fields"].clone()).unwrap_or_default()
    }

    pub fn rows(&self) -> u64 {
        self.with(Table::rows)
    }
}

pub struct DatasetHandle<'a> {
    pub(super) fake: &'a Fake,
    pub(super) name: Name,
}

impl DatasetHandle<'_> {
    /// Reads or edits the stored dataset.
    pub fn with<T>(&self, with: impl FnOnce(&mut Dataset) -> T) -> T {
        self.fake.catalog(|catalog| with(catalog.add_dataset(&self.name)))
    }

    /// Merges a patch into the REST resource, unchecked.
    pub fn set(self, patch: Value) -> Self {
        self.with(|dataset| crate::fake::merge(&mut dataset.resource, &patch));
        self
    }

    /// Set it before making the dataset's tables.
    pub fn location(self, location: &str) -> Self {
        self.set(json!({"location": location}))
    }

    pub fn default_expiration(self, days: impl Into<f64>) -> Self {
        self.set(json!({"defaultPartitionExpirationMs": millis(days)}))
    }

    pub fn case_insensitive(self) -> Self {
        self.set(json!({"isCaseInsensitive": true}))
    }

    pub fn linked(self) -> Self {
        let source = json!({"sourceDataset": {"projectId": "publisher", "datasetId": "shared"}});
        self.set(json!({"type": "LINKED", "linkedDatasetSource": source}))
    }

    /// The caller may not see it.
    pub fn denied(self) -> Self {
        self.with(|dataset| dataset.denied = true);
        self
    }

    /// The default partition expiration.
    pub fn days(&self) -> Option<f64> {
        self.with(|dataset| days(&dataset.resource["defaultPartitionExpirationMs"]))
    }

    pub fn table_names(&self) -> Vec<String> {
        self.with(|dataset| dataset.tables.keys().cloned().collect())
    }
}
