//! Whether a table's columns allow a layout, by <https://docs.cloud.google.com/bigquery/docs/partitioned-tables>
//! and <https://docs.cloud.google.com/bigquery/docs/clustered-tables#cluster_column_types>.

use crate::{
    model::{Column, ColumnName, Granularity, Layout, Partitioning, Table},
    policy::Setting,
    text::closest,
};

/// Checks the part of `wanted` that `setting` gave, and respells its columns as the schema does.
/// What the table already has is legal, and a bare listing entry has nothing to check against.
pub fn check(table: &Table, setting: &Setting, wanted: &mut Layout) -> Result<(), String> {
    if table.detail.is_none() {
        return Ok(());
    }
    match setting {
        Setting::Partitioning { data_type, .. } => {
            let settled = wanted.partitioning == table.layout.partitioning;
            if settled && (data_type.is_none() || table.columns().is_none()) {
                return Ok(());
            }
            check_partitioning(table, &mut wanted.partitioning, *data_type)
        }
        Setting::Clustering(_) => {
            for name in &mut wanted.clustering.0 {
                if let Some(present) = table.layout.clustering.0.iter().find(|present| *present == name) {
                    *name = present.clone();
                    continue;
                }
                let column = find(table, name)?;
                if !column.can_cluster() {
                    return Err(format!("BigQuery cannot cluster by `{name}`, which is {}", describe(column)));
                }
            }
            Ok(())
        }
        Setting::Expiration(_) | Setting::RequireFilter(_) | Setting::DefaultExpiration(_) => Ok(()),
    }
}

fn check_partitioning(table: &Table, partitioning: &mut Partitioning, stated: Option<&str>) -> Result<(), String> {
    let (name, unit, types): (_, _, &[&str]) = match partitioning {
        Partitioning::None | Partitioning::Ingestion { .. } => return Ok(()),
        Partitioning::Column { field, granularity } => (field, Some(*granularity), &["DATE", "DATETIME", "TIMESTAMP"]),
        Partitioning::Range { field, .. } => (field, None, &["INT64"]),
    };
    let column = find(table, name)?;
    if column.repeated || !types.contains(&column.data_type) {
        let kind = if unit.is_some() { "time" } else { "range" };
        return Err(format!(
            "partitioning by {kind} needs {}, and `{name}` is {}",
            types.join(" or "),
            describe(column)
        ));
    }
    if column.data_type == "DATE" && unit == Some(Granularity::Hour) {
        return Err(format!("`{name}` is a DATE, which cannot be partitioned by hour; use day, month or year"));
    }
    match stated.filter(|&stated| stated != column.data_type) {
        Some(stated) => Err(format!("`data_type` says {stated}, and `{name}` is {}", describe(column))),
        None => Ok(()),
    }
}

fn find<'a>(table: &'a Table, name: &mut ColumnName) -> Result<&'a Column, String> {
    let Some(column) = table.column(name.as_str()) else {
        let columns = table.columns().unwrap_or_default();
        let hint = match closest(name.as_str(), columns.iter().map(|column| column.name.as_str())) {
            Some(other) => format!("; did you mean `{other}`?"),
            None if columns.is_empty() => ", and no schema at all".to_owned(),
            None => String::new(),
        };
        return Err(format!("the table has no column `{name}`{hint}"));
    };
    *name = column.name.clone();
    Ok(column)
}

fn describe(column: &Column) -> String {
    match column {
        Column { repeated: true, .. } => format!("an ARRAY of {}", column.data_type),
        Column { collated: true, .. } => format!("a collated {}", column.data_type),
        _ => format!("of type {}", column.data_type),
    }
}
