//! The fields of `table` in an expression.

use std::collections::HashMap;

use cel::Value;

use crate::{
    model::{Column, Partitioning, Property},
    standards::subject::{Subject, Undecided, days_between},
};

/// The constant `never`, so that `table.partition_expiration_days <= 400` is false where there is no expiration.
pub const NEVER: f64 = f64::INFINITY;

pub const COLUMN_FIELDS: [&str; 3] = ["name", "type", "repeated"];

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub source: Source,
    pub value: fn(&Subject<'_>) -> Result<Value, Undecided>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Listing,
    /// Something that a policy can set.
    Layout(Property),
    /// More than a listing tells.
    Detail,
}

const fn field(name: &'static str, source: Source, value: fn(&Subject<'_>) -> Result<Value, Undecided>) -> Field {
    Field { name, source, value }
}

const BY: Source = Source::Layout(Property::Partitioning);

pub static FIELDS: &[Field] = &[
    field("project", Source::Listing, |it| Ok(it.table.name.project().into())),
    field("dataset", Source::Listing, |it| Ok(it.table.name.dataset().into())),
    field("name", Source::Listing, |it| Ok(it.table.name.table().into())),
    field("id", Source::Listing, |it| Ok(it.table.name.as_str().into())),
    field("location", Source::Listing, |it| known(it.dataset.location.as_deref(), "dataset's location")),
    field("labels", Source::Listing, |it| Ok(it.table.labels.iter().collect::<HashMap<_, _>>().into())),
    field("age_days", Source::Listing, |it| {
        known(it.table.created.map(|at| days_between(at, it.now)), "table's creation time")
    }),
    field("expires_in_days", Source::Listing, |it| {
        Ok(it.table.expires.map_or(NEVER, |at| days_between(it.now, at)).into())
    }),
    field("partitioned", BY, |it| Ok((!it.layout.partitioning.is_none()).into())),
    field("partition_kind", BY, |it| Ok(kind(&it.layout.partitioning).into())),
    field("partition_field", BY, |it| Ok(it.layout.partitioning.field().map_or("", |field| field.as_str()).into())),
    field("partition_granularity", BY, |it| {
        Ok(it.layout.partitioning.granularity().map(|unit| unit.to_string()).unwrap_or_default().into())
    }),
    field("partition_expiration_days", Source::Layout(Property::Expiration), |it| {
        Ok(it.layout.expiration.days().unwrap_or(NEVER).into())
    }),
    field("require_partition_filter", Source::Layout(Property::RequireFilter), |it| {
        Ok(it.layout.require_filter.into())
    }),
    field("cluster_by", Source::Layout(Property::Clustering), |it| {
        Ok(it.layout.clustering.0.iter().map(|name| name.as_str()).collect::<Vec<_>>().into())
    }),
    field("bytes", Source::Detail, |it| Ok(int(it.size()?.bytes))),
    field("rows", Source::Detail, |it| Ok(int(it.size()?.rows))),
    field("partitions", Source::Detail, |it| Ok(int(it.partition_count()?))),
    field("columns", Source::Detail, |it| Ok(it.columns()?.iter().map(column).collect::<Vec<_>>().into())),
];

fn known(value: Option<impl Into<Value>>, what: &str) -> Result<Value, Undecided> {
    value.map(Into::into).ok_or_else(|| Undecided::Failed(format!("the {what} is not known")))
}

/// Signed, because CEL does no arithmetic between its two kinds of integer and a plain literal is signed.
fn int(n: u64) -> Value {
    Value::Int(n.try_into().unwrap_or(i64::MAX))
}

fn kind(partitioning: &Partitioning) -> &'static str {
    match partitioning {
        Partitioning::None => "none",
        Partitioning::Column { .. } => "time",
        Partitioning::Ingestion { .. } => "ingestion",
        Partitioning::Range { .. } => "range",
    }
}

fn column(column: &Column) -> Value {
    let values: [Value; 3] = [column.name.as_str().into(), column.data_type.into(), column.repeated.into()];
    COLUMN_FIELDS.into_iter().zip(values).collect::<HashMap<_, _>>().into()
}
