//! A live table: a small typed view of the REST resource, from a listing or from a get.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};

use super::{
    Clustering, ColumnName, Expiration, Granularity, IntRange, Labels, Layout, Partitioning, TableRef, number::Int64,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TableKind {
    /// Clones too.
    #[default]
    Table,
    View,
    MaterializedView,
    External,
    Snapshot,
    #[serde(other)]
    Other,
}

impl TableKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::View => "view",
            Self::MaterializedView => "materialized view",
            Self::External => "external table",
            Self::Snapshot => "snapshot",
            Self::Other => "resource of an unknown type",
        }
    }
}

/// A top-level column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: ColumnName,
    /// The GoogleSQL name: `INT64`, not `INTEGER`.
    pub data_type: &'static str,
    pub repeated: bool,
    pub collated: bool,
}

impl Column {
    pub fn new(name: &str, data_type: &str) -> Self {
        Self { name: name.into(), data_type: Self::standard_type(data_type), repeated: false, collated: false }
    }

    /// The GoogleSQL name of a type under any of its spellings, or `UNKNOWN`.
    pub fn standard_type(name: &str) -> &'static str {
        const ALIASES: [(&str, &str); 8] = [
            ("INTEGER", "INT64"),
            ("INT", "INT64"),
            ("BIGINT", "INT64"),
            ("FLOAT", "FLOAT64"),
            ("BOOLEAN", "BOOL"),
            ("RECORD", "STRUCT"),
            ("DECIMAL", "NUMERIC"),
            ("BIGDECIMAL", "BIGNUMERIC"),
        ];
        const TYPES: [&str; 16] = [
            "STRING",
            "INT64",
            "TIMESTAMP",
            "DATE",
            "FLOAT64",
            "BOOL",
            "STRUCT",
            "DATETIME",
            "NUMERIC",
            "BIGNUMERIC",
            "BYTES",
            "TIME",
            "GEOGRAPHY",
            "JSON",
            "RANGE",
            "INTERVAL",
        ];
        let mut spellings = TYPES.into_iter().map(|own| (own, own)).chain(ALIASES);
        spellings.find(|(spelling, _)| spelling.eq_ignore_ascii_case(name)).map_or("UNKNOWN", |(_, own)| own)
    }

    pub fn can_cluster(&self) -> bool {
        const TYPES: [&str; 10] =
            ["BIGNUMERIC", "BOOL", "DATE", "DATETIME", "GEOGRAPHY", "INT64", "NUMERIC", "RANGE", "STRING", "TIMESTAMP"];
        !self.repeated && !self.collated && TYPES.contains(&self.data_type)
    }
}

/// Rows and logical bytes, without the streaming buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u64,
    pub bytes: u64,
    /// How many partitions BigQuery counts, where it says.
    pub partitions: Option<u64>,
}

/// What only `tables.get` tells.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    pub etag: Option<String>,
    /// `None` where the resource has no schema, as in a snapshot made from a listing.
    pub columns: Option<Vec<Column>>,
    pub size: Option<Size>,
    pub modified: Option<Timestamp>,
    pub streaming: bool,
    /// An Apache Iceberg table.
    pub iceberg: bool,
    pub location: Option<String>,
}

/// Deserializes from a REST table resource or an entry of `tables.list`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "TableResource<Fields<Column>>")]
pub struct Table {
    pub name: TableRef,
    pub kind: TableKind,
    pub created: Option<Timestamp>,
    /// When the whole table is deleted.
    pub expires: Option<Timestamp>,
    pub labels: Labels,
    pub layout: Layout,
    /// `None` when the table is known only from a listing.
    pub detail: Option<Box<Detail>>,
}

impl Table {
    pub fn new(name: TableRef, layout: Layout) -> Self {
        Self {
            name,
            kind: TableKind::Table,
            created: None,
            expires: None,
            labels: Labels::default(),
            layout,
            detail: None,
        }
    }

    /// Reads a REST resource but for its schema, which is most of its bytes.
    pub fn without_columns(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<TableResource<IgnoredAny>>(json)?.try_into().map_err(serde::de::Error::custom)
    }

    pub fn columns(&self) -> Option<&[Column]> {
        self.detail.as_ref()?.columns.as_deref()
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns()?.iter().find(|column| column.name.is(name))
    }

    pub fn size(&self) -> Option<Size> {
        self.detail.as_ref()?.size
    }

    /// Whether it is known to have a streaming buffer.
    pub fn is_streaming(&self) -> bool {
        self.detail.as_ref().is_some_and(|detail| detail.streaming)
    }

    pub fn etag(&self) -> Option<&str> {
        self.detail.as_ref()?.etag.as_deref()
    }
}

#[derive(Deserialize)]
struct ColumnResource {
    name: ColumnName,
    #[serde(rename = "type", default)]
    data_type: String,
    mode: Option<String>,
    collation: Option<String>,
}

