//! A table's raw REST resource: making the new table from it, and keeping the two alike.

use serde_json::{Map, Value, json};

use super::record;
use crate::model::{Column, ColumnName, Layout, TableRef};

/// What BigQuery sets by itself, besides the `num…` sizes, and what a layout replaces.
const NOT_CARRIED: [&str; 21] = [
    "kind",
    "id",
    "etag",
    "selfLink",
    "type",
    "location",
    "creationTime",
    "lastModifiedTime",
    "streamingBuffer",
    "cloneDefinition",
    "snapshotDefinition",
    "materializedViewStatus",
    "partitionDefinition",
    "policyMember",
    "replicas",
    "restrictions",
    "tableReplicationInfo",
    "timePartitioning",
    "rangePartitioning",
    "clustering",
    "requirePartitionFilter",
];

/// What is read back, and followed if it changes during a migration.
const FOLLOWED: [&str; 11] = [
    "schema",
    "description",
    "friendlyName",
    "labels",
    "expirationTime",
    "tableConstraints",
    "resourceTags",
    "encryptionConfiguration",
    "defaultCollation",
    "defaultRoundingMode",
    "maxStaleness",
];

/// Of those, what a new table can take from its dataset or project, and then cannot be rid of.
const INHERITED: [&str; 3] = ["encryptionConfiguration", "defaultCollation", "defaultRoundingMode"];

/// The ways in which a column can be subject to masking.
const PROTECTIONS: [&str; 5] = ["policyTags", "dataPolicies", "dataPolicyList", "dataGovernanceTagsInfo", "categories"];

/// The old resource under a new name and layout. Fields that this code has never heard of carry over.
pub(super) fn successor(old: &Value, name: &TableRef, layout: &Layout, labels: Map<String, Value>) -> Value {
    let is_size = |key: &str| key.strip_prefix("num").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let mut new = old.as_object().cloned().unwrap_or_default();
    new.retain(|key, _| !NOT_CARRIED.contains(&key.as_str()) && !is_size(key));
    let reference = json!({"projectId": name.project(), "datasetId": name.dataset(), "tableId": name.table()});
    new.insert("tableReference".to_owned(), reference);
    new.insert("labels".to_owned(), own_labels(old).into_iter().chain(labels).collect());
    new.extend(layout.partitioning.to_resource().map(|(key, value)| (key.to_owned(), value)));
    if !layout.clustering.is_none() {
        new.insert("clustering".to_owned(), layout.clustering.to_resource());
    }
    new.into()
}

fn own_labels(resource: &Value) -> Map<String, Value> {
    let mut labels = resource["labels"].as_object().cloned().unwrap_or_default();
    labels.retain(|key, _| !record::is_ours(key));
    labels
}

/// The patch that gives `to` the definition of `from`, layout and migration labels aside. Empty if it has it.
pub(super) fn catch_up(from: &Value, to: &Value) -> Map<String, Value> {
    let change = |key: &str| {
        let (wanted, present) = match key {
            "labels" => (&own_labels(from).into(), &own_labels(to).into()),
            _ => (&from[key], &to[key]),
        };
        let patch = match key {
            "schema" => (normal(wanted) != normal(present)).then(|| wanted.clone()),
            _ if wanted.is_null() && INHERITED.contains(&key) => None,
            _ => merge_patch(wanted, present),
        };
        Some((key.to_owned(), patch?))
    };
    FOLLOWED.into_iter().filter_map(change).collect()
}

/// A patch merges objects, so a key that is to go must be sent as `null`.
fn merge_patch(wanted: &Value, present: &Value) -> Option<Value> {
    let (Value::Object(wanted), Value::Object(present)) = (wanted, present) else {
        let is_empty = |value: &Value| is_blank(value) || *value == json!({});
        return (wanted != present && !(is_empty(wanted) && is_empty(present))).then(|| wanted.clone());
    };
    let of =
        |key: &String| merge_patch(wanted.get(key).unwrap_or(&Value::Null), present.get(key).unwrap_or(&Value::Null));
    let patch: Map<_, _> =
        wanted.keys().chain(present.keys()).filter_map(|key| Some((key.clone(), of(key)?))).collect();
    (!patch.is_empty()).then(|| patch.into())
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

/// A schema with one spelling for each thing, and without the keys that `skip` names.
fn reduced(value: &Value, skip: &[&str]) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| reduced(item, skip)).collect(),
        Value::Object(object) => (object.iter())
            .filter(|&(key, value)| !skip.contains(&key.as_str()) && !is_blank(value))
            .filter(|&(key, value)| key != "mode" || value != "NULLABLE")
            .map(|(key, value)| match (key.as_str(), value.as_str().map(Column::standard_type)) {
                ("type", Some(standard)) if standard != "UNKNOWN" => (key, standard.into()),
                _ => (key, reduced(value, skip)),
            })
            .collect(),
        other => other.clone(),
    }
}

