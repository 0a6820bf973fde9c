//! `plan --out` and `apply --plan`.

use serde_json::{Value, json};

use crate::{fake::Refusal, support::World};

fn saved(policy: &str) -> World {
    let w = World::new();
    w.table("d.t").expires(300).label("tier", "raw").ages([1, 200]);
    w.table("d.other").expires(300).label("tier", "raw");
    w.policy(&format!("table: 'd.*', labels: {{tier: raw}}, {policy}"));
    w.run("plan --out plan.json").exits(0);
    w
}

fn edit_plan(w: &World, edit: impl FnOnce(&mut Value)) {
    let mut plan = serde_json::from_str(&w.read("plan.json")).unwrap();
    edit(&mut plan);
    w.write("plan.json", plan.to_string());
}

#[test]
fn it_applies_what_was_reviewed_once_through_unrelated_edits() {
    let w = saved("partition_expiration_days: 400, cluster_by: id");
    assert!(!w.read("plan.json").contains("ALTER"));
    w.policy("table: 'd.*', partition_expiration_days: 999");
    w.live("d.t").label("new", "label").ages([2]).cluster(&["id"]);
    w.table("d.newcomer");
    w.run("apply --plan plan.json").exits(0);
    w.run("apply --plan plan.json").exits(0);
    assert_eq!([w.live("d.t").days(), w.live("d.newcomer").days()], [Some(400.0), None]);
    assert_eq!(w.fake.writes().len(), 3);
}

#[test]
fn one_stale_table_stops_every_write() {
    for (edit, cause) in [
        (json!({"creationTime": "5"}), "recreated"),
        (json!({"timePartitioning": {"expirationMs": "43200000000"}}), "is now 500, not 300"),
        (json!({"clustering": {"fields": ["id"]}}), "cluster_by is now [id]"),
        (json!({"labels": {"tier": null}}), "lost the label tier: raw"),
        (Value::Null, "no longer exists"),
    ] {
        let w = saved("partition_expiration_days: 400");
        if edit.is_null() {
            w.live("d.t").delete()
        } else {
            drop(w.live("d.t").set(edit))
        }
        w.run("apply --plan plan.json").exits(1).says("stale").says(cause);
        w.untouched();
    }
}

#[test]
fn it_is_for_the_source_that_it_was_made_against() {
    let w = saved("partition_expiration_days: 400");
    w.write_snapshot("estate.jsonl");
    w.run("plan --snapshot estate.jsonl --out plan.json").exits(0);
    w.run("apply --plan plan.json").exits(1).says("made against snapshot");
    w.untouched();
}

#[test]
fn loss_beyond_the_review_is_held_whatever_is_allowed() {
    let w = saved("partition_expiration_days: 30, may_delete_older_than_days: 30");
    w.live("d.t").ages([200]);
    w.run("apply --plan plan.json --allow deletes-data").exits(2).says("the plan showed 1 row");
    w.fake.fail("jobs.insert PARTITIONS", 9, Refusal::denied());
    w.run("apply --plan plan.json --allow deletes-data").exits(2).says("cannot be measured now");
    assert_eq!(w.live("d.t").rows(), 3);
}

#[test]
fn ordinary_ageing_is_within_the_review() {
    let w = saved("partition_expiration_days: 30");
    w.live("d.t").ages([32]);
    let five_days_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(5 * 24);
    edit_plan(&w, |plan| plan["planned_at"] = json!(five_days_ago));
    w.run("apply --plan plan.json").exits(2);
    w.run("apply --plan plan.json --allow deletes-data").exits(0);
    assert_eq!(w.live("d.t").rows(), 1);
}

#[test]
fn what_protects_a_table_today_still_binds() {
    let wish = "table: 'd.*', partition_expiration_days: 30";
    let w = saved("partition_expiration_days: 30, may_delete_older_than_days: 30");
    w.policy(wish);
    w.run("apply --plan plan.json d.t").exits(2);
    w.policy(&format!("{wish}, mode: audit"));
    w.run("apply --plan plan.json --allow deletes-data").exits(2);
    w.document("standards: [{name: ledger, table: 'd.*', rule: min-retention, with: {days: 90}}]");
    w.run("apply --plan plan.json --allow deletes-data").exits(1).says("ledger");
    w.untouched();
    w.policy(&format!("{wish}, may_delete_older_than_days: 30"));
    w.run("apply --plan plan.json").exits(0);
}

#[test]
fn rows_that_it_cannot_settle_keep_their_exit_code() {
    let w = saved("partition_by: none");
    w.run("apply --plan plan.json").exits(2).says("migration");
    w.policy("table: d.t, cluster_by: nothing");
    w.run("plan --out plan.json").exits(1);
    w.run("apply --plan plan.json").exits(1).says("no column `nothing`");
    w.untouched();
}

#[test]
fn a_file_that_is_no_plan_is_refused() {
    let w = saved("partition_expiration_days: 400");
    let good = w.read("plan.json");
    for (text, cause) in [
        (good[..good.len() / 2].to_owned(), "not a whole saved plan"),
        (w.plan("").stdout, "not a saved plan"),
        (good.replace("\"1.0\"", "\"2.0\""), "format 1.0"),
        (good.replace("\"to\": 400", "\"to\": \"4); DROP TABLE d.t\""), "damaged"),
        (good.replace("acme-prod.d.t\"", "acme-prod.d.t; DROP\""), "damaged"),
    ] {
        w.write("plan.json", text);
        w.run("apply --plan plan.json").exits(1).says("plan.json").says(cause);
    }
    w.untouched();
}

/// A released format: this file must keep applying.
#[test]
fn a_plan_of_format_1_0_applies() {
    let w = World::new();
    w.policy("table: d.t, cluster_by: none");
    w.write("plan.json", include_str!("formats/plan-1.0.json"));
    w.write("estate.jsonl", include_str!("formats/snapshot-1.0.jsonl"));
    let run = w.run("apply --plan plan.json --snapshot estate.jsonl --allow deletes-data --format json").exits(2);
    assert_eq!(
        [&run.row("d.t")["result"], &run.row("d")["result"], &run.row("d.gone")["action"]],
        ["applied", "applied", "missing"]
    );
    assert_eq!(run.row("d.t")["hazards"][0]["rows"], 5);
}
