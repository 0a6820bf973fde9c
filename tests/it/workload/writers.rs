//! `breaks-writer`: who is recognised, and what each change does to them.

use serde_json::{Value, json};

use super::{hazard, job, ran, select};
use crate::support::World;

const FILTER: &str = "require_partition_filter: true";
const CLUSTER: &str = "cluster_by: [id]";
const PARTITION: &str = "partition_by: {field: ts}";
const EXPIRE: &str = "partition_expiration_days: 900";

const REPLACE: &str = "CREATE OR REPLACE TABLE `acme-prod`.`d`.`t` PARTITION BY day AS (SELECT * FROM d.source)";
const MERGE: &str = "MERGE d.t T USING d.source S ON T.id = S.id WHEN MATCHED THEN DELETE";

fn write(sql: &str, fields: Value) -> Value {
    let mut row = job("write", sql, fields);
    row["destination"] = json!("acme-prod.d.t");
    row["statement_type"] = json!(if sql.contains("MERGE") { "MERGE" } else { "CREATE_TABLE_AS_SELECT" });
    row
}

fn by_dbt(sql: &str) -> Value {
    write(&format!(r#"/* {{"app": "dbt", "node_id": "model.shop.t"}} */ {sql}"#), Value::Null)
}

/// Which of the four changes give a hazard; each must name `tool`.
fn broken_by(w: &World, tool: &str) -> Vec<&'static str> {
    let breaks = |change: &&str| {
        w.policy(&format!("table: d.t, {change}"));
        let message = hazard(w, "", "breaks-writer")["message"].as_str().map(str::to_owned);
        message.inspect(|message| assert!(message.contains(tool), "{message}")).is_some()
    };
    [FILTER, CLUSTER, PARTITION, EXPIRE].into_iter().filter(breaks).collect()
}

fn written_by(job: Value) -> World {
    let w = World::new();
    w.table("d.t");
    ran(&w, [job]);
    w
}

#[test]
fn a_writer_is_known_by_its_jobs() {
    let filtered_merge = MERGE.replace("S.id", "S.id AND (T.day IS NULL OR T.day IS NOT NULL)");
    for (job, tool, changes) in [
        (by_dbt(REPLACE), "dbt", &[CLUSTER, PARTITION][..]),
        (by_dbt(MERGE), "dbt", &[FILTER, PARTITION]),
        (by_dbt(&filtered_merge), "dbt", &[PARTITION]),
        (write(REPLACE, json!({"labels": "dataform_repository_id=shop"})), "Dataform", &[CLUSTER, PARTITION]),
        (write(MERGE, json!({"users": "g-x@fivetran-production.iam.gserviceaccount.com"})), "Fivetran", &[FILTER]),
        (write(REPLACE, json!({"jobs": 30})), "CREATE OR REPLACE", &[CLUSTER, PARTITION]),
        (write(REPLACE, Value::Null), "", &[]),
        (select("reader", r#"/* {"app": "dbt"} */ CREATE OR REPLACE TABLE d.u AS SELECT * FROM d.t"#), "", &[]),
    ] {
        assert_eq!(broken_by(&written_by(job.clone()), tool), changes, "{job}");
    }
}

#[test]
fn a_writer_is_known_by_columns_and_labels() {
    for (mark, tool, changes) in [
        ("_airbyte_raw_id", "Airbyte", &[CLUSTER, PARTITION][..]),
        ("_fivetran_synced", "Fivetran", &[FILTER]),
        ("managed_by=dbt", "dbt", &[FILTER, CLUSTER, PARTITION]),
        ("goog-terraform-provisioned=true", "Terraform", &[PARTITION]),
        ("managed-by-cnrm=true", "Config Connector", &[PARTITION]),
        ("source=fivetran", "", &[]),
    ] {
        let w = World::new();
        ran(&w, []);
        match mark.split_once('=') {
            Some((key, value)) => w.table("d.t").label(key, value),
            None => w.table("d.t").column(mark, "STRING"),
        };
        assert_eq!(broken_by(&w, tool), changes, "{mark}");
    }
}

#[test]
fn a_writer_that_only_reverts_is_a_note() {
    let w = World::new();
    w.table("d.t").expires(30).label("goog-terraform-provisioned", "true");
    w.policy(&format!("table: d.t, {EXPIRE}"));
    w.apply("").exits(0).says("Terraform").says("puts its own values back");
}

#[test]
fn the_hazard_carries_the_owners_config() {
    let config = |label: &str| {
        let w = World::new();
        w.table("d.t").label("managed_by", label);
        ran(&w, []);
        w.policy(&format!("table: d.t, {FILTER}, {CLUSTER}, {PARTITION}, {EXPIRE}"));
        hazard(&w, "", "breaks-writer")["remedy"]["text"].as_str().unwrap().to_owned()
    };
    insta::assert_snapshot!(["dbt", "dataform", "terraform", "config-connector"].map(config).join("\n\n"), @r#"
    {{ config(
      partition_by={"field": "ts", "data_type": "timestamp", "granularity": "day"},
      partition_expiration_days=900,
      require_partition_filter=true,
      cluster_by=["id"],
    ) }}

    bigquery: {
      partitionBy: "TIMESTAMP_TRUNC(`ts`, DAY)",
      partitionExpirationDays: 900,
      requirePartitionFilter: true,
      clusterBy: ["id"],
    }

    time_partitioning {
      type = "DAY"
      field = "ts"
      expiration_ms = 77760000000
    }
    require_partition_filter = true
    clustering = ["id"]

    timePartitioning:
      type: DAY
      field: ts
      expirationMs: 77760000000
    requirePartitionFilter: true
    clustering: ["id"]
    "#);
}
