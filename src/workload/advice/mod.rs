//! Which layout a table's workload wants. This file gathers the facts; [`layout`] and [`judge`] decide.

mod judge;
mod layout;
mod profile;
mod spread;

use std::collections::HashMap;

use futures::{StreamExt, stream};
pub use profile::query as profile_query;
use serde::Serialize;

use self::spread::Spread;
use super::{Class, History, Verdict};
use crate::{
    model::{Change, Dataset, Table, TableRef},
    observe,
    warehouse::Warehouse,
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

/// Advises on each table that `history` shows in use, in the order given. With `profile` it samples rows.
pub async fn advise(
    warehouse: &dyn Warehouse,
    history: &History,
    tables: &[(&Table, &Dataset)],
    profile: bool,
) -> Vec<Advice> {
    let used = |table: &Table| history.of(&table.name).is_some_and(|record| !record.queries.is_empty());
    let tables: Vec<_> = tables.iter().copied().filter(|(table, _)| used(table)).collect();
    let unit_of = |table: &Table| Some((table.name.clone(), table.layout.partitioning.granularity()?));
    let units: HashMap<_, _> = tables.iter().filter_map(|(table, _)| unit_of(table)).collect();
    let timed =
        tables.iter().map(|&(table, dataset)| (&table.name, dataset)).filter(|(name, _)| units.contains_key(name));
    let now = warehouse.now();
    let spreads =
        observe::partitions(warehouse, timed, |name, partitions| Spread::of(&partitions, units[name], now)).await;

    let one = |&(table, dataset): &(_, _)| {
        let table: &Table = table;
        let measured = spreads.get(&table.name);
        let spread = measured.and_then(|spread| spread.clone().ok()?).unwrap_or_else(|| Spread::by_age(table, now));
        let mut advice = judge::judge(table, dataset, history, &spread);
        if let Some(Err(error)) = measured {
            advice.warnings.push(format!("the table's age stands in for the span of its data: {error}"));
        }
        async move {
            if profile {
                profile::add(warehouse, table, dataset, &mut advice).await;
            }
            advice
        }
    };
    stream::iter(tables.iter().map(one)).buffered(PROFILES_AT_ONCE).collect().await
}
