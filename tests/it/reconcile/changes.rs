//! What each kind of difference becomes.

use serde_json::{Value, json};

use crate::support::World;

fn table(w: &World, live: Value, policy: &str) {
    w.table("d.t").ages([1, 2]).set(live);
    w.policy(&format!("table: d.t, {policy}"));
}

fn range() -> Value {
    json!({"timePartitioning": null, "rangePartitioning": {"field": "id", "range": {"start": "0", "end": "100", "interval": "10"}}})
}

fn clustered(columns: &[&str]) -> Value {
    json!({"clustering": {"fields": columns}})
}

fn expiring(ms: &str) -> Value {
    json!({"timePartitioning": {"expirationMs": ms}})
}

#[test]
fn each_change_in_place_ends_in_the_stated_resource_and_an_empty_plan() {
    const EXPIRY: &str = "/timePartitioning/expirationMs";
    let cases = [
        (json!({}), "partition_expiration_days: 30", EXPIRY, json!("2592000000")),
        (expiring("864000000"), "partition_expiration_days: 30.7", EXPIRY, json!("2652480000")),
        (expiring("864000000"), "partition_expiration_days: never", EXPIRY, Value::Null),
        (json!({}), "partition_expiration_days: '106751991167.30064591'", EXPIRY, json!("9223372036854775807")),
        (json!({}), "require_partition_filter: true", "/requirePartitionFilter", json!(true)),
        (range(), "require_partition_filter: true", "/requirePartitionFilter", json!(true)),
        (json!({}), "cluster_by: KIND", "/clustering/fields", json!(["kind"])),
        (clustered(&["kind"]), "cluster_by: [Kind, USER_ID]", "/clustering/fields", json!(["kind", "user_id"])),
        (clustered(&["kind", "id"]), "cluster_by: kind", "/clustering/fields", json!(["kind"])),
        (clustered(&["kind"]), "cluster_by: []", "/clustering", Value::Null),
    ];
    for (live, policy, pointer, expected) in cases {
        for via in ["ddl", "api"] {
            let w = World::new();
            table(&w, live.clone(), policy);
            w.apply(&format!("--via {via}")).exits(0);
            assert_eq!(
                w.live("d.t").resource().pointer(pointer).unwrap_or(&Value::Null),
                &expected,
                "{policy} via {via}"
            );
            assert_eq!((w.live("d.t").rows(), w.fake.writes().len()), (2, 1), "{policy} via {via}");
            w.converged();
        }
    }
}

#[test]
fn other_spellings_of_the_same_layout_are_not_drift() {
    let w = World::new();
    for (live, policy) in [
        (json!({"timePartitioning": {"type": null}}), "partition_by: {field: DAY, granularity: Day, data_type: date}"),
        (json!({"timePartitioning": {"field": null}}), "partition_by: {field: _PARTITIONTIME}"),
        (clustered(&["USER_ID"]), "cluster_by: user_id"),
        (expiring("60479999"), "partition_expiration_days: 0.7"),
        (
            range(),
            "partition_expiration_days: never, partition_by: {field: id, range: {start: 0, end: 100, interval: 10}}",
        ),
        (json!({"timePartitioning": null}), "require_partition_filter: false, partition_expiration_days: never"),
        (json!({"timePartitioning": null, "type": "VIEW"}), "partition_by: none, cluster_by: none"),
    ] {
        table(&w, live, policy);
        assert_eq!(w.plan("--detailed-exitcode").exits(0).json()["summary"]["in_sync"], 1, "{policy}");
    }
}

#[test]
fn what_needs_a_migration_is_planned_and_never_applied() {
    let w = World::new();
    for (live, policy, strategy) in [
        (clustered(&["kind", "id"]), "cluster_by: [id, kind]", "rewrite"),
        (clustered(&["kind", "id"]), "cluster_by: id", "rewrite"),
        (json!({}), "partition_by: {field: day, granularity: month}, require_partition_filter: true", "rebuild"),
        (json!({}), "partition_by: {ingestion_time: true}, cluster_by: id", "rebuild"),
        (expiring("864000000"), "partition_by: none", "rebuild"),
        (range(), "partition_by: {field: day}, partition_expiration_days: 1", "rebuild"),
    ] {
        table(&w, live, policy);
        let row = w.plan("").exits(0).row("d.t");
        assert_eq!((&row["action"], &row["migration"]["strategy"]), (&json!("migrate"), &json!(strategy)), "{policy}");
        w.apply("--allow deletes-data").exits(2);
        w.untouched();
    }
}

