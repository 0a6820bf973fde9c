//! The table definitions and changes that BigQuery refuses.

use std::collections::HashSet;

use serde_json::Value;

use super::{Refusal, table::int};

const READ_ONLY: [&str; 14] = [
    "kind",
    "id",
    "etag",
    "selfLink",
    "tableReference",
    "type",
    "location",
    "creationTime",
    "lastModifiedTime",
    "numRows",
    "numBytes",
    "numPartitions",
    "streamingBuffer",
    "cloneDefinition",
];

fn require(condition: bool, message: &str) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(Refusal::invalid(message)) }
}

/// Output-only fields of a request are ignored.
pub fn drop_read_only(body: &mut Value) -> Result<(), Refusal> {
    let members = body.as_object_mut().ok_or_else(|| Refusal::invalid("Invalid JSON payload received."))?;
    members.retain(|key, _| !READ_ONLY.contains(&key.as_str()));
    Ok(())
}

/// The type of a top-level column that is not repeated.
fn column_type<'a>(table: &'a Value, name: &Value) -> Option<&'a str> {
    let name = name.as_str()?.to_lowercase();
    let mut columns = table["schema"]["fields"].as_array()?.iter();
    let column = columns.find(|column| column["name"].as_str().is_some_and(|own| own.to_lowercase() == name))?;
    column["type"].as_str().filter(|_| column["mode"] != "REPEATED")
}

pub fn check_table(table: &Value) -> Result<(), Refusal> {
    let (time, range) = (&table["timePartitioning"], &table["rangePartitioning"]);
    require(time.is_null() || range.is_null(), "Only one of time and range partitioning can be specified.")?;
    if !time["field"].is_null() {
        let fits = match column_type(table, &time["field"]) {
            Some("DATE") => time["type"] != "HOUR",
            other => matches!(other, Some("TIMESTAMP" | "DATETIME")),
        };
        require(fits, "The field specified for time partitioning is absent or of an unsupported type.")?;
    }
    if !range.is_null() {
        let fits = matches!(column_type(table, &range["field"]), Some("INTEGER" | "INT64"));
        require(fits, "The field specified for range partitioning must be a top-level INTEGER.")?;
    }
    check_options(table, table)
}

/// Checks the options that `given` names, so that a test may start from a table that could not be made today.
fn check_options(table: &Value, given: &Value) -> Result<(), Refusal> {
    let expiration = &given["timePartitioning"]["expirationMs"];
    require(expiration.is_null() || int(expiration) > Some(0), "Partition expiration must be positive.")?;
    let partitioned = table["timePartitioning"].is_object() || table["rangePartitioning"].is_object();
    require(
        partitioned || given["requirePartitionFilter"].is_null(),
        "Either interval partition or range partition should be specified.",
    )?;
    if given["clustering"].is_object() {
        let columns = table["clustering"]["fields"].as_array().map_or(&[][..], Vec::as_slice);
        require((1..=4).contains(&columns.len()), "Clustering takes between 1 and 4 fields.")?;
        let distinct: HashSet<_> = columns.iter().map(|column| column.to_string().to_lowercase()).collect();
        require(distinct.len() == columns.len(), "A clustering field cannot be repeated.")?;
        for column in columns {
            let unfit = ["FLOAT", "FLOAT64", "BYTES", "TIME", "JSON", "INTERVAL", "RECORD", "STRUCT"];
            let fits = column_type(table, column).is_some_and(|kind| !unfit.contains(&kind));
            require(fits, &format!("The field {column} is absent or not supported for clustering."))?;
        }
    }
    let labels = table["labels"].as_object().filter(|_| given["labels"].is_object());
    require(labels.is_none_or(|labels| labels.len() <= 64), "A resource can have at most 64 labels.")?;
    for (key, value) in labels.into_iter().flatten() {
        let plain = |c: char| c.is_alphanumeric() && !c.is_uppercase() || c == '_' || c == '-';
        let fits = |text: &str| text.chars().count() <= 63 && text.chars().all(plain);
        let valid = key.starts_with(char::is_alphabetic) && fits(key) && value.as_str().is_some_and(fits);
        require(valid, &format!("Label {key}:{value} has invalid characters or length."))?;
    }
    Ok(())
}

pub fn check_change(before: &Value, after: &Value, patch: &Value) -> Result<(), Refusal> {
    let layout = |table: &Value| {
        let time = table.get("timePartitioning");
        let time = time.map(|time| (time["type"].as_str().unwrap_or("DAY").to_owned(), time["field"].clone()));
        (time, table["rangePartitioning"].clone())
    };
    require(
        layout(before) == layout(after),
        "Cannot change partitioning/clustering spec for a partitioned/clustered table.",
    )?;
    let governed = ["timePartitioning", "clustering", "requirePartitionFilter"];
    require(
        before["type"] == "TABLE" || governed.iter().all(|key| patch.get(key).is_none()),
        "This operation is not allowed for this type of table.",
    )?;
    check_options(after, patch)
}
