//! `breaks-queries`, from the history query to the exit code.

use serde_json::{Value, json};

use super::{hazard, history_queries, job, ran, select};
use crate::{fake::Refusal, support::World};

const UNFILTERED: &str = "SELECT id FROM d.t WHERE user_id = 'private-value'";
const FILTERED: &str = "SELECT id FROM d.t WHERE day = '2026-06-01'";

fn requiring_a_filter(jobs: impl IntoIterator<Item = Value>) -> World {
    let w = World::new();
    w.table("d.t");
    w.policy("table: d.t, require_partition_filter: true");
    ran(&w, jobs);
    w
}

fn message(w: &World, args: &str) -> String {
    hazard(w, args, "breaks-queries")["message"].as_str().unwrap_or_default().to_owned()
}

#[test]
fn refused_and_uncertain_queries_are_counted_apart_and_hold_the_filter() {
    let w = requiring_a_filter([
        job("often", UNFILTERED, json!({"jobs": 40, "scanned": 5_000_000_000_u64})),
        select("either", "SELECT id FROM d.t WHERE day = @a OR id = 1"),
        select("garbled", "SELECT FROM d.t WHERE ("),
        select("fine", FILTERED),
    ]);
    assert_eq!(
        hazard(&w, "", "breaks-queries")["message"],
        "in 30 days of job history, a required filter on day would refuse 2 queries (41 jobs): no predicate on the \
         column (1), OR with another column (1); it is uncertain whether a required filter on day would refuse \
         1 query (1 job): SQL that does not parse"
    );
    assert_eq!(hazard(&w, "", "breaks-queries")["job_ids"], json!(["often", "either", "garbled"]));
    w.apply("").exits(2).says("--allow breaks-queries");
    w.untouched();
    w.apply("--allow breaks-queries").exits(0);
    w.converged();
}

#[test]
fn filtered_queries_and_plain_writes_hold_nothing() {
    let insert = json!({"statement_type": "INSERT", "destination": "acme-prod.d.t"});
    let load = json!({"job_type": "LOAD", "statement_type": null, "destination": "acme-prod.d.t"});
    let w = requiring_a_filter([
        select("fine", FILTERED),
        job("insert", "INSERT d.t (id) SELECT 1", insert),
        job("load", "", load),
    ]);
    w.apply("").exits(0).says("30 days of acme-prod");
    assert!(w.live("d.t").requires_filter());
}

#[test]
fn query_text_appears_only_on_request_and_principals_only_in_text() {
    let w = requiring_a_filter([
        select("a", UNFILTERED),
        select("b", "SELECT private_name FROM d.t WHERE ( 'private-value"),
    ]);
    for command in ["plan -vv --out plan.json", "advise -vv", "apply -vv --auto-approve"] {
        w.run(command).says("bi@example.com").never_says("private");
    }
    for command in ["plan --format json", "plan --format markdown", "plan --format sql", "advise --format json"] {
        w.run(&format!("{command} -vv --log-format json")).exits(0).never_says("private").never_says("bi@example.com");
    }
    w.run("snapshot acme-prod.d.* --history --out estate.jsonl").exits(0);
    for file in ["plan.json", "estate.jsonl"] {
        assert!(!w.read(file).contains("private") && !w.read(file).contains("bi@example.com"), "{file}");
    }
    for command in ["plan", "advise"] {
        w.run(&format!("{command} --show-queries")).says("private-value");
    }
}

#[test]
fn a_snapshot_with_history_gives_the_same_hazard_offline() {
    let w = requiring_a_filter([select("a", UNFILTERED), select("b", FILTERED)]);
    w.run("snapshot acme-prod.d.* --history --out estate.jsonl").exits(0);
    assert!(message(&w, "").contains("refuse 1 query"));
    assert_eq!(hazard(&w, "--snapshot estate.jsonl", "breaks-queries"), hazard(&w, "", "breaks-queries"));

    w.run("snapshot acme-prod.d.* --out bare.jsonl").exits(0);
    w.run("plan --snapshot bare.jsonl").exits(0).says("holds no job history");
}

#[test]
fn views_are_fetched_and_followed() {
    let w = requiring_a_filter([
        select("through", "SELECT 1 FROM d.outer_view WHERE d = @a"),
        select("beside", "SELECT 1 FROM d.t JOIN d.outer_view USING (id) WHERE day = @a"),
    ]);
    w.table("d.outer_view").view().set(json!({"view": {"query": "SELECT * FROM d.inner_view"}}));
    w.table("d.inner_view").view().set(json!({"view": {"query": "SELECT id, day AS d FROM d.t"}}));
    assert_eq!(hazard(&w, "", "breaks-queries")["job_ids"], json!(["beside"]));

    w.fake.fail("tables.get d.inner_view", 1, Refusal::denied());
    assert!(message(&w, "").contains("uncertain whether a required filter on day would refuse 2 queries"));
}

