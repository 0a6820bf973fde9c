//! `advise`.

use serde_json::{Value, json};

use super::{job, ran, select};
use crate::{
    fake::Answer,
    support::{Run, World},
};

const GB: u64 = 1_000_000_000;

fn scanning(id: &str, condition: &str, jobs: u64, gigabytes: u64) -> Value {
    job(
        id,
        &format!("SELECT amount FROM d.t WHERE {condition}"),
        json!({"jobs": jobs, "scanned": jobs * gigabytes * GB}),
    )
}

fn advice(w: &World, args: &str) -> Value {
    w.run(&format!("advise acme-prod.d.t --format json {args}")).exits(0).row("d.t")
}

fn settings(advice: &Value) -> Vec<&str> {
    advice["policy"].as_str().unwrap_or_default().lines().skip(3).map(str::trim).collect()
}

#[test]
fn the_layout_follows_the_bytes_and_pastes_as_a_policy() {
    let w = World::new();
    w.table("d.t").unpartitioned();
    ran(
        &w,
        [
            scanning("week", "ts > TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 7 DAY) AND user_id = @u", 10, 5000),
            scanning("kinds", "DATE(ts) = @d AND kind IN ('a', 'b') AND amount > 1", 4, 5000),
            scanning("frequent_but_cheap", "ts > @t AND day = @d AND id = 1", 500, 1),
        ],
    );
    let advice = advice(&w, "");
    let layout = [
        "partition_by: {field: ts, granularity: day}",
        "require_partition_filter: true",
        "cluster_by: [user_id, kind]",
    ];
    assert_eq!(settings(&advice), layout);
    assert!((69_000 * GB..70_500 * GB).contains(&advice["estimated_saving"]["bytes"].as_u64().unwrap()), "{advice}");

    w.write("policies/advice.yaml", advice["policy"].as_str().unwrap());
    let plan = w.plan("").exits(0);
    let wanted = |row: &Value| row["changes"].as_array().unwrap().iter().map(|c| c["to"].clone()).collect::<Vec<_>>();
    assert_eq!((wanted(&plan.row("d.t")), plan.hazards("d.t")), (wanted(&advice), vec![]));
}

#[test]
fn small_partitions_give_way_to_a_coarser_unit_and_clustering() {
    let w = World::new();
    w.table("d.t").unpartitioned();
    ran(&w, [scanning("a", "day = @d AND kind = @k", 9, 100), scanning("b", "EXTRACT(MONTH FROM day) = 6", 1, 100)]);
    let advice = advice(&w, "");
    assert_eq!(settings(&advice), ["partition_by: {field: day, granularity: month}", "cluster_by: [kind, day]"]);
    assert_eq!(
        (&advice["filter"]["can_be_required"], &advice["costly_queries"][0]["cause"]),
        (&json!(false), &json!("function"))
    );
    w.run("advise acme-prod.d.t").says("cannot be required yet").says("remedy: compare the bare day").says("Estimated");
}

#[test]
fn queries_that_prune_today_count_for_what_they_would_lose() {
    let w = World::new();
    w.table("d.t").fill(0..400, 1, 20 * GB);
    ran(&w, [scanning("pruned", "day = @d", 100, 20), scanning("whole", "DATE(ts) = @d", 1, 8000)]);
    assert_eq!(settings(&advice(&w, "")), ["cluster_by: [ts]"]);
}

#[test]
fn a_tiny_table_keeps_its_layout() {
    let w = World::new();
    w.table("d.t").unpartitioned();
    ran(&w, [job("a", "SELECT 1 FROM d.t WHERE day = @d AND id = 1", json!({"scanned": 10 << 20}))]);
    w.run("advise acme-prod.d.t").exits(0).says("too small").says("Keep its layout");
}

#[test]
fn late_data_is_noticed_in_jobs_and_in_partitions_but_a_backfill_is_not() {
    let is_late = |jobs: u64, days_of_late_writes: i64| {
        let w = World::new();
        w.table("d.t").ages(60..70).with(|table| {
            for (n, partition) in (0..).zip(&mut table.partitions) {
                partition.modified =
                    jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * (n % days_of_late_writes));
            }
        });
        let load = json!({"job_type": "LOAD", "destination": "acme-prod.d.t", "jobs": jobs, "partitions": 40 * jobs});
        ran(&w, [job("load", "", load)]);
        advice(&w, "")["evidence"].to_string().contains("{ingestion_time: true, granularity: day}")
    };
    assert_eq!([is_late(30, 1), is_late(1, 6), is_late(1, 1)], [true, true, false]);
}

#[test]
fn a_profile_samples_a_capped_share_and_warns_of_few_values() {
    let w = World::new();
    w.table("d.t").filtered().fill(0..100, 1, 1 << 30);
    ran(&w, [select("a", "SELECT 1 FROM d.t WHERE day = @d AND kind = @k AND id > @i")]);
    w.fake.on_sql(|statement, _| {
        let counts = Answer::new(&["n INTEGER", "a INTEGER", "b INTEGER"], [json!([5000, 3, 4800])]);
        statement.sql.contains("APPROX_COUNT_DISTINCT").then_some(Ok(counts))
    });
    let sampled = || w.fake.sql().into_iter().find(|sql| sql.contains("APPROX_COUNT_DISTINCT"));
    assert_eq!((&advice(&w, "")["warnings"], sampled()), (&json!([]), None));
    let warning =
        "kind has only 3 distinct values in a sample of 5,000 rows, too few for clustering on it to skip much";
    assert_eq!(advice(&w, "--profile")["warnings"], json!([warning]));
    assert!(sampled().unwrap().contains("TABLESAMPLE SYSTEM (1.000000 PERCENT) WHERE sampled.`day` IS NULL OR"));
}

#[test]
fn a_selector_that_matches_nothing_is_an_error() {
    let w = World::new();
    w.table("d.t");
    w.run("advise acme-prod.d.typo").exits(1).says("matches no table");
}

#[test]
fn the_example_estate_shows_advice_and_hazards_offline() {
    let w = World::new();
    let run = |args: &str| {
        let args = format!("{args} --snapshot examples/estate.jsonl");
        Run::of(w.command(&args).env_remove("BQPOLICY_ENDPOINT").current_dir(env!("CARGO_MANIFEST_DIR"))).exits(0)
    };
    run("advise").says("partition_by: {field: viewed_at").says("late-arriving data").never_says("no job history");
    let plan = run("plan --policies examples/impact.yaml --format json");
    assert_eq!(plan.hazards("finance.refunds"), ["breaks-queries", "breaks-writer"]);
}
