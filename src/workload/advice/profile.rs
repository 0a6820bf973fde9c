//! Counts the values of cluster columns in a sample of a table. No value leaves BigQuery.

use super::{Advice, Cardinality};
use crate::{
    model::{Column, Dataset, Table},
    sql::ident,
    text::count,
    warehouse::{Error, ErrorKind, Query, Result, Warehouse},
    workload::partition_column,
};

/// How much of a table is sampled, counting all its columns; only the profiled ones are billed.
const SAMPLE_BYTES: f64 = (1_u64 << 30) as f64;
/// Clustering skips blocks by value, so with fewer values than this most blocks are read anyway.
const FEW_VALUES: u64 = 20;

/// `None` when the table's size is unknown, so that no sample can be capped.
fn query(table: &Table, columns: &[&Column]) -> Option<String> {
    let counts: Vec<_> = columns.iter().map(|c| format!("APPROX_COUNT_DISTINCT(sampled.{})", ident(&c.name))).collect();
    let percent = 100.0 * SAMPLE_BYTES / table.size()?.bytes as f64;
    let sample =
        if percent < 100.0 { format!(" TABLESAMPLE SYSTEM ({:.6} PERCENT)", percent.max(1e-6)) } else { String::new() };
    let key = partition_column(&table.layout.partitioning).filter(|_| table.layout.require_filter);
    // This takes every row, and still counts as a partition filter.
    let filter = key.map(ident).map(|key| format!(" WHERE sampled.{key} IS NULL OR sampled.{key} IS NOT NULL"));
    Some(format!(
        "SELECT COUNT(*), {} FROM {} AS sampled{sample}{}",
        counts.join(", "),
        ident(&table.name),
        filter.unwrap_or_default()
    ))
}

/// Profiles the cluster columns that the advice leaves the table with.
pub(super) async fn add(
    warehouse: &dyn Warehouse,
    table: &Table,
    dataset: &Dataset,
    advice: &mut Advice,
) -> Result<()> {
    let clustering = table.layout.after(&advice.changes).clustering;
    let columns = clustering.0.iter().filter_map(|name| table.column(name.as_str()));
    let columns: Vec<_> = columns.filter(|column| column.data_type != "GEOGRAPHY").collect();
    if columns.is_empty() {
        return Ok(());
    }
    let counts = count_values(warehouse, table, dataset, &columns).await?;
    for Cardinality { column, distinct, sampled_rows } in &counts {
        // A sample in which nothing repeats is too small to tell.
        if *distinct < FEW_VALUES && sampled_rows > distinct {
            advice.warnings.push(format!(
                "{column} has only {} in a sample of {}, too few for clustering on it to skip much",
                count(*distinct, "distinct value"),
                count(*sampled_rows, "row")
            ));
        }
    }
    advice.profile = counts;
    Ok(())
}

async fn count_values(
    warehouse: &dyn Warehouse,
    table: &Table,
    dataset: &Dataset,
    columns: &[&Column],
) -> Result<Vec<Cardinality>> {
    let sql = query(table, columns).ok_or_else(|| Error::new(ErrorKind::NotRecorded, "its size is unknown"))?;
    let query = Query { sql, project: table.name.project().to_owned(), location: dataset.location.clone() };
    let rows = warehouse.query(&query).await?;
    let numbers: Option<Vec<u64>> = rows.into_iter().flatten().map(|cell| cell?.parse().ok()).collect();
    let numbers = numbers
        .filter(|numbers| numbers.len() == columns.len() + 1)
        .ok_or_else(|| Error::new(ErrorKind::Rejected, "the reply is not a row of counts"))?;
    let each = columns.iter().zip(&numbers[1..]);
    Ok(each
        .map(|(column, &distinct)| Cardinality { column: column.name.to_string(), distinct, sampled_rows: numbers[0] })
        .collect())
}
