//! Fetches the facts that rules asked for, in bulk where that is cheaper than a get a table.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future;

use super::subject::{Census, Facts, Need};
use crate::{
    forecast::Forecast,
    model::{Column, Dataset, Size, Table, TableRef},
    observe, sql, text,
    warehouse::{ErrorKind, Query, Result, Row, Warehouse},
};

/// This many gets take one round trip under the quota, and unlike a query they are free.
const FEW: usize = 100;

/// Up to this many datasets are named in a query, which keeps it under BigQuery's limit on length.
const MOST_DATASETS: usize = 500;

/// One table, and what has been found out about it.
pub struct Dossier<'a> {
    pub table: &'a Table,
    pub dataset: &'a Dataset,
    pub facts: Facts,
    /// What rules are waiting for.
    pub wanted: Vec<Need>,
    /// What was looked for in vain, and why.
    pub lacking: Vec<(Need, String)>,
    was_got: bool,
    refusal: Option<String>,
}

impl<'a> Dossier<'a> {
    pub fn new(table: &'a Table, dataset: &'a Dataset) -> Self {
        let (facts, wanted, lacking) = Default::default();
        Self { table, dataset, facts, wanted, lacking, was_got: table.detail.is_some(), refusal: None }
    }

    pub fn why_lacking(&self, need: Need) -> Option<&str> {
        self.lacking.iter().find(|(own, _)| *own == need).map(|(_, why)| why.as_str())
    }

    fn awaits(&self, need: Need) -> bool {
        let facts = &self.facts;
        self.wanted.contains(&need)
            && match need {
                Need::Size => facts.size.is_none(),
                Need::ClusterType => facts.cluster_type.is_none() && facts.columns.is_none(),
                Need::Columns => facts.columns.is_none(),
                Need::Partitions => facts.census.is_none(),
            }
    }

    fn awaits_a_get(&self) -> bool {
        !self.was_got && [Need::Size, Need::ClusterType, Need::Columns].into_iter().any(|need| self.awaits(need))
    }
}

