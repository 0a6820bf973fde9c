//! The wanted layout in the words of the tool that owns the table.

use serde_json::Value;

use super::{Subject, writer::Tool};
use crate::{
    model::{Granularity, IntRange, Partitioning, Remedy},
    sql::ident,
    text::yaml_scalar,
};

/// `None` for a tool that has no such settings.
pub(super) fn config(tool: Tool, subject: &Subject<'_>) -> Option<Remedy> {
    let (place, lines) = match tool {
        Tool::Dbt => ("the dbt model", dbt(subject)),
        Tool::Dataform => ("the Dataform action's config", dataform(subject)),
        Tool::Terraform => ("the google_bigquery_table resource", terraform(subject)),
        Tool::ConfigConnector => ("the BigQueryTable's spec", config_connector(subject)),
        Tool::Airbyte | Tool::Fivetran => return None,
    };
    Some(Remedy { purpose: format!("to state the same in {place}"), text: lines.join("\n") })
}

/// A string literal of Jinja, JavaScript and HCL alike. Column names cannot hold what starts a template.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

fn cluster_list(subject: &Subject<'_>) -> Option<String> {
    let names: Vec<_> = subject.wanted.clustering.0.iter().map(|name| quoted(name.as_str())).collect();
    (!names.is_empty()).then(|| format!("[{}]", names.join(", ")))
}

fn column_type(subject: &Subject<'_>) -> &'static str {
    let column = subject.wanted.partitioning.field().and_then(|field| subject.table.column(field.as_str()));
    column.map_or("TIMESTAMP", |column| column.data_type)
}

fn block(open: &str, lines: impl IntoIterator<Item = Option<String>>, close: &str) -> Vec<String> {
    let inner = lines.into_iter().flatten().map(|line| format!("  {line}"));
    [open.to_owned()].into_iter().chain(inner).chain([close.to_owned()]).filter(|line| !line.is_empty()).collect()
}

fn dbt(subject: &Subject<'_>) -> Vec<String> {
    let wanted = subject.wanted;
    let timed = |field: &str, unit: &Granularity| {
        let data_type = column_type(subject).to_ascii_lowercase();
        format!(r#""field": {}, "data_type": "{data_type}", "granularity": "{unit}""#, quoted(field))
    };
    let partition_by = match &wanted.partitioning {
        Partitioning::None => None,
        Partitioning::Column { field, granularity } => Some(timed(field.as_str(), granularity)),
        // dbt fills the partition time from a column of the model.
        Partitioning::Ingestion { granularity } => {
            Some(format!(r#"{}, "time_ingestion_partitioning": true"#, timed("YOUR_TIME_COLUMN", granularity)))
        }
        Partitioning::Range { field, range: IntRange { start, end, interval } } => Some(format!(
            r#""field": {}, "data_type": "int64", "range": {{"start": {start}, "end": {end}, "interval": {interval}}}"#,
            quoted(field.as_str())
        )),
    };
    let lines = [
        Some(partition_by.map_or("partition_by=none,".to_owned(), |keys| format!("partition_by={{{keys}}},"))),
        wanted.expiration.millis().map(|_| format!("partition_expiration_days={},", wanted.expiration)),
        wanted.require_filter.then(|| "require_partition_filter=true,".to_owned()),
        Some(format!("cluster_by={},", cluster_list(subject).unwrap_or("none".to_owned()))),
    ];
    block("{{ config(", lines, ") }}")
}

fn dataform(subject: &Subject<'_>) -> Vec<String> {
    let wanted = subject.wanted;
    let expression = match &wanted.partitioning {
        Partitioning::None => None,
        Partitioning::Column { field, granularity: Granularity::Day } if column_type(subject) == "DATE" => {
            Some(ident(field))
        }
        Partitioning::Column { field, granularity } => {
            Some(format!("{}_TRUNC({}, {})", column_type(subject), ident(field), granularity.keyword()))
        }
        Partitioning::Ingestion { granularity } => {
            Some(format!("TIMESTAMP_TRUNC(_PARTITIONTIME, {})", granularity.keyword()))
        }
        Partitioning::Range { field, range: IntRange { start, end, interval } } => {
            Some(format!("RANGE_BUCKET({}, GENERATE_ARRAY({start}, {end}, {interval}))", ident(field)))
        }
    };
    let lines = [
        expression.map(|expression| format!("partitionBy: {},", quoted(&expression))),
        wanted.expiration.millis().map(|_| format!("partitionExpirationDays: {},", wanted.expiration)),
        wanted.require_filter.then(|| "requirePartitionFilter: true,".to_owned()),
        cluster_list(subject).map(|list| format!("clusterBy: {list},")),
    ];
    block("bigquery: {", lines, "}")
}

fn terraform(subject: &Subject<'_>) -> Vec<String> {
    let wanted = subject.wanted;
    let field = wanted.partitioning.field().map(|field| format!("field = {}", quoted(field.as_str())));
    let mut lines = match &wanted.partitioning {
        Partitioning::None => Vec::new(),
        Partitioning::Column { granularity, .. } | Partitioning::Ingestion { granularity } => {
            let unit = Some(format!("type = {}", quoted(granularity.keyword())));
            let expiration = wanted.expiration.millis().map(|ms| format!("expiration_ms = {ms}"));
            block("time_partitioning {", [unit, field, expiration], "}")
        }
        Partitioning::Range { range: IntRange { start, end, interval }, .. } => {
            let bounds = [format!("start = {start}"), format!("end = {end}"), format!("interval = {interval}")];
            let range = block("range {", bounds.map(Some), "}");
            block("range_partitioning {", [field].into_iter().chain(range.into_iter().map(Some)), "}")
        }
    };
    lines.extend(wanted.require_filter.then(|| "require_partition_filter = true".to_owned()));
    lines.push(format!("clustering = {}", cluster_list(subject).unwrap_or("null".to_owned())));
    lines
}

fn config_connector(subject: &Subject<'_>) -> Vec<String> {
    let wanted = subject.wanted;
    let field = wanted.partitioning.field().map(|field| format!("field: {}", yaml_scalar(field.as_str())));
    let mut lines = match &wanted.partitioning {
        Partitioning::None => Vec::new(),
        Partitioning::Column { granularity, .. } | Partitioning::Ingestion { granularity } => {
            let expiration = wanted.expiration.millis().map(|ms| format!("expirationMs: {ms}"));
            block("timePartitioning:", [Some(format!("type: {}", granularity.keyword())), field, expiration], "")
        }
        Partitioning::Range { range: IntRange { start, end, interval }, .. } => {
            let range = format!("range: {{start: {start}, end: {end}, interval: {interval}}}");
            block("rangePartitioning:", [field, Some(range)], "")
        }
    };
    lines.extend(wanted.require_filter.then(|| "requirePartitionFilter: true".to_owned()));
    lines.push(format!("clustering: {}", cluster_list(subject).unwrap_or("[]".to_owned())));
    lines
}
