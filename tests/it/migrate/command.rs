//! The binary against the fake: exit codes, what people read, and what only the wire shows.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::{Value, json};

use crate::{
    fake::{Answer, Catalog, Partition, Refusal, Reply, Statement},
    support::{Run, World, eventually},
};

const MONTHLY: &str = "table: d.t, partition_by: {field: day, granularity: month}";
const RUN: &str = "migrate run d.t --auto-approve";
const BACKUP: &str = "d.__bqpolicy_backup_t";

/// A table's rows by month, from the fake's partition statistics.
fn months(catalog: &mut Catalog, table: &str) -> BTreeMap<String, u64> {
    let mut months = BTreeMap::new();
    for partition in &catalog.table(table).partitions {
        *months.entry(partition.id.as_ref().unwrap()[..6].to_owned()).or_default() += partition.rows;
    }
    months
}

/// Enough of counting and copying for a migration from days to months.
fn answer(job: &Statement, catalog: &mut Catalog) -> Option<Answer> {
    let names = Regex::new(r"`(acme-prod\.d\.[^`]+)`").unwrap();
    let tables: Vec<_> = names.captures_iter(&job.sql).map(|found| found[1].to_owned()).collect();
    if job.sql.starts_with("MERGE") {
        let partition =
            |(id, rows)| Partition { id: Some(id), rows, bytes: rows * 100, modified: jiff::Timestamp::now() };
        catalog.table(&tables[0]).partitions = months(catalog, &tables[1]).into_iter().map(partition).collect();
    } else if job.sql.contains("COUNT(*) AS row_count") {
        let rows = months(catalog, &tables[0]).into_iter().map(|(id, rows)| json!([id, rows, rows * 7]));
        return Some(Answer::new(&["id", "rows INTEGER", "sum NUMERIC"], rows));
    } else if !["_INDEXES", "taken over", " LIMIT 1", "UPDATE "].iter().any(|text| job.sql.contains(text)) {
        return None;
    }
    Some(Answer::new(&["value"], []))
}

/// `prepare` may add hooks, which come before those that answer a migration's SQL.
fn world_with(prepare: impl FnOnce(&World)) -> World {
    let w = World::new();
    w.table("d.t").partition("20250101", 40, 4 << 30).partition("20250214", 60, 6 << 30);
    w.policy(MONTHLY);
    prepare(&w);
    w.fake.on_sql(|job, catalog| answer(job, catalog).map(Ok));
    w
}

fn world() -> World {
    world_with(|_| {})
}

fn unit(w: &World) -> Value {
    w.live("d.t").resource()["timePartitioning"]["type"].clone()
}

/// Kills a run once BigQuery has taken the first call that fits `pattern`.
fn kill_after(w: &World, pattern: &'static str) {
    let mut is_due = true;
    w.fake.after(move |call, _, reply| {
        if call.is(pattern) && std::mem::take(&mut is_due) {
            *reply = Reply::hang();
        }
    });
    let (before, run) = (w.fake.writes().len(), w.spawn(RUN));
    eventually(|| w.fake.writes()[before..].iter().any(|call| call.is(pattern)));
    run.stop(libc::SIGKILL);
}

fn read(w: &World, run: &Run) -> String {
    run.stdout.replace(&w.fake.address().to_string(), "HOST")
}

#[test]
fn a_plan_shows_steps_cost_gap_and_what_is_lost_in_every_format() {
    let w = world();
    w.live("d.t").filtered().set(json!({"description": "it's `here`"}));
    for format in ["text", "markdown", "sql"] {
        let run = w.run(&format!("migrate plan d.t --format {format}")).exits(0);
        insta::assert_snapshot!(format!("plan_{format}"), read(&w, &run));
    }
    let plan = w.run("migrate plan d.t --format json").exits(0).json();
    assert_eq!(
        (&plan["strategy"], &plan["batches"], &plan["bytes"]),
        (&json!("rebuild"), &json!(1), &json!(40_u64 << 30))
    );
    w.untouched();
}

#[test]
fn a_plan_from_a_snapshot_needs_no_account_and_a_run_refuses_one() {
    let w = world();
    w.write_snapshot("estate.jsonl");
    w.run("migrate plan d.t --snapshot estate.jsonl").exits(0).says("RENAME TO").says("a snapshot has no rows");
    w.run("migrate run d.t --auto-approve --snapshot estate.jsonl").exits(1).says("only `migrate plan`");
    assert_eq!(w.fake.calls().len(), 0);
}

