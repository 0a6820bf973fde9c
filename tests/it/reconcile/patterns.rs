//! Patterns, precedence, selectors and `explain`.

use crate::support::World;

#[test]
fn a_pattern_passes_over_what_an_exact_name_is_blocked_by() {
    let w = World::new();
    w.table("d.view").view();
    w.table("d.flat").unpartitioned();
    w.table("d.__bqpolicy_new_t");
    w.dataset("shared").linked();
    w.table("shared.t");
    w.policy("table: '*.*', partition_expiration_days: 30");
    let plan = w.plan("--detailed-exitcode").exits(0);
    for name in ["d.view", "d.flat", "d.__bqpolicy_new_t", "shared.t"] {
        assert_eq!(plan.row(name)["action"], "skipped");
        w.policy(&format!("table: {name}, partition_expiration_days: 30"));
        assert_eq!(w.plan("").exits(1).row(name)["action"], "blocked");
    }
}

#[test]
fn a_column_that_a_matched_table_lacks_blocks_that_table_alone() {
    let w = World::new();
    w.table("d.has").column("region", "STRING");
    w.table("d.lacks");
    w.policy("table: 'd.*', cluster_by: region");
    w.apply("").exits(1).says("no column `region`");
    assert_eq!(w.live("d.has").clustering(), ["region"]);
}

#[test]
fn equals_that_disagree_name_both_places() {
    let w = World::new();
    w.table("d.t");
    w.policies(["table: 'd.*', partition_expiration_days: 30", "table: '*.t', partition_expiration_days: 60"]);
    w.apply("").exits(1).says("policies/main.yaml:4, policies/main.yaml:5");
    w.untouched();
}

#[test]
fn names_compare_with_case_unless_the_dataset_says_otherwise() {
    let w = World::new();
    w.table("strict.Events");
    w.dataset("Loose").case_insensitive();
    w.table("Loose.Events");
    w.table("Loose.Audit");
    w.policies([
        "table: [strict.events, loose.EVENTS], cluster_by: id",
        "table: 'LOO*.*', except: loose.audit, partition_expiration_days: 9",
    ]);
    assert_eq!(w.apply("--format json").exits(2).row("strict.events")["action"], "missing");
    assert_eq!(w.live("Loose.Events").clustering(), ["id"]);
    assert_eq!([w.live("Loose.Events").days(), w.live("Loose.Audit").days()], [Some(9.0), None]);
}

#[test]
fn a_case_insensitive_dataset_is_found_even_if_a_get_needs_its_own_spelling() {
    let w = World::new();
    w.dataset("Loose").case_insensitive();
    w.table("Loose.Events");
    w.table("Strict.Events");
    w.fake.fail("* loose", usize::MAX, crate::fake::Refusal::not_found("Dataset"));
    w.policy("table: [loose.events, strict.Events], cluster_by: id");
    assert_eq!(w.apply("--format json").exits(2).row("strict.Events")["action"], "missing");
    assert_eq!([w.live("Loose.Events").clustering().len(), w.live("Strict.Events").clustering().len()], [1, 0]);
    assert!(w.fake.calls().iter().any(|call| call.is("datasets.get loose") && call.status == 404));

    w.policy("table: [loose.events, 'Str*.*'], cluster_by: id");
    w.fake.take_calls();
    assert_eq!(w.plan("").exits(0).json()["summary"]["in_sync"], 1);
    assert_eq!(w.fake.count("datasets.list"), 1);
}

#[test]
fn an_exception_without_a_project_holds_in_the_project_of_its_entry() {
    let w = World::new();
    w.table("acme-dev.d.t");
    w.table("acme-dev.d.keep");
    w.policy("table: 'acme-dev.d.*', except: d.keep, partition_expiration_days: 9");
    w.apply("").exits(0);
    assert_eq!(w.live("acme-dev.d.keep").days(), None);
}

#[test]
fn selectors_narrow_the_run_and_leave_precedence_alone() {
    let w = World::new();
    for name in ["a.t", "a.keep", "b.t"] {
        w.table(name);
    }
    w.policies([
        "table: '*.*', partition_expiration_days: 9",
        "table: [a.keep, b.gone], partition_expiration_days: never",
    ]);
    w.apply("a.*").exits(0).never_says("gone");
    assert_eq!(["a.t", "a.keep", "b.t"].map(|name| w.live(name).days()), [Some(9.0), None, None]);
    assert_eq!(w.run("drift b.g* --format json").exits(2).row("b.gone")["action"], "missing");
    w.run("drift a.typo").exits(1).says("matches no live table");
    w.run("drift --project acme-dev").exits(1).says("acme-dev.*.*");
}

#[test]
fn a_missing_name_says_why() {
    let w = World::new();
    w.table("d.ledger");
    w.policies([
        "table: ['d.*', d.legder, nowhere.t], cluster_by: none",
        "table: d.ledger, labels: {a: b}, cluster_by: none",
        "table: 'd.later_*', optional: true, cluster_by: none",
    ]);
    w.run("drift")
        .exits(2)
        .says("did you mean `ledger`")
        .says("no such dataset")
        .says("`labels` or `except`")
        .never_says("later");
    w.run("plan").exits(0);
}

#[test]
fn explain_shows_the_winners_and_the_losers() {
    let w = World::new();
    w.table("d.t").label("tier", "raw").expires(30);
    w.policies([
        "table: 'd.*', partition_expiration_days: 30, may_delete_older_than_days: 30, cluster_by: id",
        "table: d.t, partition_expiration_days: 400",
        "table: '*.*', labels: {tier: raw}, cluster_by: kind, priority: 5, mode: audit",
        "table: '*.*', except: d.t, require_partition_filter: true",
    ]);
    w.write_snapshot("estate.jsonl");
    insta::assert_snapshot!(w.run("explain d.t --snapshot estate.jsonl").exits(0).stdout);
    assert_eq!(w.run("explain d.t --format json").json()["properties"][1]["entries"][0]["line"], 5);
    w.run("explain d.gone").exits(1).says("acme-prod.d.gone");
}
