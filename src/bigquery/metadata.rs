//! Sizes of partitions and tables, from `INFORMATION_SCHEMA`.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Client, Statement, StatementKind};
use crate::{
    model::{Case, Dataset, Partition, PartitionId, Size, TableRef, fold_case},
    sql,
    warehouse::{ErrorKind, PARTITION_BATCH, Result, Row},
};

/// Keeps a query of the longest names under BigQuery's 1,024,000 characters.
const MOST_NAME_BYTES: usize = 900_000;

type Partitions = HashMap<TableRef, Vec<Partition>>;

impl Client {
    pub(super) async fn read_partitions(&self, dataset: &Dataset, tables: &[TableRef]) -> Result<Partitions> {
        let mut found = self.partitions_by_name(dataset, tables, Case::Sensitive).await?;
        if dataset.case == Case::Insensitive {
            // The view compares with case, so a name spelt otherwise would look like an empty table.
            // Folding comes second because it may not narrow the view to the 1,000 tables that it can read.
            let empty: Vec<_> = found.extract_if(|_, partitions| partitions.is_empty()).map(|(name, _)| name).collect();
            match self.partitions_by_name(dataset, &empty, Case::Insensitive).await {
                Ok(folded) => found.extend(folded),
                Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
                Err(error) => tracing::warn!("some tables of {} stay unmeasured: {error}", dataset.name),
            }
        }
        Ok(found)
    }

    async fn partitions_by_name(&self, dataset: &Dataset, tables: &[TableRef], case: Case) -> Result<Partitions> {
        let longest = tables.iter().map(|table| table.table().len()).max().unwrap_or(0);
        let mut found = HashMap::with_capacity(tables.len());
        for batch in tables.chunks((MOST_NAME_BYTES / longest.max(1)).clamp(1, PARTITION_BATCH)) {
            let column = if case == Case::Insensitive { "LOWER(table_name)" } else { "table_name" };
            let names: Vec<_> = batch.iter().map(|table| sql::string(&key(table.table(), case))).collect();
            let sql = format!(
                "SELECT table_name, partition_id, total_rows, total_logical_bytes, last_modified_time \
                 FROM {}.INFORMATION_SCHEMA.PARTITIONS WHERE {column} IN ({})",
                sql::ident(&dataset.name),
                names.join(", ")
            );
            let rows = self.metadata(sql, dataset.name.project(), dataset.location.as_deref()).await?;
            found.extend(group(batch, &rows, case));
        }
        Ok(found)
    }

    pub(super) async fn read_sizes(&self, project: &str, location: Option<&str>) -> Result<HashMap<TableRef, Size>> {
        // The view keeps dropped tables for as long as time travel does.
        let sql = format!(
            "SELECT table_schema, table_name, total_rows, total_logical_bytes, total_partitions \
             FROM {}.{}.INFORMATION_SCHEMA.TABLE_STORAGE WHERE NOT deleted",
            sql::ident(project),
            sql::ident(format_args!("region-{}", location.unwrap_or("US").to_lowercase()))
        );
        let size = |row: &Row| {
            let [dataset, table, rows, bytes, partitions] = &row[..] else { return None };
            let size = Size { rows: number(rows)?, bytes: number(bytes)?, partitions: number(partitions) };
            Some((TableRef::new(project, dataset.as_ref()?, table.as_ref()?), size))
        };
        Ok(self.metadata(sql, project, location).await?.iter().filter_map(size).collect())
    }

    async fn metadata(&self, sql: String, project: &str, location: Option<&str>) -> Result<Vec<Row>> {
        let job = self.run(&Statement::new(StatementKind::Metadata, sql, project, location)).await?;
        self.rows(&job.reference).await
    }
}

fn key(name: &str, case: Case) -> String {
    if case == Case::Insensitive { fold_case(name) } else { name.to_owned() }
}

fn number<T: std::str::FromStr>(cell: &Option<String>) -> Option<T> {
    cell.as_ref()?.parse().ok()
}

/// Each table's partitions, in order. A table with a row that cannot be read is left out.
fn group(tables: &[TableRef], rows: &[Row], case: Case) -> Partitions {
    let partition = |row: &Row| {
        let [_, id, rows, bytes, modified] = &row[..] else { return None };
        Some(Partition {
            id: PartitionId::parse(id.as_deref())?,
            rows: number(rows)?,
            bytes: number(bytes)?,
            modified: number(modified).and_then(|micros| Timestamp::from_microsecond(micros).ok()),
        })
    };
    let mut by_name: HashMap<String, Vec<&Row>> = HashMap::new();
    for row in rows {
        // A row without a name could be any table's.
        let Some(Some(name)) = row.first() else { return Partitions::new() };
        by_name.entry(key(name, case)).or_default().push(row);
    }
    let measure = |table: &TableRef| {
        let rows = by_name.get(&key(table.table(), case)).into_iter().flatten();
        let mut partitions: Vec<Partition> = rows.map(|row| partition(row)).collect::<Option<_>>()?;
        partitions.sort_by_key(|partition| partition.id);
        // `__UNPARTITIONED__` can have two rows.
        partitions.dedup_by(|second, first| {
            let same = first.id == second.id;
            if same {
                first.rows += second.rows;
                first.bytes += second.bytes;
                first.modified = first.modified.max(second.modified);
            }
            same
        });
        Some((table.clone(), partitions))
    };
    tables.iter().filter_map(measure).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(cells: [&str; 5]) -> Row {
        cells.map(|cell| (cell != "NULL").then(|| cell.to_owned())).into()
    }

    #[test]
    fn a_table_is_measured_whole_or_not_at_all() {
        let tables = ["good", "empty", "odd_id", "no_size"].map(|name| TableRef::new("p", "d", name));
        let rows = [
            row(["good", "__UNPARTITIONED__", "1", "10", "NULL"]),
            row(["good", "20260101", "5", "50", "1000000"]),
            row(["good", "__UNPARTITIONED__", "2", "20", "2000000"]),
            row(["odd_id", "20260101", "1", "1", "NULL"]),
            row(["odd_id", "__NEW__", "1", "1", "NULL"]),
            row(["no_size", "20260101", "NULL", "1", "NULL"]),
        ];
        let at = |seconds| Timestamp::from_second(seconds).ok();
        let good = vec![
            Partition { id: PartitionId::Key(20260101), rows: 5, bytes: 50, modified: at(1) },
            Partition { id: PartitionId::Unpartitioned, rows: 3, bytes: 30, modified: at(2) },
        ];
        let expected = HashMap::from([(tables[0].clone(), good), (tables[1].clone(), vec![])]);
        assert_eq!(group(&tables, &rows, Case::Sensitive), expected);
    }
}
