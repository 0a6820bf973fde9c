//! Splits a snapshot's text into records and indexes them. A file that is torn or ambiguous is refused whole.

use std::{collections::BTreeMap, fmt, ops::Range};

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{
    Store, StoredDataset, StoredTable,
    record::{END, FORMAT_VERSION, HEADER, HISTORY, Header, PARTITIONS},
};
use crate::{
    model::{Dataset, Table, TableRef},
    workload::TableHistory,
};

/// Prints as `line: message`.
#[derive(Debug)]
pub struct Problem {
    line: usize,
    message: String,
}

impl Problem {
    fn at(text: &str, offset: usize, message: impl Into<String>) -> Self {
        Self { line: text[..offset].bytes().filter(|&byte| byte == b'\n').count() + 1, message: message.into() }
    }

    pub fn in_record(text: &str, record: &Range<usize>, error: &serde_json::Error) -> Self {
        let message = error.to_string();
        let start =
            Self::at(text, record.start, message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause));
        Self { line: start.line + error.line().saturating_sub(1), ..start }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.line, self.message)
    }
}

enum Record {
    Table(Table),
    Dataset(Dataset),
    Header(Header),
    Partitions(TableRef),
    History(TableRef),
    End,
}

pub fn parse(text: String) -> Result<(Store, Option<Timestamp>), Problem> {
    let records = split(&text)?;
    let read = |range: &Range<usize>| classify(&text[range.clone()]);
    let parsed: Vec<_> = records.par_iter().map(read).collect();
    let mut store = Store { text, records, ..Store::default() };
    let (mut taken, mut open) = (None, 0_usize);
    for (at, record) in parsed.into_iter().enumerate() {
        let earlier = match record.map_err(|error| Problem::in_record(&store.text, &store.records[at], &error))? {
            Record::Table(table) => store.add_table(table, at),
            Record::Dataset(dataset) => store.add_dataset(dataset, at),
            Record::Partitions(name) => store.partitions.insert(name, at),
            Record::History(name) => store.history.insert(name, at),
            Record::Header(header) => {
                // Of snapshots joined together the latest time counts, which can only overstate a loss.
                (taken, open) = (taken.max(header.taken), open + 1);
                None
            }
            Record::End => {
                open = open.saturating_sub(1);
                None
            }
        };
        if let Some(earlier) = earlier.filter(|&earlier| store.json(earlier) != store.json(at)) {
            let line = Problem::at(&store.text, store.records[earlier].start, "").line;
            let message = format!("line {line} describes the same resource differently; keep one of the two");
            return Err(Problem::at(&store.text, store.records[at].start, message));
        }
        store.twins.extend(earlier);
    }
    if open > 0 || store.records.is_empty() {
        let cause =
            if open > 0 { "the snapshot is cut short: its last record is missing" } else { "the snapshot is empty" };
        return Err(Problem::at(
            &store.text,
            store.text.trim_end().len(),
            format!("{cause}; take it again with `bqpolicy snapshot`"),
        ));
    }
    Ok((store, taken))
}

/// Where each top-level value lies. An array, as `jq -s` makes, counts as its items.
fn split(text: &str) -> Result<Vec<Range<usize>>, Problem> {
    let range = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + value.get().len()
    };
    let torn = |error| {
        let Problem { line, message } = Problem::in_record(text, &(0..0), &error);
        Problem {
            line,
            message: format!("not valid JSON ({message}); if the file is torn, take it again with `bqpolicy snapshot`"),
        }
    };
    let mut records = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(torn)?;
        if value.get().starts_with('[') {
            records.extend(serde_json::from_str::<Vec<&RawValue>>(value.get()).map_err(torn)?.into_iter().map(range));
        } else {
            records.push(range(value));
        }
    }
    Ok(records)
}

fn classify(json: &str) -> serde_json::Result<Record> {
    #[derive(Deserialize)]
    #[serde(expecting = "a table or dataset resource")]
    struct Head {
        kind: Option<String>,
        table: Option<Value>,
        #[serde(rename = "datasetReference")]
        dataset: Option<IgnoredAny>,
    }
    // Nearly every record is a table, so try that before asking what it is.
    let not_a_table = match Table::without_columns(json) {
        Ok(table) => return Ok(Record::Table(table)),
        Err(error) => error,
    };
    let refuse = |message: String| Err(serde::de::Error::custom(message));
    let head: Head = serde_json::from_str(json)?;
    match head.kind.as_deref().unwrap_or(if head.dataset.is_some() { "bigquery#dataset" } else { "bigquery#table" }) {
        "bigquery#table" => Err(not_a_table),
        "bigquery#dataset" => serde_json::from_str(json).map(Record::Dataset),
        PARTITIONS => TableRef::deserialize(head.table.unwrap_or_default()).map(Record::Partitions),
        // Read whole now: later it would pass for absent history, which holds no change.
        HISTORY => serde_json::from_str(json).map(|history: TableHistory| Record::History(history.table)),
        END => Ok(Record::End),
        HEADER => {
            let header: Header = serde_json::from_str(json)?;
            if header.format_version.split('.').next() != FORMAT_VERSION.split('.').next() {
                let found = header.format_version;
                return refuse(format!(
                    "this bqpolicy reads snapshot format {FORMAT_VERSION}, not {found}; upgrade it"
                ));
            }
            Ok(Record::Header(header))
        }
        other => refuse(format!("a snapshot holds tables and datasets, not {other:?}")),
    }
}

impl Store {
    fn dataset_entry(&mut self, dataset: Dataset) -> &mut StoredDataset {
        self.datasets.entry(dataset.name.clone()).or_insert(StoredDataset {
            dataset,
            record: None,
            tables: BTreeMap::new(),
        })
    }

    /// Returns the record that this one replaces.
    pub(super) fn add_table(&mut self, mut listed: Table, record: usize) -> Option<usize> {
        let detail = listed.detail.take().unwrap_or_default();
        let implied = Dataset { location: detail.location, ..Dataset::new(listed.name.dataset_ref()) };
        let (name, stored) = (listed.name.clone(), StoredTable { listed, size: detail.size, record });
        self.dataset_entry(implied).tables.insert(name, stored).map(|earlier| earlier.record)
    }

    /// Returns the record that this one replaces.
    pub(super) fn add_dataset(&mut self, dataset: Dataset, record: usize) -> Option<usize> {
        let stored = self.dataset_entry(dataset.clone());
        stored.dataset = dataset;
        stored.record.replace(record)
    }
}
