//! The operator's rounds.

use std::{fs, os::unix::fs::symlink, time::Duration};

use regex::Regex;
use serde_json::json;

use super::operator::Operator;
use crate::{
    fake::{Refusal, Reply},
    support::{World, eventually},
};

fn tables(w: &World, count: usize, days: u32) {
    for n in 0..count {
        w.table(&format!("d.t{n}")).expires(days).ages([1, 50]);
    }
}

fn measurements(w: &World) -> usize {
    w.fake.count("jobs.insert PARTITIONS")
}

#[test]
fn by_default_it_only_observes() {
    let w = World::new();
    w.table("d.t").expires(100);
    w.table("d.fine").expires(200);
    w.policy("table: d.*, partition_expiration_days: 200");
    let operator = Operator::start(&w, "");
    operator.wait(3);
    assert_eq!((operator.tables("update"), operator.tables("in_sync"), w.fake.count("jobs")), (1, 1, 0));
    assert_eq!((operator.get("/healthz").0, operator.get("/readyz").0), (200, 200));
    assert!(operator.address().starts_with("127.0.0.1:"));
    let log = operator.stop().stderr;
    assert_eq!(log.matches("partition_expiration_days 100 → 200").count(), 1, "{log}");
    w.untouched();
}

#[test]
fn it_heals_what_is_safe_and_nothing_else() {
    let w = World::new();
    for name in ["d.safe", "d.lossy", "d.audited", "d.relaid"] {
        w.table(name).expires(100).ages([1, 50]);
    }
    w.policies([
        "table: d.safe, partition_expiration_days: 60, cluster_by: id",
        "table: d.lossy, partition_expiration_days: 10, cluster_by: id",
        "table: d.audited, partition_expiration_days: 200, mode: audit",
        "table: d.relaid, partition_by: {field: ts}",
    ]);
    let operator = Operator::start(&w, "--apply");
    for _ in 0..2 {
        assert_eq!(["in_sync", "held", "audit", "migrate"].map(|state| operator.tables(state)), [1; 4]);
        operator.wait(2);
    }
    assert_eq!(operator.metric("healed_total"), 1.0);
    operator.stop();
    assert_eq!((w.live("d.safe").days(), w.live("d.safe").clustering()), (Some(60.0), vec!["id".to_owned()]));
    assert!(w.fake.writes().iter().all(|call| call.is("* d.safe")));
}

#[test]
fn it_takes_no_consent_and_no_zero_interval() {
    let w = World::new();
    w.run("watch --apply --allow deletes-data").exits(1).says("--allow");
    w.run("watch --interval 0s").exits(1).says("zero");
    w.run(&format!("watch --listen {}", w.fake.address())).exits(1).says("cannot listen on");
}

#[test]
fn an_invalid_set_stops_writes_readiness_and_the_success_time() {
    let w = World::new();
    w.table("d.t").expires(200);
    w.policy("table: d.t, partition_expiration_days: 200");
    let operator = Operator::start(&w, "--apply");
    w.write("policies/other.yaml", "policies: [");
    eventually(|| operator.get("/readyz").0 == 503);
    let success = operator.metric("last_success");
    w.live("d.t").expires(100);
    operator.wait(3);
    assert_eq!((operator.metric("last_success"), operator.get("/healthz").0), (success, 200));
    w.untouched();

    fs::remove_file(w.path("policies/other.yaml")).unwrap();
    operator.wait(1);
    assert_eq!((w.live("d.t").days(), operator.get("/readyz").0), (Some(200.0), 200));
    assert!(operator.metric("last_success") > success);
    assert_eq!(operator.stop().stderr.matches("other.yaml").count(), 1);
}

#[test]
fn it_waits_for_git_sync_and_follows_its_symlink() {
    let w = World::new();
    w.table("d.t").expires(100);
    let operator = Operator::start(&w, "--apply --policies current/policies");
    assert_eq!(operator.get("/readyz").0, 503);
    for days in [200, 300] {
        w.policy(&format!("table: d.t, partition_expiration_days: {days}"));
        w.write(&format!("{days}/policies/main.yaml"), w.read("policies/main.yaml"));
        symlink(days.to_string(), w.path("next")).unwrap();
        fs::rename(w.path("next"), w.path("current")).unwrap();
        eventually(|| w.live("d.t").days() == Some(f64::from(days)));
    }
    operator.stop();
}

