//! Analysed history: all that is kept of a table's jobs. Its serde form is the `bqpolicy#history`
//! record of a snapshot, so what is private is skipped here, in the one place that writes it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use super::{Verdict, writer::Tool};
use crate::model::{TableRef, fold_case, whole};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "bqpolicy#history")]
pub struct TableHistory {
    pub table: TableRef,
    #[serde(deserialize_with = "whole")]
    pub days: u32,
    /// Whose jobs were read.
    pub projects: Arc<[String]>,
    /// Jobs may be missing: a project was unreadable, or there were too many.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// The costliest first.
    pub queries: Vec<Arc<Usage>>,
}

/// What the runs of one query did with one table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// One of the runs.
    pub job_id: String,
    #[serde(deserialize_with = "whole")]
    pub jobs: u64,
    /// This table's share of what all the runs scanned.
    #[serde(default, deserialize_with = "whole")]
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads: Option<Reading>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writes: Option<Writing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<Tool>,
    #[serde(skip)]
    pub principals: Vec<String>,
    /// Kept only under `--show-queries`.
    #[serde(skip)]
    pub text: Option<Arc<str>>,
}

impl Usage {
    /// `None` when the query only writes.
    pub fn verdict(&self, column: &str) -> Option<Verdict> {
        self.reads.as_ref().map(|reading| reading.filter(column).verdict)
    }
}

/// How a query filters a table, for every column that could be its partition column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// By name in lower case.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<Arc<str>, Filter>,
    /// The verdict for every other column.
    pub otherwise: Verdict,
    /// Which of `_partitiontime` and `_partitiondate` it names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pseudocolumns: Vec<Arc<str>>,
}

impl Reading {
    pub fn all(verdict: Verdict) -> Self {
        Self { columns: BTreeMap::new(), otherwise: verdict, pseudocolumns: Vec::new() }
    }

    pub fn filter(&self, column: &str) -> Filter {
        let unmentioned = Filter { verdict: self.otherwise, shape: None, days: None };
        self.columns.get(fold_case(column).as_str()).copied().unwrap_or(unmentioned)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    pub verdict: Verdict,
    /// Absent unless it is filtered, and for a predicate that keeps nearly every row, such as `IS NOT NULL`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
    /// How long a stretch of time it keeps, where the text tells.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "quoted_or_not")]
    pub days: Option<f64>,
}

fn quoted_or_not<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => serde_json::from_str(&text),
        number => serde_json::from_value(number),
    }
    .map_err(|_| D::Error::custom("`days` is not a number"))
}

/// How a predicate narrows a column, the narrowest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Range,
    Equality,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writing {
    pub how: WriteKind,
    /// Partitions modified, summed over the runs.
    #[serde(default, deserialize_with = "whole")]
    pub partitions: u64,
}

/// Ordered by how much a statement assumes about the table's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteKind {
    /// INSERT, UPDATE, DELETE, MERGE or TRUNCATE.
    Dml,
    /// A load, copy or query job with the table as its destination.
    Job,
    /// CREATE OR REPLACE TABLE.
    Replace,
}