#[test]
fn a_two_part_name_is_of_the_jobs_project_unless_it_has_no_such_table() {
    let from_bi = |id, sql| job(id, sql, json!({"project_id": "acme-bi"}));
    let w = requiring_a_filter([from_bi("fine", FILTERED), from_bi("bare", UNFILTERED)]);
    assert_eq!(hazard(&w, "", "breaks-queries")["job_ids"], json!(["acme-bi:bare"]));

    w.table("acme-bi.d.t").view().set(json!({"view": {"query": "SELECT * FROM `acme-prod.d.t` LIMIT 9"}}));
    assert_eq!(hazard(&w, "", "breaks-queries")["job_ids"], json!(["acme-bi:bare", "acme-bi:fine"]));
}

#[test]
fn a_read_that_the_text_does_not_show_is_uncertain() {
    let w = requiring_a_filter([select("routine", "SELECT d.count_everything()")]);
    assert!(message(&w, "").contains("could not be followed"));
}

#[test]
fn jobs_beyond_the_cap_are_uncertain_and_not_safe() {
    let w = requiring_a_filter([select("fine", FILTERED), job("rest", "", json!({"query": null, "jobs": 9}))]);
    assert!(message(&w, "").contains("(9 jobs): beyond the cap"));
    w.apply("").exits(2).says("truncated");
}

#[test]
fn a_new_partition_column_under_a_required_filter_breaks_queries() {
    let w = requiring_a_filter([
        select("by_day", FILTERED),
        select("by_both", "SELECT 1 FROM d.t WHERE day = @a AND ts > @b"),
    ]);
    w.live("d.t").filtered();
    w.policy("table: d.t, partition_by: {field: ts}");
    assert_eq!(hazard(&w, "", "breaks-queries")["job_ids"], json!(["by_day"]));
    w.policy("table: d.t, partition_by: {field: day, granularity: month}");
    assert_eq!(message(&w, ""), "");
}

#[test]
fn leaving_ingestion_time_breaks_queries_that_name_it() {
    let w = World::new();
    w.table("d.t").by_ingestion("DAY");
    ran(
        &w,
        [select("date", "SELECT _PARTITIONDATE AS d FROM d.t"), select("time", "SELECT _PARTITIONTIME AS t FROM d.t")],
    );
    w.policy("table: d.t, partition_by: {field: ts}");
    assert_eq!(hazard(&w, "", "breaks-queries")["job_ids"], json!(["date", "time"]));
    w.policy("table: d.t, partition_by: {ingestion_time: true, granularity: hour}");
    assert_eq!(hazard(&w, "", "breaks-queries")["job_ids"], json!(["date"]));
}

#[test]
fn history_takes_one_query_a_location_and_none_where_nothing_can_break() {
    let w = World::new();
    ran(&w, []);
    for name in ["d.t", "d.u", "eu.t"] {
        w.table(name).expires(30);
    }
    w.dataset("eu").location("EU");
    w.policy("table: '*.*', partition_expiration_days: 60");
    w.run("plan").exits(0);
    w.policy("table: '*.*', require_partition_filter: true");
    w.run("drift").exits(2);
    assert_eq!(history_queries(&w).len(), 0);

    w.run("plan --history-project acme-bi").exits(0).says("30 days of acme-bi, acme-prod in EU");
    let queries = history_queries(&w);
    assert_eq!(queries.len(), 2);
    assert!(queries.iter().all(|sql| sql.contains("`acme-bi`.`region-") && sql.contains("`acme-prod`.`region-")));
}

#[test]
fn a_project_that_refuses_is_a_warning_and_hides_no_other() {
    let w = World::new();
    w.table("d.t");
    w.policy("table: d.t, require_partition_filter: true");
    w.fake.fail_job("`acme-bi`", 99, Refusal::denied());
    ran(&w, [select("a", UNFILTERED)]);
    w.apply("--history-project acme-bi").exits(2).says("job history of acme-bi in US could not be read");

    w.fake.clear_hooks();
    w.fake.fail_job("JOBS", 99, Refusal::denied());
    w.run("advise").exits(1).says("bigquery.jobs.listAll");
    w.run("snapshot acme-prod.d.t --history --out estate.jsonl").exits(1);
    w.apply("").exits(0).says("bigquery.jobs.listAll");
}

#[test]
fn the_history_query_stays_within_the_limit_however_many_tables() {
    let w = World::new();
    ran(&w, []);
    for n in 0..600 {
        w.table(&format!("d.{n}{}", "x".repeat(1000)));
    }
    w.run("advise acme-prod.d.*").exits(0);
    assert!(matches!(&history_queries(&w)[..], [sql] if sql.len() < 1_000_000 && sql.contains("'acme-prod.d'")));
    assert_eq!(w.fake.count("tables.get"), 0);
}