impl<'de> Deserialize<'de> for Column {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ColumnResource::deserialize(deserializer).map(|resource| Self {
            name: resource.name,
            data_type: Self::standard_type(&resource.data_type),
            repeated: resource.mode.is_some_and(|mode| mode.eq_ignore_ascii_case("REPEATED")),
            collated: resource.collation.is_some_and(|collation| !collation.is_empty()),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TableResource<S> {
    table_reference: Reference,
    #[serde(rename = "type")]
    kind: Option<TableKind>,
    creation_time: Option<Int64>,
    expiration_time: Option<Int64>,
    #[serde(default)]
    labels: Labels,
    time_partitioning: Option<TimeResource>,
    range_partitioning: Option<RangeResource>,
    clustering: Option<Fields<ColumnName>>,
    require_partition_filter: Option<bool>,
    etag: Option<String>,
    schema: Option<S>,
    num_rows: Option<Int64>,
    num_bytes: Option<Int64>,
    num_partitions: Option<Int64>,
    last_modified_time: Option<Int64>,
    streaming_buffer: Option<IgnoredAny>,
    biglake_configuration: Option<IgnoredAny>,
    location: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    project_id: String,
    dataset_id: String,
    table_id: String,
}

#[derive(Deserialize)]
struct Fields<T> {
    fields: Option<Vec<T>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TimeResource {
    /// BigQuery sometimes omits it, meaning DAY.
    #[serde(rename = "type")]
    unit: Option<Granularity>,
    field: Option<ColumnName>,
    expiration_ms: Option<Int64>,
    /// Deprecated, so it counts only where the top-level flag is absent.
    require_partition_filter: Option<bool>,
}

#[derive(Deserialize)]
struct RangeResource {
    field: ColumnName,
    range: Bounds,
}

#[derive(Deserialize)]
struct Bounds {
    start: Int64,
    end: Int64,
    interval: Int64,
}

/// A schema that is read, or one that is passed over.
trait SchemaResource {
    fn columns(self) -> Option<Vec<Column>>;
}

impl SchemaResource for Fields<Column> {
    fn columns(self) -> Option<Vec<Column>> {
        Some(self.fields.unwrap_or_default())
    }
}

impl SchemaResource for IgnoredAny {
    fn columns(self) -> Option<Vec<Column>> {
        None
    }
}

impl<S: SchemaResource> TryFrom<TableResource<S>> for Table {
    type Error = &'static str;

    fn try_from(resource: TableResource<S>) -> Result<Self, Self::Error> {
        // Some writers use the largest int64 for "no expiry", which is past the calendar's end.
        let time = |ms: Option<Int64>| ms.filter(|ms| ms.0 > 0).and_then(|ms| Timestamp::from_millisecond(ms.0).ok());
        let count = |n: Option<Int64>| n.and_then(|n| u64::try_from(n.0).ok());
        let timed = resource.time_partitioning.as_ref();
        let expiration = Expiration::from_millis(timed.and_then(|t| t.expiration_ms).map(|ms| ms.0));
        let require_filter = resource.require_partition_filter.or(timed.and_then(|t| t.require_partition_filter));
        let partitioning = match (resource.time_partitioning, resource.range_partitioning) {
            (Some(_), Some(_)) => return Err("a table cannot have both timePartitioning and rangePartitioning"),
            (Some(timed), None) => {
                let granularity = timed.unit.unwrap_or_default();
                match timed.field.filter(|field| !field.is("") && !field.is("_PARTITIONTIME")) {
                    Some(field) => Partitioning::Column { field, granularity },
                    None => Partitioning::Ingestion { granularity },
                }
            }
            (None, Some(RangeResource { field, range })) => Partitioning::Range {
                field,
                range: IntRange { start: range.start.0, end: range.end.0, interval: range.interval.0 },
            },
            (None, None) => Partitioning::None,
        };
        let detail = Detail {
            etag: resource.etag,
            columns: resource.schema.and_then(S::columns),
            size: count(resource.num_rows).zip(count(resource.num_bytes)).map(|(rows, bytes)| Size {
                rows,
                bytes,
                partitions: count(resource.num_partitions),
            }),
            modified: time(resource.last_modified_time),
            streaming: resource.streaming_buffer.is_some(),
            iceberg: resource.biglake_configuration.is_some(),
            location: resource.location,
        };
        let Reference { project_id, dataset_id, table_id } = resource.table_reference;
        Ok(Self {
            name: TableRef::new(&project_id, &dataset_id, &table_id),
            kind: resource.kind.unwrap_or_default(),
            created: time(resource.creation_time),
            expires: time(resource.expiration_time),
            labels: resource.labels,
            layout: Layout {
                require_filter: require_filter == Some(true) && !partitioning.is_none(),
                partitioning,
                expiration,
                clustering: Clustering(resource.clustering.and_then(|c| c.fields).unwrap_or_default()),
            },
            detail: (detail != Detail::default()).then(|| Box::new(detail)),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn table(mut resource: Value) -> Table {
        resource["tableReference"] = json!({"projectId": "p", "datasetId": "d", "tableId": "t"});
        serde_json::from_value(resource).unwrap()
    }

    #[test]
    fn a_missing_unit_is_day_and_a_listing_has_no_detail() {
        let listed = table(json!({"timePartitioning": {"field": "ts", "expirationMs": "9223372036828800000"}}));
        assert_eq!(listed.layout.partitioning.to_string(), "{field: ts, granularity: day}");
        assert_eq!(listed.layout.expiration.to_string(), "106751991167");
        assert_eq!(listed.detail, None);
    }

    #[test]
    fn the_top_level_filter_flag_outranks_the_nested_one() {
        let nested = json!({"requirePartitionFilter": true});
        assert!(table(json!({"timePartitioning": nested})).layout.require_filter);
        assert!(!table(json!({"timePartitioning": nested, "requirePartitionFilter": false})).layout.require_filter);
    }

    #[test]
    fn legacy_type_names_are_normalised() {
        let got =
            table(json!({"schema": {"fields": [{"name": "Id", "type": "INTEGER"}, {"name": "r", "type": "RANGE"}]}}));
        assert_eq!(got.column("id").unwrap().data_type, "INT64");
        assert!(got.column("R").unwrap().can_cluster());
    }
}
