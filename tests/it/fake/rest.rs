//! The methods of datasets, tables and their access control.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Bound,
};

use serde_json::{Value, json};

use super::{Call, Catalog, Refusal, Reply, Settings, Table, table::int};

const LISTED: [&str; 11] = [
    "kind",
    "id",
    "tableReference",
    "friendlyName",
    "type",
    "timePartitioning",
    "rangePartitioning",
    "clustering",
    "labels",
    "creationTime",
    "expirationTime",
];

pub fn handle(call: &Call, catalog: &mut Catalog, settings: &Settings) -> Result<Reply, Refusal> {
    let name = &call.name;
    let body = match call.method {
        "datasets.list" => list_datasets(call, catalog, settings),
        "datasets.get" => catalog.find_dataset(name)?.resource.clone(),
        "datasets.patch" => {
            let dataset = catalog.writable(name)?;
            if_match(call, &dataset.resource)?;
            let mut patch = call.body.clone();
            if let Some(ms) = int(&patch["defaultPartitionExpirationMs"]) {
                if ms <= 0 {
                    return Err(Refusal::invalid("The default partition expiration must be positive."));
                }
                patch["defaultPartitionExpirationMs"] = ms.to_string().into();
            }
            dataset.edit(&patch);
            dataset.resource.clone()
        }
        "tables.list" => list_tables(call, catalog, settings)?,
        "tables.get" => {
            let mut resource = catalog.find_table(name)?.get();
            if call.param("view") == Some("BASIC") {
                resource.as_object_mut().unwrap().retain(|key, _| !key.starts_with("num") && key != "lastModifiedTime");
            }
            resource
        }
        "tables.insert" => catalog.create(name, &call.body)?.get(),
        "tables.patch" => {
            catalog.writable(name)?;
            let table = catalog.find_table(name)?;
            if_match(call, &table.resource)?;
            let mut patch = call.body.clone();
            if let Some(ms) = int(&patch["timePartitioning"]["expirationMs"]) {
                patch["timePartitioning"]["expirationMs"] = ms.to_string().into();
            }
            table.patch(&patch)?;
            table.get()
        }
        "tables.delete" => return catalog.delete(name).map(|_| Reply::new(204, Value::Null)),
        "tables.getIamPolicy" => iam_policy(catalog.find_table(name)?),
        "tables.setIamPolicy" => {
            let (table, policy) = (catalog.find_table(name)?, &call.body["policy"]);
            if policy.get("etag").is_some_and(|etag| *etag != iam_policy(table)["etag"]) {
                return Err(Refusal::new(409, "aborted", "There were concurrent policy changes."));
            }
            table.iam_bindings = policy["bindings"].as_array().cloned().unwrap_or_default();
            iam_policy(table)
        }
        "tables.testIamPermissions" => catalog.find_table(name).map(|_| call.body.clone())?,
        "rowAccessPolicies.list" => {
            with_list(json!({}), "rowAccessPolicies", catalog.find_table(name)?.row_policies.clone())
        }
        _ => return Ok(Reply::html(404)),
    };
    Ok(Reply::ok(body))
}

fn if_match(call: &Call, resource: &Value) -> Result<(), Refusal> {
    match call.header("if-match") {
        Some(etag) if resource["etag"] != etag => Err(Refusal::stale_etag()),
        _ => Ok(()),
    }
}

/// BigQuery omits an empty array.
pub fn with_list(mut body: Value, key: &str, items: Vec<Value>) -> Value {
    if !items.is_empty() {
        body[key] = items.into();
    }
    body
}

fn pick(resource: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|&key| Some((key, resource.get(key)?.clone()))).collect()
}

/// One page of `entries`. Its token is the name that the next page starts at.
fn page<'a>(
    mut body: Value,
    key: &str,
    mut entries: impl Iterator<Item = (&'a String, Value)>,
    call: &Call,
    settings: &Settings,
) -> Value {
    let asked = call.param("maxResults").and_then(|size| size.parse().ok()).unwrap_or(50);
    let items = entries.by_ref().take(settings.list_page.min(asked)).map(|(_, entry)| entry).collect();
    if let Some((next, _)) = entries.next() {
        body["nextPageToken"] = format!("+/{next}=").into();
    }
    with_list(body, key, items)
}

/// Like BigQuery's, tokens hold characters that a URL must escape.
fn page_start(call: &Call) -> &str {
    let Some(token) = call.param("pageToken").filter(|token| !token.is_empty()) else { return "" };
    token.strip_prefix("+/").and_then(|rest| rest.strip_suffix('=')).expect("a page token came back altered")
}

fn list_datasets(call: &Call, catalog: &Catalog, settings: &Settings) -> Value {
    let project = &call.name.project;
    let from = catalog.datasets.range((project.clone(), page_start(call).to_owned())..);
    let entries = from
        .take_while(|((own, _), _)| own == project)
        .filter(|((_, id), _)| call.param("all") == Some("true") || !id.starts_with('_'))
        .filter(|(_, dataset)| !dataset.denied && !catalog.unreachable.iter().any(|down| down == dataset.location()))
        .map(|((_, id), dataset)| {
            (id, pick(&dataset.resource, &["kind", "id", "datasetReference", "labels", "location", "type"]))
        });
    let unreachable = catalog.unreachable.iter().map(|location| json!(location)).collect();
    let body = with_list(json!({"kind": "bigquery#datasetList", "etag": "list=="}), "unreachable", unreachable);
    page(body, "datasets", entries, call, settings)
}

fn list_tables(call: &Call, catalog: &mut Catalog, settings: &Settings) -> Result<Value, Refusal> {
    let tables = &catalog.find_dataset(&call.name)?.tables;
    let entries = tables.range::<str, _>((Bound::Included(page_start(call)), Bound::Unbounded)).map(|(id, table)| {
        let mut entry = pick(&table.resource, &LISTED);
        if let Some(time) = entry.get_mut("timePartitioning").and_then(Value::as_object_mut) {
            time.shift_remove("requirePartitionFilter");
        }
        if let Some(flag) = table.resource.get("requirePartitionFilter").filter(|_| settings.lists_filter_flag) {
            entry["requirePartitionFilter"] = flag.clone();
        }
        if table.resource["view"].is_object() {
            entry["view"] = json!({"useLegacySql": false});
        }
        (id, entry)
    });
    let body = json!({"kind": "bigquery#tableList", "etag": "list==", "totalItems": tables.len()});
    Ok(page(body, "tables", entries, call, settings))
}

fn iam_policy(table: &Table) -> Value {
    let mut hasher = DefaultHasher::new();
    (&table.resource["creationTime"], &table.iam_bindings).hash(&mut hasher);
    let policy = json!({"version": 1, "etag": format!("{:016x}", hasher.finish())});
    with_list(policy, "bindings", table.iam_bindings.clone())
}