#[test]
fn the_lifecycle_from_run_to_finish() {
    let w = world();
    w.run("migrate status d.t").exits(0).says("no migration is under way");
    w.run(RUN).exits(0).says("time travel, long-term pricing and catalog aspects").says("Billed");
    assert_eq!((unit(&w), w.live("d.t").rows(), w.live(BACKUP).rows()), (json!("MONTH"), 100, 100));
    w.converged();
    w.run("drift").exits(0).says("__bqpolicy_backup_t").says("0 days old");
    w.run("check").says("__bqpolicy_backup_t");
    let status = w.run("migrate status d.t --format json").exits(0).json();
    assert_eq!((&status["state"], &status["work_tables"][0]["is_backup"]), (&json!("done"), &json!(true)));
    assert!(status["work_tables"][0]["since"].is_string());

    w.run("migrate finish d.t --auto-approve").exits(1).says("--max-bytes-billed 11GiB");
    w.write("policies/main.yaml", "not: [valid");
    w.run("migrate finish acme-prod.d.t --auto-approve --max-bytes-billed 11GiB").exits(0);
    assert_eq!(w.dataset("d").table_names(), ["t"]);
}

#[test]
fn until_it_is_finished_plan_says_migrate_and_apply_leaves_the_table_alone() {
    for pattern in
        ["jobs.insert MERGE", "jobs.insert RENAME", "tables.patch d.__bqpolicy_backup_t", "jobs.insert RENAME TO `t`"]
    {
        let w = world();
        w.policy(&format!("{MONTHLY}, partition_expiration_days: 9000, require_partition_filter: true"));
        kill_after(&w, pattern);
        assert_eq!(w.plan("").row("d.t")["action"], "migrate", "{pattern}");
        w.fake.take_calls();
        w.apply("").exits(2);
        w.untouched();
        w.run(RUN).exits(0);
        w.converged();
    }
}

#[test]
fn a_takeover_is_under_if_match_and_takes_the_next_job_id_of_the_first_run() {
    let w = world();
    kill_after(&w, "jobs.insert MERGE");
    let merge = w.fake.take_calls().into_iter().find(|call| call.is("jobs.insert MERGE")).unwrap().job_id.unwrap();
    w.run(RUN).exits(0);
    let calls = w.fake.calls();
    assert!(calls.iter().filter(|call| call.is("tables.patch")).all(|call| call.header("if-match").is_some()));
    let placeholder = calls.iter().find(|call| call.is("jobs.insert taken over")).unwrap();
    assert_eq!(placeholder.job_id, Some(format!("{}1", merge.strip_suffix('0').unwrap())));
    assert_eq!(w.fake.count("jobs.insert MERGE"), 0);
}

#[test]
fn a_signal_in_mid_swap_puts_the_old_table_back() {
    let w = world();
    let in_the_gap = "tables.getIamPolicy d.__bqpolicy_backup_t";
    w.fake.fail(in_the_gap, usize::MAX, Refusal::backend());
    let run = w.spawn(RUN);
    eventually(|| w.fake.count(in_the_gap) > 0);
    run.stop(libc::SIGTERM).exits(1).says("the old table is live");
    assert_eq!(unit(&w), "DAY");
}

#[test]
fn attached_objects_are_found_and_refused() {
    for (view, cell, saying) in [
        ("SEARCH_INDEXES", "by_text", "search index by_text"),
        ("VECTOR_INDEXES", "by_meaning", "vector index by_meaning"),
        ("is_change_history_enabled", "YES", "change history"),
    ] {
        let w = world_with(|w| {
            w.fake.on_sql(move |job, _| job.sql.contains(view).then(|| Ok(Answer::new(&["v"], [json!([cell])]))))
        });
        w.run(RUN).exits(1).says(saying);
        w.untouched();
    }
    let w = world_with(|w| w.fake.fail_job("SEARCH_INDEXES", 1, Refusal::denied()));
    w.run(RUN).exits(1);
    w.untouched();
}

#[test]
fn a_materialized_view_counts_only_if_it_reads_the_table() {
    for (view, may_list_project) in [("marts.m", true), ("d.m", false)] {
        let w = world_with(|w| {
            w.fake.fail_job(
                "region-us`.INFORMATION_SCHEMA.TABLES",
                if may_list_project { 0 } else { 9 },
                Refusal::denied(),
            )
        });
        let reading = |table: &str| json!({"type": "MATERIALIZED_VIEW", "materializedView": {"query": format!("SELECT 1 FROM {table}")}});
        w.table(view).set(reading("`acme-prod.d.t`"));
        w.run("migrate plan d.t").exits(1).says(&format!("acme-prod.{view}"));
        w.live(view).set(reading("d.t2"));
        w.run(RUN).exits(0);
    }
}