#[test]
fn options_do_not_wait_for_a_rewrite() {
    let w = World::new();
    table(&w, clustered(&["kind"]), "cluster_by: id, require_partition_filter: true");
    let steps = w.plan("").row("d.t")["migration"]["steps"].to_string();
    assert!(steps.contains("UPDATE") && !steps.contains("SET OPTIONS"), "{steps}");
    w.apply("").exits(2);
    assert!(w.live("d.t").requires_filter());
    assert_eq!(w.live("d.t").clustering(), ["kind"]);
}

#[test]
fn a_longer_expiration_does_not_wait_for_a_rebuild() {
    let w = World::new();
    table(&w, expiring("864000000"), "partition_by: {field: ts}, partition_expiration_days: 400, cluster_by: id");
    w.apply("").exits(2).says("deletes-data").never_says("WHERE `day` <");
    assert_eq!((w.live("d.t").days(), w.live("d.t").clustering().len()), (Some(400.0), 0));
}

#[test]
fn the_impossible_is_blocked_with_its_cause_and_place() {
    let w = World::new();
    for (live, policy, cause) in [
        (json!({}), "cluster_by: usr_id", "did you mean `user_id`"),
        (json!({}), "cluster_by: amount, partition_expiration_days: 99", "FLOAT64"),
        (json!({}), "partition_by: {field: day, granularity: hour}", "DATE"),
        (json!({}), "partition_by: {field: kind}", "STRING"),
        (json!({}), "partition_by: {field: ts, range: {start: 0, end: 9, interval: 1}}", "INT64"),
        (json!({}), "partition_by: {field: ts, data_type: date}", "`data_type` says DATE"),
        (json!({"schema": null, "timePartitioning": null}), "cluster_by: id", "no schema"),
        (json!({"timePartitioning": null}), "require_partition_filter: true", "without partitions"),
        (range(), "partition_expiration_days: 30", "integer range"),
        (json!({"type": "EXTERNAL"}), "cluster_by: id", "an external table"),
    ] {
        table(&w, live, policy);
        assert_eq!(w.plan("").exits(1).row("d.t")["action"], "blocked", "{policy}");
        w.apply("").exits(1).says(cause).says("policies/main.yaml:4");
        w.untouched();
    }
}

#[test]
fn a_dataset_default_needs_consent_only_to_shorten() {
    for via in ["ddl", "api"] {
        let w = World::new();
        w.table("d.t").ages([100]);
        let default =
            |days| w.document(&format!("datasets: [{{dataset: 'd*', default_partition_expiration_days: {days}}}]"));
        default("30");
        w.apply("--allow deletes-data=d.t").exits(2).says("--allow 'deletes-data=acme-prod.d.*'");
        w.apply(&format!("--via {via} --allow deletes-data=d.*")).exits(0);
        assert_eq!((w.dataset("d").days(), w.live("d.t").days()), (Some(30.0), None));
        default("never");
        w.apply(&format!("--via {via}")).exits(0);
        assert_eq!(w.dataset("d").days(), None);
        assert_eq!(w.fake.count("tables.list"), 0);
    }
}

#[test]
fn a_policy_that_must_reach_the_partition_limit_is_warned_of() {
    let w = World::new();
    w.table("d.t").expires(10_000);
    w.policy("table: d.t, partition_expiration_days: 10000");
    w.run("plan").exits(0).says("at most 9,985 days");
    w.policy("table: d.t, partition_by: {field: ts, granularity: hour}, partition_expiration_days: 500");
    w.run("validate").exits(0).says("at most 402 days");
    w.policy("table: d.t, partition_by: {field: ts, granularity: hour}");
    w.run("plan").exits(0).says("at most 402 days");
}
