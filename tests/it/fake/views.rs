//! The INFORMATION_SCHEMA views, built from the catalog.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Answer, Catalog, DAY_MS, Dataset, Name, Refusal, Statement, Table, select::Select, table::int};

static VIEW: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"FROM\s+(?<scope>\S+?)\.`?INFORMATION_SCHEMA`?\.`?(?<view>[A-Za-z_]+)").unwrap());

type Rows = fn(&mut Table) -> Vec<Value>;

/// `None` when the statement reads none of these views.
pub fn run(statement: &Statement, catalog: &mut Catalog) -> Option<Result<Answer, Refusal>> {
    let found = VIEW.captures(&statement.sql)?;
    let (columns, rows): (&[&str], Rows) = match &found["view"] {
        "JOBS" | "JOBS_BY_PROJECT" => return Some(Ok(Answer::new(&["job_id"], []))),
        "PARTITIONS" => (&PARTITIONS, partitions),
        "TABLE_STORAGE" | "TABLE_STORAGE_BY_PROJECT" => (&STORAGE, storage),
        "COLUMNS" => (&COLUMNS, columns),
        "TABLE_OPTIONS" => (&["option_name", "option_type", "option_value"], options),
        "TABLES" => (&["table_type", "creation_time TIMESTAMP", "is_change_history_enabled"], tables),
        _ => return None,
    };
    let scope = Name::dataset(&found["scope"].replace('`', ""));
    Some(read(statement, catalog, &scope, &found["view"], columns, rows))
}

fn read(
    statement: &Statement,
    catalog: &mut Catalog,
    scope: &Name,
    view: &str,
    columns: &[&str],
    rows: Rows,
) -> Result<Answer, Refusal> {
    let select = Select::parse(&statement.sql)?;
    let datasets: Vec<&mut Dataset> = match (scope.dataset.strip_prefix("region-"), view) {
        (Some(_), "PARTITIONS") | (None, "TABLE_STORAGE") => {
            return Err(Refusal::not_found(format!("Table {scope}.INFORMATION_SCHEMA.{view}")));
        }
        (Some(region), _) => {
            statement.check_location(scope, region)?;
            let own = catalog.datasets.iter_mut().filter(|((project, id), dataset)| {
                *project == scope.project && !id.starts_with('_') && dataset.location().eq_ignore_ascii_case(region)
            });
            own.map(|(_, dataset)| dataset).collect()
        }
        (None, _) => {
            let dataset = catalog.find_dataset(scope)?;
            statement.check_location(scope, dataset.location())?;
            vec![dataset]
        }
    };

    let names = select.table_names();
    let all = datasets.into_iter().flat_map(|dataset| &mut dataset.tables);
    let tables: Vec<_> =
        all.filter(|(id, _)| names.as_ref().is_none_or(|names| names.contains(&id.to_lowercase()))).collect();
    if view == "PARTITIONS" && tables.len() > 1000 {
        return Err(Refusal::invalid_query(
            "INFORMATION_SCHEMA.PARTITIONS query attempted to read too many tables. Please add more restrictive filters.",
        ));
    }
    let named = tables.into_iter().flat_map(|(_, table)| {
        let name = ["projectId", "datasetId", "tableId"].map(|key| table.resource["tableReference"][key].clone());
        rows(table).into_iter().map(move |mut row| {
            row.as_array_mut().unwrap().extend(name.clone());
            row
        })
    });
    select.run(Answer::new(&[columns, &["table_catalog", "table_schema", "table_name"]].concat(), named))
}

fn micros(millis: &Value) -> Option<i64> {
    Some(int(millis)? * 1000)
}

const PARTITIONS: [&str; 6] = [
    "partition_id",
    "total_rows INTEGER",
    "total_logical_bytes INTEGER",
    "total_billable_bytes INTEGER",
    "last_modified_time TIMESTAMP",
    "storage_tier",
];

/// An empty partitioned table has no row, and an empty unpartitioned one has one.
fn partitions(table: &mut Table) -> Vec<Value> {
    table.expire();
    let partitioned = ["timePartitioning", "rangePartitioning"].iter().any(|key| table.resource[key].is_object());
    if table.partitions.is_empty() && !partitioned {
        return vec![json!([null, 0, 0, 0, micros(&table.resource["lastModifiedTime"]), "ACTIVE"])];
    }
    table
        .partitions
        .iter()
        .map(|p| json!([p.id, p.rows, p.bytes, p.bytes, p.modified.as_microsecond(), "ACTIVE"]))
        .collect()
}

const STORAGE: [&str; 12] = [
    "project_id",
    "table_type",
    "creation_time TIMESTAMP",
    "storage_last_modified_time TIMESTAMP",
    "deleted BOOLEAN",
    "total_rows INTEGER",
    "total_partitions INTEGER",
    "total_logical_bytes INTEGER",
    "active_logical_bytes INTEGER",
    "long_term_logical_bytes INTEGER",
    "total_physical_bytes INTEGER",
    "time_travel_physical_bytes INTEGER",
];

fn table_type(table: &Table) -> String {
    table.resource["type"].as_str().unwrap_or_default().replace('_', " ").replace("TABLE", "BASE TABLE")
}

fn storage(table: &mut Table) -> Vec<Value> {
    if matches!(table_type(table).as_str(), "VIEW" | "EXTERNAL") {
        return Vec::new();
    }
    let got = table.get();
    let [rows, partitions, bytes] = ["numRows", "numPartitions", "numBytes"].map(|key| int(&got[key]).unwrap_or(0));
    let (project, created, modified) =
        (&got["tableReference"]["projectId"], micros(&got["creationTime"]), micros(&got["lastModifiedTime"]));
    vec![json!([project, table_type(table), created, modified, false, rows, partitions, bytes, bytes, 0, bytes, 0])]
}

const COLUMNS: [&str; 5] =
    ["ordinal_position INTEGER", "column_name", "data_type", "is_hidden", "clustering_ordinal_position INTEGER"];

/// The view spells types as GoogleSQL does, where the REST schema has the legacy names.
fn columns(table: &mut Table) -> Vec<Value> {
    let clustered = table.resource["clustering"]["fields"].as_array();
    let row = |(field, position): (&Value, u32)| {
        let kind = match field["type"].as_str().unwrap_or_default() {
            "INTEGER" => "INT64",
            "FLOAT" => "FLOAT64",
            "BOOLEAN" => "BOOL",
            "RECORD" => "STRUCT<>",
            other => other,
        };
        let kind = if field["mode"] == "REPEATED" { format!("ARRAY<{kind}>") } else { kind.to_owned() };
        let rank = clustered.and_then(|names| names.iter().position(|name| *name == field["name"]));
        json!([position, field["name"], kind, "NO", rank.map(|rank| rank + 1)])
    };
    table.resource["schema"]["fields"].as_array().into_iter().flatten().zip(1..).map(row).collect()
}

fn options(table: &mut Table) -> Vec<Value> {
    let days = table.expiration_ms().map(|ms| format!("{:?}", ms as f64 / DAY_MS as f64));
    let expiration = days.map(|days| json!(["partition_expiration_days", "FLOAT64", days]));
    let filtered = table.resource["requirePartitionFilter"] == true;
    expiration.into_iter().chain(filtered.then(|| json!(["require_partition_filter", "BOOL", "true"]))).collect()
}

fn tables(table: &mut Table) -> Vec<Value> {
    vec![json!([table_type(table), micros(&table.resource["creationTime"]), "NO"])]
}