#[test]
fn a_commit_that_lands_while_loss_is_measured_is_obeyed() {
    let w = World::new();
    w.table("d.t").expires(100).ages([1, 50]);
    w.policy("table: d.t, partition_expiration_days: 100");
    let (path, revert) = (w.path("policies/main.yaml"), w.read("policies/main.yaml"));
    w.policy("table: d.t, partition_expiration_days: 10, may_delete_older_than_days: 10");
    w.fake.rival("jobs.insert PARTITIONS", move |_| fs::write(path, revert).unwrap());
    let operator = Operator::start(&w, "--apply");
    operator.wait(1);
    assert_eq!((operator.metric("rounds_total{result=\"abandoned\"}"), w.live("d.t").rows()), (1.0, 2));
    w.untouched();
}

#[test]
fn a_held_table_is_measured_again_only_on_a_change() {
    let w = World::new();
    w.table("d.t").expires(100).ages([1, 50]);
    w.policy("table: d.t, partition_expiration_days: 10");
    let operator = Operator::start(&w, "--apply");
    w.live("d.t").ages([0]);
    operator.wait(4);
    assert_eq!((measurements(&w), operator.tables("held")), (1, 1));
    assert_eq!(operator.metric("billed_bytes_total"), w.fake.bytes_billed() as f64);

    w.live("d.t").expires(90);
    operator.wait(2);
    assert_eq!(measurements(&w), 2);
    w.policy("table: d.t, partition_expiration_days: 10, may_delete_older_than_days: 10");
    eventually(|| w.live("d.t").rows() == 2);
}

#[test]
fn a_measurement_that_failed_is_tried_again_soon() {
    let w = World::new();
    w.table("d.t").expires(100).ages([1]);
    w.policy("table: d.t, partition_expiration_days: 10");
    w.fake.fail_job("PARTITIONS", 2, Refusal::denied());
    let _operator = Operator::start(&w, "--apply");
    eventually(|| w.live("d.t").days() == Some(10.0));
}

#[test]
fn tables_past_the_limit_of_standing_consent_do_not_slip_through_one_by_one() {
    let w = World::new();
    tables(&w, 11, 100);
    w.policy("table: d.*, partition_expiration_days: 10, may_delete_older_than_days: 10");
    let operator = Operator::start(&w, "--apply");
    w.live("d.t3").label("edited", "yes");
    operator.wait(2);
    assert_eq!((operator.tables("held"), measurements(&w)), (11, 2));
    w.untouched();
}

#[test]
fn the_brake_stops_a_mass_change_except_for_longer_expirations() {
    let w = World::new();
    tables(&w, 4, 100);
    w.live("d.t0").expires(55);
    w.policy("table: d.*, partition_expiration_days: 60, cluster_by: id");
    let operator = Operator::start(&w, "--apply --max-changes 3");
    operator.wait(1);
    // One more edit must not let that table through alone.
    w.live("d.t1").label("edited", "yes");
    operator.wait(1);
    let measured = measurements(&w);
    operator.wait(3);
    assert_eq!((operator.tables("braked"), w.live("d.t0").days(), w.fake.writes().len()), (4, Some(60.0), 1));
    assert_eq!(measurements(&w), measured);

    w.apply("d.t2").exits(0);
    eventually(|| operator.tables("in_sync") == 4);
    operator.stop().says("more than 3 tables would change at once");
}

#[test]
fn a_braked_table_that_moves_while_it_is_lengthened_stays_braked() {
    let w = World::new();
    tables(&w, 5, 55);
    w.policy("table: d.*, partition_expiration_days: 60, cluster_by: id");
    // The first get is the plan's, and the second is the one before the write.
    let mut gets = 0;
    w.fake.before(move |call, catalog| {
        gets += usize::from(call.is("tables.get d.t0"));
        if gets == 2 {
            catalog.table("d.t0").edit(&json!({"labels": {"edited": "yes"}}));
        }
        None
    });
    let operator = Operator::start(&w, "--apply --max-changes 3");
    operator.wait(2);
    assert_eq!((w.live("d.t0").days(), w.live("d.t0").clustering().len()), (Some(60.0), 0));
}

