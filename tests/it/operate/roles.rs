//! Each role of `deploy/terraform` has exactly the permissions that its commands' calls need, by
//! <https://docs.cloud.google.com/bigquery/docs/access-control> and the reference page of each method and statement.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::json;

use super::operator::Operator;
use crate::{
    fake::{Answer, Call, Name},
    support::World,
};

fn of_sql(sql: &str) -> &'static str {
    let view = sql.split_once("INFORMATION_SCHEMA.").and_then(|(_, rest)| rest.split_whitespace().next());
    let words: Vec<_> = sql.split_whitespace().take(2).collect();
    match (view, &words[..]) {
        (Some("PARTITIONS" | "TABLE_STORAGE" | "SEARCH_INDEXES" | "VECTOR_INDEXES"), _) => "tables.get tables.list",
        (Some("TABLES" | "TABLE_OPTIONS"), _) => "tables.get tables.list routines.get routines.list",
        (Some("JOBS"), _) => "jobs.listAll",
        (None, ["ALTER", "TABLE"]) if sql.contains("expiration") => "tables.get tables.update tables.delete",
        (None, ["ALTER", "TABLE"]) => "tables.get tables.update",
        (None, ["ALTER", "SCHEMA"]) => "datasets.get datasets.update",
        (None, ["DROP", "TABLE"]) => "tables.get tables.delete",
        (None, ["SELECT" | "WITH", _]) => "tables.getData",
        (None, ["INSERT" | "UPDATE" | "DELETE" | "MERGE" | "BEGIN", _]) => "tables.getData tables.updateData",
        _ => panic!("which permissions does this need? {sql}"),
    }
}

fn of_call(call: &Call) -> &'static str {
    match call.method {
        "datasets.list" | "datasets.get" => "datasets.get",
        "datasets.patch" => "datasets.get datasets.update",
        "tables.patch" => "tables.get tables.update",
        "tables.insert" if call.body.to_string().contains("policyTags") => "tables.create tables.setCategory",
        "tables.insert" => "tables.create",
        "other" => panic!("which permissions does this need? {call:?}"),
        // Whoever may start a job may follow and cancel it.
        method if method.starts_with("jobs.") => "jobs.create",
        method => method,
    }
}

#[track_caller]
fn assert_role(role: &str, w: &World) {
    let roles = include_str!("../../../deploy/terraform/roles.json");
    let roles: BTreeMap<String, BTreeSet<String>> = serde_json::from_str(roles).unwrap();
    let calls = w.fake.calls();
    let lists = calls.iter().flat_map(|call| [of_call(call)].into_iter().chain(call.sql().map(of_sql)));
    let needed = lists.flat_map(str::split_whitespace).map(|permission| format!("bigquery.{permission}")).collect();
    assert_eq!(roles[role], needed);
}

fn drifted() -> World {
    let w = World::new();
    w.table("d.t").ages([1, 50]);
    w.table("d.u").expires(30).ages([1]);
    w.document(
        "policies:
  - {table: d.*, partition_expiration_days: 60, require_partition_filter: true, cluster_by: id}
datasets:
  - {dataset: d, default_partition_expiration_days: 60, may_delete_older_than_days: 60}",
    );
    w.write("policies/standards.yaml", include_str!("../../../policies/standards/recommended.yaml"));
    w
}

#[test]
fn the_read_role_fits_every_command_that_only_reads() {
    let w = drifted();
    for command in [
        "plan",
        "check",
        "forecast",
        "advise",
        "explain d.t",
        "report --out report.html",
        "import *.* --out imported",
        "snapshot *.* --history --out estate.jsonl",
    ] {
        w.run(command).exits(0);
    }
    w.run("drift").exits(2);
    let operator = Operator::of(&mut w.command("watch --interval 30ms --listen 0"));
    operator.wait(1);
    operator.stop();
    assert_role("read", &w);
}

#[test]
fn the_apply_role_fits_apply_and_the_operator() {
    let w = drifted();
    w.apply("d.t --via api").exits(0);
    w.apply("").exits(0);
    w.live("d.u").expires(30);
    Operator::start(&w, "--apply").stop();
    w.converged();
    assert_role("apply", &w);
}

#[test]
fn the_migrate_role_fits_both_strategies() {
    let w = World::new();
    w.table("d.t").expires(100).ages([1]).with(|table| {
        table.resource["schema"]["fields"][3]["policyTags"] = json!({"names": ["taxonomies/1/policyTags/2"]});
        table.iam_bindings.push(json!({"role": "roles/bigquery.dataViewer", "members": ["group:a@example.com"]}));
    });
    w.table("d.u").cluster(&["id"]).ages([1]);
    w.policies(["table: d.t, partition_by: {field: ts}", "table: d.u, cluster_by: kind"]);
    // Every row has the same day in `day` and `ts`, so a copy has the partitions of its source.
    let table = Regex::new(r"`(acme-prod\.d\.[^`]+)`").unwrap();
    w.fake.on_sql(move |job, catalog| {
        if job.sql.contains("_INDEXES") {
            return Some(Ok(Answer::new(&["index_name"], [])));
        }
        let named: Vec<_> = table.captures_iter(&job.sql).map(|found| Name::table(&found[1])).collect();
        let partitions = catalog.find_table(named.last()?).ok()?.partitions.clone();
        match job.keyword().as_str() {
            "SELECT" => {
                let rows = partitions.iter().map(|partition| json!([partition.id, partition.rows, 7]));
                Some(Ok(Answer::new(&["id", "n INTEGER", "fingerprint NUMERIC"], rows)))
            }
            "ALTER" | "DROP" => None,
            _ => {
                catalog.find_table(&named[0]).ok()?.partitions = partitions;
                Some(Ok(Answer::default()))
            }
        }
    });
    for command in ["plan d.t", "run d.t", "status d.t", "rollback d.t", "run d.t", "finish d.t", "run d.u"] {
        let approval = if command.starts_with(['r', 'f']) { "--auto-approve" } else { "" };
        let run = w.run(&format!("migrate {command} {approval}"));
        assert!(matches!(run.code, Some(0 | 2)), "{command}: {run}");
    }
    w.converged();
    assert_role("migrate", &w);
}
