//! No row is removed without consent that names the loss.

use serde_json::json;

use crate::{fake::Refusal, support::World};

const STANDING: &str = "table: '*.*', partition_expiration_days: 30, may_delete_older_than_days: 30";

fn old_table(w: &World, name: &str) {
    w.table(name).ages([1, 200]);
}

#[test]
fn a_loss_is_measured_and_holds_its_table_alone() {
    let w = World::new();
    w.table("d.t").fill((0..50).chain(100..130), 3, 1000).partition("__NULL__", 7, 7);
    w.table("d.young").ages([3]);
    w.policy("table: 'd.*', partition_expiration_days: 90, cluster_by: id");
    let row = w.plan("").row("d.t");
    let hazard = &row["hazards"][0];
    assert_eq!([&hazard["partitions"], &hazard["rows"], &hazard["bytes"]], [30, 90, 30_000]);
    assert!(hazard["remedy"]["text"].as_str().unwrap().starts_with("CREATE TABLE"));
    for allow in ["", "--allow breaks-writer", "--allow deletes-data=d.young", "--allow deletes-data=other-project.d.t"]
    {
        w.apply(allow).exits(2).says("--allow deletes-data=acme-prod.d.t");
    }
    assert_eq!(
        (w.live("d.t").rows(), w.live("d.t").clustering().len(), w.live("d.young").days()),
        (247, 0, Some(90.0))
    );
    w.apply("--allow deletes-data=d.t").exits(0);
    assert_eq!(w.live("d.t").rows(), 157);
}

#[test]
fn an_expiration_that_deletes_nothing_yet_says_when_it_will() {
    let w = World::new();
    w.table("d.t").partition("21000105", 1, 1).partition("21000301", 1, 1);
    w.policy("table: d.t, partition_expiration_days: 10");
    assert_eq!(w.plan("").row("d.t")["first_deletion"], "2100-01-15");
    for format in ["text", "markdown", "sql"] {
        w.run(&format!("plan --format {format}")).says("first deletion: 2100-01-15");
    }
}

#[test]
fn an_archive_does_not_inherit_a_table_expiration() {
    let w = World::new();
    old_table(&w, "d.t");
    w.dataset("d").set(json!({"defaultTableExpirationMs": "3600000"}));
    w.policy("table: d.t, partition_expiration_days: 90");
    w.run("plan").says("SET OPTIONS (expiration_timestamp = NULL)");
}

#[test]
fn what_cannot_be_measured_is_held() {
    let w = World::new();
    old_table(&w, "d.t");
    w.policy("table: d.t, partition_expiration_days: 90");
    w.fake.fail("jobs.insert PARTITIONS", 99, Refusal::denied());
    w.apply("").exits(2).says("not measured");
    w.untouched();
}

#[test]
fn streamed_rows_of_unknown_age_hold_a_table_whose_partitions_are_young() {
    let (w, buffer) = (World::new(), json!({"streamingBuffer": {"estimatedRows": "5"}}));
    w.table("d.named").ages([1]).partition("__STREAMING_UNPARTITIONED__", 5, 5);
    w.table("d.waiting").ages([1]).partition("__UNPARTITIONED__", 0, 0).set(buffer.clone());
    w.table("d.unlisted").ages([1]).set(buffer);
    w.table("d.out_of_range").ages([1]).partition("__UNPARTITIONED__", 5, 5).partition("__NULL__", 5, 5);
    w.policy("table: 'd.*', partition_expiration_days: 90");
    let plan = w.plan("--out plan.json");
    for name in ["d.named", "d.waiting"] {
        let hazard = &plan.row(name)["hazards"][0];
        assert!(hazard["kind"] == "deletes-data" && hazard["rows"].is_null(), "{hazard}");
    }
    for how in ["", "--plan plan.json"] {
        assert!(!w.apply(how).exits(2).says("streaming buffer").stdout.contains("at once"));
        let days = ["d.named", "d.waiting", "d.unlisted", "d.out_of_range"].map(|name| w.live(name).days());
        assert_eq!(days, [None, None, None, Some(90.0)]);
    }
    w.apply("--plan plan.json --allow deletes-data").exits(0);
    w.converged();
}

#[test]
fn rows_without_reported_partitions_are_not_taken_for_an_empty_table() {
    let w = World::new();
    (0..9).for_each(|n| old_table(&w, &format!("d.t{n}")));
    w.policy("table: 'd.*', partition_expiration_days: 90");
    let columns = ["table_name", "partition_id", "total_rows", "total_logical_bytes", "last_modified_time"];
    w.fake.on_sql(move |statement, _| {
        statement.sql.contains("PARTITIONS").then(|| Ok(crate::fake::Answer::new(&columns, [])))
    });
    w.apply("").exits(2).says("reports no partitions");
    w.untouched();
}