/// Moves each of `wanted` into `facts` or `lacking`.
pub async fn gather(warehouse: &dyn Warehouse, dossiers: &mut [&mut Dossier<'_>]) {
    if dossiers.iter().filter(|dossier| dossier.awaits_a_get()).count() <= FEW {
        get(warehouse, dossiers).await;
    }
    let awaiting =
        |need| dossiers.iter().filter(|it| it.awaits(need)).map(|it| (it.table, it.dataset)).collect::<Vec<_>>();
    let [sized, clustered, described, counted] =
        [Need::Size, Need::ClusterType, Need::Columns, Need::Partitions].map(awaiting);
    let (now, layouts) =
        (warehouse.now(), counted.iter().map(|(table, _)| (&table.name, &table.layout)).collect::<HashMap<_, _>>());
    let counted: Vec<_> = counted.iter().map(|&(table, dataset)| (&table.name, dataset)).collect();
    let (sizes, leading, mut columns, mut measured) = futures::join!(
        sizes(warehouse, &sized),
        columns(warehouse, &clustered, "clustering_ordinal_position = 1"),
        columns(warehouse, &described, "is_hidden = 'NO'"),
        observe::partitions(warehouse, counted, |name, partitions| {
            (Census::of(&partitions), Forecast::from_partitions(layouts[name], &partitions, now))
        }),
    );

    for dossier in dossiers.iter_mut() {
        let (table, facts) = (dossier.table, &mut dossier.facts);
        facts.size = facts.size.or(sizes.get(&table.name).copied());
        facts.columns = facts.columns.take().or(columns.remove(&table.name));
        let first = leading
            .get(&table.name)
            .into_iter()
            .flatten()
            .find(|column| table.layout.clustering.0.first() == Some(&column.name));
        facts.cluster_type = facts.cluster_type.or(first.map(|column| column.data_type));
        match measured.remove(&table.name) {
            Some(Ok((census, forecast))) => (facts.census, facts.forecast) = (Some(census), Some(forecast)),
            Some(Err(error)) => {
                // A snapshot of table resources alone still says how many partitions each has.
                let count = table.size().or(facts.size).and_then(|size| size.partitions);
                let count = count.filter(|_| error.kind == ErrorKind::NotRecorded);
                facts.forecast = count.map(|count| Forecast::from_count(&table.layout, count, now));
                dossier.lacking.push((Need::Partitions, error.message));
            }
            None => {}
        }
    }

    // The views need wider permissions than a get, and can lag behind a new table.
    get(warehouse, dossiers).await;
    for dossier in dossiers {
        for need in dossier.wanted.clone() {
            if dossier.awaits(need) && dossier.why_lacking(need).is_none() {
                let why = dossier.refusal.clone().unwrap_or_else(|| format!("its {} is not available", need.noun()));
                dossier.lacking.push((need, why));
            }
        }
        dossier.wanted.clear();
    }
}

async fn get(warehouse: &dyn Warehouse, dossiers: &mut [&mut Dossier<'_>]) {
    let mut awaiting: Vec<_> = dossiers.iter_mut().filter(|dossier| dossier.awaits_a_get()).collect();
    let names: Vec<_> = awaiting.iter().map(|dossier| dossier.table.name.clone()).collect();
    for (dossier, got) in awaiting.iter_mut().zip(observe::details(warehouse, &names).await) {
        dossier.was_got = true;
        match got.map(|table| table.detail.unwrap_or_default()) {
            Ok(detail) => {
                dossier.facts.size = detail.size.or(dossier.facts.size);
                dossier.facts.columns = detail.columns.or(dossier.facts.columns.take());
            }
            Err(error) => dossier.refusal = Some(error.message),
        }
    }
}

/// A project and a location, which is as far as one query can see.
type Region<'a> = (&'a str, Option<&'a str>);

fn regions<'a>(tables: &[(&'a Table, &'a Dataset)]) -> BTreeMap<Region<'a>, BTreeSet<&'a str>> {
    let mut regions: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (_, dataset) in tables {
        regions
            .entry((dataset.name.project(), dataset.location.as_deref()))
            .or_default()
            .insert(dataset.name.dataset());
    }
    regions
}

fn or_nothing<T: Default>(result: Result<T>, what: &str, project: &str) -> T {
    result.unwrap_or_else(|error| {
        if error.kind != ErrorKind::NotRecorded {
            tracing::warn!("cannot read the {what} of {project} in bulk: {}", text::one_line(&error.message));
        }
        T::default()
    })
}

/// The sizes that one query a project and location tells. A table that is absent has no known size.
pub async fn sizes(warehouse: &dyn Warehouse, tables: &[(&Table, &Dataset)]) -> HashMap<TableRef, Size> {
    let read =
        |(project, location)| async move { or_nothing(warehouse.sizes(project, location).await, "sizes", project) };
    future::join_all(regions(tables).into_keys().map(read).collect::<Vec<_>>()).await.into_iter().flatten().collect()
}

/// The top-level columns that meet a condition, in order.
async fn columns(
    warehouse: &dyn Warehouse,
    tables: &[(&Table, &Dataset)],
    condition: &str,
) -> HashMap<TableRef, Vec<Column>> {
    let read = |(region, datasets): (Region<'_>, BTreeSet<&str>)| {
        let query = columns_query(region, &datasets, condition);
        async move { by_table(&query.project, or_nothing(warehouse.query(&query).await, "schemas", &query.project)) }
    };
    future::join_all(regions(tables).into_iter().map(read).collect::<Vec<_>>()).await.into_iter().flatten().collect()
}

fn columns_query((project, location): Region<'_>, datasets: &BTreeSet<&str>, condition: &str) -> Query {
    let mut sql = format!(
        "SELECT table_schema, table_name, ordinal_position, column_name, data_type FROM {}.{}.INFORMATION_SCHEMA.COLUMNS WHERE {condition}",
        sql::ident(project),
        sql::ident(format_args!("region-{}", location.unwrap_or("US").to_lowercase())),
    );
    if datasets.len() <= MOST_DATASETS {
        let names: Vec<_> = datasets.iter().map(|name| sql::string(name)).collect();
        sql += &format!(" AND table_schema IN ({})", names.join(", "));
    }
    Query { sql, project: project.to_owned(), location: location.map(str::to_owned) }
}

/// Nothing, if any row cannot be read: half a schema would pass for a whole one.
fn by_table(project: &str, rows: Vec<Row>) -> HashMap<TableRef, Vec<Column>> {
    let read = |row: Row| {
        let [Some(dataset), Some(table), Some(position), Some(name), Some(spelled)] = &row[..] else { return None };
        let element = spelled.strip_prefix("ARRAY<");
        let data_type = element.unwrap_or(spelled).split(|c: char| !c.is_ascii_alphanumeric()).next()?;
        let column = Column { repeated: element.is_some(), ..Column::new(name, data_type) };
        Some((position.parse::<u32>().ok()?, TableRef::new(project, dataset, table), column))
    };
    let mut columns: Vec<_> = rows.into_iter().map(read).collect::<Option<_>>().unwrap_or_default();
    columns.sort_by_key(|&(position, ..)| position);
    let mut tables: HashMap<_, Vec<_>> = HashMap::new();
    columns.into_iter().for_each(|(_, table, column)| tables.entry(table).or_default().push(column));
    tables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_of_the_view_reads_like_one_of_a_get() {
        let row = |position: &str, name: &str, spelled: &str| {
            ["d", "t", position, name, spelled].map(|cell| Some(cell.to_owned())).to_vec()
        };
        let rows = vec![
            row("10", "tags", "ARRAY<STRUCT<a BOOL>>"),
            row("2", "code", "STRING(8)"),
            row("3", "span", "RANGE<DATE>"),
        ];
        let tags = Column { repeated: true, ..Column::new("tags", "RECORD") };
        let expected = [Column::new("code", "STRING"), Column::new("span", "RANGE"), tags];
        assert_eq!(by_table("p", rows.clone())[&TableRef::new("p", "d", "t")], expected);
        assert!(by_table("p", [rows, vec![vec![None; 5]]].concat()).is_empty());
    }
}
