//! Which layout a table's workload wants. This file gathers the facts; [`layout`] and [`judge`] decide.

mod judge;
mod layout;
mod profile;
mod spread;

use std::collections::HashMap;

use futures::{StreamExt, stream};
use serde::Serialize;

use self::spread::Spread;
use super::{Class, History, Verdict};
use crate::{
    model::{Change, Dataset, Table, TableRef},
    observe,
    warehouse::{Error, ErrorKind, Warehouse},
};

const PROFILES_AT_ONCE: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    pub table: TableRef,
    /// The distinct queries that read the table, their runs, and what those scanned.
    pub queries: usize,
    pub jobs: u64,
    pub bytes: u64,
    pub changes: Vec<Change>,
    /// The changes as a whole policy file.
    pub policy: Option<String>,
    pub evidence: Vec<String>,
    pub warnings: Vec<String>,
    /// Absent when the table is not to be partitioned.
    pub filter: Option<Readiness>,
    pub estimated_saving: Option<Saving>,
    /// The costliest queries that prune no partitions under the advised layout, or may not.
    pub costly_queries: Vec<CostlyQuery>,
    /// With `--profile`, how many values each cluster column has in a sample.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profile: Vec<Cardinality>,
}

/// How the queries stand to a required filter on the advised partition column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Readiness {
    pub column: String,
    /// It is required on this column already.
    pub required: bool,
    pub can_be_required: bool,
    pub filtered: usize,
    pub unfiltered: usize,
    pub uncertain: usize,
}

/// Over the days of history, had the table had the advised layout.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Saving {
    pub bytes: u64,
    pub dollars: f64,
    pub days: u32,
    /// What the estimate assumes.
    pub basis: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CostlyQuery {
    pub job_id: String,
    pub jobs: u64,
    pub bytes: u64,
    pub verdict: Class,
    pub cause: Verdict,
    pub remedy: String,
    /// Only the text format prints them.
    #[serde(skip)]
    pub principals: Vec<String>,
    /// Only under `--show-queries`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cardinality {
    pub column: String,
    pub distinct: u64,
    pub sampled_rows: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// Sample rows to count the values of cluster columns.
    pub profile: bool,
    pub dollars_per_tib: f64,
}

/// In the order that the tables were given.
#[derive(Debug, Default)]
pub struct Advised {
    pub tables: Vec<Advice>,
    /// Tables whose history was read, and holds no job.
    pub idle: Vec<TableRef>,
    pub failures: Vec<(TableRef, Error)>,
}

pub async fn advise(
    warehouse: &dyn Warehouse,
    history: &History,
    tables: &[(&Table, &Dataset)],
    terms: Terms,
) -> Advised {
    let (mut advised, mut used) = (Advised::default(), Vec::new());
    for &(table, dataset) in tables {
        match history.of(&table.name) {
            Some(record) if record.queries.is_empty() => advised.idle.push(table.name.clone()),
            Some(_) => used.push((history.detailed(table), dataset)),
            None => {}
        }
    }
    used.retain(|(table, _)| {
        let unknown = || (table.name.clone(), Error::new(ErrorKind::NotRecorded, "its columns could not be read"));
        advised.failures.extend(table.columns().is_none().then(unknown));
        table.columns().is_some()
    });
    let units: HashMap<_, _> =
        used.iter().filter_map(|(table, _)| Some((&table.name, table.layout.partitioning.granularity()?))).collect();
    let timed =
        used.iter().map(|&(table, dataset)| (&table.name, dataset)).filter(|(name, _)| units.contains_key(name));
    let now = warehouse.now();
    let spreads =
        observe::partitions(warehouse, timed, |name, partitions| Spread::of(&partitions, units[name], now)).await;

    let mut pending = Vec::new();
    for &(table, dataset) in &used {
        let measured = spreads.get(&table.name);
        let spread = measured.and_then(|spread| spread.clone().ok()?).unwrap_or_else(|| Spread::by_age(table, now));
        let mut advice = judge::judge(table, dataset, history, &spread, terms.dollars_per_tib);
        if let Some(Err(error)) = measured {
            advice.warnings.push(format!("its age stands in for the time that its rows cover: {error}"));
        }
        pending.push(async move {
            let profiled =
                if terms.profile { profile::add(warehouse, table, dataset, &mut advice).await } else { Ok(()) };
            (advice, profiled)
        });
    }
    for (advice, profiled) in stream::iter(pending).buffered(PROFILES_AT_ONCE).collect::<Vec<_>>().await {
        let failure = |error: Error| Error::new(error.kind, format!("it could not be profiled: {error}"));
        advised.failures.extend(profiled.err().map(|error| (advice.table.clone(), failure(error))));
        advised.tables.push(advice);
    }
    advised
}
