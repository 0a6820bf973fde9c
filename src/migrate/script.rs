//! A migration's steps as a script for a careful person. Where a run compares or measures, the script asserts.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Axis, Clock, Move, Names, OutlineStep, Purpose, Route, Seen, Side, Slice, Statement, Step, TimeType, loss, record,
    resource::{self, fields},
};
use crate::{
    model::{Change, Column, Expiration, Granularity, IntRange, Layout, TableRef, Target},
    sql::{self, comment, ident, string},
    text::shell_word,
};

/// Steps as comments only, for when the rows were not looked at.
pub(super) fn comments(steps: &[OutlineStep]) -> String {
    let step = |(n, step): (usize, &OutlineStep)| {
        comment(&format!("{}. {}\n{}", n + 1, step.summary, step.sql.as_deref().unwrap_or_default()))
    };
    steps.iter().enumerate().map(step).collect::<Vec<_>>().join("\n\n")
}

pub(super) fn script(steps: &[Step], old: &Seen, wanted: &Layout, now: Timestamp) -> String {
    let names = Names::of(&old.table.name);
    let route = Route::new(&old.table, &wanted.partitioning, Some(now));
    let source = Side::new(&old.table, route.old);
    let copy = Side { axis: route.new, required: None, ..source.named(&names.copy) };
    let mut parts = Vec::new();
    for (n, step) in steps.iter().enumerate() {
        let body = match step {
            Step::Create { table, layout, .. } => create(table, layout, old),
            Step::Grant { from, to } => comment(&format!(
                "No SQL reads grants. In a shell, with the etag line left out:\n  bq get-iam-policy {} > grants.json\n  \
                 bq set-iam-policy {} grants.json",
                bq_name(from),
                bq_name(to),
            )),
            Step::Patch { table, purpose: Purpose::Recluster, .. } => recluster(table, wanted),
            Step::Query(Statement::Count { side, .. }) if side.table == names.live => comment("The next step does it."),
            Step::Query(Statement::Count { side, .. }) if side.table == names.copy => {
                same_rows(&source, &copy, "the copy differs: pause the writers, and copy again")
            }
            Step::Query(Statement::Count { side, .. }) => {
                let back = Step::Rename { why: Move::PutBack, from: names.backup.clone(), to: names.live.clone() };
                let way_back = comment(&format!("If this fails: {};", back.sql().unwrap_or_default()));
                format!("{way_back}\n{}", same_rows(side, &copy, "the copy differs: put the old table back"))
            }
            Step::Patch { purpose: Purpose::Complete, .. } if loss::is_possible(&old.table.layout, wanted) => {
                format!("{}{};", nothing_expires(old, wanted, now), step.sql().unwrap_or_default())
            }
            _ => step.sql().map_or_else(String::new, |sql| sql + ";"),
        };
        parts.push(format!("{}\n{body}", comment(&format!("{}. {}", n + 1, step.summary()))));
    }
    parts.join("\n\n")
}

/// `project:dataset.table`, as the `bq` tool spells it.
fn bq_name(table: &TableRef) -> String {
    shell_word(&format!("{}:{}.{}", table.project(), table.dataset(), table.table())).into_owned()
}

/// No DDL sets clustering, and the rewrite is useless before it is set, so the script stops until it is.
fn recluster(table: &TableRef, wanted: &Layout) -> String {
    let columns: Vec<_> = wanted.clustering.0.iter().map(ToString::to_string).collect();
    let flag = format!("--clustering_fields={}", columns.join(","));
    format!(
        "{}\nASSERT (SELECT IFNULL(STRING_AGG(LOWER(column_name), ',' ORDER BY clustering_ordinal_position), '')\n  \
         FROM {}.INFORMATION_SCHEMA.COLUMNS WHERE table_name = {} AND clustering_ordinal_position IS NOT NULL) = {}\n  \
         AS 'set the cluster columns first';",
        comment(&format!("No SQL does this. In a shell:\n  bq update {} {}", shell_word(&flag), bq_name(table))),
        ident(table.dataset_ref()),
        string(table.table()),
        string(&columns.join(",").to_lowercase()),
    )
}

fn same_rows(a: &Side, b: &Side, otherwise: &str) -> String {
    let digest = |side: &Side| Statement::Count { side: side.clone(), slice: Slice::All, fingerprint: true }.sql();
    format!(
        "ASSERT NOT EXISTS (SELECT 1 FROM (\n{}\nUNION ALL\n{}\n) AS d GROUP BY TO_JSON_STRING(d) HAVING COUNT(*) <> 2) AS {};",
        digest(a),
        digest(b),
        string(otherwise),
    )
}

fn nothing_expires(old: &Seen, wanted: &Layout, now: Timestamp) -> String {
    let axis = Axis::of(&wanted.partitioning, &old.table);
    let Some(condition) = loss::kept_from(wanted, now).and_then(|kept_from| axis.before(kept_from)) else {
        return String::new();
    };
    format!(
        "{}\nASSERT NOT EXISTS (SELECT 1 FROM {} WHERE {condition}) AS 'the expiration would delete rows';\n",
        comment("Remove this assertion only if those rows may go."),
        ident(&old.table.name),
    )
}

