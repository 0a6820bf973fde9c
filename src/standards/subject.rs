//! What a rule sees of a table, and what it may answer.
//!
//! A rule asks for a fact only once its answer depends on it. One that has not been fetched ends the rule with
//! [`Undecided::Needs`], which is how a check learns what to fetch.

use jiff::Timestamp;

use crate::{
    forecast::Forecast,
    model::{Column, DAY_MS, Dataset, Detail, Layout, Partition, PartitionId, Property, Size, Table},
    policy::Entries,
};

/// A fact that a listing does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    Size,
    /// The type of the first cluster column.
    ClusterType,
    Columns,
    Partitions,
}

impl Need {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Size => "size",
            Self::ClusterType | Self::Columns => "schema",
            Self::Partitions => "partitions",
        }
    }
}

/// Why there is no verdict. Neither is a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undecided {
    Needs(Need),
    Failed(String),
}

/// `None` is a pass.
pub type Verdict = Result<Option<Breach>, Undecided>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub message: String,
    /// The properties whose values are themselves the problem.
    pub blames: Vec<Property>,
    /// Lines of a policy entry that end the breach.
    pub fix: Vec<String>,
}

impl Breach {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), blames: Vec::new(), fix: Vec::new() }
    }

    pub fn blaming(mut self, property: Property) -> Self {
        self.blames.push(property);
        self
    }

    pub fn fixed_by(mut self, property: Property, value: impl std::fmt::Display) -> Self {
        self.fix.push(format!("{property}: {value}"));
        self
    }
}

/// Where a table's rows lie.
#[derive(Clone, Debug)]
pub struct Census {
    pub rows: u64,
    pub unpartitioned_rows: u64,
}

impl Census {
    pub fn of(partitions: &[Partition]) -> Self {
        let unpartitioned = partitions.iter().filter(|partition| partition.id == PartitionId::Unpartitioned);
        Self {
            rows: partitions.iter().map(|partition| partition.rows).sum(),
            unpartitioned_rows: unpartitioned.map(|partition| partition.rows).sum(),
        }
    }
}

/// What was fetched in bulk about one table.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub size: Option<Size>,
    pub cluster_type: Option<&'static str>,
    pub columns: Option<Vec<Column>>,
    pub census: Option<Census>,
    pub forecast: Option<Forecast>,
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub table: &'a Table,
    pub dataset: &'a Dataset,
    /// The table's own, or the one that a policy asks for.
    pub layout: &'a Layout,
    pub now: Timestamp,
    pub detail: Option<&'a Detail>,
    pub facts: Option<&'a Facts>,
    pub policies: Option<&'a Entries>,
}

impl<'a> Subject<'a> {
    /// A table as it is.
    pub fn of(table: &'a Table, dataset: &'a Dataset, now: Timestamp) -> Self {
        Self {
            table,
            dataset,
            layout: &table.layout,
            now,
            detail: table.detail.as_deref(),
            facts: None,
            policies: None,
        }
    }

    fn fetched<T>(&self, fact: impl FnOnce(&'a Facts) -> Option<T>) -> Option<T> {
        self.facts.and_then(fact)
    }

    pub fn size(&self) -> Result<Size, Undecided> {
        let own = self.detail.and_then(|detail| detail.size);
        own.or_else(|| self.fetched(|facts| facts.size)).ok_or(Undecided::Needs(Need::Size))
    }

    pub fn columns(&self) -> Result<&'a [Column], Undecided> {
        let own = self.detail.and_then(|detail| detail.columns.as_deref());
        own.or_else(|| self.fetched(|facts| facts.columns.as_deref())).ok_or(Undecided::Needs(Need::Columns))
    }

    /// `None` where the table is not clustered, or lacks the column.
    pub fn cluster_type(&self) -> Result<Option<&'static str>, Undecided> {
        let Some(first) = self.layout.clustering.0.first() else { return Ok(None) };
        match self.columns() {
            Ok(columns) => Ok(columns.iter().find(|column| column.name == *first).map(|column| column.data_type)),
            Err(_) => self.fetched(|facts| facts.cluster_type).map(Some).ok_or(Undecided::Needs(Need::ClusterType)),
        }
    }

    pub fn census(&self) -> Result<&'a Census, Undecided> {
        self.fetched(|facts| facts.census.as_ref()).ok_or(Undecided::Needs(Need::Partitions))
    }

    pub fn forecast(&self) -> Result<&'a Forecast, Undecided> {
        self.fetched(|facts| facts.forecast.as_ref()).ok_or(Undecided::Needs(Need::Partitions))
    }

    /// Whether this is a partitioning that the table does not have yet.
    pub fn is_repartitioned(&self) -> bool {
        self.layout.partitioning != self.table.layout.partitioning
    }

    pub fn partition_count(&self) -> Result<u64, Undecided> {
        if self.layout.partitioning.is_none() {
            return Ok(0);
        }
        if let Some(count) = self.fetched(|facts| facts.forecast.as_ref()?.partitions) {
            return Ok(count);
        }
        match self.size()? {
            Size { partitions: Some(count), .. } if !self.is_repartitioned() => Ok(count),
            // BigQuery leaves the count out for an empty table.
            Size { rows: 0, .. } => Ok(0),
            Size { .. } => Err(Undecided::Needs(Need::Partitions)),
        }
    }
}

/// The days from one instant to another.
pub fn days_between(from: Timestamp, to: Timestamp) -> f64 {
    (to.as_millisecond() - from.as_millisecond()) as f64 / DAY_MS as f64
}
