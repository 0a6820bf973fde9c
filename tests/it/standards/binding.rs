//! A value that itself breaks an error-level standard is blocked, whatever is allowed.

use super::*;

const LEDGER: &str = "standards: [{name: ledger, table: 'd.*', rule: min-retention, with: {days: 2555}}]";

#[test]
fn no_consent_overrides_a_standard_and_a_waiver_does() {
    let w = World::new();
    w.table("d.t").ages([1, 200]);
    let policy = "policies: [{table: d.t, partition_expiration_days: 30, may_delete_older_than_days: 30}]";
    w.document(&format!("{LEDGER}\n{policy}"));
    assert_eq!(w.plan("").exits(1).row("d.t")["action"], "blocked");
    w.apply("--allow deletes-data").exits(1).says("ledger");
    w.untouched();
    w.document(&format!(
        "{LEDGER}\n{policy}\nwaivers: [{{standard: ledger, table: d.t, owner: o, reason: r, until: 2999-01-01}}]"
    ));
    w.apply("").exits(0);
    assert_eq!(w.live("d.t").days(), Some(30.0));
}

#[test]
fn a_breach_that_the_policy_has_no_part_in_holds_nothing_up() {
    let w = World::new();
    w.table("d.t").label("class", "pii");
    w.document(&format!("standards: [{PII}]\npolicies: [{{table: d.t, cluster_by: id}}]"));
    w.apply("").exits(0);
    assert_eq!(w.live("d.t").clustering(), ["id"]);
    w.run("check").exits(2);
}

#[test]
fn an_expiration_is_not_cleared_past_a_ceiling() {
    let w = World::new();
    w.table("d.t").expires(30).label("class", "pii");
    w.document(&format!("standards: [{PII}]\npolicies: [{{table: d.t, partition_expiration_days: never}}]"));
    w.apply("").exits(1).says("pii");
    w.untouched();
}

#[test]
fn a_standard_added_after_the_plan_was_saved_still_binds() {
    let w = World::new();
    w.table("d.t");
    let policy = "policies: [{table: d.t, partition_expiration_days: 30}]";
    w.document(policy);
    w.run("plan --out plan.json").exits(0);
    w.document(&format!("{policy}\n{LEDGER}"));
    w.run("apply --plan plan.json --allow deletes-data").exits(1).says("ledger");
    w.untouched();
}

#[test]
fn a_dataset_default_is_bound_too() {
    let w = World::new();
    w.dataset("d");
    w.document(&format!("{LEDGER}\ndatasets: [{{dataset: d, default_partition_expiration_days: 30}}]"));
    w.apply("--allow deletes-data").exits(1).says("ledger");
    w.untouched();
}

#[test]
fn the_recommended_set_costs_a_plan_no_gets() {
    let w = World::new();
    (0..20).for_each(|n| drop(w.table(&format!("d.t{n}")).expires(30)));
    w.policy("table: 'd.*', partition_expiration_days: never");
    w.write("policies/standards/recommended.yaml", RECOMMENDED);
    assert_eq!(w.plan("").exits(0).row("d.t0")["action"], "update");
    assert_eq!(w.fake.count("tables.get"), 0);
}

#[test]
fn a_migration_is_bound_too() {
    let w = World::new();
    w.table("d.t").expires(30).label("class", "pii");
    w.document(&format!("standards: [{PII}]\npolicies: [{{table: d.t, partition_by: none}}]"));
    w.run("migrate run acme-prod.d.t --auto-approve --allow deletes-data").exits(1).says("pii");
    w.untouched();
}
