//! A check fetches only what its verdicts depend on, and that in bulk.

use serde_json::json;

use super::*;
use crate::fake::Refusal;

/// More tables than are worth a get each. `d0.t0` is the only large one.
fn crowd() -> World {
    let w = World::new();
    (0..150).for_each(|n| drop(w.table(&format!("d{}.t{n}", n % 3)).filtered().cluster(&["kind"]).ages([0, 1])));
    w.live("d0.t0").fill([2], 1, 20_000 * GIB);
    w
}

fn cluster_one_by_a_flag(w: &World) {
    w.live("d1.t1").column("paid", "BOOLEAN").cluster(&["paid"]);
}

#[test]
fn the_recommended_set_takes_two_queries_and_no_get() {
    let w = crowd();
    cluster_one_by_a_flag(&w);
    w.document("");
    w.write("policies/recommended.yaml", RECOMMENDED);
    assert_eq!(broken(&check(&w, "").exits(0)), ["d0.t0 expiration-required", "d1.t1 weak-cluster-column"]);
    assert_eq!((w.fake.sql().len(), w.fake.count("tables.get")), (2, 0));
}

#[test]
fn an_expression_gets_its_columns_in_bulk() {
    let w = crowd();
    cluster_one_by_a_flag(&w);
    standard(&w, r#"assert: 'table.columns.all(c, c.type != "BOOL")'"#);
    assert_eq!(broken(&check(&w, "").exits(2)), ["d1.t1 s"]);
    assert_eq!((w.fake.sql().len(), w.fake.count("tables.get")), (1, 0));
}

#[test]
fn a_few_tables_take_free_gets() {
    let w = crowd();
    standard(&w, r#"assert: 'table.bytes < 1000', when: 'table.name in ["t0", "t1"]'"#);
    assert_eq!(broken(&check(&w, "").exits(2)), ["d0.t0 s"]);
    assert_eq!((w.fake.sql().len(), w.fake.count("tables.get")), (0, 2));
}

#[test]
fn a_refused_query_falls_back_to_gets_and_a_refused_get_is_unknown() {
    let w = crowd();
    w.fake.fail("jobs.insert", usize::MAX, Refusal::denied());
    w.fake.fail("tables.get d2.t149", usize::MAX, Refusal::denied());
    standard(&w, "assert: 'table.bytes < 1000'");
    let run = check(&w, "").exits(1).says("cannot read the sizes of acme-prod in bulk");
    assert_eq!(broken(&run), ["d0.t0 s"]);
    assert_eq!(run.json()["unknown"][0]["tables"], json!(["acme-prod.d2.t149"]));
}

#[test]
fn a_listing_without_the_filter_flag_makes_no_false_finding() {
    let w = World::new();
    w.fake.settings(|settings| settings.lists_filter_flag = false);
    w.table("d.closed").filtered();
    w.table("d.open");
    standard(&w, "rule: filter-required");
    assert_eq!(broken(&check(&w, "").exits(2)), ["d.open s"]);
}

#[test]
fn a_sparse_table_near_the_limit_is_judged_by_its_partitions() {
    let w = World::new();
    w.table("d.dense").ages(0..9700);
    w.table("d.sparse").ages((0..19_400).step_by(2));
    standard(&w, "rule: partition-limit");
    assert_eq!(broken(&check(&w, "").exits(2)), ["d.dense s"]);
    // Without the partitions only the worst case is known.
    w.write_snapshot("estate.jsonl");
    assert_eq!(broken(&check(&w, "--snapshot estate.jsonl").says("if it skips none")), ["d.dense s", "d.sparse s"]);
    w.fake.fail("jobs.insert", usize::MAX, Refusal::denied());
    assert_eq!(check(&w, "").exits(1).json()["summary"]["unknown"], 2);
}