#[test]
fn masking_is_read_from_a_one_row_select_whose_row_is_never_fetched() {
    let masked = Answer {
        statistics: json!({"dataMaskingStatistics": {"dataMaskingApplied": true}}),
        ..Answer::new(&["user_id"], [])
    };
    let w = world_with(|w| w.fake.on_sql(move |job, _| job.sql.ends_with("LIMIT 1").then(|| Ok(masked.clone()))));
    w.live("d.t").with(|table| table.resource["schema"]["fields"][3]["policyTags"] = json!({"names": ["pii"]}));
    w.run(RUN).exits(1).says("masked values");
    w.untouched();
    let calls = w.fake.calls();
    let peek = calls.iter().find(|call| call.is("jobs.insert SELECT `user_id` FROM")).unwrap();
    assert!(!calls.iter().any(|call| call.is("jobs.getQueryResults") && call.job_id == peek.job_id));
}

#[test]
fn only_the_flag_consents_to_a_loss() {
    let w = world();
    w.policy(&format!("{MONTHLY}, partition_expiration_days: 30, may_delete_older_than_days: 30"));
    w.run("migrate plan d.t").exits(0).says("2 partitions, 100 rows").says("First deletion").says("archive");
    w.run(RUN).exits(2).says("--allow deletes-data=acme-prod.d.t");
    w.untouched();
    w.run(&format!("{RUN} --allow deletes-data")).exits(0).says("First deletion");
    assert_eq!((w.live("d.t").rows(), w.live(BACKUP).rows()), (0, 100));
}

#[test]
fn a_writer_that_would_break_needs_consent() {
    let w = world();
    w.live("d.t")
        .column("_airbyte_raw_id", "STRING")
        .column("_airbyte_extracted_at", "TIMESTAMP")
        .by("_airbyte_extracted_at", "DAY");
    w.run(RUN).exits(2).says("Airbyte").says("--allow breaks-writer");
    w.untouched();
}

#[test]
fn what_is_not_a_migration_to_make_writes_nothing() {
    let w = world();
    w.table("d.v").view();
    for (policy, command, code, saying) in [
        (MONTHLY, "migrate run d.t", 1, "--auto-approve"),
        (MONTHLY, "migrate rollback d.t", 1, "--auto-approve"),
        (MONTHLY, "migrate finish d.t", 1, "--auto-approve"),
        (MONTHLY, "migrate run d.* --auto-approve", 1, "one table"),
        (MONTHLY, "migrate run d.absent --auto-approve", 1, "does not exist"),
        (MONTHLY, "migrate run d.v --auto-approve", 1, "view"),
        (MONTHLY, "migrate run d.__bqpolicy_new_t --auto-approve", 1, "work table"),
        (MONTHLY, "migrate run d.t --auto-approve --max-bytes-billed 39GiB", 1, "--max-bytes-billed 41GiB"),
        ("table: d.other, cluster_by: id", RUN, 1, "no policy"),
        ("table: d.t, partition_by: {field: nope}", RUN, 1, "nope"),
        ("table: d.t, partition_by: none, mode: audit", RUN, 2, "audit mode"),
        ("table: d.t, cluster_by: id", RUN, 2, "bqpolicy plan"),
        ("table: d.t, partition_by: {field: day}", RUN, 0, "nothing to do"),
    ] {
        w.policy(policy);
        w.run(command).exits(code).says(saying);
    }
    w.live("d.t").partition("20250301", 1, 300 << 30);
    w.policy(MONTHLY);
    w.run(RUN).exits(1).says("1.00 TiB");
    w.untouched();
}

#[test]
fn a_rewrite_says_rows_rewritten() {
    let w = world();
    w.live("d.t").cluster(&["kind", "id"]);
    w.policy("table: d.t, cluster_by: [id, kind]");
    w.run("migrate plan d.t --format sql").exits(0).says("--clustering_fields=id,kind").says("SET `id` = `id`");
    w.run(RUN).exits(0).says("rows rewritten").never_says("recluster");
    w.converged();
}

#[test]
fn where_case_is_ignored_the_table_keeps_its_spelling() {
    let w = world_with(|w| drop(w.dataset("d").case_insensitive()));
    w.run("migrate run d.T --auto-approve").exits(0);
    assert_eq!(w.dataset("d").table_names(), ["__bqpolicy_backup_t", "t"]);
}
