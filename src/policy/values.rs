//! How each value of the policy language is written, and what is impossible without looking at a table.

use schemars::{Schema, SchemaGenerator, json_schema};

use super::{
    Diagnostic, Mode, Node, Placed, Setting, Value,
    read::{Field, OneOrMany, Read, mismatch, refuse, scalar, word},
};
use crate::{
    mapping,
    model::{
        Clustering, Column, ColumnName, Expiration, Granularity, IntRange, Labels, NameError, PARTITION_LIMIT,
        Partitioning, Selector, fold_case, parse_project,
    },
    text,
};

/// Whether a node says "must be absent".
fn says_absent(node: &Node) -> bool {
    match &node.value {
        Value::Text(text) => ["never", "none", "false"].iter().any(|word| word.eq_ignore_ascii_case(text.trim())),
        Value::List(items) => items.is_empty(),
        Value::Null | Value::Map(_) => false,
    }
}

fn name<T>(node: &Node, parse: fn(&str) -> Result<T, NameError>, problems: &mut Vec<Diagnostic>) -> Option<T> {
    let parsed = parse(scalar(node, "a name", problems)?);
    parsed.map_err(|error| problems.push(Diagnostic::error(&node.place, error.to_string()))).ok()
}

impl Read for Selector {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        name(node, str::parse, problems)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        String::schema(generator)
    }
}

/// `[project.]dataset`, with patterns.
#[derive(Clone, Debug)]
pub struct DatasetName(pub Selector);

impl Read for DatasetName {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        name(node, Selector::parse_dataset, problems).map(Self)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        String::schema(generator)
    }
}

#[derive(Clone, Debug)]
pub struct ProjectId(pub String);

impl Read for ProjectId {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        name(node, parse_project, problems).map(Self)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        String::schema(generator)
    }
}

/// Whether a number is written like `1.095`, which half the world reads as 1095.
pub(super) fn may_be_thousands(number: &str) -> bool {
    number.trim_start_matches('+').split_once('.').is_some_and(|(whole, fraction)| {
        (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3
    })
}

impl Read for Expiration {
    const HINT: &'static str = "write a number of days, or `never` for no expiration";

    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        if says_absent(node) {
            return Some(Self::Never);
        }
        let typed = scalar(node, "a number of days, or `never`", problems)?.replace('_', "");
        match typed.parse() {
            Ok(_) if may_be_thousands(&typed) => {
                let message =
                    format!("{typed} is ambiguous: the point may be a thousands separator or a decimal point");
                let help = format!("write {} for whole days, or {typed}0 for the fraction", typed.replace('.', ""));
                refuse(problems, Diagnostic::error(&node.place, message).help(help))
            }
            Ok(expiration) => Some(expiration),
            Err(message) => refuse(problems, Diagnostic::error(&node.place, message)),
        }
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [
            {"type": "number", "exclusiveMinimum": 0},
            {"const": "never"},
            {"type": "string", "pattern": "^[0-9]+(\\.[0-9]+)?$"},
        ]})
    }
}

impl Read for Mode {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        word(node, &[("enforce", Self::Enforce), ("audit", Self::Audit)], problems)
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": ["enforce", "audit"]})
    }
}

impl Read for Granularity {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        word(node, &[("hour", Self::Hour), ("day", Self::Day), ("month", Self::Month), ("year", Self::Year)], problems)
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": Self::ALL})
    }
}

/// BigQuery's labels are all lower case, so `Tier: Raw` can only mean `tier: raw`.
impl Read for Labels {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        let Value::Map(pairs) = &node.value else {
            return refuse(problems, mismatch(node, "labels, as in {tier: raw}"));
        };
        let mut label = |(key, value): &(Placed<String>, Node)| {
            let (key, text) = (fold_case(&key.value), fold_case(scalar(value, "a label's value", problems)?));
            if let Some(c) =
                key.chars().chain(text.chars()).find(|&c| c.is_ascii() && !c.is_alphanumeric() && !"_-".contains(c))
            {
                let problem = Diagnostic::error(&value.place, format!("no BigQuery label can hold {c:?}"));
                return refuse(problems, problem.help("labels are matched exactly, and have letters, digits, _ and -"));
            }
            Some((key, text))
        };
        let labels: Vec<_> = pairs.iter().map(&mut label).collect();
        labels.into_iter().collect()
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}})
    }
}

impl Read for ColumnName {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        let name = scalar(node, "a column name", problems)?.trim_matches('`');
        let help = if name.is_empty() {
            "name a column"
        } else if name.contains(',') {
            "write several columns as a list, as in [a, b]"
        } else if name.contains(['.', '(']) {
            "BigQuery partitions and clusters by top-level columns only, not by nested fields or expressions"
        } else {
            return Some(name.into());
        };
        refuse(problems, mismatch(node, "a column name").help(help))
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        String::schema(generator)
    }
}

impl Read for Clustering {
    const HINT: &'static str = "name the columns, or write `none` for no clustering";

    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        if says_absent(node) {
            return Some(Self::default());
        }
        let OneOrMany::<ColumnName>(columns) = Read::read(node, problems)?;
        if let Some(excess) = columns.get(Self::MAX_COLUMNS) {
            let message = format!("BigQuery clusters by at most {} columns", Self::MAX_COLUMNS);
            return refuse(
                problems,
                Diagnostic::error(&excess.place, message).help("keep those that queries filter on most"),
            );
        }
        let repeats =
            |&(at, column): &(usize, &Placed<ColumnName>)| columns[..at].iter().any(|c| c.value == column.value);
        if let Some((_, again)) = columns.iter().enumerate().find(repeats) {
            let problem = Diagnostic::error(&again.place, format!("column `{}` is listed twice", again.value));
            return refuse(problems, problem.help("column names compare without case"));
        }
        Some(Self(columns.iter().map(|column| column.value.clone()).collect()))
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        let list = json_schema!({"type": "array", "items": {"type": "string"}, "maxItems": Self::MAX_COLUMNS, "uniqueItems": true});
        json_schema!({"anyOf": [{"type": "string"}, list]})
    }
}

