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
            let mut tally = Tally::new(case);
            self.metadata(sql, dataset.name.project(), dataset.location.as_deref(), |row| tally.add(&row)).await?;
            found.extend(tally.of(batch));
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
        let mut sizes = HashMap::new();
        self.metadata(sql, project, location, |row| sizes.extend(size(&row))).await.map(|()| sizes)
    }

    async fn metadata(&self, sql: String, project: &str, location: Option<&str>, take: impl FnMut(Row)) -> Result<()> {
        let job = self.run(&Statement::new(StatementKind::Metadata, sql, project, location)).await?;
        self.each_row(&job.reference, take).await
    }
}

fn key(name: &str, case: Case) -> String {
    if case == Case::Insensitive { fold_case(name) } else { name.to_owned() }
}

fn number<T: std::str::FromStr>(cell: &Option<String>) -> Option<T> {
    cell.as_ref()?.parse().ok()
}

/// Rows of the view as they arrive, which can be ten million for one query.
struct Tally {
    case: Case,
    /// `None` once a row of that table could not be read.
    by_name: HashMap<String, Option<Vec<Partition>>>,
    /// A row without a name could be any table's.
    has_nameless_row: bool,
}

impl Tally {
    fn new(case: Case) -> Self {
        Self { case, by_name: HashMap::new(), has_nameless_row: false }
    }

    fn add(&mut self, row: &Row) {
        let Some(Some(name)) = row.first() else {
            self.has_nameless_row = true;
            return;
        };
        let kept = self.by_name.entry(key(name, self.case)).or_insert_with(|| Some(Vec::new()));
        match (kept.as_mut(), partition(row)) {
            (Some(partitions), Some(partition)) => partitions.push(partition),
            _ => *kept = None,
        }
    }

    /// Each table's partitions, in order. A table with a row that cannot be read is left out.
    fn of(self, tables: &[TableRef]) -> Partitions {
        let measure = |table: &TableRef| {
            let mut partitions =
                self.by_name.get(&key(table.table(), self.case)).cloned().unwrap_or(Some(Vec::new()))?;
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
        if self.has_nameless_row { Partitions::new() } else { tables.iter().filter_map(measure).collect() }
    }
}

fn partition(row: &Row) -> Option<Partition> {
    let [_, id, rows, bytes, modified] = &row[..] else { return None };
    Some(Partition {
        id: PartitionId::parse(id.as_deref())?,
        rows: number(rows)?,
        bytes: number(bytes)?,
        modified: number(modified).and_then(|micros| Timestamp::from_microsecond(micros).ok()),
    })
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
        let mut tally = Tally::new(Case::Sensitive);
        rows.iter().for_each(|row| tally.add(row));
        assert_eq!(tally.of(&tables), expected);
    }
}