#[test]
fn standing_consent_covers_its_own_entry_and_nothing_shorter() {
    let w = World::new();
    old_table(&w, "d.t");
    w.policy("table: d.t, partition_expiration_days: 29, may_delete_older_than_days: 30");
    w.apply("").exits(2);
    w.policies([STANDING, "table: d.t, partition_expiration_days: 60"]);
    w.apply("").exits(2);
    w.untouched();
    w.policy(STANDING);
    w.apply("").exits(0);
    assert_eq!(w.live("d.t").rows(), 1);
}

#[test]
fn standing_consent_lapses_beside_a_name_that_finds_nothing() {
    let kept = |name: &str| format!("table: {name}, partition_expiration_days: never");
    for entries in [
        vec![STANDING.to_owned(), kept("books.legder")],
        vec![STANDING.to_owned(), kept("bokos.ledger")],
        vec![STANDING.to_owned(), kept("'bokos.*'") + ", priority: 1"],
        vec![STANDING.to_owned(), kept("[books.notes, books.legder]")],
        vec![STANDING.to_owned(), kept("books.ledger") + ", labels: {keep: yes}"],
        vec![format!("{STANDING}, except: books.legder")],
    ] {
        let w = World::new();
        old_table(&w, "books.ledger");
        w.table("books.notes");
        w.policies(&entries);
        for selection in ["", "books.ledger"] {
            w.apply(selection).exits(2).says("lapsed");
        }
        assert_eq!(w.live("books.ledger").rows(), 2, "{entries:?}");
    }
}

#[test]
fn standing_consent_survives_an_optional_name_and_one_in_another_dataset() {
    let w = World::new();
    old_table(&w, "d.t");
    w.dataset("other");
    w.policies([
        STANDING,
        "table: d.later, cluster_by: id, optional: true",
        "table: [other.gone, 'retired.*'], cluster_by: id",
    ]);
    w.apply("").exits(2);
    assert_eq!(w.live("d.t").rows(), 1);
}

#[test]
fn standing_consent_covers_ten_tables_a_run_or_none() {
    let w = World::new();
    (0..11).for_each(|n| old_table(&w, &format!("d.t{n}")));
    w.table("d.young").ages([1]);
    w.policy(STANDING);
    w.apply("").exits(2).says("at most 10 tables");
    assert_eq!((w.fake.writes().len(), w.live("d.young").days()), (1, Some(30.0)));
    w.apply("--allow deletes-data=d.t0").exits(0);
    assert_eq!(w.live("d.t10").rows(), 1);
}

#[test]
fn a_pattern_without_a_project_does_not_consent_for_two() {
    let w = World::new();
    old_table(&w, "d.t");
    old_table(&w, "acme-dev.d.t");
    w.policy("table: [d.t, acme-dev.d.t], partition_expiration_days: 30");
    w.apply("--allow deletes-data=d.t").exits(2).says("several projects");
    w.apply("--allow deletes-data=acme-dev.d.t").exits(2);
    assert_eq!((w.live("d.t").rows(), w.live("acme-dev.d.t").rows()), (2, 1));
}

#[test]
fn only_a_longer_expiration_leaves_a_held_table() {
    let w = World::new();
    let airbyte = w.table("d.t").column("_airbyte_extracted_at", "TIMESTAMP").column("_airbyte_raw_id", "STRING");
    airbyte.by("_airbyte_extracted_at", "DAY").cluster(&["id", "_airbyte_extracted_at"]).expires(30);
    w.policy("table: d.t, cluster_by: id, partition_expiration_days: never");
    let changes = w.apply("--format json").exits(2).row("d.t")["changes"].clone();
    assert_eq!([&changes[0]["status"], &changes[1]["status"]], [&json!("ready"), &json!("held")]);
    assert_eq!((w.live("d.t").days(), w.live("d.t").clustering().len()), (None, 2));
}

#[test]
fn audit_mode_writes_nothing_and_holds_nothing_else() {
    let w = World::new();
    old_table(&w, "d.t");
    w.table("d.short").expires(5);
    w.policies(["table: 'd.*', partition_expiration_days: 30, mode: audit", "table: d.t, cluster_by: id"]);
    w.apply("--allow deletes-data").exits(2);
    assert_eq!([w.live("d.t").days(), w.live("d.short").days()], [None, Some(5.0)]);
    assert_eq!(w.live("d.t").clustering(), ["id"]);
}