#[test]
fn it_backs_off_from_a_tool_that_keeps_reverting() {
    let w = World::new();
    w.table("d.t");
    w.policy("table: d.t, cluster_by: id");
    // The dataset is got once a round, at its start.
    w.fake.before(|call, catalog| {
        if call.is("datasets.get") {
            catalog.table("d.t").edit(&json!({"clustering": null}));
        }
        None
    });
    let operator = Operator::start(&w, "--apply");
    eventually(|| operator.tables("contested") == 1);
    operator.wait(30);
    assert!((w.fake.writes().len() as f64) < operator.rounds() / 2.0);
    operator.stop().says("another tool has reverted this");
}

#[test]
fn an_outage_is_no_success_and_clears_no_drift() {
    let w = World::new();
    w.table("d.t").expires(100);
    w.policy("table: d.*, partition_expiration_days: 200");
    let operator = Operator::start(&w, "");
    w.fake.fail("tables.list", usize::MAX, Refusal::denied());
    operator.wait(1);
    let success = operator.metric("last_success");
    operator.wait(2);
    assert_eq!(
        (operator.tables("unknown"), operator.tables("update"), operator.metric("last_success")),
        (1, 1, success)
    );
    w.fake.clear_hooks();
    eventually(|| operator.metric("last_success") > success);
    operator.stop().never_says("cleared table=\"acme-prod.d.t\"");
}

#[test]
fn sigterm_drops_a_read_and_sees_a_write_through() {
    let w = World::new();
    w.table("d.t").expires(100);
    w.policy("table: d.t, partition_expiration_days: 200");
    w.fake.fail("tables.get", 1, Reply::hang());
    let reading = w.spawn("watch --apply --listen 0");
    eventually(|| w.fake.count("tables.get") == 1);
    reading.stop(libc::SIGTERM).exits(0);
    w.untouched();

    w.fake.settings(|settings| settings.job_latency = Duration::from_millis(300));
    let writing = w.spawn("watch --apply --listen 0");
    eventually(|| w.fake.count("jobs.insert ALTER") == 1);
    writing.stop(libc::SIGTERM).exits(0).says("healed=1");
    assert_eq!(w.live("d.t").days(), Some(200.0));
}

#[test]
fn the_nearest_tables_to_the_partition_limit_are_forecast_once() {
    let w = World::new();
    for n in 0..30 {
        w.table(&format!("d.t{n}")).ages(0..20 + n);
    }
    w.table("d.full").ages(0..9990);
    w.policy("table: d.*, require_partition_filter: false");
    let operator = Operator::of(&mut w.command("watch --interval 30ms --listen 0"));
    operator.wait(2);
    assert_eq!(operator.series("partition_limit_days{table=\"acme-prod.d.full\"}"), [10.0]);
    assert_eq!((operator.series("partition_limit_days").len(), w.fake.sql().len()), (20, 2));

    // Every metric that an alert rests on, and every state that it names, is there.
    let (page, alerts) = (operator.get("/metrics").1, include_str!("../../../deploy/prometheus/alerts.yaml"));
    for name in Regex::new(r"bqpolicy_\w+").unwrap().find_iter(alerts).map(|found| found.as_str()) {
        assert!(page.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name} is not in {page}");
    }
    for states in Regex::new(r#"state=~?"(.*?)""#).unwrap().captures_iter(alerts) {
        assert!(states[1].split('|').all(|state| page.contains(&format!("state=\"{state}\""))), "{}", &states[0]);
    }
}

#[test]
fn a_snapshot_is_read_anew_each_round() {
    let w = World::new();
    w.table("d.t").expires(100);
    w.policy("table: d.t, partition_expiration_days: 200");
    w.write_snapshot("estate.jsonl");
    let operator = Operator::start(&w, "--snapshot estate.jsonl");
    assert_eq!(operator.tables("update"), 1);
    w.live("d.t").expires(200);
    w.write_snapshot("estate.jsonl");
    eventually(|| operator.tables("in_sync") == 1);
}