/// A run copies the whole resource by `tables.insert`. DDL can say only part of it.
fn create(table: &TableRef, layout: &Layout, old: &Seen) -> String {
    let columns: Vec<_> = fields(&old.resource["schema"]).iter().map(|field| format!("  {}", column(field))).collect();
    let mut ddl = format!("CREATE TABLE {} (\n{}\n)", ident(table), columns.join(",\n"));
    ddl.extend(partition_by(&Axis::of(&layout.partitioning, &old.table)).map(|by| format!("\nPARTITION BY {by}")));
    if !layout.clustering.is_none() {
        ddl += &format!("\nCLUSTER BY {}", layout.clustering.0.iter().map(ident).collect::<Vec<_>>().join(", "));
    }
    let labels = old.table.labels.iter().filter(|(key, _)| !record::is_ours(key));
    let labels: Vec<_> = labels.map(|(key, value)| format!("({}, {})", string(key), string(value))).collect();
    let mut settings = vec![
        ("labels", (!labels.is_empty()).then(|| format!("[{}]", labels.join(", ")))),
        ("expiration_timestamp", old.table.expires.map(sql::timestamp)),
    ];
    settings.extend(
        [
            ("description", "/description"),
            ("friendly_name", "/friendlyName"),
            ("kms_key_name", "/encryptionConfiguration/kmsKeyName"),
        ]
        .map(|(name, at)| (name, old.resource.pointer(at).and_then(Value::as_str).map(string))),
    );
    ddl += &options(settings);

    let mut lines = vec![comment("DDL cannot carry policy tags, data policies, foreign keys or resource tags.")];
    let protected = resource::protected_columns(&old.resource);
    if !protected.is_empty() {
        let warning =
            format!("{} would lose protection: use `bqpolicy migrate run`", crate::text::some_of(protected, 5));
        lines.push(format!("ASSERT FALSE AS {};", string(&warning)));
    }
    lines.push(ddl + ";");
    if layout.partitioning.granularity().is_some() {
        // CREATE ignores a NULL option, so a dataset's default can only be cleared afterwards.
        let clear = Change::Expiration { from: Expiration::Never, to: Expiration::Never };
        lines.push(sql::set_options(&Target::Table(table.clone()), &[clear]) + ";");
    }
    lines.join("\n")
}

fn options<'a>(settings: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let set: Vec<_> = settings.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}", value?))).collect();
    if set.is_empty() { String::new() } else { format!(" OPTIONS ({})", set.join(", ")) }
}

fn partition_by(axis: &Axis) -> Option<String> {
    Some(match axis {
        Axis::Whole => return None,
        Axis::Range(name, IntRange { start, end, interval }) => {
            format!("RANGE_BUCKET({}, GENERATE_ARRAY({start}, {end}, {interval}))", ident(name))
        }
        Axis::Time(Clock::Column(name, TimeType::Date), Granularity::Day) => ident(name),
        Axis::Time(Clock::Column(name, kind), unit) => {
            let function = match kind {
                TimeType::Date => "DATE_TRUNC",
                TimeType::Datetime => "DATETIME_TRUNC",
                TimeType::Timestamp => "TIMESTAMP_TRUNC",
            };
            format!("{function}({}, {})", ident(name), unit.keyword())
        }
        Axis::Time(Clock::Ingestion | Clock::Assigned { .. }, unit) => {
            format!("TIMESTAMP_TRUNC(_PARTITIONTIME, {})", unit.keyword())
        }
    })
}

/// A column of a REST schema, in DDL.
fn column(field: &Value) -> String {
    let text = |key: &str| field[key].as_str().filter(|text| !text.is_empty());
    let mut kind = match Column::standard_type(text("type").unwrap_or_default()) {
        "STRUCT" => format!("STRUCT<{}>", fields(field).iter().map(column).collect::<Vec<_>>().join(", ")),
        "RANGE" => {
            format!("RANGE<{}>", Column::standard_type(field["rangeElementType"]["type"].as_str().unwrap_or_default()))
        }
        simple => {
            let parameters: Vec<_> = ["maxLength", "precision", "scale"].into_iter().filter_map(text).collect();
            if parameters.is_empty() { simple.to_owned() } else { format!("{simple}({})", parameters.join(", ")) }
        }
    };
    kind.extend(text("collation").map(|collation| format!(" COLLATE {}", string(collation))));
    if text("mode") == Some("REPEATED") {
        kind = format!("ARRAY<{kind}>");
    }
    kind.extend(text("defaultValueExpression").map(|default| format!(" DEFAULT {default}")));
    kind.extend((text("mode") == Some("REQUIRED")).then_some(" NOT NULL"));
    let settings = [("description", "description"), ("rounding_mode", "roundingMode")];
    let settings = settings.map(|(name, key)| (name, text(key).map(string)));
    format!("{} {kind}{}", ident(text("name").unwrap_or_default()), options(settings))
}
