//! `forecast`.

use serde_json::json;

use super::*;
use crate::fake::Refusal;

#[test]
fn every_partitioned_table_gets_a_row_from_one_query_a_dataset() {
    let w = World::new();
    w.table("d.full").expires(10_000).ages(0..9000);
    w.table("d.safe").expires(90).ages(0..30);
    w.table("d.ranged").by_range("id", 0, 100, 10).partition("0", 1, 1);
    w.table("d.flat").unpartitioned();
    w.table("d.view").view();
    let run = w.run("forecast --project acme-prod --format json").exits(0);
    assert_eq!(run.json()["tables"].as_array().unwrap().len(), 3);
    let full = run.row("d.full");
    assert_eq!(full["partitions"], 9000);
    assert!(full["days_left"].as_i64().unwrap().abs_diff(1000) <= 1, "{full}");
    assert_eq!(full["ways_out"]["expiration"]["partition_expiration_days"], 9985);
    assert_eq!([&run.row("d.safe")["limit_reached_on"], &run.row("d.ranged")["limit_reached_on"]], [&json!(null); 2]);
    assert_eq!((w.fake.sql().len(), w.fake.count("tables.get")), (1, 0));
    w.run("forecast acme-prod.d.full")
        .says("partition_expiration_days: 9985")
        .says("granularity: month")
        .never_says("d.safe");
}

#[test]
fn a_table_that_cannot_be_measured_is_unknown_not_safe() {
    let w = World::new();
    w.table("d.t").ages([0]);
    w.table("e.t").ages([0]);
    w.fake.fail("jobs.insert acme-prod.d", usize::MAX, Refusal::denied());
    let run = w.run("forecast --project acme-prod --format json").exits(1);
    assert!(run.row("d.t")["error"].is_string() && run.row("d.t")["partitions"].is_null());
    assert_eq!(run.row("e.t")["partitions"], 1);
    w.run("forecast acme-prod.e.typo").exits(1).says("matches no live table");
}

#[test]
fn a_dataset_that_a_policy_names_is_read_even_if_the_listing_hides_it() {
    let w = World::new();
    w.table("secret.t");
    w.dataset("secret").denied();
    w.policy("table: secret.t, cluster_by: id");
    w.run("forecast").exits(1).says("acme-prod.secret.* could not be read");
}

#[test]
fn table_resources_alone_give_the_worst_case() {
    let w = World::new();
    w.table("d.t").ages((0..18_000).step_by(2));
    w.write_snapshot("estate.jsonl");
    let row = w.run("forecast --snapshot estate.jsonl --format json").exits(0).row("d.t");
    assert_eq!((&row["growth"]["basis"], &row["days_left"]), (&json!("assumed"), &json!(1000)));
}