fn normal(schema: &Value) -> Value {
    reduced(schema, &[])
}

/// Whether two tables have the same columns in all but their descriptions.
pub(super) fn same_columns(a: &Value, b: &Value) -> bool {
    reduced(&a["schema"], &["description"]) == reduced(&b["schema"], &["description"])
}

pub(super) fn fields(of: &Value) -> &[Value] {
    of["fields"].as_array().map_or(&[], Vec::as_slice)
}

/// The top-level columns that have one of these keys, themselves or in a nested field.
fn columns_with(resource: &Value, keys: &[&str]) -> Vec<ColumnName> {
    fn has(field: &Value, keys: &[&str]) -> bool {
        let is_set = |value: &Value| !is_blank(value) && value.as_object().is_none_or(|o| !o.values().all(is_blank));
        keys.iter().any(|key| is_set(&field[key])) || fields(field).iter().any(|nested| has(nested, keys))
    }
    let found = fields(&resource["schema"]).iter().filter(|field| has(field, keys));
    found.filter_map(|field| field["name"].as_str().map(ColumnName::from)).collect()
}

/// The columns that a reader may see masked.
pub(super) fn protected_columns(resource: &Value) -> Vec<ColumnName> {
    columns_with(resource, &PROTECTIONS)
}

pub(super) fn generated_columns(resource: &Value) -> Vec<ColumnName> {
    columns_with(resource, &["generatedColumn"])
}

pub(super) fn has_primary_key(resource: &Value) -> bool {
    !is_blank(&resource["tableConstraints"]["primaryKey"]["columns"])
}

pub(super) fn has_foreign_keys(resource: &Value) -> bool {
    !is_blank(&resource["tableConstraints"]["foreignKeys"])
}

/// The IAM policy that gives a table the grants of `from`. `None` if it has them.
pub(super) fn regrant(from: &Value, to: &Value) -> Option<Value> {
    let grants = |policy: &Value| {
        let bindings = policy["bindings"].as_array().into_iter().flatten();
        let of = |binding: &Value| {
            let members = binding["members"].as_array().into_iter().flatten();
            members.map(|member| format!("{} {member} {}", binding["role"], binding["condition"])).collect::<Vec<_>>()
        };
        bindings.flat_map(of).collect::<std::collections::BTreeSet<_>>()
    };
    (grants(from) != grants(to)).then(|| {
        let mut policy = from.as_object().cloned().unwrap_or_default();
        policy.remove("etag");
        policy.entry("bindings").or_insert(json!([]));
        policy.extend(to.get("etag").map(|etag| ("etag".to_owned(), etag.clone())));
        policy.into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_successor_keeps_unknown_fields_and_drops_the_old_layout() {
        let old = json!({"etag": "e", "numRows": "1", "numeral": 7, "timePartitioning": {"expirationMs": "1"},
                         "requirePartitionFilter": true, "labels": {"team": "web", "bqpolicy-seal": "x"}});
        let new = successor(&old, &TableRef::new("p", "d", "n"), &Layout::default(), Map::new());
        let reference = json!({"projectId": "p", "datasetId": "d", "tableId": "n"});
        assert_eq!(new, json!({"numeral": 7, "labels": {"team": "web"}, "tableReference": reference}));
    }

    #[test]
    fn catching_up_removes_as_well_as_adds() {
        let from = json!({"description": "new", "labels": {"a": "1"}, "schema": {"fields": [{"type": "INT64"}]}});
        let to = json!({"expirationTime": "5", "labels": {"b": "", "bqpolicy-run": "0_x"},
                        "encryptionConfiguration": {"kmsKeyName": "default"},
                        "schema": {"fields": [{"type": "INTEGER", "mode": "NULLABLE"}]}});
        let patch = json!({"description": "new", "labels": {"a": "1", "b": null}, "expirationTime": null});
        assert_eq!(Value::from(catch_up(&from, &to)), patch);
    }

    #[test]
    fn a_nested_policy_tag_counts_and_an_empty_one_does_not() {
        let resource = json!({"schema": {"fields": [
            {"name": "plain", "policyTags": {"names": []}},
            {"name": "user", "fields": [{"name": "email", "policyTags": {"names": ["pii"]}}]}]}});
        assert_eq!(protected_columns(&resource), [ColumnName::from("user")]);
    }
}