mapping! {
    struct RangeKeys {
        /// The first value of the first partition.
        start: i64,
        /// The value after the last partition.
        end: i64,
        /// How many values each partition holds.
        interval: i64,
    }
}

impl Read for IntRange {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        let keys = RangeKeys::read(node, problems).filter(|keys| !keys.has_unknown_keys)?;
        let [start, end, interval] = [("start", keys.start), ("end", keys.end), ("interval", keys.interval)]
            .map(|(key, field)| field.required(key, &keys.place, problems));
        let range = Self { start: start?.value, end: end?.value, interval: interval?.value };
        let problem = match range.count() {
            0 => Diagnostic::error(&node.place, "a range needs `end` above `start` and a positive `interval`"),
            1..=PARTITION_LIMIT => return Some(range),
            count => {
                let [count, limit] = [count, PARTITION_LIMIT].map(text::number);
                let least = range.end.abs_diff(range.start).div_ceil(PARTITION_LIMIT);
                Diagnostic::error(
                    &node.place,
                    format!("this range makes {count} partitions, and BigQuery allows {limit}"),
                )
                .help(format!("use an interval of {least} or more"))
            }
        };
        refuse(problems, problem)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        RangeKeys::schema(generator)
    }
}

mapping! {
    struct PartitionKeys {
        /// A DATE, DATETIME or TIMESTAMP column, or an INT64 column with `range`.
        field: ColumnName,
        /// The span of one time partition; `day` if left out.
        granularity: Granularity,
        /// Partition by when each row arrived, in place of `field`.
        ingestion_time: bool,
        /// Integer partitions.
        range: IntRange,
        /// dbt's key: the column's type, which is checked.
        data_type: String,
        /// dbt's name for `ingestion_time`.
        time_ingestion_partitioning: bool,
        /// dbt's key; it has no bearing on the layout.
        copy_partitions: bool,
    }
}

/// The value of `partition_by`.
#[derive(Clone, Debug)]
pub struct PartitionBy(pub Setting);

impl Read for PartitionBy {
    const HINT: &'static str = "write `{field: COLUMN}`, or `none` for no partitioning";

    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        if says_absent(node) {
            return Some(Self(Setting::Partitioning { partitioning: Partitioning::None, data_type: None }));
        }
        if !matches!(node.value, Value::Map(_)) {
            return refuse(problems, mismatch(node, "a partitioning").help(Self::HINT));
        }
        let before = problems.len();
        let keys = PartitionKeys::read(node, problems).filter(|_| problems.len() == before)?;
        partitioning(keys)
            .map(Self)
            .map_err(|(message, help)| problems.push(Diagnostic::error(&node.place, message).help(help)))
            .ok()
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [PartitionKeys::schema(generator), {"const": "none"}]})
    }
}

/// What the keys mean together, or a message and its help.
fn partitioning(keys: PartitionKeys) -> Result<Setting, (&'static str, &'static str)> {
    let is_on = |flag: Field<bool>| flag.value() == Some(true);
    let (field, unit, range) = (keys.field.value(), keys.granularity.value(), keys.range.value());
    // With dbt's flag, `field` names the model's source of the time, not a partition column.
    let implies_ingestion = is_on(keys.time_ingestion_partitioning)
        || field.as_ref().is_some_and(|field| field.is("_PARTITIONTIME") || field.is("_PARTITIONDATE"));
    let ingestion = implies_ingestion || is_on(keys.ingestion_time);
    let granularity = unit.unwrap_or_default();
    let partitioning = match (field.filter(|_| !implies_ingestion), ingestion, range) {
        (Some(_), true, _) => return Err(("`field` and `ingestion_time` exclude each other", "keep one of them")),
        (None, true, None) => Partitioning::Ingestion { granularity },
        (None, _, Some(_)) => return Err(("`range` needs an INT64 column", "name it with `field`")),
        (None, false, None) => {
            return Err(("nothing to partition by", "add `field: COLUMN` or `ingestion_time: true`"));
        }
        (Some(_), false, Some(_)) if unit.is_some() => {
            return Err(("`granularity` is for time, and `range` is for integers", "keep one of them"));
        }
        (Some(field), false, Some(range)) => Partitioning::Range { field, range },
        (Some(field), false, None) => Partitioning::Column { field, granularity },
    };
    let data_type = keys.data_type.value().map(|name| Column::standard_type(&name));
    match (data_type, range.is_some()) {
        (Some("DATE"), false) if granularity == Granularity::Hour => {
            Err(("a DATE column has no hours", "use day, month or year, or a TIMESTAMP or DATETIME column"))
        }
        (None, _) | (Some("INT64"), true) | (Some("DATE" | "DATETIME" | "TIMESTAMP"), false) => {
            Ok(Setting::Partitioning { partitioning, data_type })
        }
        (Some(_), _) => Err(("`data_type` does not fit", "it is date, datetime or timestamp, or int64 with a `range`")),
    }
}
